"""Component 2 of the published study: how much CPU and memory does a chaos tool cost the application's pods?

As published, it compares the medians of runs with no tool, with an idle tool and with a fault. Resource use
drifts upwards even without a fault, so the corrected version compares a fault with its own baseline's trend.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from faultstream.events import PhaseName
from faultstream.offline.study import statistics
from faultstream.offline.study.dataframes import Row, groups, numbers, table
from faultstream.offline.study.records import OVERHEAD_CONFIGS, Findings, MeasuredRun, completed_runs
from faultstream.offline.study.run_metrics import RESOURCES, extrapolate, usage
from faultstream.offline.study.statistics import Interval, interval_cells, median, median_interval

_METRICS = {"cpu_cores": "CPU", "memory_mb": "Memory (MB)"}
# Each effect is the first value minus the second. The study compares runs, and its "baseline" is a run with
# no tool installed. We also compare phases within a run, where "baseline" is the phase before the fault.
_BETWEEN_RUNS = {"standing_overhead": ("idle", "baseline"), "fault_side_effect": ("fault", "idle")}
_WITHIN_RUNS = {
    "fault_minus_own_baseline": ("fault", "baseline"),
    "drift": ("trend", "baseline"),
    "fault_minus_trend": ("fault", "trend"),
}


def measure_overhead(measured: Sequence[MeasuredRun]) -> Findings:
    chosen, notes = completed_runs(measured, "overhead", 2)
    runs = table(map(_run_row, chosen))
    if runs.empty or runs["tool"].isna().all():
        return Findings(notes=(*notes, "Component 2 needs overhead runs with a tool, and there are none."))
    published, effects = [], []
    for cluster, in_cluster in groups(runs, "cluster").items():
        for tool in sorted(set(in_cluster["tool"].dropna())):
            # Every tool is compared with the same runs that had no tool installed.
            group = in_cluster[in_cluster["tool"].isna() | (in_cluster["tool"] == tool)]
            metrics = [metric for metric in _METRICS if numbers(group, metric)]
            if not metrics:
                notes.append(f"Component 2 leaves out {tool} on {cluster}: no run has CPU or memory samples.")
            key = {"cluster": cluster, "tool": tool}
            published += [
                key | {"metric": _METRICS[each]} | _published_cells(group, each) for each in metrics
            ]
            effects += [key | {"metric": each} | row for each in _METRICS for row in _effects(group, each)]
    files = {"component2_runs.csv": runs.drop(columns=[*_METRICS]), "component2_effects.csv": table(effects)}
    return Findings({"component2_overhead.csv": table(published)}, files, tuple(notes))


def _run_row(run: MeasuredRun) -> Row:
    """Return four means for each resource: the study's, before the fault, predicted without it, during it."""
    identity = run.identity
    phase: PhaseName = "fault" if identity.config == "fault" else "baseline"
    row: Row = {
        "cluster": identity.cluster,
        "tool": None if identity.config == "baseline" else identity.tool or "unnamed",
        "config": identity.config,
        "run": identity.number,
    }
    for name, (metric, unit) in RESOURCES.items():
        baseline = run.pooled("baseline", metric)
        fault = run.pooled("fault", metric) if phase == "fault" else None
        trend = extrapolate(baseline.times, baseline.means, fault.times) if baseline and fault else None
        row[name] = usage(run, name, phase)
        row[f"baseline_{name}"] = fmean(baseline.means) / unit if baseline else None
        row[f"trend_{name}"] = None if trend is None else fmean(trend) / unit
        row[f"fault_{name}"] = fmean(fault.means) / unit if fault else None
    return row


def _published_cells(runs: pd.DataFrame, metric: str) -> Row:
    samples = {config: numbers(runs, metric, config=config) for config in OVERHEAD_CONFIGS}
    cells = {}
    for config, values in samples.items():
        cells[f"{config}_median"] = median(values)
        cells |= interval_cells(median_interval(values), f"{config}_ci")
    for name, (first, second) in _BETWEEN_RUNS.items():
        cells[f"{name}_{first}_minus_{second}"] = median(samples[first]) - median(samples[second])
        cells |= interval_cells(median_interval(samples[first], minus=samples[second]), f"{name}_ci")
    # The study counts a run even where it has no value.
    counts = {f"n_{config}": (runs["config"] == config).sum() for config in samples}
    return counts | {name: round(value, 4) for name, value in cells.items()}


def _effects(runs: pd.DataFrame, metric: str) -> Iterator[Row]:
    idle, no_tool = (numbers(runs, f"baseline_{metric}", config=config) for config in ("idle", "baseline"))
    if idle and no_tool:
        _, p = statistics.mann_whitney(idle, no_tool)
        estimate, interval = median(idle) - median(no_tool), median_interval(idle, minus=no_tool)
        yield _effect("idle_minus_baseline", min(len(idle), len(no_tool)), estimate, interval, p)
    faulted = runs.dropna(subset=f"trend_{metric}")
    for name, (first, second) in _WITHIN_RUNS.items():
        if changes := (faulted[f"{first}_{metric}"] - faulted[f"{second}_{metric}"]).tolist():
            _, p = statistics.wilcoxon(changes)
            yield _effect(name, len(changes), median(changes), median_interval(changes), p)


def _effect(name: str, n: int, estimate: float, interval: Interval, p: float) -> Row:
    # A bootstrap of one run gives an interval of zero width, which would falsely suggest certainty.
    bounds = interval_cells(interval if n > 1 else None)
    return {"effect": name, "n": n, "estimate": estimate, **bounds, "p_value": p}
