"""Computes one run's numbers for `faultstream study`, such as its error rate, CPU spike and recovery time.

`as_published` follows the published study. `as_corrected` compares usage summed over pods in both phases,
where the study compares a peak with a mean. It leaves an unmeasured value empty, not 0.
An "archived" run is one from the study's own data set.
"""

import numpy as np
from msgspec import structs
from scipy import stats

from faultstream.detectors.base import Floats
from faultstream.events import PhaseName
from faultstream.offline.study.dataframes import Row
from faultstream.offline.study.records import (
    CPU,
    ERROR_RESPONSES,
    MEMORY,
    RESPONSES,
    RESTARTS,
    SOCKET_ERRORS,
    MeasuredRun,
)
from faultstream.offline.study.statistics import Sample
from faultstream.producers.load.series import ERROR_RATIO, LATENCIES, MEAN_LATENCY, THROUGHPUT
from faultstream.runs.phase_means import LoadMeans, load_means

MB = 2**20
RESOURCES = {"cpu_cores": (CPU, 1), "memory_mb": (MEMORY, MB)}
"""The metric behind each resource's column, and the column's unit."""
RECOVERED_RATIO = 1.2
"""CPU up to this multiple of its baseline level counts as recovered."""
_STUDY_RECOVERY_LIMIT_S = 60.0
_MIN_TREND_POINTS = 3


def as_published(run: MeasuredRun) -> Row:
    """Return a run's row of runs_long.csv."""
    base_cores, base_mb = run.mean(CPU, "baseline"), usage(run, "memory_mb", "baseline")
    cpu, memory = run.pooled("fault", CPU), run.pooled("fault", MEMORY)
    peak_cores, peak_mb = cpu.highest if cpu else 0.0, memory.highest / MB if memory else 0.0
    mean_ms = _latency_ms(run, MEAN_LATENCY)
    return {
        "throughput_rps": run.mean(THROUGHPUT),
        "latency_p50": _latency_ms(run, LATENCIES[0.5]),
        "latency_p99": p99_ms(run),
        "latency_mean": None if mean_ms is None else mean_ms / 1000,  # The study gives only this in seconds.
        "error_rate": error_rate(run),
        "pod_restarts": pod_restarts(run) or 0,
        "cpu_spike_pct": round(100 * (peak_cores - base_cores) / base_cores, 1) if base_cores else 0.0,
        "memory_spike_mb": round(peak_mb - (base_mb or 0.0), 1),
        "baseline_cpu_mean": base_cores,
        "fault_cpu_mean": run.mean(CPU, "fault"),
        "baseline_mem_mb": base_mb,
        "fault_mem_mb": usage(run, "memory_mb", "fault"),
        "recovery_time_s": _recovery_time_s(run),
    }


def usage(run: MeasuredRun, resource: str, phase: PhaseName) -> float | None:
    """Return the mean use per pod of one of `RESOURCES` in a phase."""
    metric, unit = RESOURCES[resource]
    mean = run.mean(metric, phase)
    return None if mean is None else mean / unit


def p99_ms(run: MeasuredRun) -> float | None:
    return _latency_ms(run, LATENCIES[0.99])


def _latency_ms(run: MeasuredRun, series: str) -> float | None:
    """Return a latency. A missing one is 0 for an archived run, as in the study."""
    value = run.mean(series)
    return 0.0 if value is None and run.identity.archived else value


def error_rate(run: MeasuredRun) -> float | None:
    """Return the error rate. The study's, (socket errors + error responses) / responses, can exceed 1."""
    if not run.identity.archived:
        return run.mean(ERROR_RATIO)
    errors = (run.mean(SOCKET_ERRORS) or 0) + (run.mean(ERROR_RESPONSES) or 0)
    return errors / total if (total := run.mean(RESPONSES)) else 0.0


def pod_restarts(run: MeasuredRun) -> int | None:
    restarts = run.pooled("fault", RESTARTS)
    return int(restarts.increase) if restarts else None


def _recovery_time_s(run: MeasuredRun) -> float | None:
    """Return the time until the pods' mean CPU is back near the baseline, or the limit if it never is."""
    usual, after = run.mean(CPU, "baseline"), run.pooled("recovery", CPU)
    if not usual or not after:
        return None
    for time, cores in zip(after.times, after.means, strict=True):
        if cores <= RECOVERED_RATIO * usual:
            return max(0.0, time - run.phase("recovery").time)
    return _recovery_allowed_s(run)


def _recovery_allowed_s(run: MeasuredRun) -> float:
    return _STUDY_RECOVERY_LIMIT_S if run.identity.archived else run.phase("recovery").planned_s


def busiest_pod_ends_high(run: MeasuredRun) -> bool:
    """The study's recovery signal: whether the busiest pod's last CPU is well above the baseline's mean."""
    usual, after = run.mean(CPU, "baseline"), run.pooled("recovery", CPU)
    return bool(usual and after and after.highest_last > RECOVERED_RATIO * usual)


def as_corrected(run: MeasuredRun) -> Row:
    """Return a run's figures in component1_runs.csv."""
    cores_before, cores_during = _peak_totals(run, CPU)
    bytes_before, bytes_during = _peak_totals(run, MEMORY)
    recovery_s, censored = corrected_recovery(run)
    return {
        "load_window": "whole run" if run.identity.archived else "fault",
        **structs.asdict(corrected_load(run)),
        "latency_mean_ms": run.mean(MEAN_LATENCY),
        "socket_errors": run.mean(SOCKET_ERRORS),
        "error_responses": run.mean(ERROR_RESPONSES),
        "pod_restarts": pod_restarts(run),
        "pods_replaced": _pods_replaced(run),
        "cpu_spike_pct": 100 * (cores_during - cores_before) / cores_before if cores_before else None,
        "memory_spike_mb": (bytes_during - bytes_before) / MB,
        "recovery_s": recovery_s,
        "recovery_censored": censored,
    }


def corrected_load(run: MeasuredRun, phase: PhaseName = "fault") -> LoadMeans:
    """Return the load generator's results in a phase. An archived run has one result for all phases."""
    if not run.identity.archived:
        return load_means(run.summary, phase)
    rps, responses = run.mean(THROUGHPUT), run.mean(RESPONSES)
    if rps is None:
        return LoadMeans()
    if not responses:
        return LoadMeans(throughput_rps=rps, goodput_rps=0.0, failed_share=1.0)
    good = max(0.0, responses - (run.mean(ERROR_RESPONSES) or 0))
    return LoadMeans(
        throughput_rps=rps,
        goodput_rps=rps * (good / responses),
        failed_share=1 - good / (responses + (run.mean(SOCKET_ERRORS) or 0)),
        p99_ms=p99_ms(run) or None,
    )


def _pods_replaced(run: MeasuredRun) -> int | None:
    """Count the pods that appeared during the fault, except those of new services such as an injector."""
    for metric in (RESTARTS, MEMORY, CPU):
        baseline, fault = run.pooled("baseline", metric), run.pooled("fault", metric)
        if baseline and fault:
            return int(sum(fault.service_arrivals.get(service, 0) for service in baseline.service_means))
    return None


def _peak_totals(run: MeasuredRun, metric: str) -> tuple[float, float]:
    """Return the highest total in the baseline and in the fault, or NaNs, which become empty cells."""
    baseline, fault = run.pooled("baseline", metric), run.pooled("fault", metric)
    return (max(baseline.totals), max(fault.totals)) if baseline and fault else (np.nan, np.nan)


def extrapolate(times: Sample, values: Sample, later: Sample) -> Floats:
    """Predict values at the `later` times from a repeated-medians line, which is robust to outliers.

    >>> extrapolate([0, 1, 2, 3, 4], [9, 1, 2, 3, 4], [10]).tolist()
    [10.0]
    """
    if len(times) < _MIN_TREND_POINTS:
        return np.full(len(later), np.mean(values))
    line = stats.siegelslopes(values, np.subtract(times, times[0]))
    return np.asarray(line.intercept + line.slope * np.subtract(later, times[0]))


def corrected_recovery(run: MeasuredRun) -> tuple[float | None, bool | None]:
    """Find when the total CPU is near what the baseline's trend predicts, to the nearest step.

    Returns the seconds, and whether they are censored: the true time is longer than the run shows.
    """
    baseline, after = run.pooled("baseline", CPU), run.pooled("recovery", CPU)
    if not baseline or not baseline.mean or not after:
        return None, None
    # A falling trend comes from the warm-up and would extrapolate to negative CPU, so the mean is the floor.
    usual = np.maximum(extrapolate(baseline.times, baseline.totals, after.times), np.mean(baseline.totals))
    elapsed_s = np.subtract(after.times, run.phase("recovery").time).clip(min=0)
    if len(baseline.times) > 1 and (step_s := round(float(np.median(np.diff(baseline.times))), 2)):
        elapsed_s = np.round(elapsed_s / step_s) * step_s
    allowed_s = _recovery_allowed_s(run)
    recovered = (np.asarray(after.totals) <= RECOVERED_RATIO * usual) & (elapsed_s <= allowed_s)
    return (float(elapsed_s[recovered][0]), False) if recovered.any() else (float(allowed_s), True)
