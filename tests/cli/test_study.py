"""`faultstream study` on the stand-in archive, against what the study's own scripts give on it."""

import csv
import gzip
import json
import shutil
import statistics
import zipfile

import pytest
import yaml

from faultstream.offline.study.detection_published import SCORERS, RunAucs, published_files
from faultstream.offline.study.output.tables import published_tables
from faultstream.offline.study.records import Findings, Identity
from tests.support import slow_detector
from tests.support.command import faultstream, fresh_prefix, refusal

# These depend on PyTorch's initialisation and on the processor, and the tests' p values on all four.
LOOSE = ("deep_svdd", "autoencoder", "p_adjusted_holm", "significant_after_holm")


def content(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def differences(ours, theirs, place="", skip=()):
    if isinstance(theirs, dict):
        if theirs.get("detector") in skip:
            return
        for key in theirs:
            # Notes and sources are prose, and ours are in our own words.
            if key not in skip and key != "source" and "note" not in key:
                yield from differences(ours[key], theirs[key], f"{place}.{key}", skip)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), place
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{place}[{number}]", skip)
    elif ours != theirs and as_number(ours) != pytest.approx(as_number(theirs), rel=1e-9, abs=1e-12):
        yield f"{place}: {ours!r} is not {theirs!r}"


def as_number(value):
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


@pytest.mark.parametrize("runner", ["embedded", pytest.param("kafka", marks=pytest.mark.soak)])
def test_the_stand_in_gives_the_expected_files(runner, shared, tmp_path, request):
    flags = (
        ["--kafka", request.getfixturevalue("kafka"), "--topic-prefix", fresh_prefix()]
        if runner == "kafka"
        else []
    )
    stand_in = shared / "study/stand-in"
    zips = sorted(stand_in.glob("*.zip"))
    flags += ["--out", tmp_path, "--all-slots", "--detector", "default"]
    done = faultstream("study", *zips, *flags, timeout=900)
    for path in (stand_in / "expected").iterdir():
        ours, skip = content(tmp_path / "published" / path.name), LOOSE if "component5" in path.name else ()
        assert list(differences(ours, content(path), path.name, skip))[:5] == []
    ours, theirs = (
        content(f / "component5-slot0.json")["summary"]
        for f in (tmp_path / "published", stand_in / "expected")
    )
    for network in LOOSE[:2]:
        assert ours[network]["median_auc"] == pytest.approx(theirs[network]["median_auc"], abs=0.03)

    default, clock = content(tmp_path / "corrected/component5_detectors.csv")
    assert (default["detector"], clock["detector"], clock["detected"]) == ("default", "clock", "0")
    assert int(default["runs"]) >= 40
    aucs = {"default": [], "clock": []}
    for row in content(tmp_path / "corrected/component5_per_run.csv"):
        aucs[row["detector"]] += [float(row["auc"])] if row["auc"] else []
    gains = [own - control for own, control in zip(*aucs.values(), strict=True)]
    assert float(default["median_auc_over_clock"]) == pytest.approx(statistics.median(gains))
    assert int(default["quiet_runs"]) > 0
    by_scenario = content(tmp_path / "corrected/component5_by_scenario.csv")
    assert {"p1", "overhead-fault"} <= {row["scenario"] for row in by_scenario}
    assert "campaign-11" in done.stdout
    assert "48 of its 720" in done.stdout


def test_the_campaigns_give_the_expected_files_through_a_broker(kafka, shared, tmp_path):
    stand_in = shared / "study/stand-in"
    flags = ["--out", tmp_path, "--components", "3", "--kafka", kafka, "--topic-prefix", fresh_prefix()]
    done = faultstream("study", stand_in / "ml.zip", *flags)
    assert "Summarising runs" in done.stderr
    for name in ("component3-scoring.json", "component3-scoring-no-recovery.json"):
        ours, theirs = content(tmp_path / "published" / name), content(stand_in / "expected" / name)
        assert list(differences(ours, theirs, name))[:5] == []


def test_the_published_aucs_give_the_published_statistics(shared):
    runs = [
        RunAucs(
            Identity(
                path="", role="benchmark", cluster=row["cluster"], tool=row["tool"], number=int(row["run"])
            ),
            {scorer: float(row[scorer]) if row[scorer] else None for scorer in SCORERS},
        )
        for row in content(shared / "study/published/component5_slot0_per_run.csv")
    ]
    ours = published_files(runs, 0)["component5-slot0.json"]
    assert list(differences(ours, content(shared / "study/published/component5-slot0.json"))) == []
    [table] = published_tables(Findings(published={"component5-slot0.json": ours}))
    [svdd] = [row for row in table.rows if row["scorer"] == "deep_svdd"]
    paired = (svdd["pairs"], svdd["paired median"], svdd["rule's paired median"])
    assert paired == pytest.approx((96, 0.8096, 0.8077), abs=1e-4)
    assert [round(ours["summary"][name]["median_auc"], 3) for name in SCORERS[:4]] == [
        0.599,
        0.871,
        0.821,
        0.811,
    ]


def test_one_zip_under_any_name_gives_the_components_that_it_can(shared, tmp_path):
    shutil.copyfile(shared / "study/stand-in/ml.zip", tmp_path / "download (1)")
    faultstream("study", tmp_path / "download (1)", "--out", tmp_path / "out", "--components", "1,3,5")
    assert {path.name[:10] for path in (tmp_path / "out/published").iterdir()} == {"component3"}


def test_a_detector_that_raises_is_named_and_left_out(shared, tmp_path):
    with zipfile.ZipFile(shared / "study/stand-in/bench-a.zip") as archive:
        archive.extractall(tmp_path / "in", [n for n in archive.namelist() if "-fault/run-1." in n])
    env = slow_detector.install(tmp_path) | {"SLOW_FIT_FOLDER": str(tmp_path / "absent")}
    flags = ("--components", 5, "--detector", "slow,ewma", "--out", tmp_path / "out")
    done = faultstream("study", tmp_path / "in", *flags, exits=3, env=env)
    assert "The detector slow is left out" in done.stdout
    rows = content(tmp_path / "out/corrected/component5_by_scenario.csv")
    assert [(row["scenario"], row["detector"]) for row in rows] == [
        ("overhead-fault", "ewma"),
        ("overhead-fault", "clock"),
    ]


def test_our_own_runs_are_compared_tool_against_tool(shop, tmp_path):
    for tool, fault in (("pauser", "pause"), ("hog", "memory")):
        document = {
            "name": "harm",
            "labels": {"tool": tool},
            "target": {"processes": {"shop": {"pid": shop.pid}}},
            "telemetry": {"step": "500ms", "scrape": {"shop": shop.address}},
            "load": {"url": f"http://{shop.address}/", "rate": 20},
            "phases": {"baseline": "6s", "fault": "3s", "recovery": "1s"},
            "faults": [{"kind": fault, "target": "shop"}],
            "checks": [{"series": "up", "below": 1, "during": "fault"}],
            "repetitions": 2,
        }
        (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
        faultstream("run", tmp_path / "e.yaml", "--out", tmp_path / "runs" / tool)
    faultstream("study", tmp_path / "runs", "--out", tmp_path / "out", "--detector", "default")
    rows = content(tmp_path / "out/published/runs_long.csv")
    assert sorted(row["tool"] for row in rows) == ["hog", "hog", "pauser", "pauser"]
    assert content(tmp_path / "out/published/statistical_tests.csv")[0]["scenario"] == "harm"
    assert content(tmp_path / "out/corrected/component5_detectors.csv")[0]["faults"] == "4"


def test_what_is_no_archive_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for place in (tmp_path / "notes.txt", tmp_path / "missing.zip", tmp_path):
        assert str(place) in refusal("study", place, "--out", tmp_path / "out")
    assert "--components" in refusal("study", tmp_path, "--out", tmp_path / "out", "--components", "6")


def test_a_folder_that_cannot_be_written_is_refused_before_anything_is_read(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot be written" in refusal("study", tmp_path / "missing.zip", "--out", tmp_path / "file/out")
