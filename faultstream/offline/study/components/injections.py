"""Decides which weakness signals, such as a high error rate, each injection of a campaign fired.

Components 3 and 4 of the published study use them. As published, latency is compared with that of earlier
injections, so the result depends on their order. The corrected signals compare it with fault-free latency.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from faultstream.offline.study import run_metrics
from faultstream.offline.study.design import CANDIDATES, StudyCandidate
from faultstream.offline.study.records import MeasuredRun
from faultstream.offline.study.run_metrics import corrected_load
from faultstream.offline.study.statistics import median
from faultstream.producers.load.series import THROUGHPUT

ERRORS_SIGNAL = "error_rate_violation"
P99_SIGNAL = "p99_over_3x_baseline"
RECOVERY_SIGNAL = "recovery_over_60s"
RESTARTS_SIGNAL = "pod_restarts_violation"
SIGNALS = (ERRORS_SIGNAL, P99_SIGNAL, RECOVERY_SIGNAL, RESTARTS_SIGNAL)

CORRECTED_SIGNALS, VERDICT_SIGNALS = "corrected_signals", "verdict_signals"
"""Two of the names that `corrected_variants` returns."""

ERROR_RATE_LIMIT = 0.05
P99_RATIO_LIMIT = 3
_ARCHIVED_NO_FAULT_RPS = 119.7
_ARCHIVED_NO_FAULT_P99_MS = 82.8
_ARCHIVED_HEALTHY_START_RPS = 48
"""A healthy 120 s baseline at 120 requests a second alone gives this mean over a 300 s load job."""
_ARM_ORDER = ("random", "coverage")


@dataclass(frozen=True, kw_only=True)
class Injection:
    """One fault of a campaign, with its outcome."""

    arm: str
    campaign: int
    number: int
    candidate: str
    target: str
    signals: frozenset[str] = frozenset()
    throughput_rps: float | None = None
    no_fault_rps: float | None = None
    failed: bool = False
    archived: bool = False

    @property
    def design(self) -> StudyCandidate | None:
        """The study's candidate with this id and target. Another fault space may reuse the study's ids."""
        candidate = CANDIDATES.get(self.candidate)
        return candidate if candidate and candidate.target == self.target else None


def in_campaign_order(runs: Iterable[MeasuredRun]) -> list[MeasuredRun]:
    """Sort the injection runs by arm (strategy). The control arms, which use no model, come first."""

    def sort_key(run: MeasuredRun) -> tuple[int, str, int, int]:
        arm, campaign = _campaign_of(run)
        rank = _ARM_ORDER.index(arm) if arm in _ARM_ORDER else len(_ARM_ORDER)
        return rank, arm, campaign, run.identity.number

    return sorted((run for run in runs if run.identity.role == "injection"), key=sort_key)


def published_injections(runs: Sequence[MeasuredRun]) -> Iterator[Injection]:
    """Judge each run as the study does. The runs must be `in_campaign_order`."""
    for (arm, campaign), members in groupby(runs, _campaign_of):
        earlier_p99s_ms: list[float] = []
        for run in members:
            identity, stored = run.identity, frozenset(SIGNALS).intersection(run.signals or ())
            no_fault_rps = _ARCHIVED_NO_FAULT_RPS if identity.archived else run.mean(THROUGHPUT, "baseline")
            yield Injection(
                arm=arm,
                campaign=campaign,
                number=identity.number,
                candidate=identity.candidate or "unnamed",
                target=identity.target or "unnamed",
                signals=stored if identity.archived else published_signals(run, earlier_p99s_ms),
                throughput_rps=run.mean(THROUGHPUT),
                no_fault_rps=no_fault_rps,
                failed=run.error is not None,
                archived=identity.archived,
            )
            if p99_ms := run_metrics.p99_ms(run):
                earlier_p99s_ms.append(p99_ms)


def published_signals(run: MeasuredRun, earlier_p99s_ms: Sequence[float]) -> frozenset[str]:
    """Return the signals that the study's campaigns would have stored for a run."""
    reference_ms = median(earlier_p99s_ms)
    fired = {
        ERRORS_SIGNAL: (run_metrics.error_rate(run) or 0) > ERROR_RATE_LIMIT,
        P99_SIGNAL: bool(earlier_p99s_ms) and (run_metrics.p99_ms(run) or 0) > P99_RATIO_LIMIT * reference_ms,
        RECOVERY_SIGNAL: run_metrics.busiest_pod_ends_high(run),
        RESTARTS_SIGNAL: (run_metrics.pod_restarts(run) or 0) > 0,
    }
    return frozenset(filter(fired.get, SIGNALS))


def corrected_variants(runs: Sequence[MeasuredRun]) -> dict[str, list[Injection]]:
    """Judge each run with the corrected signals, and return the injections by the name of a variant.

    The "healthy_start" variant also marks an injection as failed if the system was already failing.
    faultstream's own campaigns have a third variant, with the signals that they read from their verdicts.
    """
    all_injections, healthy = [], []
    for run, injection in zip(runs, published_injections(runs), strict=True):
        goodput_rps = corrected_load(run).goodput_rps
        corrected = replace(injection, signals=_corrected_signals(run), throughput_rps=goodput_rps)
        all_injections.append(corrected)
        healthy.append(replace(corrected, failed=True) if already_broken(run) else corrected)
    variants = {CORRECTED_SIGNALS: all_injections, "healthy_start": healthy}
    if all(not run.identity.archived and run.signals is not None for run in runs):
        variants[VERDICT_SIGNALS] = [
            replace(injection, signals=run.signals or frozenset())
            for run, injection in zip(runs, all_injections, strict=True)
        ]
    return variants


def _corrected_signals(run: MeasuredRun) -> frozenset[str]:
    load, baseline = corrected_load(run), corrected_load(run, "baseline")
    reference_ms = _ARCHIVED_NO_FAULT_P99_MS if run.identity.archived else baseline.p99_ms
    _, never_recovered = run_metrics.corrected_recovery(run)
    fired = {
        ERRORS_SIGNAL: (load.failed_share or 0) > ERROR_RATE_LIMIT,
        P99_SIGNAL: reference_ms is not None and (load.p99_ms or 0) > P99_RATIO_LIMIT * reference_ms,
        RECOVERY_SIGNAL: bool(never_recovered),
        RESTARTS_SIGNAL: (run_metrics.pod_restarts(run) or 0) > 0,
    }
    return frozenset(filter(fired.get, SIGNALS))


def already_broken(run: MeasuredRun) -> bool:
    """Whether the system was failing before the fault. In the archive that can only be inferred."""
    load = corrected_load(run, "baseline")
    if run.identity.archived:
        return load.throughput_rps is not None and load.throughput_rps < _ARCHIVED_HEALTHY_START_RPS
    return (load.failed_share or 0) > ERROR_RATE_LIMIT


def _campaign_of(run: MeasuredRun) -> tuple[str, int]:
    return run.identity.arm or "unnamed", run.identity.campaign or 0
