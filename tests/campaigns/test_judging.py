"""Made-up recordings, judged as a campaign judges one that it finds after a crash."""

import random

import pytest

from faultstream.campaigns.judging import complete_files, judge, progress_of
from faultstream.events import Expectations, Phase, Source, Stopped
from faultstream.producers.load.series import LoadTotals
from faultstream.runs.recording import Recorder
from tests.support.campaigns import space_in
from tests.support.runs import START, fault_event, frame, started

SOURCES = (
    Source("control", "runs"),
    Source("load", "load"),
    Source("m", "metrics"),
    Source("chaos", "faults"),
)
PHASES = {"baseline": (0, 30), "fault": (30, 10), "recovery": (40, 10)}


def served(responses=100, errors=0, p99_ms=10):
    return LoadTotals(duration_s=1, responses=responses, error_responses=errors, latency_ms={0.99: p99_ms})


@pytest.fixture
def space(tmp_path):
    return space_in(tmp_path)


@pytest.fixture
def record(space, tmp_path):
    def record(fault=None, *, usual=None, harm_until=40, until=50, landed=True, stop=None, **settings):
        """The second service is always fifty times as busy as the first."""
        usual, rng = usual or served(), random.Random(0)
        plan = space.plan(space.candidates[:1])
        settings = {"checks": plan.checks, "expect": plan.expect, "baseline_until": START + 30} | settings
        start = started(sources=SOURCES, **settings)
        start.labels.update(experiment="c")
        events = [
            Phase(run="run", source="control", time=START + step, name=name, planned_s=length)
            for name, (step, length) in PHASES.items()
        ]
        course = {"requested": 30, "active": 30.1, "cleared": 40.1} if landed else {"failed": 30.1}
        events += [fault_event(state, step, detail="no such pod") for state, step in course.items()]
        if stop:
            step, outcome = stop
            events.append(
                Stopped(run="run", source="control", time=START + step, outcome=outcome, reason="so")
            )
        for step in range(1, 51):
            load = fault if fault and 30 < step <= harm_until else usual
            cpu = [rng.uniform(0.98, 1.02) * cores for cores in (0.01, 0.5)]
            events.append(load.frame("run", "load", START + step))
            events.append(frame(step, cpu, ['cpu_cores{service="a"}', 'cpu_cores{service="b"}'], "m"))
        recorder = Recorder(tmp_path / "01/recording", start)
        for event in sorted(events, key=lambda event: event.time):
            if event.time <= START + until:
                recorder.write(event)
        recorder.close()
        return tmp_path / "01"

    return record


@pytest.fixture
def judged(space, record):
    async def judged(*fault, **how):
        folder = record(*fault, **how)
        await complete_files(folder)
        return await judge(folder, 1, space.candidates[0])

    return judged


def signals(outcome):
    return [weakness.signal for weakness in outcome.weaknesses]


async def test_a_harmless_fault_shows_nothing_though_one_service_is_always_the_busiest(judged):
    outcome = await judged()
    assert (outcome.state, outcome.weaknesses, outcome.doubts) == ("judged", (), ())


async def test_errors_are_a_weakness_of_the_target_and_lower_the_goodput(judged):
    outcome = await judged(served(errors=30))
    assert [(each.signal, each.service) for each in outcome.weaknesses] == [("errors", "gateway")]
    assert "mean 0.3, must be at most 0.05" in outcome.evidence["errors"]
    assert outcome.baseline.goodput_rps == 100
    assert outcome.fault.goodput_rps == pytest.approx(70, abs=3.1)


@pytest.mark.parametrize(("usual_ms", "expected"), [(10, ["latency"]), (200, [])])
async def test_latency_is_held_against_the_runs_own_baseline(judged, usual_ms, expected):
    assert signals(await judged(served(p99_ms=400), usual=served(p99_ms=usual_ms))) == expected


async def test_a_system_that_answers_nothing_has_errors(judged):
    outcome = await judged(served(responses=0))
    assert signals(outcome) == ["errors"]
    assert [doubt.partition(":")[0] for doubt in outcome.doubts] == ["latency"]


async def test_harm_that_outlasts_the_run_is_a_failure_to_recover(judged):
    assert signals(await judged(served(errors=90, p99_ms=20), harm_until=50)) == ["errors", "recovery"]


async def test_a_slow_recovery_is_the_same_signal(judged):
    outcome = await judged(served(errors=90), harm_until=44, expect=Expectations(recovered_within_s=2))
    assert signals(outcome) == ["errors", "recovery"]
    assert outcome.evidence["recovery"].startswith("recovered after")


async def test_a_recovery_that_a_crash_cut_off_is_not_held_against_the_system(judged):
    outcome = await judged(served(errors=90), harm_until=50, until=45)
    assert signals(outcome) == ["errors"]
    assert outcome.doubts == ("recovery: the run did not see its recovery phase through",)


async def test_an_abort_is_a_signal(judged):
    assert signals(await judged(stop=(39, "fail"))) == ["abort"]


async def test_a_fault_that_never_landed_finds_nothing_whatever_went_on(judged):
    outcome = await judged(served(errors=90), harm_until=50, landed=False)
    assert (outcome.state, outcome.weaknesses, outcome.doubts) == ("not_landed", (), ("no such pod",))


@pytest.mark.parametrize(
    ("how", "attempted", "injected"),
    [
        ({"until": 20}, False, False),
        ({"until": 35}, True, False),
        ({"until": 41}, True, True),
        ({"stop": (40, "inconclusive")}, True, False),
        ({"stop": (42, "inconclusive")}, True, True),
        ({"stop": (34, "fail"), "until": 35}, True, True),
    ],
)
def test_a_fault_has_been_injected_once_it_has_run_its_course(record, how, attempted, injected):
    course = progress_of(record(**how))
    assert (course.attempted, course.injected) == (attempted, injected)
