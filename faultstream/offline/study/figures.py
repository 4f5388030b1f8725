"""A run's figures as the study defines them, from its summary. `figures_corrected` has ours."""

from collections.abc import Sequence

from faultstream.events import Phase, PhaseName, Pooled
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS, Measured
from faultstream.runs.figures import ERRORS, P99, THROUGHPUT

MB = 2**20
WHOLE_RUN: tuple[PhaseName, ...] = ("baseline", "fault", "recovery")
RECOVERED_RATIO = 1.2
"""CPU up to this multiple of its usual level counts as recovered."""
_ARCHIVED_RECOVERY_S = 60.0


def pooled(run: Measured, phase: PhaseName, metric: str) -> Pooled | None:
    return run.summary.pooled.get(phase, {}).get(metric)


def phase_named(run: Measured, name: PhaseName) -> Phase:
    return next(phase for phase in run.summary.phases if phase.name == name)


def mean(run: Measured, metric: str, phases: Sequence[PhaseName] = WHOLE_RUN) -> float | None:
    """Over every sample in the phases. An archived run's load is a single sample, which covers them all."""
    pools = [pool for phase in phases if (pool := pooled(run, phase, metric))]
    samples = sum(pool.samples for pool in pools)
    return sum(pool.mean * (pool.samples / samples) for pool in pools) if pools else None


def cpu_cores(run: Measured, phase: PhaseName) -> float | None:
    return mean(run, CPU, [phase])


def memory_mb(run: Measured, phase: PhaseName) -> float | None:
    in_bytes = mean(run, MEMORY, [phase])
    return None if in_bytes is None else in_bytes / MB


def throughput_rps(run: Measured) -> float | None:
    return mean(run, THROUGHPUT.series)


def p50_ms(run: Measured) -> float | None:
    return _load_or_zero(run, 'load_latency_ms{quantile="0.5"}')


def p99_ms(run: Measured) -> float | None:
    return _load_or_zero(run, P99.series)


def mean_latency_s(run: Measured) -> float | None:
    """The study reports this in seconds, beside quantiles in milliseconds."""
    latency_ms = _load_or_zero(run, "load_latency_mean_ms")
    return None if latency_ms is None else latency_ms / 1000


def error_rate(run: Measured) -> float | None:
    """The study adds socket errors to error responses and divides by responses, so this can exceed 1."""
    if not run.identity.archived:
        return mean(run, ERRORS.series)
    errors = (socket_errors(run) or 0) + (error_responses(run) or 0)
    return errors / total if (total := responses(run)) else 0.0


def responses(run: Measured) -> float | None:
    return mean(run, "load_requests_total")


def error_responses(run: Measured) -> float | None:
    return mean(run, "load_error_responses_total")


def socket_errors(run: Measured) -> float | None:
    return mean(run, "load_socket_errors_total")


def _load_or_zero(run: Measured, series: str) -> float | None:
    """The study reads whatever its load generator did not print as 0."""
    value = mean(run, series)
    return 0.0 if value is None and run.identity.archived else value


def pod_restarts(run: Measured) -> int:
    restarts = pooled(run, "fault", RESTARTS)
    return int(restarts.increase) if restarts else 0


def cpu_spike_pct(run: Measured) -> float:
    usual = cpu_cores(run, "baseline")
    return round(100 * (_highest_in_fault(run, CPU) - usual) / usual, 1) if usual else 0.0


def memory_spike_mb(run: Measured) -> float:
    return round(_highest_in_fault(run, MEMORY) / MB - (memory_mb(run, "baseline") or 0.0), 1)


def _highest_in_fault(run: Measured, metric: str) -> float:
    fault = pooled(run, "fault", metric)
    return fault.highest if fault else 0.0


def recovery_allowed_s(run: Measured) -> float:
    """How long a run that has a recovery phase was watched for its recovery."""
    return _ARCHIVED_RECOVERY_S if run.identity.archived else phase_named(run, "recovery").planned_s


def recovery_time_s(run: Measured) -> float | None:
    """Until the pods' mean CPU is near the baseline's again. A run that never is gets the time allowed."""
    usual, recovery = cpu_cores(run, "baseline"), pooled(run, "recovery", CPU)
    if not usual or not recovery:
        return None
    for time, cores in zip(recovery.times, recovery.means, strict=True):
        if cores <= RECOVERED_RATIO * usual:
            return max(0.0, time - phase_named(run, "recovery").time)
    return recovery_allowed_s(run)


def busiest_pod_ends_high(run: Measured) -> bool:
    """The study's recovery signal, which holds one pod against the mean of all."""
    usual, recovery = cpu_cores(run, "baseline"), pooled(run, "recovery", CPU)
    return bool(usual and recovery and recovery.highest_last > RECOVERED_RATIO * usual)
