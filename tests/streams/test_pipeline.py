"""What must not change a run's outputs."""

import random
from functools import cache
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from faultstream.codec import decode, encode
from faultstream.detectors import registry
from faultstream.detectors.ewma import Ewma
from faultstream.events import Alert, FaultEvent, Frame, Gap, Rebaseline, Score, Source
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.state import pack, unpack
from tests.support import runs
from tests.support.runs import START, by_kind, only, outputs_of, verdict_of

WINDOWS = pytest.mark.parametrize("window", [{}, {"window_s": 1}, {"window_s": 3, "hop_s": 2}], ids=str)


def eventful():
    """A run with an outage, a frame that comes after it, a fault that fails, and a new normal."""
    stream = []
    for event in runs.events(steps=110):
        if event.source == "load" and START + 44 < event.time <= START + 48:
            if event.time == START + 48:
                stream += [Gap(run="run", source="load", start=START + 44, end=event.time), event]
            continue
        stream.append(event)
        if isinstance(event, Frame) and (event.source, event.time) == ("metrics", START + 70):
            stream.append(Rebaseline(run="run", source="metrics", time=event.time, until=START + 100))
            stream.append(runs.fault_event("failed", 70.5, fault="f2", detail="no such pod"))
    return stream


@cache
def undisturbed(**window):
    return by_kind(outputs_of(runs.started(**window), eventful()))


def shuffled(stream, seed):
    """Interleave the sources in bursts, as topics arrive. Each keeps its own order."""
    rng = random.Random(seed)
    queues = [[event for event in stream if event.source == source.name] for source in runs.SOURCES]
    while queues := [queue for queue in queues if queue]:
        queue, burst = rng.choice(queues), rng.choice((1, 3, 200))
        yield from queue[:burst]
        del queue[:burst]


def test_a_fault_is_noticed_blamed_and_recovered_from():
    outputs = outputs_of(runs.started(), runs.events())
    opening, turning, closing = only(Alert, outputs)
    assert [alert.severity for alert in (opening, turning, closing)] == ["change", "impact", "impact"]
    assert START + 55 < opening.opened <= START + 58
    assert START + 65 < closing.closed <= START + 72
    verdict = verdict_of(outputs)
    [fault] = verdict.faults
    assert (verdict.outcome, fault.detected, fault.suspects[0]) == ("pass", True, "carts")
    assert fault.delay_s == opening.opened - START - 55
    assert fault.evidence[0].usual == pytest.approx(10, rel=0.1)
    assert fault.evidence[0].value == pytest.approx(100, rel=0.2)
    assert len({output.id for output in outputs}) == len(outputs)


def test_the_baseline_has_no_scores_rather_than_scores_of_zero():
    scores = only(Score, outputs_of(runs.started(), runs.events()))
    assert [(s.state, s.value) for s in scores[:40]] == [("not_ready", None)] * 40
    assert {s.state for s in scores[40:]} == {"ready"}


@pytest.mark.slow
@WINDOWS
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_the_order_of_the_topics_and_repeats_change_nothing(window, seed):
    rng, stream = random.Random(seed), []
    for event in shuffled(eventful(), seed):
        stream.append(event)
        if rng.random() < 0.2:
            stream += stream[-rng.randint(1, 12) :]
    start = runs.started(**window)
    assert by_kind(outputs_of(start, stream)) == undisturbed(**window)


@pytest.mark.slow
@WINDOWS
def test_restoring_between_events_changes_nothing(window):
    start, stream = runs.started(**window), list(shuffled(eventful(), 1))
    stride = 1 if "hop_s" in window else 5  # Overlapping windows carry the most state.
    assert by_kind(outputs_of(start, stream, restore_at=range(0, len(stream), stride))) == undisturbed(
        **window
    )


@pytest.mark.slow
@pytest.mark.parametrize("detector", registry.available())
def test_every_detector_goes_through_a_checkpoint(detector):
    """The conformance suite restores each at every window. This covers the real packing."""
    start, stream = runs.started(detectors=(detector,)), runs.events()
    assert outputs_of(start, stream, restore_at=range(0, len(stream), 27)) == outputs_of(start, stream)


def test_windows_wait_for_a_slow_fit_even_across_a_restore():
    pipeline, outputs = Pipeline.start(runs.started()), []
    for event in runs.events():
        outputs += pipeline.push(event)
    assert [score.state for score in outputs] == ["not_ready"] * 40
    pipeline = unpack(pack(pipeline), Pipeline)
    outputs += pipeline.resume(pipeline.fit_job().run())
    assert by_kind(outputs) == by_kind(outputs_of(runs.started(), runs.events()))


def test_waiting_rows_store_only_the_names_that_change():
    names, frames = [f'cpu{{pod="web-{number}"}}' for number in range(50)], []
    for step in range(20):
        if step % 3:
            names[7 * step % 40 : 7 * step % 40 + step % 4] = [f'cpu{{pod="new{step}-0"}}']
            names[-1] = f'cpu{{pod="last{step}-0"}}'
        frames.append(runs.frame(step, range(len(names)), names))
    pipeline = Pipeline.start(runs.started())
    for frame in frames[:15]:
        pipeline.push(frame)
    packed = pack(pipeline)
    assert {packed.count(name.encode()) for frame in frames[:15] for name in frame.series} == {1}
    pipeline = unpack(packed, Pipeline)
    for frame in frames[15:]:
        pipeline.push(frame)
    taken = [row for frame in frames for row in pipeline.cursors["metrics"].take(frame.time, frame.time)]
    assert [row.series for row in taken] == [frame.series for frame in frames]


def test_detectors_are_blind_to_faults():
    start = runs.started(detectors=("default", "ewma"))
    blind = outputs_of(start, [event for event in runs.events() if not isinstance(event, FaultEvent)])
    told = outputs_of(start, runs.events())
    assert only(Score | Alert, blind) == only(Score | Alert, told)


def test_alerts_do_not_wait_for_an_injector_but_the_verdict_does():
    outputs = outputs_of(runs.started(), [event for event in runs.events() if event.source != "chaos"])
    assert set(by_kind(outputs)) == {Score, Alert}


def test_the_wire_and_split_frames_change_nothing():
    stream = []
    for event in runs.events():
        if isinstance(event, Frame) and event.source == "metrics":
            stream += [
                structs.replace(event, series=event.series[cut], values=event.values[cut], part=part, parts=2)
                for part, cut in ((1, slice(4, None)), (0, slice(4)))
            ]
        else:
            stream.append(event)
    wired = [decode(encode(event)) for event in stream]
    assert outputs_of(runs.started(), wired) == outputs_of(runs.started(), runs.events())


def test_late_and_repeated_frames_are_counted():
    pipeline = Pipeline.start(runs.started())
    values = [1.0] * 6
    for step, source in zip_longest((0, 2, 2, 1, 3), ["metrics"] * 4, fillvalue="stranger"):
        pipeline.push(runs.frame(step, values, source=source))
    assert pipeline.dropped == {"repeated": 1, "late": 1, "unknown_source": 1}


def test_half_a_step_is_dropped_rather_than_read_as_vanished_services():
    pipeline = Pipeline.start(runs.started(sources=(Source("metrics", "metrics"),)))
    pipeline.push(structs.replace(runs.frame(0, [1.0] * 6), parts=2))
    [score] = pipeline.push(runs.frame(1, [1.0] * 6))
    assert (score.time, pipeline.dropped) == (START + 1, {"incomplete": 1})


def test_a_range_given_up_has_no_data_and_is_in_the_verdict():
    start = runs.started(sources=(Source("metrics", "metrics"),), window_s=1)
    frames = [runs.frame(step, row) for step, row in enumerate(runs.table(50, None).tolist())]
    gaps = [Gap(run="run", source="metrics", start=START + step, end=START + step + 1) for step in (44, 45)]
    outputs = outputs_of(start, [*frames[:45], *gaps, *frames[45:], runs.progress("metrics", 49, True)])
    assert [s.state for s in only(Score, outputs)[44:48]] == ["ready", "no_data", "no_data", "ready"]
    assert [(gap.start - START, gap.end - START) for gap in verdict_of(outputs).gaps] == [(44, 46)]


def test_a_new_normal_closes_the_alert_and_is_learned():
    stream = runs.events(steps=130, fault=(55, 200))
    stream.insert(0, Rebaseline(run="run", source="metrics", time=START + 70, until=START + 110))
    outputs = outputs_of(runs.started(), stream)
    endings = [(alert.closed, alert.ended) for alert in only(Alert, outputs)]
    assert endings == [(None, None), (None, None), (START + 71, "new_normal")]
    assert [s.state for s in only(Score, outputs)[70:]] == ["ready"] + ["not_ready"] * 40 + ["ready"] * 19


@pytest.mark.parametrize("order", [("default", "ewma"), ("ewma", "default")])
@pytest.mark.parametrize("breaks_at", [0, 60])
def test_a_detector_that_raises_takes_no_other_with_it(monkeypatch, order, breaks_at):
    def scores(outputs, name):
        return [score for score in runs.only(Score, outputs) if score.detector == name]

    start, stream = runs.started(detectors=order), runs.events()
    whole, assess = outputs_of(start, stream), Ewma.assess
    monkeypatch.setattr(
        Ewma,
        "assess",
        lambda self, window: assess(self, window) if window.time < START + breaks_at else 1 / 0,
    )

    outputs = outputs_of(start, stream, restore_at=[200])

    assert scores(outputs, "default") == scores(whole, "default")
    assert scores(outputs, "ewma")[:breaks_at] == scores(whole, "ewma")[:breaks_at]
    assert {score.value for score in scores(outputs, "ewma")[breaks_at:]} == {None}
    verdict = runs.verdict_of(outputs)
    assert (verdict.outcome, list(verdict.failed_detectors)) == ("inconclusive", ["ewma"])
    assert verdict.reasons[0].startswith("the detector ewma failed: ZeroDivisionError")


def test_a_run_ends_when_its_last_detector_fails(monkeypatch):
    monkeypatch.setattr(Ewma, "fit", lambda *_: 1 / 0)
    outputs = outputs_of(runs.started(detectors=("ewma",)), runs.events()[:150])
    assert runs.verdict_of(outputs).reasons[1] == "no detector is left"
