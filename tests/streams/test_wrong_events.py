"""Events that cannot be right, and runs that ask for too much: each is dropped, or ends its run."""

import math
import random
from functools import cache

import pytest
from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import (
    ALERT_RULES,
    Deploy,
    Firing,
    Frame,
    Gap,
    Paging,
    Phase,
    Progress,
    Rebaseline,
    RuleReading,
    Score,
    Source,
    Stopped,
    Verdict,
)
from faultstream.streams.exporter.samples import samples_of
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages import catalogue, intake, limits, windows
from faultstream.streams.state import pack, unpack
from tests.support import runs
from tests.support.runs import START, by_kind, only

METRICS = Source("metrics", "metrics")
YEAR_9000 = 2.2e11
FUTURES = [START + 7200, YEAR_9000, 1000 * START, 1e308, math.inf, math.nan]
ONES = [1.0] * len(runs.SERIES)


def started(**settings):
    return runs.started(detectors=("robust_z",), **settings)


def played(start, events):
    """Push events as the engine does, until the run ends. Only an `InputError` may end it."""
    pipeline, outputs = Pipeline.start(start), []
    for event in events:
        try:
            outputs += runs.pushed(pipeline, event)
        except InputError as error:
            outputs += pipeline.abandon(str(error))
        if pipeline.verdict:
            break
    return pipeline, outputs


@cache
def undisturbed(window_s):
    return by_kind(played(started(window_s=window_s), runs.events())[1])


def wrong_events(time):
    frame = structs.replace(runs.frame(0, ONES), time=time)
    yield [frame]
    yield [structs.replace(frame, parts=10**9)]
    yield [structs.replace(frame, part=part, parts=2) for part in (0, 1)]
    yield [Progress(run="run", source="load", time=time)]
    yield [Progress(run="run", source="chaos", time=time)]
    yield [Gap(run="run", source="metrics", start=START, end=time)]


@pytest.mark.parametrize("window_s", [None, 1])
@pytest.mark.parametrize("time", FUTURES)
def test_a_wrong_timestamp_is_counted_and_changes_nothing_else(time, window_s):
    events, count = runs.events(), 0
    for place, wrong in zip((170, 140, 110, 80, 40, 0), wrong_events(time), strict=True):
        events[place:place] = wrong
        count += len(wrong)
    pipeline, outputs = played(started(window_s=window_s), events)
    assert by_kind(outputs) == undisturbed(window_s)
    assert pipeline.dropped == {"wrong_time": count}


def test_a_wrong_timestamp_does_not_hide_a_page():
    def reading(after, time, fired=()):
        return RuleReading(run="run", source=ALERT_RULES.name, after=after, time=time, fired=fired)

    page = Firing(rule="Slow", labels={"service": "carts"}, time=START + 60)
    readings = [
        reading(START, START + 50),
        reading(START + 50, YEAR_9000),
        reading(START + 50, START + 79, (page,)),
    ]
    events = [*readings, *runs.events(), runs.progress(ALERT_RULES.name, 79, done=True)]
    [paging] = only(Paging, played(started(sources=(*runs.SOURCES, ALERT_RULES)), events)[1])
    assert paging.outcome == "paged"


def test_a_source_goes_on_after_a_long_silence():
    steps = [0, 1, 5000, 5001, 90_000, 900_000]
    events = [*(runs.frame(step, ONES) for step in steps), runs.progress("metrics", 0, done=True)]
    pipeline, outputs = played(started(sources=(METRICS,)), events)
    assert ([score.time - START for score in only(Score, outputs)], pipeline.dropped) == (steps, {})


def test_a_clock_that_jumps_and_comes_back_ends_the_run():
    steps = [0, 1, 90_000, 90_001, *range(2, 30)]
    pipeline, _ = played(started(sources=(METRICS,)), [runs.frame(step, ONES) for step in steps])
    assert "jumped to 1700090000, and then went back to 1700000011" in pipeline.verdict.reasons[0]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"hop_s": 1e-320}, "make that at least 1 ms"),
        ({"window_s": 1e6, "hop_s": 1}, "more than 3,600 hops long"),
        ({"window_s": math.inf}, "the window is inf s"),
        ({"baseline_until": math.nan}, "not a number"),
    ],
)
def test_windows_that_cannot_be_worked_with_end_the_run(settings, reason):
    _, [verdict] = played(started(**settings), runs.events())
    assert (verdict.outcome, reason in verdict.reasons[0]) == ("inconclusive", True)


def frames(count=60, **fields):
    return [structs.replace(runs.frame(step, ONES), **fields) for step in range(count)]


@pytest.mark.parametrize(
    ("module", "limit", "most", "settings", "events", "reason", "scores"),
    [
        (intake, "SERIES", 5, {}, frames(), "5 series in one step of a source; select fewer", 0),
        (intake, "PARTS", 3, {}, [frames(1, part=n, parts=9)[0] for n in range(9)], "3 frames in one", 0),
        (catalogue, "COLUMNS", 8, {}, runs.events(), "8 columns; aggregate away", 0),
        (limits, "BASELINE_VALUES", 2000, {}, runs.events(), "shorten the baseline", 21),
        (limits, "KEPT_VALUES", 2000, {"whole_run": ("summary",)}, runs.events(), "as a whole", 9),
        (limits, "WINDOWS_AT_ONCE", 9, {"hop_s": 0.1}, runs.events(), "lengthen the hop", 10),
        (limits, "WAITING_VALUES", 5000, {}, frames(), "the source load is behind", 0),
        (limits, "WAITING_VALUES", 5000, {"window_s": 1e6}, runs.events(), "shorten the window", 1),
        (limits, "WAITING_VALUES", 2000, {"sources": runs.SOURCES[::2]}, frames(), "chaos is behind", 19),
    ],
)
def test_a_run_that_passes_a_limit_ends_with_advice(
    monkeypatch, module, limit, most, settings, events, reason, scores
):
    monkeypatch.setattr(module, limit, getattr(limits, limit)._replace(most=most))
    pipeline, outputs = played(started(**settings), events)
    assert (pipeline.verdict.outcome, len(only(Score, outputs))) == ("inconclusive", scores)
    assert reason in pipeline.verdict.reasons[0]


@pytest.mark.parametrize("name", ["{}", 'latency{{{}="a"}}', 'latency{{pod="{}"}}'])
def test_a_very_long_name_is_read_at_once(name):
    """Patterns that take quadratic time would need hours for these."""
    names = [name.format(word * 100_000) for word in ("aaa", "ok_", "chaos-", "grpc")]
    [score] = played(started(sources=(METRICS,)), [runs.frame(0, [1.0] * 4, names)])[1]
    assert score.state == "not_ready"


def test_a_watch_keeps_only_the_gaps_that_its_verdict_lists():
    gaps = [Gap(run="run", source="metrics", start=START + 2 * n, end=START + 2 * n + 1) for n in range(300)]
    pipeline, _ = played(started(), gaps)
    assert pipeline.cursors["metrics"].gaps == gaps[-200:] == list(pipeline.verdict_so_far().gaps)


def test_a_fault_that_is_never_cleared_does_not_keep_every_reading():
    def day(number):
        after, time = START + number * 86_400, START + (number + 1) * 86_400
        yield RuleReading(run="run", source=ALERT_RULES.name, after=after, time=time, firing=(f"{number}",))
        yield Progress(run="run", source="chaos", time=time)

    start = structs.replace(started(sources=(*runs.SOURCES, ALERT_RULES)), step_s=86_400)
    pipeline, outputs = played(
        start, [runs.fault_event("active", 1), *(e for n in range(30) for e in day(n))]
    )
    assert ([paging.outcome for paging in only(Paging, outputs)], len(pipeline.pager.readings)) == (
        ["nobody"],
        1,
    )


def odd_number(rng, usual):
    return rng.choice([*FUTURES, -1e308, -math.inf, 0.0, -1.0, 1e-320, 1e6, *[usual] * 4, usual + 500])


def odd_event(rng, now):
    def number(usual=now):
        return odd_number(rng, usual)

    head = {"run": "run", "source": rng.choice(["metrics", "metrics", "load", "chaos", "alert-rules", "?"])}
    series = tuple(rng.choices([*runs.SERIES, "", "{", 'instances{service="api"}'], k=rng.randrange(8)))
    parts = rng.choice([1, 1, 1, 2, 10**18])
    marks = {
        "infinite": dict.fromkeys(series[:1], rng.choice([1, -1])),
        "ranges_s": {"latency": number(60)},
        "waiting_since": number(),
        "pending": series[:2],
        "unread": ("latency", "?"),
    }
    frame = Frame(
        **head,
        time=number(),
        series=series,
        values=[rng.choice([None, number(10)]) for _ in series],
        part=rng.choice([0, parts - 1]),
        parts=parts,
        **dict(rng.sample(sorted(marks.items()), 2)),
    )
    state = rng.choice(["requested", "active", "cleared", "failed"])
    fault = runs.fault_event(state, 0, fault=rng.choice(["f1", "f2"]), duration_s=number(5))
    return rng.choice(
        [
            *[frame] * 5,
            Progress(**head, time=number(), done=rng.random() < 0.1),
            Gap(**head, start=number(now - 1), end=number()),
            Rebaseline(**head, time=number(), until=number()),
            Deploy(**head, time=number(), service="api"),
            Phase(**head, time=number(), name="fault", planned_s=number(5)),
            Stopped(**head, time=number(), outcome="inconclusive", reason="stopped"),
            RuleReading(**head, after=number(now - 1), time=number()),
            structs.replace(fault, **head, time=number()),
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_events_lead_to_a_verdict_with_bounded_work(monkeypatch, seed):
    monkeypatch.setattr(windows, "MAX_EMPTY_WINDOWS", 50)
    rng, events = random.Random(seed), []
    lengths = {name: rng.choice([None] * 4 + [0.5, 3, odd_number(rng, 2)]) for name in ("window_s", "hop_s")}
    start = runs.started(sources=(*runs.SOURCES, ALERT_RULES), baseline_until=START + 12, **lengths)
    for event in runs.events(steps=30, fault=(18, 22))[:-3]:
        events += [event, *(odd_event(rng, event.time) for _ in range(rng.choice([0, 0, 0, 1, 3])))]

    pipeline, outputs = played(start, events)
    pipeline = unpack(pack(pipeline), Pipeline)
    assert list(samples_of(pipeline, START))
    for source in start.sources:
        if not pipeline.verdict:
            outputs += runs.pushed(pipeline, runs.progress(source.name, 0, done=True))

    times = [score.time for score in only(Score, outputs)]
    assert (only(Verdict, outputs), pipeline.failed_detectors) == (outputs[-1:], {})
    assert times == sorted(set(times))
    assert len(times) < 5 * len(events)
