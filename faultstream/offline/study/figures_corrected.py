"""A run's figures with the study's flaws corrected, computed from its summary.

Totals are compared with totals and not with means, and a figure that was not measured is None and not 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from faultstream.detectors.base import Floats
from faultstream.events import PhaseName
from faultstream.offline.study import figures
from faultstream.offline.study.figures import MB, RECOVERED_RATIO, pooled
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS, MeasuredRun
from faultstream.offline.study.statistics import Sample
from faultstream.producers.load.series import LATENCIES
from faultstream.runs.phase_means import LoadMeans, load_means

_TREND_POINTS = 3


def load(run: MeasuredRun, phase: PhaseName = "fault") -> LoadMeans:
    """What the load's clients got in a phase. An archived run has only one answer, for its whole load job."""
    if not run.identity.archived:
        return load_means(run.summary, phase)
    rps, responses = figures.throughput_rps(run), figures.mean(run, figures.RESPONSES)
    if rps is None:
        return LoadMeans()
    if not responses:
        return LoadMeans(throughput_rps=rps, goodput_rps=0.0, failed_share=1.0)
    good = max(0.0, responses - (figures.mean(run, figures.ERROR_RESPONSES) or 0))
    return LoadMeans(
        throughput_rps=rps,
        goodput_rps=rps * (good / responses),
        failed_share=1 - good / (responses + (figures.mean(run, figures.SOCKET_ERRORS) or 0)),
        p99_ms=figures.mean(run, LATENCIES[0.99]) or None,
    )


def pod_restarts(run: MeasuredRun) -> int | None:
    return figures.pod_restarts(run) if pooled(run, "fault", RESTARTS) else None


def pods_replaced(run: MeasuredRun) -> int | None:
    """Count the pods that appeared during the fault, except those of new services such as an injector."""
    for metric in (RESTARTS, MEMORY, CPU):
        baseline, fault = pooled(run, "baseline", metric), pooled(run, "fault", metric)
        if baseline and fault:
            return int(sum(fault.service_arrivals.get(service, 0) for service in baseline.service_means))
    return None


def cpu_spike_pct(run: MeasuredRun) -> float | None:
    before, during = _peak_total(run, "baseline", CPU), _peak_total(run, "fault", CPU)
    return 100 * (during - before) / before if before and during is not None else None


def memory_spike_mb(run: MeasuredRun) -> float | None:
    before, during = _peak_total(run, "baseline", MEMORY), _peak_total(run, "fault", MEMORY)
    return None if before is None or during is None else (during - before) / MB


def _peak_total(run: MeasuredRun, phase: PhaseName, metric: str) -> float | None:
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
    """How long a run took to recover. If it is `censored`, the true time is longer than the run shows."""

    after_s: float
    censored: bool


def recovery(run: MeasuredRun) -> Recovery | None:
    """Find when the total CPU is near what the baseline's trend predicts, to the nearest step."""
    baseline, after = pooled(run, "baseline", CPU), pooled(run, "recovery", CPU)
    if not baseline or not baseline.mean or not after:
        return None
    # A falling trend comes from the warm-up and would extrapolate to negative CPU, so the mean is the floor.
    usual = np.maximum(extrapolate(baseline.times, baseline.totals, after.times), np.mean(baseline.totals))
    elapsed_s = np.subtract(after.times, figures.phase_named(run, "recovery").time).clip(min=0)
    if len(baseline.times) > 1 and (step_s := round(float(np.median(np.diff(baseline.times))), 2)):
        elapsed_s = np.round(elapsed_s / step_s) * step_s
    allowed_s = figures.recovery_allowed_s(run)
    recovered = (np.asarray(after.totals) <= RECOVERED_RATIO * usual) & (elapsed_s <= allowed_s)
    if recovered.any():
        return Recovery(float(elapsed_s[recovered][0]), censored=False)
    return Recovery(float(allowed_s), censored=True)
