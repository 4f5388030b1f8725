"""Lists the files that commands write, and tells them from users' files, which must never be overwritten.

A file is recognized by its content, not from a stored list. This still works after a crash, for a
folder that was copied or that an older release wrote, and for a file that the user has replaced since.
"""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from faultstream.agent.log import is_log
from faultstream.errors import InputError
from faultstream.producers.agent import tool_calls
from faultstream.runs.recording import Recording, is_recording
from faultstream.versioned import MALFORMED

REPORTS = ("summary.json", "report.html", "junit.xml")
RESULTS = SCORES, ALERTS, VERDICT = ("scores.csv", "alerts.jsonl", "verdict.json")
RECORDING = ("recording/manifest.json", "recording/events-*.jsonl.zst")
STATES, MARKS = "recording/state-*.msgpack.zst", "recording/marks.jsonl"
ALERT_LOG, FAULT_LOG = "checkpoint/closed-alerts.jsonl", "checkpoint/fault-verdicts.jsonl"
OUTPUT_LOG = "checkpoint/outputs.jsonl"
"""Only version 1 wrote this file."""
CHECKPOINT = ("checkpoint/state.msgpack", ALERT_LOG, FAULT_LOG, OUTPUT_LOG)
INCIDENTS = "incidents"
LIVE_RUN = (*RECORDING, STATES, MARKS, *CHECKPOINT, *RESULTS, *REPORTS)
REPLAY_INPUT = "input.json"
AGENT_LOG = "faults.jsonl"

_OPENING_BYTES = 4096
_LARGEST_RECORD_BYTES = 2**28

Test = Callable[[Path], bool]


def is_ours(file: Path) -> bool:
    """Whether faultstream wrote a file that lies in a command's output folder."""
    try:
        if file.name in (*RESULTS, *REPORTS) and not file.stat().st_size:  # A power cut can empty it.
            return _has_run(file.parent)
        test = next((test for pattern, test in _TESTS.items() if file.match(pattern)), None)
        return bool(test and test(file))
    except OSError:
        return False


def is_page(file: Path) -> bool:
    """Whether a file of any name is one of our HTML pages."""
    with file.open("rb") as page:
        titled = re.match(
            rb"(?s)\s*<!doctype html>.*<title>[^<]* \xc2\xb7 faultstream</title>", page.read(_OPENING_BYTES)
        )
        page.seek(max(0, page.seek(0, os.SEEK_END) - _OPENING_BYTES))
        return bool(titled) and page.read().rstrip().endswith(b"</html>")


def run_files(folder: Path) -> tuple[str, ...]:
    """Return the file patterns of a folder's run. faults.jsonl is included only for a run on an agent."""
    try:
        on_agent = tool_calls.SOURCE in Recording(folder / "recording").started.sources
    except InputError:
        on_agent = False
    return (*LIVE_RUN, AGENT_LOG) if on_agent else LIVE_RUN


def incident_files(folder: Path) -> list[str]:
    """Return the file patterns of the incidents that a watch has kept in a folder."""
    kept = sorted(path.parent for path in folder.glob(f"{INCIDENTS}/*/recording"))
    return [f"{INCIDENTS}/{each.name}/{name}" for each in kept for name in (*RECORDING, STATES, SCORES)]


def study_files(folder: Path) -> dict[str, str | None]:
    """Return the files that `faultstream study` lists in a folder's summary.json, with any digests."""
    summary = _document(folder / "summary.json")
    if not {"version", "study", "headlines", "files"} <= summary.keys():
        return {}
    names = (name for name in summary["files"] if _STUDY_FILE.fullmatch(name))
    return {name: summary.get("sha256", {}).get(name) for name in names}


def _document(file: Path) -> dict[str, Any]:
    try:
        small = file.is_file() and file.stat().st_size < _LARGEST_RECORD_BYTES
        return msgspec.json.decode(file.read_bytes(), type=dict[str, Any]) if small else {}
    except (OSError, *MALFORMED):
        return {}


def _has_keys(*shapes: str) -> Test:
    """Return a test for a JSON object with "version" and all the space-separated keys of one of `shapes`."""

    def test(file: Path) -> bool:
        keys = _document(file).keys()
        return any({"version", *shape.split()} <= keys for shape in shapes)

    return test


def _begins(pattern: bytes) -> Test:
    def test(file: Path) -> bool:
        with file.open("rb") as content:
            return bool(re.match(pattern, content.read(_OPENING_BYTES)))

    return test


def _has_run(folder: Path) -> bool:
    return is_recording(folder / "recording") or _is_verdict(folder / "verdict.json")


def _next_to_run(test: Test) -> Test:
    """Also require a run beside the file, for a format so plain that a user's file could pass the test."""
    return lambda file: test(file) and _has_run(file.parent)


def _listed_by_study(depth: int) -> Test:
    def test(file: Path) -> bool:
        listed, name = study_files(file.parents[depth]), "/".join(file.parts[-depth - 1 :])
        return name in listed and listed[name] in (None, hashlib.sha256(file.read_bytes()).hexdigest())

    return test


def _next_to_agent_log(file: Path) -> bool:
    return is_log(file.with_name(AGENT_LOG))


def _next_to_hypotheses(test: Test) -> Test:
    return lambda file: test(file) and _TESTS["hypotheses.json"](file.with_name("hypotheses.json"))


_STUDY_FILE = re.compile(r"headlines\.csv|(published|corrected|tables)/[^/*]+")
_is_verdict = _has_keys("outcome reasons faults gaps labels")
_TESTS: dict[str, Test] = {
    **dict.fromkeys((*RECORDING, STATES, MARKS), lambda file: is_recording(file.parent)),
    **dict.fromkeys(CHECKPOINT, lambda file: is_recording(file.parent.with_name("recording"))),
    "scores.csv": _next_to_run(_begins(rb"time,[^\r\n]+\n[-+.,\deinf]*(\n|\Z)")),
    "alerts.jsonl": _next_to_run(_begins(rb'\{"detector":"')),
    "verdict.json": _is_verdict,
    "summary.json": _has_keys("total recordings", "study headlines", "discovery_curve weaknesses", "agents"),
    "junit.xml": _begins(rb'<\?xml [^>]*>\n<testsuites [^>]*name="faultstream"'),
    "report.html": is_page,
    AGENT_LOG: is_log,
    REPLAY_INPUT: _has_keys("paths name checksum"),
    "progress.json": _has_keys("experiment finished"),
    "campaign.json": _has_keys("digest strategy seed budget"),
    "choice.json": _has_keys("candidate rationale"),
    "outcome.json": _has_keys("number candidate"),
    "experiment.yaml": lambda file: (
        _begins(rb"(#.*\n)*version: \d+\nname: ")(file)
        and _TESTS["choice.json"](file.with_name("choice.json"))
    ),
    "transcript.jsonl": _begins(rb'\{"version":\d+,"time":[\d.]+,"event":|\Z'),
    "hypotheses.json": _has_keys("digest baseline"),
    "accuracy.csv": _next_to_hypotheses(_begins(rb"question,arm,|\Z")),
    "truth.csv": _next_to_hypotheses(_begins(rb"candidate,injections,rps_median,|\Z")),
    "agent.json": _has_keys("name digest order"),
    "run.json": _has_keys("run_id verdict claimed"),
    "stdout.txt": _next_to_agent_log,
    "stderr.txt": _next_to_agent_log,
    "headlines.csv": _listed_by_study(0),
    "published/*": _listed_by_study(1),
    "corrected/*": _listed_by_study(1),
    "tables/*": _listed_by_study(1),
}
