"""Watches of two or three weeks, at a step of two hours, in which series and services come and go."""

from functools import cache

import numpy as np
import pytest
from msgspec import structs

from faultstream.detectors.ewma import Ewma
from faultstream.events import INJECTOR, Alert, FaultVerdict, Frame, Gap, Score, Source
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages import absences, blame
from faultstream.streams.stages.fold import Fold
from faultstream.streams.stages.intake import Row
from faultstream.streams.state import pack, unpack
from tests.support import runs
from tests.support.runs import START, by_kind, only

STEP_S = 2 * 3600
DAY = 86_400 // STEP_S
METRICS, CHAOS = Source("metrics", "metrics"), Source("chaos", "faults")
NIGHTLY, WEEKLY = 'cpu{service="backup"}', 'cpu{service="billing"}'
DB = ['latency{service="db"}', 'instances{service="db"}']


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setattr(absences, "_GONE_WINDOWS", 0)


def started(sources=(METRICS, CHAOS), **settings):
    start = runs.started(sources=sources, baseline_until=START + 2 * DAY * STEP_S, **settings)
    return structs.replace(start, step_s=STEP_S)


def frame(step, db_until=None, extra=()):
    """Each day has a service of its own, which calls `api`, and a route of its own in `api`."""
    day, random = step // DAY, np.random.default_rng(step)
    names = [f'{metric}{{service="{name}"}}' for name in ("api", "web") for metric in ("cpu", "latency")]
    names += [f'cpu{{service="preview{day}"}}', f'queue{{route="/{day}",service="api"}}', *extra]
    names += [f'bytes_sent{{callee="api",service="preview{day}"}}']
    names += [NIGHTLY] * (step % DAY == 3) + [WEEKLY] * (step % (7 * DAY) == 5)
    names += DB[:1] * (db_until is None or step < db_until)
    return runs.frame(step * STEP_S, random.uniform(9.8, 10.2, len(names)), names)


def stream(days, faults=(), **options):
    events = [runs.fault_event(state, step * STEP_S, target="db") for state, step in faults]
    for step in range(days * DAY):
        events += [frame(step, **options), runs.progress("chaos", step * STEP_S)]
    return events


def watched(start, events):
    pipeline = Pipeline.start(start)
    return pipeline, [output for event in events for output in runs.pushed(pipeline, event)]


def previews(pipeline):
    return [int(name.removeprefix("preview")) for name in pipeline.fold.services if "preview" in name]


@cache
def with_an_outage():
    """The db dies in a fault that is cleared, and never comes back."""
    events = stream(14, [("active", 3 * DAY - 0.5), ("cleared", 3 * DAY + 2)], db_until=3 * DAY)
    events += [runs.progress(name, 14 * DAY * STEP_S, done=True) for name in ("metrics", "chaos")]
    return events, *watched(started(), events)


def test_the_state_levels_off_and_jobs_keep_their_columns():
    pipeline, _ = watched(started(), stream(11, db_until=DAY // 2))
    early = len(pipeline.fold.series)
    assert "db" not in pipeline.fold.services
    job_columns = set()
    for step in range(11 * DAY, 18 * DAY):
        runs.pushed(pipeline, frame(step, db_until=0))
        runs.pushed(pipeline, runs.progress("chaos", step * STEP_S))
        job_columns.add(len({NIGHTLY, WEEKLY} & set(pipeline.fold.series)))
    assert (len(pipeline.fold.series), job_columns) == (early, {2})
    assert previews(pipeline) == list(range(9, 18))
    columns = pipeline.fold.columns
    assert {
        (columns.series[column], columns.services[caller]) for column, caller in columns.callers.items()
    } == {(f'bytes_sent{{caller="preview{day}",service="api"}}', f"preview{day}") for day in range(9, 18)}


def test_a_harm_after_freeing_is_blamed_on_its_service_and_a_returning_series_is_new():
    pipeline, _ = watched(started(), stream(12, db_until=DAY // 2))
    outputs = []
    for step in range(12 * DAY, 12 * DAY + 6):
        usual = frame(step)
        values = [
            value * (9 if name == 'latency{service="web"}' else 1)
            for name, value in zip(usual.series, usual.values, strict=True)
        ]
        outputs += runs.pushed(pipeline, structs.replace(usual, values=values))
        runs.pushed(pipeline, runs.progress("chaos", step * STEP_S))
    alert = only(Alert, outputs)[-1]
    assert (alert.severity, alert.culprit, alert.evidence[0].series) == (
        "impact",
        "web",
        'latency{service="web"}',
    )
    assert alert.evidence[0].usual == pytest.approx(10, rel=0.05)
    assert list(pipeline.fold.services)[-2:] == ["preview12", "db"]


def test_a_fault_whose_target_never_came_back_does_not_recover():
    _, pipeline, outputs = with_an_outage()
    [fault] = only(FaultVerdict, outputs)
    assert (fault.recovered, fault.suspects[0]) == (False, "db")
    assert DB[1] in [each.series for each in fault.not_recovered]
    assert 3 not in previews(pipeline)


def test_short_faults_that_never_recover_do_not_pile_up():
    events = stream(6, db_until=3 * DAY)
    for day in (3, 4, 5):
        for state, before_s in (("active", 9), ("cleared", 1)):
            events.insert(0, runs.fault_event(state, day * 86_400 - before_s, fault=f"f{day}", target="db"))
    pipeline, outputs = watched(started(), events)
    assert [(each.fault, each.recovered) for each in only(FaultVerdict, outputs)] == [
        ("f3", False),
        ("f4", False),
    ]
    assert list(pipeline.faults.pending) == ["f5"]


def test_an_open_alert_keeps_its_columns_and_stays_open():
    pipeline, outputs = watched(started(detectors=("robust_z",)), stream(14, db_until=3 * DAY))
    [alert] = pipeline.alerts["robust_z"].open
    assert "db" in alert.blame.suspects(pipeline.fold.columns)
    assert 3 not in previews(pipeline)
    assert only(Alert, outputs)[-1].closed is None


def test_a_greater_move_does_not_make_an_alert_forget_a_service_that_is_gone(monkeypatch):
    monkeypatch.setattr(blame, "MAX_SUSPECTS", 1)
    events = stream(14, db_until=3 * DAY)
    spike = events[6 * DAY]
    events[6 * DAY] = structs.replace(spike, values=[1e12, *spike.values[1:]])
    pipeline, _ = watched(started(detectors=("robust_z",)), events)
    assert ("db" in pipeline.fold.services, len(pipeline.alerts["robust_z"].open)) == (True, 1)


def test_restores_a_late_injector_and_the_control_detector_change_nothing():
    events, _, outputs = with_an_outage()
    late = sorted(events, key=lambda event: event.source == "chaos")
    again = runs.outputs_of(started(detectors=("default", "clock")), late, restore_at=range(0, len(late), 23))
    assert only(FaultVerdict, again) == only(FaultVerdict, outputs)
    assert by_kind([each for each in only(Score | Alert, again) if each.detector == "default"]) == by_kind(
        only(Score | Alert, outputs)
    )


def test_time_without_data_does_not_count():
    gap = Gap(run="run", source="metrics", start=START + 3 * DAY * STEP_S, end=START + 13 * DAY * STEP_S)
    events = [*stream(3), gap, *stream(15, db_until=0)[2 * (13 * DAY + 1) :]]
    pipeline, _ = watched(started(window_s=STEP_S), events)
    assert {"db", "preview0"} <= pipeline.fold.services.keys()
    assert pipeline.scored > 2 * DAY


def test_an_experiment_frees_nothing():
    events = [event for event in stream(11) if isinstance(event, Frame)]
    pipeline, _ = watched(started((METRICS, INJECTOR), detectors=("ewma",)), events)
    assert (previews(pipeline), pipeline.latest["ewma"].time) == (list(range(11)), events[-1].time)


def test_nothing_is_freed_under_a_detector_that_cannot(monkeypatch):
    monkeypatch.setattr(Ewma, "can_keep", False)
    pipeline, _ = watched(started(detectors=("ewma",)), stream(11))
    assert (previews(pipeline), pipeline.failed_detectors) == (list(range(11)), {})


def test_a_fold_goes_on_after_freeing_as_one_that_was_restored():
    def row(*names):
        return Row("metrics", 0, names, np.ones(len(names)))

    calls = [
        f'requests{{destination_app="db",reporter="{end}",source_app="web"}}'
        for end in ("source", "destination")
    ]
    job = 'cpu{{as_service="db",pod="migrate{}-0"}}'.format
    fold = Fold(None)
    fold.window(0, [row('errors{service="old"}', *calls, *map(job, range(50)))])
    fold.window(1, [last := row(calls[1], job(49))])
    fold.keep(*fold.with_their_services(~fold.unreported))
    fold.renew_aliases()
    restored = unpack(pack(fold), Fold)
    window, expected = fold.window(2, [last]), restored.window(2, [last])
    assert (window.columns.meanings, window.columns.services) == (expected.columns.meanings, ("db", "web"))
    np.testing.assert_array_equal(window.values, expected.values)
    assert (fold, fold.aliases) == (restored, {"migrate49": "db"})
