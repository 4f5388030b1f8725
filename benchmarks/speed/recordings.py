"""Makes up seeded recording folders for the speed table, and times `faultstream replay` on them."""

import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]

_START, _STEP_S = 1_700_000_000, 15
_MISSING_SHARE = 0.001
_METRICS = {  # Each metric's usual level, its noise as a share of that, and the factor that the fault adds.
    "cpu_usage_cores": (0.4, 0.08, 2.5),
    "memory_working_set_bytes": (3e8, 0.01, 1.0),
    "http_requests_total": (40, 0.05, 0.7),
    "http_error_ratio": (0.002, 0.3, 40),
    "http_latency_p50_seconds": (0.02, 0.06, 5),
    "http_latency_p99_seconds": (0.12, 0.15, 8),
    "network_receive_bytes_per_second": (2e5, 0.07, 0.7),
    "network_transmit_bytes_per_second": (6e5, 0.07, 0.7),
    "open_connections": (60, 0.1, 1.8),
    "queue_depth": (8, 0.25, 4),
}


def write_recording(folder: Path, services: int, routes: int, rows: int, seed: int = 0) -> Path:
    """Write ten series for each route of each service, with a fault in one service late in the recording.

    Every series follows one slow wave of load. One metric is a counter, and a few cells are empty.
    """
    random = np.random.default_rng(seed)
    columns = [
        (f"shop-{s}", r, metric) for s in range(services) for r in range(routes) for metric in _METRICS
    ]
    level, noise, factor = np.array([_METRICS[metric] for _, _, metric in columns]).T
    level *= random.lognormal(0, 0.5, len(columns))
    factor[[service != "shop-1" for service, _, _ in columns]] = 1
    is_counter = np.array([metric.endswith("_total") for _, _, metric in columns])
    cell_formats = ",".join("%.0f" if each else "%.6g" for each in is_counter | (level > 1e4))
    fault = range(rows * 4 // 5, rows * 4 // 5 + 20)
    totals = np.zeros(len(columns))
    folder.mkdir(parents=True)
    with (folder / "metrics.csv").open("w", newline="") as file:
        names = (f'{metric}{{service="{service}",route="/v1/{route}"}}' for service, route, metric in columns)
        csv.writer(file, lineterminator="\n").writerow(["time", *names])
        for row in range(rows):
            load = 1 + 0.1 * np.sin(2 * np.pi * row * _STEP_S / 86_400)
            values = load * level * random.lognormal(0, noise) * (factor if row in fault else 1)
            totals += values * _STEP_S
            values[is_counter] = totals[is_counter]
            values[random.random(len(columns)) < _MISSING_SHARE] = np.nan
            cells = (cell_formats % tuple(values)).replace("nan", "")
            file.write(f"{_START + row * _STEP_S},{cells}\n")
    start, end = (_START + (row - 1) * _STEP_S for row in (fault.start, fault.stop))
    (folder / "faults.csv").write_text(f"start,end,target,kind\n{start},{end},shop-1,overload\n")
    return folder


@dataclass(frozen=True)
class Cost:
    """What a command took. Its CPU time includes that of its child processes."""

    wall_s: float
    cpu_s: float


def timed_replay(code: Path, recordings: Path, out: Path, cores: Collection[int] = ()) -> Cost:
    """Run the `faultstream replay` of the checkout at `code`, on some cores or on all."""
    command = [sys.executable, "-m", "faultstream", "replay", str(recordings), "--out", str(out)]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(
        command,
        cwd=code,  # With -m, Python looks here first.
        preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        capture_output=True,
        text=True,
    )
    wall_s, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(f"the replay by {code} exited with {done.returncode}:\n{done.stderr}")
    return Cost(wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def warm_up(code: Path) -> None:
    """Replay a small recording, so that no trial pays for compiling the code."""
    with tempfile.TemporaryDirectory() as scratch:
        timed_replay(code, write_recording(Path(scratch, "small"), 2, 1, 200), Path(scratch, "out"))
