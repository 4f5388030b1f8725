import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from faultstream.cli.inspect import inspect
from faultstream.errors import InputError
from faultstream.events import FaultEvent, Frame, RunStarted, Settings, Source
from faultstream.runs.recording import Recorder
from tests.support.command import faultstream

METRICS = 'time,n_total{pod="web-0"},n_total{pod="web-1"},up{job="db"}\n60,1,2,1\n75,2,,1\n90,3,4,1\n'
FAULTS = "start,end,target,kind\n70,80,web,cpu\n"
FAULT = {"start": 70, "end": 80, "target": "web", "kind": "cpu"}


def shown(path, *flags):
    return CliRunner().invoke(inspect, [str(path), *flags], catch_exceptions=False).stdout


def understood(path):
    return json.loads(shown(path, "--json"))


def test_a_recording_folder(tmp_path):
    (tmp_path / "metrics.csv").write_text(METRICS)
    (tmp_path / "faults.csv").write_text(FAULTS)
    found = understood(tmp_path)
    assert [(each["metric"], each["role"]) for each in found.pop("roles")] == [
        ("up", "symptom"),
        ("n_total", None),
    ]
    assert [(each["taken_for"], each["names"]) for each in found.pop("columns")] == [
        ("time", ["time"]),
        ("value", ['up{job="db"}']),
        ("counter", ['n_total{pod="web-0"}', 'n_total{pod="web-1"}']),
    ]
    assert found == {
        "kind": "folder",
        "name": tmp_path.name,
        "series": 3,
        "samples": 8,
        "start": 60,
        "end": 90,
        "step_s": 15,
        "services": ["db", "web"],
        "baseline_until": None,
        "faults": [FAULT],
        "calls": [],
        "notes": ["2 counters became rates a second"],
    }
    assert "cpu on web for 10s" in shown(tmp_path)


def test_several_recordings_give_a_list(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(METRICS)
    assert [summary["name"] for summary in understood(tmp_path)] == ["a", "b"]


def test_faults_and_calls_are_known_by_their_headers(tmp_path):
    (tmp_path / "plan.csv").write_text(FAULTS)
    (tmp_path / "graph.csv").write_text("caller,callee\nweb,db\n")
    assert understood(tmp_path / "plan.csv") == {"kind": "faults", "faults": [FAULT], "notes": []}
    assert understood(tmp_path / "graph.csv")["calls"] == [["web", "db"]]
    assert "web -> db" in shown(tmp_path / "graph.csv")


def test_a_live_recording(tmp_path):
    sources = (Source("scrape", "metrics"), Source("local", "faults"))
    started = RunStarted(
        run="r", name="demo", start=50, step_s=15, sources=sources, settings=Settings(baseline_until=65)
    )
    recorder = Recorder(tmp_path / "recording", started)
    for time in (60, 75, 75, 90):
        series = ('up{pod="web-0"}', "load")
        recorder.write(Frame(run="r", source="scrape", time=time, series=series, values=[1, None]))
    for fault, state, time in [("a", "active", 70), ("a", "cleared", 80), ("b", "failed", 85)]:
        recorder.write(
            FaultEvent(run="r", source="local", fault=fault, state=state, time=time, target="web", kind="cpu")
        )
    recorder.close()
    expected = {"kind": "live", "series": 2, "samples": 3, "start": 60, "end": 90, "services": ["web"]}
    expected |= {"faults": [FAULT], "notes": ["1 fault never landed"]}
    assert expected.items() <= understood(tmp_path).items()


def test_wrk_output_gives_a_list_of_reports(shared):
    samples = shared / "samples" / "wrk2"
    first, _ = understood(samples / "two-runs.txt")
    assert f"{first['requests']:,} in" in shown(samples / "two-runs.txt")
    assert len(understood(samples / "minutes.txt")) == 1
    with pytest.raises(InputError, match="usage"):
        shown(samples / "dsb-fork-usage-only.txt")


def test_users_text_stays_text(tmp_path):
    (tmp_path / "x.csv").write_text('time,cpu{service="[/b]:cat:\x1b[2J"}\n1,1\n2,1\n')
    assert r"[/b]:cat:\x1b[2J" in shown(tmp_path / "x.csv")


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        shown(tmp_path / "gone.csv")


def test_loading_the_command_imports_nothing_heavy():
    code = "import sys, faultstream.cli.inspect; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_name_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    (tmp_path / "metrics.csv").write_text(METRICS.replace("db", "café"), encoding="utf-8")
    done = faultstream("inspect", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"caf\xe9" in done.stdout
