"""Component 1 of the published study: does it matter which chaos tool injects a given fault?

As published, the tools are compared scenario by scenario with Mann-Whitney tests. The corrected version tests
goodput, ranks unrecovered runs last, tests within clusters, and flags scenarios where the faults differ.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from faultstream.offline.study import run_metrics, statistics
from faultstream.offline.study.dataframes import Row, aggregate, groups, numbers, table
from faultstream.offline.study.design import SCENARIOS
from faultstream.offline.study.records import Findings, MeasuredRun, completed_runs
from faultstream.offline.study.statistics import median, with_holm

_TOOL_NAMES = {"chaos-mesh": "Chaos Mesh", "litmus": "LitmusChaos"}
_PRIMARY = "throughput_rps"
_PUBLISHED_METRICS = {
    _PRIMARY: "Throughput (rps)",
    "latency_p99": "Latency p99 (ms)",
    "error_rate": "Error rate",
    "recovery_time_s": "Recovery time (s)",
    "pod_restarts": "Pod restarts",
}
_CORRECTED_METRICS = ("goodput_rps", "p99_ms", "failed_share", "recovery_s", "pod_restarts", "pods_replaced")

# These tables say how a scenario's manifests differ between the two tools, and from the study's description.
_ABORT_OR_REPLY = "Chaos Mesh aborts connections; Litmus answers with status 503"
_FAULT_DIFFERENCES = {
    "p1": "Chaos Mesh kills the pod once; Litmus deletes it again and again",
    "p2": "Chaos Mesh kills the container once; Litmus kills it again and again",
    "p3": "Chaos Mesh keeps the pod down throughout; Litmus deletes it again and again",
    "a1": _ABORT_OR_REPLY,
    "a2": _ABORT_OR_REPLY,
}
_AS_APPLIED = {
    "n5": "lasts 60 s, half of the fault phase",
    "r2": "takes 256 MB, which is half of the memory limit and not 80%",
    "a1": "sets no share of requests, so it is aimed at all of them",
    "a2": "applies an HTTP fault to a port that speaks Thrift, and sets no share of requests",
}


def compare_tools(measured: Sequence[MeasuredRun]) -> Findings:
    chosen, notes = completed_runs(measured, "benchmark", 1)
    if not chosen:
        return Findings(notes=(*notes, "Component 1 needs benchmark runs, and there are none."))
    runs = table(map(_published_row, chosen))
    published, tools = published_tables(runs), sorted(set(runs["tool"]))
    if published["statistical_tests.csv"].empty:
        notes.append(
            "Component 1 has no published tests: they need two runs of a scenario with each of two tools."
        )
    elif tools != list(_TOOL_NAMES):
        notes.append(
            f"Component 1: in statistical_tests.csv, cm stands for {tools[0]} and lt for {tools[1]}."
        )
    if without_cpu := runs["baseline_cpu_mean"].isna().sum():
        notes.append(
            f"Component 1: {without_cpu} of {len(runs)} runs have no CPU samples. Missing restarts and "
            "spikes are 0 as published, and empty as corrected."
        )
    return Findings(published, _corrected_tables(table(map(_corrected_row, chosen))), tuple(notes))


def _published_row(run: MeasuredRun) -> Row:
    identity = run.identity
    scenario = identity.scenario or "unnamed"
    study_scenario = SCENARIOS.get(scenario)
    return {
        "cluster": identity.cluster,
        "tool": identity.tool or "unnamed",
        "scenario": scenario,
        "scenario_name": study_scenario.name if study_scenario else scenario,
        "category": study_scenario.category if study_scenario else "Other",
        "run": identity.number,
        **run_metrics.as_published(run),
    }


def published_tables(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Compute every published file from runs_long.csv, whose order decides the bootstrap's draws."""
    named = runs.assign(tool=[_TOOL_NAMES.get(tool, tool) for tool in runs["tool"]])
    return {
        "runs_long.csv": runs,
        "summary_stats.csv": aggregate(
            named,
            ["tool", "scenario", "scenario_name", "category"],
            lambda group: {
                **_load_summary(group),
                "recovery_time_median_s": _median(group, "recovery_time_s"),
                "recovery_time_n": group["recovery_time_s"].count(),
                "pod_restarts_median": _median(group, "pod_restarts"),
            },
        ),
        "tool_summary.csv": aggregate(
            named,
            ["tool"],
            lambda group: {**_load_summary(group), "pod_restarts_total": group["pod_restarts"].sum()},
        ),
        "category_comparison.csv": aggregate(
            named,
            ["tool", "category"],
            lambda group: {
                "n_experiments": len(group),
                "rps_median": _median(group, "throughput_rps"),
                "p99_median": _median(group, "latency_p99"),
                "error_rate_median": _median(group, "error_rate", digits=6),
                "pod_restarts_median": _median(group, "pod_restarts"),
            },
        ),
        "cluster_robustness.csv": aggregate(
            named,
            ["tool", "scenario", "cluster"],
            lambda group: {"n": len(group), **_quartile_cells("rps", numbers(group, "throughput_rps"))},
        ),
        "statistical_tests.csv": table(
            test
            | {"p_adjusted_holm": round(test["p_adjusted_holm"], 5), "is_primary_family": metric == _PRIMARY}
            for metric in _PUBLISHED_METRICS
            for test in with_holm(_published_tests(runs, metric))
        ),
    }


def _load_summary(runs: pd.DataFrame) -> Row:
    return {
        "n": len(runs),
        **_quartile_cells("rps", numbers(runs, "throughput_rps")),
        **_quartile_cells("p99", numbers(runs, "latency_p99")),
        "error_rate_median": _median(runs, "error_rate", digits=6),
    }


def _median(runs: pd.DataFrame, metric: str, digits: int = 2) -> float:
    # The study uses Python's `round`, which breaks some ties differently from that of pandas.
    return round(median(numbers(runs, metric)), digits)


def _quartile_cells(prefix: str, values: Sequence[float], digits: int = 2) -> Row:
    q1, middle, q3 = (round(value, digits) for value in statistics.quartiles(values))
    return {f"{prefix}_median": middle, f"{prefix}_q1": q1, f"{prefix}_q3": q3}


def _published_tests(runs: pd.DataFrame, metric: str) -> Iterator[Row]:
    """Test one metric in each scenario. `cm` and `lt` stand for the first two tools in alphabetical order."""
    tools = sorted(set(runs["tool"]))[:2]
    for (scenario, name), group in groups(runs, ["scenario", "scenario_name"]).items():
        samples = [numbers(group, metric, tool=tool) for tool in tools]
        if len(samples) < 2 or min(map(len, samples)) < 2:
            continue
        x, y = samples
        (u, p), effect = statistics.mann_whitney(x, y), statistics.cliffs_delta(x, y)
        yield {
            "scenario": scenario,
            "scenario_name": name,
            "metric": _PUBLISHED_METRICS[metric],
            "n_cm": len(x),
            "n_lt": len(y),
            **_quartile_cells("cm", x, digits=3),
            **_quartile_cells("lt", y, digits=3),
            "diff_pct": round((median(x) - median(y)) / median(y) * 100, 1) if median(y) else None,
            "U_statistic": u,
            # The study rounds before Holm's adjustment, so its smallest p values are 0.
            "p_value": round(p, 5),
            **effect.as_cells(digits=3),
            "delta_ci_method": effect.method,
        }


def _corrected_row(run: MeasuredRun) -> Row:
    identity = run.identity
    names = {"tool": identity.tool or "unnamed", "scenario": identity.scenario or "unnamed"}
    cells = identity.as_cells() | names | {"slot": identity.slot, "archived": identity.archived}
    return cells | run_metrics.as_corrected(run)


def _corrected_tables(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    # A run that never recovered ranks after all that did. An infinite median is written as an empty cell.
    ranked = runs.assign(recovery_s=runs["recovery_s"].mask(runs["recovery_censored"].isin([True]), math.inf))
    return {
        "component1_runs.csv": runs,
        "component1_scenarios.csv": aggregate(ranked, ["scenario", "tool"], _corrected_summary),
        "component1_clusters.csv": aggregate(ranked, ["scenario", "tool", "cluster"], _corrected_summary),
        "component1_tests.csv": table(
            test for metric in _CORRECTED_METRICS for test in with_holm(_corrected_tests(ranked, metric))
        ),
    }


def _corrected_summary(runs: pd.DataFrame) -> Row:
    metrics = ("throughput_rps", *_CORRECTED_METRICS, "cpu_spike_pct", "memory_spike_mb")
    return {
        "n": len(runs),
        "load_window": _load_window(runs),
        **{f"{metric}_median": median(numbers(runs, metric)) for metric in metrics},
        "recovery_n": runs["recovery_s"].count(),
        "recovery_censored_n": sum(numbers(runs, "recovery_censored")),
        "as_applied": _AS_APPLIED.get(runs["scenario"].iloc[0]) if runs["archived"].all() else None,
    }


def _corrected_tests(runs: pd.DataFrame, metric: str) -> Iterator[Row]:
    for scenario, group in groups(runs, "scenario").items():
        # We know the manifests only of the study's own runs. A user's run may reuse a name for any fault.
        archived = group["archived"].all()
        for a, b in combinations(sorted(set(group["tool"])), 2):
            x, y = numbers(group, metric, tool=a), numbers(group, metric, tool=b)
            if min(len(x), len(y)) < 2:
                continue
            clusters = groups(group, "cluster").values()
            strata = [(numbers(each, metric, tool=a), numbers(each, metric, tool=b)) for each in clusters]
            # With one cluster, or none that ran both tools, only the unstratified test applies.
            p = statistics.van_elteren(strata) if len(strata) > 1 else None
            yield {
                "scenario": scenario,
                "metric": metric,
                "load_window": _load_window(group),
                "tool_a": a,
                "tool_b": b,
                "equivalent_faults": scenario not in _FAULT_DIFFERENCES if archived else None,
                "fault_difference": _FAULT_DIFFERENCES.get(scenario) if archived else None,
                "n_a": len(x),
                "n_b": len(y),
                "median_a": median(x),
                "median_b": median(y),
                **statistics.cliffs_delta(x, y).as_cells(),
                "test": "Mann-Whitney" if p is None else "van Elteren",
                "p_value": statistics.mann_whitney(x, y)[1] if p is None else p,
            }


def _load_window(runs: pd.DataFrame) -> str:
    return " and ".join(sorted(set(runs["load_window"])))
