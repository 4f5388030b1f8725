"""A run's figures with like held against like, and None for whatever was not measured."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import stats

from faultstream.detectors.base import Floats
from faultstream.events import PhaseName
from faultstream.offline.study import figures
from faultstream.offline.study.figures import MB, RECOVERED_RATIO, WHOLE_RUN, pooled
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS, Measured
from faultstream.offline.study.statistics import Sample
from faultstream.runs.figures import ERRORS, P99, THROUGHPUT

_TREND_POINTS = 3


@dataclass(frozen=True, kw_only=True)
class Served:
    """What the load's clients got."""

    throughput_rps: float | None
    goodput_rps: float | None
    """Responses that were not errors."""
    failed_share: float | None
    """Of all attempts, from 0 to 1. It is 1 where nothing was answered."""
    p99_ms: float | None


def served(run: Measured, phase: PhaseName = "fault") -> Served:
    """In one phase. An archived run has only one answer, for its whole load job."""
    return _served_in_job(run) if run.identity.archived else _served_in_phase(run, phase)


def _served_in_job(run: Measured) -> Served:
    rps = figures.throughput_rps(run)
    responses = figures.responses(run)
    if rps is None:
        return Served(throughput_rps=None, goodput_rps=None, failed_share=None, p99_ms=None)
    if not responses:
        return Served(throughput_rps=rps, goodput_rps=0.0, failed_share=1.0, p99_ms=None)
    good = max(0.0, responses - (figures.error_responses(run) or 0))
    return Served(
        throughput_rps=rps,
        goodput_rps=rps * (good / responses),
        failed_share=1 - good / (responses + (figures.socket_errors(run) or 0)),
        p99_ms=figures.mean(run, P99.series, WHOLE_RUN) or None,
    )


def _served_in_phase(run: Measured, phase: PhaseName) -> Served:
    responses, errors, ratios = (
        _by_time(run, phase, series) for series in (THROUGHPUT.series, "load_errors_per_s", ERRORS.series)
    )
    if not responses:
        return Served(throughput_rps=None, goodput_rps=None, failed_share=None, p99_ms=None)
    # Errors include attempts that got no response, so successes follow from the ratio and not by subtraction.
    goodput = fmean(
        errors[time] * (1 / ratios[time] - 1) if ratios.get(time) and time in errors else rps
        for time, rps in responses.items()
    )
    failures = sum(errors.values()) / len(responses)
    return Served(
        throughput_rps=fmean(responses.values()),
        goodput_rps=goodput,
        failed_share=failures / (failures + goodput) if goodput else 1.0,
        p99_ms=figures.mean(run, P99.series, [phase]),
    )


def _by_time(run: Measured, phase: PhaseName, series: str) -> dict[float, float]:
    pool = pooled(run, phase, series)
    return dict(zip(pool.times, pool.means, strict=True)) if pool else {}


def pod_restarts(run: Measured) -> int | None:
    return figures.pod_restarts(run) if pooled(run, "fault", RESTARTS) else None


def pods_replaced(run: Measured) -> int | None:
    """Pods that appeared during the fault, in services that the baseline had: an injector's are not."""
    for metric in (RESTARTS, MEMORY, CPU):
        baseline, fault = pooled(run, "baseline", metric), pooled(run, "fault", metric)
        if baseline and fault:
            return int(sum(fault.service_arrivals.get(service, 0) for service in baseline.service_means))
    return None


def cpu_spike_pct(run: Measured) -> float | None:
    before, during = _peak_total(run, "baseline", CPU), _peak_total(run, "fault", CPU)
    return 100 * (during - before) / before if before and during is not None else None


def memory_spike_mb(run: Measured) -> float | None:
    before, during = _peak_total(run, "baseline", MEMORY), _peak_total(run, "fault", MEMORY)
    return None if before is None or during is None else (during - before) / MB


def _peak_total(run: Measured, phase: PhaseName, metric: str) -> float | None:
    pool = pooled(run, phase, metric)
    return max(pool.totals) if pool else None


def extrapolate(times: Sample, values: Sample, later: Sample) -> Floats:
    """Continue a baseline's trend, by repeated medians, which a few stray samples do not tilt.

    >>> extrapolate([0, 1, 2, 3, 4], [9, 1, 2, 3, 4], [10]).tolist()
    [10.0]
    """
    if len(times) < _TREND_POINTS:
        return np.full(len(later), np.mean(values))
    line = stats.siegelslopes(values, np.subtract(times, times[0]))
    return np.asarray(line.intercept + line.slope * np.subtract(later, times[0]))


@dataclass(frozen=True)
class Recovery:
    after_s: float
    censored: bool
    """The run had not recovered by then, so the true time is longer."""


def recovery(run: Measured) -> Recovery | None:
    """When the total CPU is near what the baseline's trend foretells, to the nearest step."""
    baseline, after = pooled(run, "baseline", CPU), pooled(run, "recovery", CPU)
    if not baseline or not baseline.mean or not after:
        return None
    # A falling trend is a warm-up fading, and carried on it would ask for less than no CPU.
    usual = np.maximum(extrapolate(baseline.times, baseline.totals, after.times), np.mean(baseline.totals))
    elapsed_s = np.subtract(after.times, figures.phase_named(run, "recovery").time).clip(min=0)
    if len(baseline.times) > 1 and (step_s := round(float(np.median(np.diff(baseline.times))), 2)):
        elapsed_s = np.round(elapsed_s / step_s) * step_s
    allowed_s = figures.recovery_allowed_s(run)
    recovered = (np.asarray(after.totals) <= RECOVERED_RATIO * usual) & (elapsed_s <= allowed_s)
    if recovered.any():
        return Recovery(float(elapsed_s[recovered][0]), censored=False)
    return Recovery(allowed_s, censored=True)
