"""The reader seam: every reader conforms, each check can fail, and a plug-in needs only one class."""

import json
from dataclasses import replace
from importlib.metadata import EntryPoint

import numpy as np
import pandas as pd
import pytest

from faultstream import registry
from faultstream.documents import read_text
from faultstream.errors import InputError
from faultstream.events import Frame
from faultstream.offline.inspect import summarize
from faultstream.offline.readers import Dataset, Fault, Reader
from faultstream.offline.readers.conformance import check_reader
from faultstream.offline.readers.search import READERS, registered_readers
from faultstream.offline.replay import replay, replayed_inputs
from faultstream.runs.playback import Overrides
from tests.support.agents import call, logged_engine
from tests.support.runs import only
from tests.support.services import ROOT

TABLE = "time,web_cpu\n" + "".join(f"{1_700_000_000 + row},{row}\n" for row in range(5))
SAMPLES = {
    "csv": {"export.csv": TABLE},
    "folder": {"run/metrics.csv": TABLE, "run/faults.csv": "start,end,target\n1700000002,1700000003,web\n"},
    "nab": {
        "nab/data/real/cpu.csv": TABLE.replace("time,web_cpu", "timestamp,value"),
        "nab/labels/combined_windows.json": '{"real/cpu.csv": [["1700000002", "1700000003"]]}',
    },
    "timeeval": {
        f"set/a.{part}.csv": f"timestamp,value,is_anomaly\n0,{level},0\n1,2,0\n2,9,1\n"
        for level, part in enumerate(("train", "test"))
    },
    "tsb-ad": {"1_NAB_id_1_Facility_tr_2_1st_2.csv": "Data,Label\n1,0\n2,0\n9,1\n"},
    "rcaeval": {"web_cpu/1/data.csv": TABLE, "web_cpu/1/inject_time.txt": "1700000003"},
    "promtool": {"dump": "".join(f'{{__name__="up"}} 1 170000000{row}000\n' for row in range(5))},
    "cloudwatch": {
        "cpu.json": json.dumps({"Datapoints": [{"Timestamp": 1_700_000_000 + t, "Sum": 1} for t in (0, 60)]})
    },
    "prometheus": {"answer.json": json.dumps([{"metric": {}, "values": [[10, "1"], [25, "2"]]}])},
}

LOAD_LOGS = {"k6": "k6-mixed.csv", "jmeter": "jmeter-mixed.jtl", "locust": "locust-slow.csv.gz"}


class CpuLogReader(Reader):
    kind = "cpulog"
    description = "CPU log"
    suffixes = (".cpulog",)

    def read(self, recording, options):
        rows = {}
        for number, line in enumerate(read_text(recording.path).splitlines(), 1):
            try:
                time, value = map(float, line.split())
            except ValueError:
                raise InputError(f"{recording.path}: line {number}: needs a time and a value") from None
            rows[time] = [value]
        if len(rows) < 2:
            raise InputError(f"{recording.path}: needs at least two lines")
        times = sorted(rows)
        values = np.array([rows[time] for time in times])
        return Dataset(np.array(times), ('cpu{service="web"}',), values, step_s=times[1] - times[0])


@pytest.fixture
def sample(lay_out):
    lines = "".join(f"{1_700_000_000 + row} {row % 7}\n" for row in range(100))
    return lay_out({"in/day.cpulog": lines}) / "in/day.cpulog"


@pytest.mark.parametrize("kind", READERS.built_in)
def test_every_built_in_reader_conforms(kind, lay_out, tmp_path):
    if kind == "live":
        sample = ROOT / "tests/formats/v1/recording"
    elif kind in LOAD_LOGS:
        sample = ROOT / "tests/offline/readers/load/recorded" / LOAD_LOGS[kind]
    elif kind == "arrow":
        pd.DataFrame({"time": [1, 2], "x": [3, 4]}).to_parquet(sample := tmp_path / "export.parquet")
    elif kind == "agent":
        with logged_engine(sample := tmp_path / "faults.jsonl") as engine:
            for at_s in range(5):
                call(engine, at_s)
    else:
        [sample] = lay_out(SAMPLES[kind]).iterdir()
    reader = READERS.load(kind)()
    assert reader.kind == kind
    check_reader(reader, sample)


def changing(change):
    return {"read": lambda self, *given: replace(data := CpuLogReader().read(*given), **change(data))}


def with_one_pass(self, *given):
    run = CpuLogReader().read(*given).as_run("day")
    events = run.events()
    return replace(run, events=lambda: events)


def raising(error):
    def read(self, *given):
        try:
            return CpuLogReader().read(*given)
        except InputError as cause:
            raise error(cause) from None

    return {"read": read}


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"suffixes": (".other",)}, "not found"),
        ({"recognizes": lambda self, file: True}, "takes one of these"),
        (changing(lambda data: {"values": data.values.T}), "times by series"),
        (changing(lambda data: {"times": data.times[::-1]}), "strictly increase"),
        (changing(lambda data: {"times": data.times * 1000}), "not in seconds"),
        (changing(lambda data: {"step_s": 0}), "not positive"),
        (changing(lambda data: {"faults": (Fault(2, 1, "web", "cpu"),)}), "ends before"),
        ({"read": with_one_pass}, "differ from one pass"),
        (raising(KeyError), "not an InputError"),
        (raising(lambda cause: InputError("bad")), "does not name the file"),
        (raising(lambda cause: InputError(f"{cause}\nsorry")), "not one line"),
    ],
)
def test_a_flawed_reader_fails(sample, flaw, message):
    with pytest.raises(AssertionError, match=message):
        check_reader(type("Flawed", (CpuLogReader,), flaw)(), sample)


@pytest.mark.slow
async def test_a_plug_in_is_inspected_and_replayed_beside_a_broken_one(sample, tmp_path, monkeypatch, caplog):
    check_reader(CpuLogReader(), sample)
    installed = {"cpulog": f"{__name__}:CpuLogReader", "broken": "no_such_module:Reader"}
    plugins = [EntryPoint(name, value, READERS.group) for name, value in installed.items()]
    monkeypatch.setattr(registry, "entry_points", lambda group: plugins if group == READERS.group else [])
    readers = registered_readers()
    assert "no_such_module" in caplog.text

    summary = summarize(sample, readers)
    assert (summary.kind, summary.name, summary.samples, summary.services) == ("cpulog", "day", 100, ["web"])

    sample.with_name("empty.cpulog").touch()
    progress = []
    done = await replay(
        [sample.parent],
        tmp_path / "out",
        readers=readers,
        overrides=Overrides(),
        on_progress=lambda *counts: progress.append(counts),
    )
    assert [[each.name for each in group] for group in (done.results, done.unscored)] == [["day"], ["empty"]]
    assert progress == [(0, 2), (1, 2), (2, 2)]
    assert (tmp_path / "out/day/scores.csv").exists()
    assert (tmp_path / "out/report.html").exists()

    assert len(only(Frame, replayed_inputs(tmp_path / "out/day", readers))) == 100
    for change, message in [
        (lambda: sample.write_text("1 1\n2 2\n"), "has changed"),
        (sample.unlink, "is gone"),
        ((tmp_path / "out/day/input.json").unlink, "replay its input again"),
    ]:
        change()
        with pytest.raises(InputError, match=message):
            list(replayed_inputs(tmp_path / "out/day", readers))
