"""The results that a release's `run`, `replay` and `compare` wrote, which users' scripts read too."""

import json

import msgspec
import pytest

from faultstream.events import Alert
from faultstream.runs.finished import read_run
from faultstream.runs.own_files import is_ours
from tests.formats.samples import FORMATS, as_json, lost, name_of, samples
from tests.support.command import faultstream
from tests.support.runs import write_folder

RUNS = samples("run", "replayed/shop", "watch")
V1 = FORMATS / "v1"


def document(path):
    text = path.read_text()
    return list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)


def keys(value, place="$"):
    """What is stored where, whatever the figures are: detectors may improve."""
    if isinstance(value, dict):
        return {place}.union(*(keys(each, f"{place}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return {place}.union(*(keys(each, f"{place}[]") for each in value))
    return {place}


@pytest.mark.parametrize("folder", RUNS, ids=name_of)
def test_a_verdict_reads_whole(folder):
    run, stored = read_run(folder), document(folder / "verdict.json")
    del stored["version"]
    for fault in stored["faults"]:
        assert fault.pop("paging") is None
    assert lost(as_json(run.verdict) | {"labels": run.labels}, stored) == []
    assert (run.recording is not None) == (folder / "recording").exists()


@pytest.mark.parametrize("folder", RUNS, ids=name_of)
def test_alerts_read_whole(folder):
    stored = document(folder / "alerts.jsonl")
    alerts = [msgspec.convert(alert | {"run": "", "id": ""}, Alert) for alert in stored]
    assert alerts
    assert lost(as_json(alerts), stored) == []


@pytest.mark.parametrize("folder", samples("run", "replayed", "watch"), ids=name_of)
def test_every_file_is_known_as_a_result(folder):
    assert [path for path in folder.rglob("*") if path.is_file() and not is_ours(path)] == []


@pytest.mark.parametrize("name", ["run", "replayed"])
def test_todays_results_have_every_key_and_column(name, tmp_path):
    source = V1 / "run" if name == "run" else write_folder(tmp_path / "shop")
    old, out = V1 / "run" if name == "run" else V1 / "replayed/shop", tmp_path / "out"
    faultstream("replay", source, "--out", out)
    new = out / old.name
    assert keys(document(V1 / name / "summary.json")) - keys(document(out / "summary.json")) == set()
    for file in "verdict.json", "alerts.jsonl":
        assert keys(document(old / file)) - keys(document(new / file)) == set()
    before, after = ((folder / "scores.csv").read_text().splitlines() for folder in (old, new))
    assert after[0] == before[0]
    assert [row.split(",")[0] for row in after] == [row.split(",")[0] for row in before]


def test_a_comparison_has_every_key():
    compared = json.loads(faultstream("compare", V1 / "run", V1 / "run", "--json", exits=1).stdout)
    assert keys(document(V1 / "compare.json")) - keys(compared) == set()
