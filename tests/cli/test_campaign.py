"""`faultstream campaign` as a real process, on a process of the test's own."""

import contextlib
import csv
import json
import random
import signal
import time

import pytest

from faultstream.campaigns.folder import read_outcomes
from faultstream.campaigns.judging import progress_of
from faultstream.events import FaultEvent
from faultstream.runs.recording import Recording
from tests.support.campaigns import campaign_file
from tests.support.command import FAULTSTREAM, faultstream, refusal
from tests.support.services import ROOT, running, wait_for

pytestmark = pytest.mark.realtime

STUDY = ROOT / "examples/deathstarbench/campaign.yaml"
# A bound that only a pause breaks, however busy the machine.
ANSWERED = {"name": "errors", "series": "load_requests_per_s", "above": 1, "statistic": "worst"}


def command(tmp_path, shop, **changes):
    """A campaign that pauses the shop, and then takes memory beside it."""
    document = {
        "target": {"processes": {"shop": {"pid": shop.pid}}},
        "telemetry": {"step": "250ms", "scrape": {"shop": shop.address}},
        "load": {"url": f"http://{shop.address}/", "rate": 20},
        "phases": {"warmup": "3s", "baseline": "3s", "fault": "3s", "recovery": "3s"},
        "checks": [ANSWERED | {"during": "fault"}],
        "targets": ["shop"],
        "templates": [{"fault": {"kind": "pause"}}, {"fault": {"kind": "memory", "size_mb": 8}}],
    }
    path = campaign_file(tmp_path, **document | changes)
    return ["campaign", path, "--strategy", "coverage", "--out", tmp_path / "out"]


@contextlib.contextmanager
def killed_at(words, arguments, log):
    with running([*FAULTSTREAM, *arguments], log) as process:
        wait_for(lambda: words in log.read_text(), f'"{words}" in {log}')
        process.send_signal(signal.SIGSTOP)
        yield


def faults_of(out):
    """The kind and the last state of every fault in the folder, those of runs that were cut off included."""
    recordings = [Recording(path.parent) for path in out.rglob("manifest.json")]
    events = ([each for each in one.events() if isinstance(each, FaultEvent)] for one in recordings)
    return sorted((own[-1].kind, own[-1].state) for own in events if own)


def test_a_plan_is_the_studys_sequence_and_needs_no_cluster(tmp_path):
    done = faultstream("campaign", STUDY, "--strategy", "random", "--seed", 2, "--plan", cwd=tmp_path)
    assert done.stdout.split() == [f"C{number:02d}" for number in (16, 27, 31, 29, 18, 36, 3, 21, 23, 32)]
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_done_is_refused(tmp_path, shop):
    assert "--plan: adaptive chooses from the verdicts" in refusal("campaign", STUDY, "--plan")
    assert "--budget: is 37" in refusal("campaign", STUDY, "--budget", 37)
    templates = [{"fault": {"kind": "pause"}}, {"fault": {"kind": "container-kill"}}]
    done = faultstream(*command(tmp_path, shop, templates=templates), exits=2)
    assert "c.yaml: C02 (container-kill on shop): " in done.stderr
    assert not (tmp_path / "out/01").exists()


def test_a_killed_campaign_neither_repeats_nor_loses_an_injection(tmp_path, shop):
    telemetry = {"step": "250ms", "scrape": {"shop": shop.address}, "calls": {"left": ["right"]}}
    arguments, out = command(tmp_path, shop, telemetry=telemetry), tmp_path / "out"
    with killed_at("recovery phase", arguments, tmp_path / "first.log"):
        assert "another process is writing there" in refusal(*arguments)
    assert read_outcomes(out) == []
    with killed_at("memory fault on shop took effect", arguments, tmp_path / "second.log"):
        pass
    first = (out / "01/outcome.json").read_bytes()

    unfinished = faultstream("study", out, "--components", 3, "--out", tmp_path / "study")
    assert "is an injection that its campaign has not finished" in unfinished.stdout
    done = faultstream(*arguments)

    assert faults_of(out) == [("memory", "active"), ("memory", "cleared"), ("pause", "cleared")]
    assert [outcome.candidate.id for outcome in read_outcomes(out)] == ["C01", "C02"]
    assert (out / "01/outcome.json").read_bytes() == first
    runs = done.stderr.count("baseline phase, for")  # A busy machine can make the campaign try again.
    assert done.stderr.count("the call graph names none of the services") == runs
    assert "errors, from a fault in shop" in done.stdout
    assert f"faultstream run {out}/01/experiment.yaml" in done.stdout
    assert "is ready" in faultstream("run", out / "01/experiment.yaml", "--dry-run").stderr

    faultstream("study", out, "--components", 3, "--out", tmp_path / "study")
    with (tmp_path / "study/corrected/component3_curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["variant"] == "verdict_signals"]
    curve = json.loads((out / "summary.json").read_text())["discovery_curve"]
    assert [(row["arm"], int(row["weaknesses_found"])) for row in rows] == [("coverage", n) for n in curve]


def test_a_system_that_is_failing_already_costs_no_budget(tmp_path, shop):
    impossible = {"name": "well", "series": "load_requests_per_s", "above": 1000, "during": "baseline"}
    done = faultstream(*command(tmp_path, shop, checks=[impossible]), exits=3)
    assert "3 times in a row, the baseline is not healthy" in done.stderr
    assert "0 weaknesses in 0 of 2 injections" in done.stdout
    assert faults_of(tmp_path / "out") == []


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_campaign_that_is_stopped_at_any_moment_injects_each_candidate_once(tmp_path, shop, stop):
    templates = [{"fault": {"kind": "memory", "size_mb": size}} for size in range(1, 7)]
    phases = {"baseline": "3s", "fault": "1s", "recovery": "2s"}
    arguments, rng = command(tmp_path, shop, templates=templates, phases=phases), random.Random(0)
    for _ in range(15):
        with running([*FAULTSTREAM, *arguments], tmp_path / "campaign.log") as process:
            time.sleep(rng.uniform(2, 10))
            process.send_signal(stop)
            process.wait(60)
        assert "Traceback" not in (tmp_path / "campaign.log").read_text()
    faultstream(*arguments)
    outcomes = read_outcomes(tmp_path / "out")
    assert [(each.candidate.id, each.state) for each in outcomes] == [
        (f"C0{n}", "judged") for n in range(1, 7)
    ]
    assert not any(progress_of(path.parent).injected for path in tmp_path.glob("out/*/earlier/*/recording"))
