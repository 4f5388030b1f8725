"""A run's figures as the study defines them, computed from its summary. `figures_corrected` has ours."""

from collections.abc import Sequence

from faultstream.events import Phase, PhaseName, Pooled
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS, MeasuredRun
from faultstream.producers.load.series import ERROR_RATIO, LATENCIES, THROUGHPUT

MB = 2**20
WHOLE_RUN: tuple[PhaseName, ...] = ("baseline", "fault", "recovery")
RECOVERED_RATIO = 1.2
"""CPU up to this multiple of its usual level counts as recovered."""
_ARCHIVED_RECOVERY_S = 60.0

MEAN_LATENCY = "load_latency_mean_ms"
# Only an archived run has these totals, each as one sample for its whole load job.
RESPONSES = "load_requests_total"
ERROR_RESPONSES = "load_error_responses_total"
SOCKET_ERRORS = "load_socket_errors_total"


def pooled(run: MeasuredRun, phase: PhaseName, metric: str) -> Pooled | None:
    return run.summary.pooled.get(phase, {}).get(metric)


def phase_named(run: MeasuredRun, name: PhaseName) -> Phase:
    return next(phase for phase in run.summary.phases if phase.name == name)


def mean(run: MeasuredRun, metric: str, phases: Sequence[PhaseName] = WHOLE_RUN) -> float | None:
    """Average every sample in the phases. An archived run's load is a single sample that covers them all."""
    pools = [pool for phase in phases if (pool := pooled(run, phase, metric))]
    samples = sum(pool.samples for pool in pools)
    return sum(pool.mean * (pool.samples / samples) for pool in pools) if pools else None


def cpu_cores(run: MeasuredRun, phase: PhaseName) -> float | None:
    return mean(run, CPU, [phase])


def memory_mb(run: MeasuredRun, phase: PhaseName) -> float | None:
    in_bytes = mean(run, MEMORY, [phase])
    return None if in_bytes is None else in_bytes / MB


def throughput_rps(run: MeasuredRun) -> float | None:
    return mean(run, THROUGHPUT)


def p50_ms(run: MeasuredRun) -> float | None:
    return _load_or_zero(run, LATENCIES[0.5])


def p99_ms(run: MeasuredRun) -> float | None:
    return _load_or_zero(run, LATENCIES[0.99])


def mean_latency_s(run: MeasuredRun) -> float | None:
    """The study reports this in seconds, beside quantiles in milliseconds."""
    latency_ms = _load_or_zero(run, MEAN_LATENCY)
    return None if latency_ms is None else latency_ms / 1000


def error_rate(run: MeasuredRun) -> float | None:
    """The study adds socket errors to error responses and divides by responses, so this can exceed 1."""
    if not run.identity.archived:
        return mean(run, ERROR_RATIO)
    errors = (mean(run, SOCKET_ERRORS) or 0) + (mean(run, ERROR_RESPONSES) or 0)
    return errors / total if (total := mean(run, RESPONSES)) else 0.0


def _load_or_zero(run: MeasuredRun, series: str) -> float | None:
    """The study reads whatever its load generator did not print as 0."""
    value = mean(run, series)
    return 0.0 if value is None and run.identity.archived else value


def pod_restarts(run: MeasuredRun) -> int:
    restarts = pooled(run, "fault", RESTARTS)
    return int(restarts.increase) if restarts else 0


def cpu_spike_pct(run: MeasuredRun) -> float:
    usual = cpu_cores(run, "baseline")
    return round(100 * (_highest_in_fault(run, CPU) - usual) / usual, 1) if usual else 0.0


def memory_spike_mb(run: MeasuredRun) -> float:
    return round(_highest_in_fault(run, MEMORY) / MB - (memory_mb(run, "baseline") or 0.0), 1)


def _highest_in_fault(run: MeasuredRun, metric: str) -> float:
    fault = pooled(run, "fault", metric)
    return fault.highest if fault else 0.0


def recovery_allowed_s(run: MeasuredRun) -> float:
    """How long a run that has a recovery phase was watched for its recovery."""
    return _ARCHIVED_RECOVERY_S if run.identity.archived else phase_named(run, "recovery").planned_s


def recovery_time_s(run: MeasuredRun) -> float | None:
    """The time until the pods' mean CPU is near the baseline's again, or the time allowed if it never is."""
    usual, recovery = cpu_cores(run, "baseline"), pooled(run, "recovery", CPU)
    if not usual or not recovery:
        return None
    for time, cores in zip(recovery.times, recovery.means, strict=True):
        if cores <= RECOVERED_RATIO * usual:
            return max(0.0, time - phase_named(run, "recovery").time)
    return recovery_allowed_s(run)


def busiest_pod_ends_high(run: MeasuredRun) -> bool:
    """The study's recovery signal, which compares the busiest pod with the baseline's mean over all pods."""
    usual, recovery = cpu_cores(run, "baseline"), pooled(run, "recovery", CPU)
    return bool(usual and recovery and recovery.highest_last > RECOVERED_RATIO * usual)
