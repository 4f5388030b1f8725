"""`faultstream study` on small parts of the stand-in archive, and on faultstream's own runs."""

import re
import shutil
import zipfile

import pytest
import yaml

from faultstream import api
from faultstream.errors import InputError
from tests.offline.study.findings import copy_part, read_file
from tests.support import slow_detector
from tests.support.command import faultstream, fresh_prefix, refusal

TWO_CAMPAIGNS = r"/(random|coverage)/campaign-1/injection-\d+.json"


def test_campaigns_give_the_expected_curves_through_a_broker(kafka, shared, tmp_path):
    part = copy_part(shared / "study/stand-in/ml.zip", TWO_CAMPAIGNS, tmp_path / "part.zip")
    flags = [
        "--out",
        tmp_path / "out",
        "--components",
        "3",
        "--kafka",
        kafka,
        "--topic-prefix",
        fresh_prefix(),
    ]
    done = faultstream("study", part, *flags)
    assert "Summarising runs" in done.stderr
    assert "0 of its 720" in done.stdout
    for name in ("component3-scoring.json", "component3-scoring-no-recovery.json"):
        ours = read_file(tmp_path / "out/published" / name)["per_campaign"]
        theirs = read_file(shared / "study/stand-in/expected" / name)["per_campaign"]
        assert ours == [each for each in theirs if each["campaign"] == 1][:2]


def test_one_zip_under_any_name_gives_the_components_that_it_can(shared, tmp_path):
    part = copy_part(shared / "study/stand-in/ml.zip", TWO_CAMPAIGNS, tmp_path / "download (1)")
    faultstream("study", part, "--out", tmp_path / "out", "--components", "1,3,5", "--all-slots")
    assert {path.name[:10] for path in (tmp_path / "out/published").iterdir()} == {"component3"}


def test_a_detector_that_raises_is_named_and_left_out(shared, tmp_path):
    with zipfile.ZipFile(shared / "study/stand-in/bench-a.zip") as archive:
        archive.extractall(tmp_path / "in", [n for n in archive.namelist() if "-fault/run-1." in n])
    env = slow_detector.install(tmp_path) | {"SLOW_FIT_FOLDER": str(tmp_path / "absent")}
    flags = ("--components", 5, "--detector", "slow,ewma", "--out", tmp_path / "out")
    done = faultstream("study", tmp_path / "in", *flags, exits=3, env=env)
    assert "The detector slow is left out" in done.stdout
    rows = read_file(tmp_path / "out/corrected/component5_by_scenario.csv")
    assert [(row["scenario"], row["detector"]) for row in rows] == [
        ("overhead-fault", "ewma"),
        ("overhead-fault", "clock"),
    ]


@pytest.mark.realtime
@pytest.mark.soak
def test_our_own_runs_are_compared_tool_against_tool(shop, tmp_path):
    document = {
        "name": "harm",
        "labels": {"tool": "pauser"},
        "target": {"processes": {"shop": {"pid": shop.pid}}},
        "telemetry": {"step": "250ms", "scrape": {"shop": shop.address}},
        "load": {"url": f"http://{shop.address}/", "rate": 20},
        "phases": {"baseline": "3s", "fault": "1500ms", "recovery": "500ms"},
        "faults": [{"kind": "pause", "target": "shop"}],
        "checks": [{"series": "up", "below": 1, "during": "fault"}],
        "repetitions": 2,
    }
    (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
    faultstream("run", tmp_path / "e.yaml", "--out", tmp_path / "runs/pauser")
    # A copy under another label stands in for a second tool's runs.
    for manifest in shutil.copytree(tmp_path / "runs/pauser", tmp_path / "runs/hog").rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace('"pauser"', '"hog"'))
    faultstream("study", tmp_path / "runs", "--out", tmp_path / "out", "--detector", "default")
    rows = read_file(tmp_path / "out/published/runs_long.csv")
    assert sorted(row["tool"] for row in rows) == ["hog", "hog", "pauser", "pauser"]
    assert read_file(tmp_path / "out/published/statistical_tests.csv")[0]["scenario"] == "harm"
    assert read_file(tmp_path / "out/corrected/component5_detectors.csv")[0]["faults"] == 4


def test_what_is_no_archive_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for place in (tmp_path / "notes.txt", tmp_path / "missing.zip", tmp_path):
        with pytest.raises(InputError, match=re.escape(str(place))):
            api.study(place, tmp_path / "out")


def test_an_unknown_component_is_refused(tmp_path):
    assert "--components" in refusal("study", tmp_path, "--out", tmp_path / "out", "--components", "6")


def test_a_folder_that_cannot_be_written_is_refused_before_anything_is_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        api.study(tmp_path / "missing.zip", tmp_path / "file/out")
