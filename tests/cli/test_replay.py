import gzip
import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from faultstream.runs.recording import Recorder, Recording
from tests.support import runs, slow_detector
from tests.support.command import faultstream, fresh_prefix, refusal, result_files
from tests.support.services import ROOT, free_port


def scores(out):
    [path] = out.glob("*/scores.csv")
    return path.read_text().splitlines()


def real_recordings(shared, each_data_set):
    return [
        path.parent
        for data_set in (shared / "recordings").glob("*/")
        for path in sorted(data_set.glob("*/recording.json"))[:each_data_set]
    ]


@pytest.mark.soak
def test_every_real_recording_is_scored(shared, tmp_path):
    recordings = real_recordings(shared, None)
    printed = faultstream("replay", *recordings, "--out", tmp_path, timeout=900).stdout
    verdicts = [json.loads(path.read_text()) for path in tmp_path.glob("*/verdict.json")]
    assert len(verdicts) == 62
    assert min(fault["windows"] for verdict in verdicts for fault in verdict["faults"]) > 0
    assert all(word in printed for word in ("default", "clock", "AUC", "/93"))


@pytest.mark.parametrize("each_data_set", [1, pytest.param(None, marks=pytest.mark.soak, id="all")])
def test_real_recordings_give_the_same_bytes_on_both_runners(shared, kafka, tmp_path, each_data_set):
    recordings = real_recordings(shared, each_data_set)
    replay = ("replay", *recordings, "--detector", "default", "--detector", "ewma", "--out")
    faultstream(*replay, tmp_path / "embedded", timeout=900, fork=False)
    faultstream(*replay, tmp_path / "kafka", "--kafka", kafka, "--topic-prefix", fresh_prefix(), timeout=900)
    folders = list((tmp_path / "embedded").glob("*/"))
    assert len(folders) == len(recordings) >= 3
    for folder in folders:
        assert result_files(folder) == result_files(tmp_path / "kafka" / folder.name)


@pytest.mark.parametrize("detector", ["default", pytest.param("all", marks=pytest.mark.soak)])
def test_no_detector_sees_the_faults_or_the_future_of_a_real_recording(shared, tmp_path, detector):
    whole = shared / "recordings/nezha-online-boutique/2022-08-23"
    blind = tmp_path / "blind"
    shutil.copytree(whole, blind, ignore=shutil.ignore_patterns("faults.csv"), copy_function=shutil.copyfile)
    cut = tmp_path / "cut"
    cut.mkdir()
    for name in ("recording.json", "calls.csv", "faults.csv"):
        shutil.copyfile(whole / name, cut / name)
    with gzip.open(whole / "metrics.csv.gz", "rt") as file:
        (cut / "metrics.csv").write_text("".join(file.readlines()[:501]))

    faultstream("replay", whole, blind, cut, "--detector", detector, "--out", tmp_path / "out")
    whole, blind, cut = (
        (tmp_path / "out" / f.name / "scores.csv").read_text().splitlines() for f in (whole, blind, cut)
    )
    assert blind == whole
    assert cut == whole[:501]
    assert all(cut[-1].split(","))


@pytest.mark.quick
def test_flags_choose_the_detectors_the_baseline_and_the_windows(tmp_path):
    folder = runs.write_folder(tmp_path / "shop")
    flags = ("--detector", "EWMA", "--baseline", "30s", "--window", "4s", "--hop", "2s")
    faultstream("replay", folder, "--out", tmp_path / "out", *flags)
    header, *rows = scores(tmp_path / "out")
    assert (header, len(rows)) == ("time,ewma", 40)
    assert [row.endswith(",") for row in rows[15:17]] == [True, False]


@pytest.mark.quick
def test_one_bad_recording_is_named_and_the_others_are_scored(tmp_path):
    runs.write_folder(tmp_path / "in/good")
    bad = runs.write_folder(tmp_path / "in/bad") / "faults.csv"
    bad.write_text("start,end,target,kind\nsoon,later,carts,cpu\n")
    done = faultstream("replay", tmp_path / "in", "--out", tmp_path / "out", exits=2)
    assert f"error: {bad}: line 2" in done.stderr
    assert json.loads((tmp_path / "out/good/verdict.json").read_text())["outcome"] == "pass"


@pytest.mark.quick
def test_damaged_recordings_are_not_passed_over_in_a_search(tmp_path):
    runs.write_folder(tmp_path / "in/good")
    (runs.write_recording(tmp_path / "in/live") / "recording/manifest.json").write_text("")
    (tmp_path / "in/cut.csv.gz").write_bytes(gzip.compress(b"time,cpu\n1,2\n")[:-9])
    faultstream("replay", tmp_path / "in", "--out", tmp_path / "out", exits=2)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert [each["name"] for each in summary["recordings"]] == ["good"]
    assert [each["name"] for each in summary["unscored"]] == ["cut", "live"]
    assert (tmp_path / "out/junit.xml").read_text().count("<error") == 2


@pytest.mark.parametrize("order", [("default", "brittle"), ("brittle", "default")])
def test_a_detector_that_raises_is_named_and_the_others_are_measured(tmp_path, order):
    flags = [f"--detector={name}" for name in order]
    shop, env = runs.write_folder(tmp_path / "shop"), slow_detector.install(tmp_path)
    done = faultstream("replay", shop, "--out", tmp_path / "out", *flags, exits=3, env=env)
    assert "the detector brittle failed: RuntimeError: out of cheese" in done.stdout
    total = json.loads((tmp_path / "out/summary.json").read_text())["total"]
    assert (total["default"]["detected"], total["default"]["auc"]) == (1, 1)
    assert "out of cheese" in total["brittle"].pop("failure")
    assert set(total["brittle"].values()) == {None}
    rows = [line for line in done.stdout.splitlines() if line.startswith("brittle")]
    assert [row.split()[1] for row in rows] == ["failed", "failed"]  # Detections, and alerts by severity.
    assert "No fault landed" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--detector", "ewm"], "'ewm' is unknown"),
        (["--baseline", "2 mins"], '"2 mins" is not a duration'),
        (["--kafka", "localhost"], '"localhost" is not HOST:PORT'),
        (["--standing-workers"], "needs --kafka"),
    ],
)
@pytest.mark.quick
def test_a_bad_flag_gets_one_line(tmp_path, flags, message):
    assert message in refusal(
        "replay", runs.write_folder(tmp_path / "shop"), "--out", tmp_path / "out", *flags
    )


def test_an_unreachable_broker_is_named(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    for command in (("worker",), ("replay", runs.write_folder(tmp_path / "shop"), "--out", tmp_path / "out")):
        assert f"Kafka at {address}: cannot be reached" in refusal(*command, "--kafka", address)


def test_help_imports_nothing_heavy():
    probe = "import sys, faultstream.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert "click" in loaded.split()
    assert not {"numpy", "pandas", "faust", "aiohttp", "torch", "sklearn"} & set(loaded.split())


@pytest.mark.slow
def test_the_wheel_replays_outside_the_checkout_without_the_slow_imports(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *tmp_path.glob("dist/*.whl"))
    # This lends the dependencies, but not the editable install, which is a .pth file of its own.
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    assert str(site) in run(python, "-c", "import faultstream; print(faultstream.__file__)")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    run("env/bin/faultstream", "replay", runs.write_folder(tmp_path / "shop"), "--out", "out")
    imported = set(capfd.readouterr().err.split())
    assert imported & {"numpy", "pandas", "scipy.stats", "sklearn", "aiohttp"} == {"numpy"}
    assert json.loads((tmp_path / "out/shop/verdict.json").read_text())["faults"][0]["suspects"][0] == "carts"
    assert "carts" in (tmp_path / "out/report.html").read_text()


def test_an_experiment_whose_recording_was_cut_off_cannot_pass(shared, tmp_path):
    whole = Recording(shared / "game-day/errs-after/recording")
    recorder = Recorder(tmp_path / "cut/recording", whole.started)
    for event in list(whole.events())[1:-20]:
        recorder.write(event)
    recorder.close()

    faultstream("replay", tmp_path / "cut", whole.folder.parent, "--out", tmp_path / "out")

    verdicts = [
        json.loads((tmp_path / "out" / name / "verdict.json").read_text()) for name in ("errs-after", "cut")
    ]
    assert [verdict["outcome"] for verdict in verdicts] == ["pass", "inconclusive"]
