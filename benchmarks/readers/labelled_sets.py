"""Files in the layouts of NAB, TimeEval, TSB-AD and RCAEval."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faultstream.detectors.base import Floats

_START = 1_700_000_000


def _noise(rows: int, series: int) -> Floats:
    return np.random.default_rng(0).normal(50, 5, (rows, series)).round(4)


def _save(path: Path, header: Sequence[str], *columns: Floats) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), "%.10g", ",", header=",".join(header), comments="")
    return path


def _marks(rows: int) -> Floats:
    return 1.0 * (np.arange(rows) % 1000 >= 990)


def nab(folder: Path, scale: int) -> Path:
    rows = 50_000 * scale
    times = [str(time).replace("T", " ") for time in (_START + 300 * np.arange(rows)).astype("datetime64[s]")]
    for part in ("data/group", "labels"):
        (folder / part).mkdir(parents=True)
    lines = (f"{time},{value}\n" for time, value in zip(times, _noise(rows, 1).flat, strict=True))
    (folder / "data/group/cpu.csv").write_text("timestamp,value\n" + "".join(lines))
    windows = [[times[row - 10], times[row]] for row in range(1000, rows, 1000)]
    (folder / "labels/combined_windows.json").write_text(json.dumps({"group/cpu.csv": windows}))
    return folder


def timeeval(folder: Path, scale: int) -> Path:
    rows = 20_000 * scale
    header = ["timestamp", *(f"value-{number}" for number in range(10)), "is_anomaly"]
    for part, shift in (("train", 1), ("test", 0)):
        _save(
            folder / f"set.{part}.csv", header, np.arange(float(rows)), _noise(rows, 10) + shift, _marks(rows)
        )
    return folder


def tsb_ad(folder: Path, scale: int) -> Path:
    rows = 200_000 * scale
    path = folder / "001_Noise_id_1_Synthetic_tr_500_1st_990.csv"
    return _save(path, ["Data", "Label"], _noise(rows, 1), _marks(rows))


def rcaeval_json(folder: Path, scale: int) -> Path:
    times = range(_START, _START + 1440 * scale)
    document = {
        f"service-{number}_cpu": list(zip(times, values, strict=True))
        for number, values in enumerate(_noise(len(times), 75).T.tolist())
    }
    (folder / "metrics.json").write_text(json.dumps(document))
    (folder / "inject_time.txt").write_text(str(times[len(times) // 2]))
    return folder


FORMATS = {"NAB": nab, "TimeEval": timeeval, "TSB-AD": tsb_ad, "RCAEval, JSON": rcaeval_json}
