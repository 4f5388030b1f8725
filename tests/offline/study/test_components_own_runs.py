"""Components 1 to 4 on faultstream's own runs, built here so that the right answers are known."""

import numpy as np
import pandas as pd
import pytest

from faultstream.events import Phase
from faultstream.offline.study.components.fault_selection import compare_strategies
from faultstream.offline.study.components.overhead import measure_overhead
from faultstream.offline.study.components.prediction import score_predictions
from faultstream.offline.study.components.tool_comparison import compare_tools
from faultstream.offline.study.dataframes import rows_of
from faultstream.offline.study.records import CPU, MEMORY, Identity, MeasuredRun, Prediction
from faultstream.producers.load.series import LoadTotals
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.summary import summarise

pytestmark = pytest.mark.filterwarnings("error")

PHASES = [
    Phase(run="run", source="run", time=10 * place, name=name, planned_s=10)
    for place, name in enumerate(["baseline", "fault", "recovery"])
]
HEALTHY = LoadTotals(duration_s=1, responses=100, latency_ms={0.5: 5, 0.99: 20})
FAILING = LoadTotals(
    duration_s=1, responses=80, error_responses=30, unanswered=20, latency_ms={0.5: 9, 0.99: 90}
)
DEAD = LoadTotals(duration_s=1)


def measured(*, before=HEALTHY, during=HEALTHY, pods=lambda time: {}, error=None, **identity):
    rows = []
    for time in range(30):
        values = pods(time)
        if load := [before, during, HEALTHY][time // 10] if before else None:
            frame = load.frame("run", "load", time)
            values |= zip(frame.series, frame.values, strict=True)
        rows.append(
            Row(
                source="all",
                time=time,
                series=tuple(values),
                values=np.array([*values.values()], dtype=float),
            )
        )
    identity = {"path": "runs/1", "role": "benchmark", "cluster": "own", "tool": "a", "number": 1} | identity
    return MeasuredRun(
        identity=Identity(archived=False, **{"scenario": "slow"} | identity),
        summary=summarise("run", rows, PHASES, None),
        error=error,
    )


def cpu(cores):
    return lambda time: {f'{CPU}{{service="web"}}': cores(time)}


def injection(arm, campaign, number, target, **run):
    place = {"arm": arm, "campaign": campaign, "number": number, "candidate": target, "target": target}
    return measured(role="injection", **place, **run)


def only(rows, **cells):
    rows = rows_of(rows) if isinstance(rows, pd.DataFrame) else rows
    (row,) = [row for row in rows if cells.items() <= row.items()]
    return row


def corrected_run(**run):
    return only(compare_tools([measured(**run)]).corrected["component1_runs.csv"])


@pytest.mark.parametrize(
    "component",
    [compare_tools, measure_overhead, compare_strategies, lambda runs: score_predictions(runs, [])],
)
def test_without_runs_there_is_only_a_note(component):
    findings = component([])
    assert (findings.published, findings.corrected, len(findings.notes)) == ({}, {}, 1)


def test_two_runs_a_side_are_compared_on_the_fault_phase():
    runs = [measured(tool="proxy", during=FAILING), measured(tool="signals")] * 2
    findings = compare_tools([*runs, measured(tool="proxy", error="the fault never landed")])

    published = only(findings.published["statistical_tests.csv"], metric="Throughput (rps)")
    assert (published["n_cm"], published["cm_median"], published["lt_median"]) == (2, 93.333, 100)
    goodput = only(findings.corrected["component1_tests.csv"], metric="goodput_rps")
    assert (goodput["median_a"], goodput["median_b"], goodput["load_window"]) == (50, 100, "fault")
    assert (goodput["test"], goodput["equivalent_faults"]) == ("Mann-Whitney", None)
    assert only(findings.corrected["component1_scenarios.csv"], tool="proxy")["failed_share_median"] == 0.5
    notes = " ".join(findings.notes)
    assert "never landed" in notes
    assert "cm stands for proxy" in notes


def test_runs_that_measured_nothing_leave_empty_cells():
    findings = compare_tools([measured(tool=tool, before=None) for tool in "aabb"])
    assert only(findings.published["tool_summary.csv"], tool="a")["rps_median"] is None
    assert findings.corrected["component1_tests.csv"].empty


def test_spikes_hold_the_total_against_itself():
    def pods(time):
        return {f'{CPU}{{service="busy"}}': 0.9, f'{CPU}{{service="quiet"}}': 0.1}

    findings = compare_tools([measured(pods=pods)])
    assert only(findings.published["runs_long.csv"])["cpu_spike_pct"] == 80
    assert only(findings.corrected["component1_runs.csv"])["cpu_spike_pct"] == 0


def test_a_replaced_pod_is_counted_and_an_injectors_pod_is_not():
    def pods(time):
        present = [("web", "web-1")] if time < 13 else [("web", "web-2"), ("injector", "injector-1")]
        return {f'{MEMORY}{{pod="{pod}",service="{service}"}}': 1.0 for service, pod in present}

    run = corrected_run(pods=pods)
    assert (run["pods_replaced"], run["pod_restarts"]) == (1, None)


@pytest.mark.parametrize(
    ("cores", "expected"),
    [
        (lambda time: 1 + time / 10, (0, False)),
        (lambda time: 3 if 10 <= time < 24 else 1, (4, False)),
        (lambda time: 3 if time >= 10 else 1, (10, True)),
        (lambda time: 0, (None, None)),
    ],
    ids=["drift", "late", "never", "idle"],
)
def test_recovery_allows_for_drift_and_is_censored(cores, expected):
    run = corrected_run(pods=cpu(cores))
    assert (run["recovery_s"], run["recovery_censored"]) == expected


def test_runs_that_never_recover_rank_last_and_have_no_median():
    never, prompt = cpu(lambda time: 3 if time >= 10 else 1), cpu(lambda time: 1)
    findings = compare_tools([measured(tool="a", pods=never), measured(tool="b", pods=prompt)] * 2)
    test = only(findings.corrected["component1_tests.csv"], metric="recovery_s")
    assert (test["median_a"], test["median_b"], test["cliffs_delta"]) == (None, 0, 1)


def test_drift_is_taken_out_of_a_faults_effect():
    rising = cpu(lambda time: 1 + time / 10)
    faulted = cpu(lambda time: 1 + time / 10 + 0.25 * (10 <= time < 20))
    runs = [
        measured(role="overhead", config="idle", pods=rising),
        measured(role="overhead", config="fault", pods=faulted),
    ]
    findings = measure_overhead(runs * 2)

    published = only(findings.published["component2_overhead.csv"])
    assert (published["fault_side_effect_fault_minus_idle"], published["baseline_median"]) == (1.25, None)
    effects = {
        row["effect"]: row["estimate"] for row in rows_of(findings.corrected["component2_effects.csv"])
    }
    assert effects == pytest.approx({"fault_minus_own_baseline": 1.25, "drift": 1, "fault_minus_trend": 0.25})


def test_overhead_runs_without_metrics_are_named():
    findings = measure_overhead([measured(role="overhead", config="idle")])
    assert findings.published["component2_overhead.csv"].empty
    assert "leaves out a on own" in findings.notes[0]


def test_corrected_signals_do_not_depend_on_order_and_count_a_dead_run():
    loads = {"web": FAILING, "db": FAILING, "cache": DEAD}
    findings = compare_strategies(
        [injection("mine", 1, n, target, during=loads[target]) for n, target in enumerate(loads, 1)]
    )
    assert only(findings.published["component3-scoring.json"]["per_campaign"])["discovery_curve"] == [
        1,
        2,
        2,
    ]
    curve = [
        row
        for row in rows_of(findings.corrected["component3_curves.csv"])
        if row["variant"] == "healthy_start"
    ]
    assert [row["weaknesses_found"] for row in curve] == [2, 4, 5]


def test_an_injection_into_a_failing_system_is_left_out():
    findings = compare_strategies([injection("mine", 1, 1, "web", before=FAILING, during=FAILING)])
    found = {
        row["variant"]: row["weaknesses_found"]
        for row in rows_of(findings.corrected["component3_curves.csv"])
    }
    assert found == {"corrected_signals": 1, "healthy_start": 0}


def test_campaigns_of_unequal_length_that_find_nothing():
    lengths = {"long": 3, "short": 2}
    findings = compare_strategies(
        [
            injection(arm, campaign, n + 1, "web")
            for arm in lengths
            for campaign in (1, 2)
            for n in range(lengths[arm])
        ]
    )
    assert findings.published["component3-scoring.json"]["kruskal_wallis"]["p_value"] == 1
    assert {row["injections"] for row in rows_of(findings.corrected["component3_arms.csv"])} == {2}
    assert "2 to 3 injections" in findings.notes[0]


def test_both_predictions_are_scored_against_the_runs_own_baseline():
    runs = [injection("mine", 1, 1, "web", during=FAILING), injection("mine", 1, 2, "db")]
    predictions = [
        Prediction(
            arm="model",
            candidate=candidate,
            sample=1,
            valid=True,
            throughput_direction=direction,
            weakness_present=weak,
        )
        for candidate, direction, weak in [("web", "degrade", False), ("db", "no_meaningful_change", True)]
    ]
    findings = score_predictions(runs, predictions)

    # Over the whole run the loss is under a tenth, so the published truth has one class.
    assert findings.published["component4-scoring.json"]["results"]["model"]["balanced_accuracy"] is None
    scores = {
        row["question"]: row["balanced_accuracy"]
        for row in rows_of(findings.corrected["component4_scores.csv"])
        if (row["variant"], row["arm"]) == ("healthy_start", "model")
    }
    assert scores == {"throughput": 1, "weakness": 0}


def test_cpu_is_read_under_its_other_names_and_the_usual_name_comes_first():
    other = {'process_cpu_seconds:rate{service="web"}': 2.0}

    assert measured(pods=lambda _: dict(other)).mean(CPU, "fault") == 2
    assert measured(pods=lambda _: other | {f'{CPU}{{service="web"}}': 1.0}).mean(CPU, "fault") == 1
