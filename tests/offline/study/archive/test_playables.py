import math

import pytest

from faultstream.events import FaultEvent, Frame, Phase, Progress, RunSummary
from faultstream.offline.study.archive.reader import open_archive
from faultstream.offline.study.design import CANDIDATES
from faultstream.offline.study.records import Damaged
from tests.support.runs import only, outputs_of


@pytest.fixture
def opened(pack, run_file, sidecar):
    """Read the run and its sidecar as they stand when this is called."""

    def opened(stem="bench-a/litmus/p3/run-16", *, telemetry=False):
        place = pack({f"{stem}.json": run_file, f"{stem}.timeseries.json.gz": sidecar})
        with open_archive([str(place)]) as archive:
            [run] = archive.runs()
            return run.telemetry() if telemetry else run

    return opened


def summary_of(playable):
    [summary] = only(RunSummary, outputs_of(playable.started, list(playable.events())))
    return summary


def load_of(run):
    pooled = summary_of(run.playable).pooled["recovery"]
    return {name: each.mean for name, each in pooled.items() if name.startswith("load_")}


def test_every_source_speaks_in_time_order_and_ends(opened):
    for playable in (opened().playable, opened(telemetry=True)):
        events = list(playable.events())
        for source in playable.started.sources:
            own = [event for event in events if event.source == source.name]
            assert [event.time for event in own] == sorted(event.time for event in own)
            assert only(Progress, own) == [own[-1]]
            assert own[-1].done
        phases = [(phase.name, phase.planned_s) for phase in only(Phase, events)]
        assert phases == [("baseline", 300), ("fault", 120), ("recovery", 68)]
        active, cleared = only(FaultEvent, events)
        assert (active.target, active.kind, cleared.time - active.time) == (
            "user-service",
            "pod-failure",
            120,
        )


def test_the_load_is_in_true_units_and_a_zero_latency_is_missing(opened):
    assert load_of(opened()) == {
        "load_requests_per_s": 2,
        'load_latency_ms{quantile="0.5"}': 10,
        'load_latency_ms{quantile="0.99"}': 90,
        "load_latency_mean_ms": 25,
        "load_requests_total": 960,
        "load_socket_errors_total": 40,
        "load_error_responses_total": 60,
        "load_duration_s": 480,
        "load_error_ratio": 0.1,
    }


@pytest.mark.parametrize("metrics", [{}, {"cpu_usage": [], "memory_usage": []}, None])
def test_a_run_that_measured_nothing_keeps_its_zero_throughput(opened, run_file, metrics):
    for phase in run_file["phases"].values():
        phase["infra_metrics"] = metrics
    run_file["wrk2"] = {"throughput_rps": 0.0, "requests_total": 0, "latency_ms": {"p50": 0.0}}
    load = load_of(opened())
    assert load["load_requests_per_s"] == 0
    assert "load_error_ratio" not in load


def test_a_failed_injection_keeps_its_place_and_candidate(opened, run_file):
    run_file |= {"wrk2": {}, "phases": {}, "derived": {}, "weakness_signals": {}, "error": "timed out"}
    run_file["metadata"]["candidate_id"] = "C17"
    run = opened("ml/campaigns/random/campaign-1/injection-4")
    assert (run.error, run.identity.candidate, run.identity.target) == ("timed out", "C17", "media-service")
    assert run.signals == frozenset()
    assert only(Frame, run.playable.events()) == []
    assert summary_of(run.playable).pooled == {}


def test_an_overhead_runs_load_phase_is_its_baseline(opened, run_file):
    run_file["phases"] = {"load": run_file["phases"]["baseline"]}
    run = opened("bench-b/overhead/baseline/run-1")
    assert summary_of(run.playable).pooled["baseline"]["load_requests_per_s"].mean == 2
    assert only(FaultEvent, run.playable.events()) == []
    assert run.playable.started.labels == {
        "role": "overhead",
        "cluster": "bench-b",
        "config": "baseline",
        "number": "1",
        "slot": "0",
    }


def test_a_bare_nan_unknown_keys_and_contrary_metadata_are_borne(opened, run_file):
    run_file["derived"]["cpu_spike_pct"] = math.nan
    run_file["phases"]["later"] = [1]
    run_file["metadata"] |= {"tool": "chaos-mesh", "colour": "red"}
    run = opened()
    assert not isinstance(run, Damaged)
    assert run.identity.tool == "litmus"
    assert "chaos-mesh" in run.playable.notes[0]


def test_telemetry_covers_the_whole_window_with_its_oddities(opened, run_file, sidecar):
    [cpu] = series = sidecar["metrics"]["container_cpu_usage"]["result"]
    first = cpu["values"][0][0]
    cpu["values"][:3] = [[first, "1"], [first, "2"], [first + 5, "NaN"], [first + 10, "+Inf"]]
    series += [{"metric": {"pod": "null"}, "values": [[first, "1"], [first + 5, None]]}, {"values": []}]
    playable = opened(telemetry=True)
    frames = only(Frame, playable.events())
    assert (frames[0].time, frames[-1].time) == (playable.started.start, first + 610)
    assert frames[0].series == (
        f'cpu_cores{{pod="{cpu["metric"]["pod"]}"}}',
        'node_memory_used_bytes{instance="10.0.0.1:9100"}',
    )
    assert [frame.values[0] for frame in frames[:4]] == pytest.approx(
        [2, math.nan, math.inf, 0.1], nan_ok=True
    )
    assert 'pod="null"' in playable.notes[0]
    start, settings = run_file["phases"]["baseline"]["start"], playable.started.settings
    assert (settings.baseline_from, settings.baseline_until) == (start, start + 150)


@pytest.mark.slow
def test_the_stand_ins_injections_agree_with_our_table_of_candidates(shared):
    with open_archive([str(shared / "study/stand-in/ml.zip")]) as archive:
        runs = [run for run in archive.runs() if not isinstance(run, Damaged)]
    assert (len(runs), len(archive.unread_runs(["injection"]))) == (500, 501)
    assert {(run.identity.candidate, run.identity.target) for run in runs} == {
        (candidate.id, candidate.target) for candidate in CANDIDATES.values()
    }
