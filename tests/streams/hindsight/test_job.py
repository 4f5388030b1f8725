import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultstream.codec import decode, encode
from faultstream.events import Hindsight, Phase, Source, Verdict
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.state import pack, unpack
from tests.support import runs
from tests.support.runs import START, only, outputs_of

SERIES = (
    *('cpu_cores{pod="a"}', 'cpu_cores{pod="b"}', 'memory_bytes{pod="a"}', 'restarts{pod="a"}'),
    *('node_cpu_utilization{instance="m"}', 'node_cpu_utilization{instance="n"}'),
)
SPANS = {"baseline": (1, 61), "fault": (70, 90), "recovery": (91, 111)}
STARTED = runs.started(
    sources=(Source("metrics", "metrics"), Source("phases", "runs")),
    detectors=("clock",),
    baseline_until=START + 1e6,
    whole_run=("summary", "hindsight"),
)


def steady(time):
    return [1 + math.sin(time) / 10, 2.0, 100.0, 0.0, 0.25, 0.75]


def stream(values=steady, spans=SPANS, times=range(-8, 130, 5)):
    return [
        *(
            Phase(run="run", source="phases", time=START + start, name=name, planned_s=end - start)
            for name, (start, end) in spans.items()
        ),
        runs.progress("phases", 0, done=True),
        *(runs.frame(time, values(time), SERIES) for time in times),
        runs.progress("metrics", 0, done=True),
    ]


def hindsight_of(events):
    [hindsight] = only(Hindsight, outputs_of(STARTED, events))
    return hindsight


def test_the_grid_covers_the_phases_and_is_labelled_by_them():
    found = hindsight_of(stream())
    offsets = [time - START for time in found.times]
    assert offsets == list(range(0, 120, 5))
    assert [t for t, chosen in zip(offsets, found.training, strict=True) if chosen] == list(range(5, 65, 5))
    assert [t for t, chosen in zip(offsets, found.faulty, strict=True) if chosen] == [70, 75, 80, 85]
    assert found.aucs["clock"] == pytest.approx(14 / 20)
    assert decode(encode(found)) == found


def test_a_scorer_that_raises_takes_no_other_with_it(monkeypatch):
    whole = hindsight_of(stream())
    monkeypatch.setattr("faultstream.streams.hindsight.job.autoencoder", lambda *_: 1 / 0)
    found = hindsight_of(stream())
    assert found.aucs == whole.aucs | {"autoencoder": None}
    assert found.failed_scorers["autoencoder"].startswith("ZeroDivisionError")


@pytest.mark.slow
def test_runs_scored_in_several_threads_leave_the_warning_filters_alone():
    alone = hindsight_of(stream())
    filters = warnings.filters
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(hindsight_of, [stream()] * 4)) == [alone] * 4
    assert warnings.filters is filters


def test_without_a_recovery_the_grid_ends_with_the_fault():
    assert hindsight_of(stream(spans={"baseline": (1, 61), "fault": (70, 90)})).times[-1] == START + 90


def test_each_series_is_filled_before_pods_are_summed_and_nodes_averaged():
    def values(time):
        return [1.0, {12: 10.0, 32: 30.0}.get(time, math.inf if time == 22 else None), *steady(time)[2:]]

    features = hindsight_of(stream(values)).features
    assert features["container_cpu_usage"][:9] == [11, 11, 11, 16, 21, 26, 31, 31, 31]
    assert set(features["node_cpu_utilization"]) == {0.5}
    assert "container_network_rx_bytes" not in features


def test_samples_in_one_bin_are_averaged():
    found = hindsight_of(stream(lambda time: [time % 5, *steady(time)[1:]], times=range(120)))
    assert set(found.features["container_cpu_usage"]) == {4}


def test_the_static_rule_is_degenerate_until_something_trips_it():
    assert hindsight_of(stream()).aucs["static_threshold"] is None
    spiking = stream(lambda time: [20 if 70 <= time < 90 else 1, *steady(time)[1:]])
    assert hindsight_of(spiking).aucs["static_threshold"] == 1


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (stream(spans={"baseline": (1, 61)}), "lacks the times"),
        (stream(spans=SPANS | {"baseline": (30, 61)}), "baseline has 7 rows"),
        (stream(spans=SPANS | {"fault": (70, 75)}), "fewer than 2 rows"),
        (stream(spans=SPANS | {"recovery": (91, 1e15)}), "phases span"),
        (stream(times=[]), "has 0 of"),
        (stream(times=[130, 135]), "has 0 of"),
        (stream(lambda time: [*steady(time)[:4], None, None]), "has 3 of"),
    ],
)
def test_a_run_that_cannot_be_scored_says_why(events, reason):
    found = hindsight_of(events)
    assert reason in found.skipped
    assert (found.times, found.aucs) == ([], {})


def test_a_checkpoint_changes_nothing_even_while_the_verdict_waits():
    events, pipeline, outputs = stream(), Pipeline.start(STARTED), []
    for event in (*events, events[-1]):
        outputs += pipeline.push(event)
        pipeline = unpack(pack(pipeline), Pipeline)
    assert not only(Verdict, outputs)
    outputs += pipeline.resume(pipeline.fit_job().run())
    assert outputs == outputs_of(STARTED, events)
    assert isinstance(outputs[-1], Verdict)
    assert pipeline.fit_job() is None
