"""`run`, `demo` and `cleanup` as real processes, on the sandbox and on a process of the test's own."""

import contextlib
import json
import signal
import sys

import psutil
import pytest
import yaml

from faultstream.events import FaultEvent, Frame
from faultstream.runs.recording import Recording
from tests.support.command import FAULTSTREAM, faultstream, fresh_prefix, refusal, result_files
from tests.support.runs import only
from tests.support.services import (
    free_port,
    get,
    kafka_broker,
    prometheus_server,
    running,
    wait_for,
)

pytestmark = pytest.mark.realtime


def experiment(tmp_path, shop, **changes):
    """An experiment that pauses the shop for ten minutes, unless something stops it."""
    document = {
        "target": {"processes": {"shop": {"pid": shop.pid}}},
        "telemetry": {"step": "500ms", "scrape": {"shop": shop.address}},
        "phases": {"warmup": 0, "baseline": "6s", "fault": "10m", "recovery": "2s"},
        "faults": [{"kind": "pause", "target": "shop"}],
    }
    (tmp_path / "e.yaml").write_text(yaml.safe_dump(document | changes))
    return tmp_path / "e.yaml"


def soon_in_its_fault(tmp_path, shop):
    """The same experiment at a shorter step, for tests that ask nothing of its telemetry."""
    telemetry = {"step": "100ms", "scrape": {"shop": shop.address}}
    phases = {"warmup": 0, "baseline": "1500ms", "fault": "10m", "recovery": "2s"}
    return experiment(tmp_path, shop, telemetry=telemetry, phases=phases)


def paused(shop):
    return psutil.Process(shop.pid).status() == psutil.STATUS_STOPPED


def verdict(out):
    return json.loads((out / "verdict.json").read_text())


@contextlib.contextmanager
def in_mid_fault(path, shop, *flags):
    with running(
        [*FAULTSTREAM, "run", path, "--out", path.parent / "out", *flags], path.parent / "run.log"
    ) as run:
        wait_for(lambda: paused(shop), f"the fault; see {path.parent}/run.log")
        yield run


def test_the_demo_through_kafka_notices_and_blames_and_replays(kafka, tmp_path):
    done = faultstream("demo", "--out", tmp_path / "demo", "--kafka", kafka, "--topic-prefix", fresh_prefix())
    [fault] = verdict(tmp_path / "demo")["faults"]
    assert (fault["detected"], fault["suspects"][0], fault["recovered"]) == (True, "storage", True)
    assert f"{tmp_path}/demo/report.html" in done.stdout
    faultstream("replay", tmp_path / "demo", "--out", tmp_path / "again")
    assert result_files(tmp_path / "again/demo") == result_files(tmp_path / "demo")


def test_a_ramp_on_the_sandbox_fails_at_the_step_that_breaks_a_check(tmp_path):
    document = {
        "target": "sandbox",
        "telemetry": {"step": "500ms"},
        "phases": {"warmup": "1s", "baseline": "6s", "fault": "4s", "recovery": "2s"},
        "faults": [{"kind": "http-error", "target": "gateway", "ramp": {"percent": [5, 90]}}],
        "checks": [{"series": "load_error_ratio", "below": "40%"}],
    }
    (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
    done = faultstream("run", tmp_path / "e.yaml", "--out", tmp_path / "out", exits=1)
    assert [check["outcome"] for check in verdict(tmp_path / "out")["checks"]] == [
        "pass",
        "pass",
        "fail",
        "pass",
    ]
    assert "percent 90" in done.stdout
    assert "<failure" in (tmp_path / "out/junit.xml").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_removes_the_fault(shop, journal, tmp_path, number):
    with in_mid_fault(soon_in_its_fault(tmp_path, shop), shop) as run:
        assert len(list(journal.glob("*.json"))) == 1
        assert "Nothing was left behind" in faultstream("cleanup").stdout
        assert paused(shop)
        run.send_signal(number)
        assert run.wait(60) == 3
    assert not paused(shop)
    assert verdict(tmp_path / "out")["reasons"] == ["the run was interrupted"]
    assert not list(journal.iterdir())


def test_an_abort_condition_removes_the_fault_with_kafka_down(shop, tmp_path):
    path, port = experiment(tmp_path, shop, abort=[{"series": "up", "below": 1, "for": "3s"}]), free_port()
    with kafka_broker(tmp_path, port) as broker, in_mid_fault(path, shop, "--kafka", f"127.0.0.1:{port}"):
        broker.kill()
        wait_for(lambda: not paused(shop), "the fault's removal")
        recording = Recording(tmp_path / "out/recording")
        wait_for(lambda: only(FaultEvent, recording.events())[-1].state == "cleared", "its record")
    faultstream("replay", tmp_path / "out", "--out", tmp_path / "again")
    assert verdict(tmp_path / "again/out")["outcome"] == "fail"
    assert verdict(tmp_path / "again/out")["reasons"][0] == 'aborted: up{service="shop"} was below 1 for 3s'


def test_losing_telemetry_removes_the_fault(shop, tmp_path):
    with contextlib.ExitStack() as server:
        url = server.enter_context(prometheus_server(tmp_path, []))
        telemetry = {"step": "500ms", "prometheus": url, "queries": {"one": "vector(1)"}, "grace": "3s"}
        with in_mid_fault(experiment(tmp_path, shop, telemetry=telemetry), shop) as run:
            server.close()
            assert run.wait(60) == 3
    assert not paused(shop)
    assert "telemetry was lost: the source prometheus" in verdict(tmp_path / "out")["reasons"][0]


def test_a_run_with_no_recovery_phase_waits_for_the_last_readings_of_its_fault(shop, tmp_path):
    """Prometheus is read a second late, so half of this fault's windows come after its removal."""
    with prometheus_server(tmp_path, []) as url:
        path = experiment(
            tmp_path,
            shop,
            telemetry={"step": "500ms", "prometheus": url, "queries": {"one": "vector(1)"}},
            phases={"warmup": 0, "baseline": "6s", "fault": "2s", "recovery": 0},
            checks=[{"series": "one", "above": 0.5, "during": "fault"}],
        )
        faultstream("run", path, "--out", tmp_path / "out", exits=3)  # No request meets the fault.
    [fault] = verdict(tmp_path / "out")["faults"]
    assert fault["windows"] == fault["end"] // 0.5 - fault["start"] // 0.5


def test_the_load_is_flowing_when_the_baseline_begins(shop, tmp_path):
    phases, load = {"baseline": "6s", "fault": "1s", "recovery": "1s"}, {"url": f"http://{shop.address}/"}
    path = experiment(
        tmp_path, shop, faults=[], phases=phases, load=load, checks=[{"series": "up", "above": 0}]
    )
    faultstream("run", path, "--out", tmp_path / "out")
    recording = Recording(tmp_path / "out/recording")
    first = next(each for each in recording.events() if isinstance(each, Frame) and each.source == "load")
    assert first.time <= recording.started.settings.baseline_from + recording.started.step_s


def test_after_sigkill_the_fault_expires_by_itself(shop, journal, tmp_path):
    with in_mid_fault(soon_in_its_fault(tmp_path, shop), shop) as run:
        run.kill()
    wait_for(lambda: not paused(shop), "the fault to expire")
    done = faultstream(
        "run",
        experiment(
            tmp_path,
            shop,
            faults=[],
            phases={"warmup": 0, "baseline": "6s", "fault": "1s", "recovery": 0},
            checks=[{"series": "up", "above": 0.5, "during": "fault"}],
        ),
        "--out",
        tmp_path / "next",
    )
    assert "an earlier run left pause on shop" in done.stderr
    assert not list(journal.iterdir())


def test_cleanup_removes_what_is_left_when_the_watchdog_is_killed_too(shop, journal, tmp_path):
    with in_mid_fault(soon_in_its_fault(tmp_path, shop), shop) as run:
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                act(process)
    assert paused(shop)
    assert "Removed pause on shop" in faultstream("cleanup").stdout
    assert not paused(shop)
    assert get(f"http://{shop.address}/") == "ok"
    assert not list(journal.iterdir())


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"series": "up", "below": 0.5}, "mean 1, must be at most 0.5"),
        ({"series": 'up{service="shpo"}', "above": 1}, 'no series that matches up{service="shpo"}'),
    ],
)
def test_an_unhealthy_baseline_or_an_empty_selector_stops_the_run_first(shop, tmp_path, check, reason):
    done = faultstream("run", experiment(tmp_path, shop, checks=[check]), "--out", tmp_path / "out", exits=3)
    assert "nothing was injected" in done.stdout
    assert reason in done.stdout
    assert not only(FaultEvent, Recording(tmp_path / "out/recording").events())


@pytest.mark.parametrize("flags", [["--dry-run"], []])
def test_bad_queries_and_targets_are_refused_before_anything_runs(shop, tmp_path, flags):
    with prometheus_server(tmp_path, []) as url:
        for query, message in (("rate(up[1m]", "mine"), ("no_such_metric", "mine")):
            path = experiment(
                tmp_path, shop, telemetry={"step": "500ms", "prometheus": url, "queries": {"mine": query}}
            )
            assert message in refusal("run", path, *flags, cwd=tmp_path)
    path = experiment(tmp_path, shop, faults=[{"kind": "kill", "target": "shpo"}])
    assert "e.yaml: faults[0]: " in refusal("run", path, *flags, cwd=tmp_path)
    assert not (tmp_path / "faultstream-out").exists()


def test_a_dry_run_says_what_would_happen_and_does_nothing(shop, tmp_path):
    done = faultstream("run", experiment(tmp_path, shop), "--dry-run", cwd=tmp_path)
    assert "SIGSTOP" in done.stdout
    assert "# symptom   up or ready; bad when down" in done.stdout
    assert len(list(yaml.safe_load_all(done.stdout))) == 1
    assert not paused(shop)


def test_repetitions_resume_and_a_failed_reset_starts_no_run(shop, tmp_path):
    hook = "import sys; open('resets', 'a').write('x'); sys.exit(open('resets').read() == 'xx')"
    phases = {"reset": [sys.executable, "-c", hook], "baseline": "6s", "fault": "3s", "recovery": 0}
    checks = [{"series": "up", "below": 1, "during": "fault"}]
    command = (
        "run",
        experiment(tmp_path, shop, phases=phases, checks=checks, repetitions=2),
        "--out",
        tmp_path / "out",
    )
    assert "phases.reset" in faultstream(*command, exits=2).stderr
    first = result_files(tmp_path / "out/local-01")
    assert "local-01 was finished earlier" in faultstream(*command).stderr
    assert result_files(tmp_path / "out/local-01") == first
    assert len(json.loads((tmp_path / "out/summary.json").read_text())["recordings"]) == 2
    assert (tmp_path / "resets").read_text() == "xxx"


@pytest.mark.soak
def test_a_finished_series_runs_again_and_a_raised_count_extends_it(shop, tmp_path):
    def series(repetitions, exits):
        path = experiment(
            tmp_path,
            shop,
            # At a shorter step a busy machine misses so many scrapes that the check is inconclusive.
            telemetry={"step": "250ms", "scrape": {"shop": shop.address}},
            phases={"warmup": 0, "baseline": "2750ms", "fault": "2500ms", "recovery": 0},
            faults=[],
            checks=[{"series": "shop_requests:rate", "below": 1, "during": "fault"}],
            repetitions=repetitions,
        )
        return faultstream("run", path, "--out", out, exits=exits)

    out = tmp_path / "out"
    series(2, exits=0)
    passed = result_files(out / "local-01")
    assert "holds the results of a series" in refusal("replay", out, "--out", out)

    visits = f"import urllib.request as u\nfor _ in range(3000): u.urlopen('http://{shop.address}/').close()"
    with running([sys.executable, "-c", visits], tmp_path / "visits.log"):
        series(2, exits=1)
    failed = result_files(out / "local-01")
    assert [result_files(path) for path in out.glob("earlier/*/local-01")] == [passed]

    assert series(3, exits=1).stderr.count("was finished earlier") == 2
    assert result_files(out / "local-01") == failed
    assert verdict(out / "local-03")["outcome"] == "pass"
