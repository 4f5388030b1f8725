"""Component 2: what does an installed chaos tool cost the application's pods, when idle and when injecting?

As published, it compares the medians of runs with no tool, with an idle tool and with a fault. Resource use
drifts upwards even without a fault, so the corrected version compares a fault with its own baseline's trend.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from faultstream.events import PhaseName
from faultstream.offline.study import figures
from faultstream.offline.study.dataframes import Row, groups, numbers, table
from faultstream.offline.study.figures_corrected import extrapolate
from faultstream.offline.study.records import (
    CPU,
    MEMORY,
    OVERHEAD_CONFIGS,
    Findings,
    MeasuredRun,
    completed_runs,
)
from faultstream.offline.study.statistics import Interval, mann_whitney, median, median_interval, wilcoxon

_METRICS = {"cpu_cores": "CPU", "memory_mb": "Memory (MB)"}
# Each effect is the first figure minus the second: between runs as published, and within a run as corrected.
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
    published, corrected = [], []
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
            corrected += [key | {"metric": each} | row for each in _METRICS for row in _effects(group, each)]
    return Findings(
        {"component2_overhead.csv": table(published)},
        {
            "component2_runs.csv": runs.drop(columns=list(_METRICS)),
            "component2_effects.csv": table(corrected),
        },
        tuple(notes),
    )


def _run_row(run: MeasuredRun) -> Row:
    """The study's mean per pod, then ours in the baseline, by the baseline's trend, and in the fault."""
    identity = run.identity
    phase: PhaseName = "fault" if identity.config == "fault" else "baseline"
    row = {
        "cluster": identity.cluster,
        "tool": None if identity.config == "baseline" else identity.tool or "unnamed",
        "config": identity.config,
        "run": identity.number,
        "cpu_cores": figures.cpu_cores(run, phase),
        "memory_mb": figures.memory_mb(run, phase),
    }
    for name, metric, unit in (("cpu_cores", CPU, 1), ("memory_mb", MEMORY, figures.MB)):
        baseline = figures.pooled(run, "baseline", metric)
        fault = figures.pooled(run, "fault", metric) if phase == "fault" else None
        trend = extrapolate(baseline.times, baseline.means, fault.times) if baseline and fault else None
        row[f"baseline_{name}"] = fmean(baseline.means) / unit if baseline else None
        row[f"trend_{name}"] = None if trend is None else fmean(trend) / unit
        row[f"fault_{name}"] = fmean(fault.means) / unit if fault else None
    return row


def _published_cells(runs: pd.DataFrame, metric: str) -> Row:
    samples = {config: numbers(runs, metric, config=config) for config in OVERHEAD_CONFIGS}
    cells = {}
    for config, values in samples.items():
        cells[f"{config}_median"] = median(values)
        cells[f"{config}_ci_lo"], cells[f"{config}_ci_hi"] = median_interval(values)
    for name, (first, second) in _BETWEEN_RUNS.items():
        cells[f"{name}_{first}_minus_{second}"] = median(samples[first]) - median(samples[second])
        cells[f"{name}_ci_lo"], cells[f"{name}_ci_hi"] = median_interval(
            samples[first], minus=samples[second]
        )
    # The study counts a run even where it has no value.
    counts = {f"n_{config}": (runs["config"] == config).sum() for config in samples}
    return counts | {name: round(value, 4) for name, value in cells.items()}


def _effects(runs: pd.DataFrame, metric: str) -> Iterator[Row]:
    idle, bare = (numbers(runs, f"baseline_{metric}", config=config) for config in ("idle", "baseline"))
    if idle and bare:
        interval, (_, p) = median_interval(idle, minus=bare), mann_whitney(idle, bare)
        yield _effect(
            "idle_minus_baseline", min(len(idle), len(bare)), median(idle) - median(bare), interval, p
        )
    faulted = runs.dropna(subset=f"trend_{metric}")
    for name, (first, second) in _WITHIN_RUNS.items():
        if changes := (faulted[f"{first}_{metric}"] - faulted[f"{second}_{metric}"]).tolist():
            yield _effect(name, len(changes), median(changes), median_interval(changes), wilcoxon(changes)[1])


def _effect(name: str, n: int, estimate: float, interval: Interval, p: float) -> Row:
    # One run resamples only to itself, and an interval of no width would claim certainty.
    low, high = interval if n > 1 else (None, None)
    return {"effect": name, "n": n, "estimate": estimate, "ci_95_lo": low, "ci_95_hi": high, "p_value": p}
