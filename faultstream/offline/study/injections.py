"""The injections of campaigns as the study judges them. Components 3 and 4 both start from these."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from faultstream.offline.study import figures
from faultstream.offline.study.design import CANDIDATES, StudyCandidate
from faultstream.offline.study.records import Measured
from faultstream.offline.study.statistics import median
from faultstream.runs.figures import THROUGHPUT

ERRORS_SIGNAL = "error_rate_violation"
P99_SIGNAL = "p99_over_3x_baseline"
RECOVERY_SIGNAL = "recovery_over_60s"
RESTARTS_SIGNAL = "pod_restarts_violation"
SIGNALS = (ERRORS_SIGNAL, P99_SIGNAL, RECOVERY_SIGNAL, RESTARTS_SIGNAL)

ERROR_RATE_LIMIT = 0.05
P99_RATIO_LIMIT = 3
_ARCHIVED_NO_FAULT_RPS = 119.7
_ARM_ORDER = ("random", "coverage")


@dataclass(frozen=True, kw_only=True)
class Injection:
    arm: str
    campaign: int
    number: int
    candidate: str
    target: str
    signals: frozenset[str] = frozenset()
    """Those of `SIGNALS` that fired."""
    throughput_rps: float | None = None
    no_fault_rps: float | None = None
    failed: bool = False
    archived: bool = False

    @property
    def design(self) -> StudyCandidate | None:
        """The study's candidate, unless this is another that happens to have its id."""
        candidate = CANDIDATES.get(self.candidate)
        return candidate if candidate and candidate.target == self.target else None


def in_campaign_order(runs: Iterable[Measured]) -> list[Measured]:
    """The arms that use no model come first, as the ones to beat."""

    def place(run: Measured) -> tuple[int, str, int, int]:
        arm, campaign = _campaign_of(run)
        rank = _ARM_ORDER.index(arm) if arm in _ARM_ORDER else len(_ARM_ORDER)
        return rank, arm, campaign, run.identity.number

    return sorted(runs, key=place)


def judge(runs: Sequence[Measured]) -> Iterator[Injection]:
    """One injection for each of the runs, which are `in_campaign_order`."""
    for (arm, campaign), members in groupby(runs, _campaign_of):
        earlier_p99s_ms: list[float] = []
        for run in members:
            identity = run.identity
            yield Injection(
                arm=arm,
                campaign=campaign,
                number=identity.number,
                candidate=identity.candidate or "unnamed",
                target=identity.target or "unnamed",
                signals=_stored_signals(run) if identity.archived else signals(run, earlier_p99s_ms),
                throughput_rps=figures.throughput_rps(run),
                no_fault_rps=_no_fault_rps(run),
                failed=run.error is not None,
                archived=identity.archived,
            )
            if p99_ms := figures.p99_ms(run):
                earlier_p99s_ms.append(p99_ms)


def signals(run: Measured, earlier_p99s_ms: Sequence[float]) -> frozenset[str]:
    """What the study's campaigns would have stored for a run."""
    usual_ms = median(earlier_p99s_ms)
    fired = {
        ERRORS_SIGNAL: (figures.error_rate(run) or 0) > ERROR_RATE_LIMIT,
        P99_SIGNAL: usual_ms is not None and (figures.p99_ms(run) or 0) > P99_RATIO_LIMIT * usual_ms,
        RECOVERY_SIGNAL: figures.busiest_pod_ends_high(run),
        RESTARTS_SIGNAL: figures.pod_restarts(run) > 0,
    }
    return frozenset(filter(fired.get, SIGNALS))


def _stored_signals(run: Measured) -> frozenset[str]:
    flags = run.stored.get("weakness_signals") or {}
    return frozenset(signal for signal in SIGNALS if flags.get(signal) is True)


def _no_fault_rps(run: Measured) -> float | None:
    if run.identity.archived:
        return _ARCHIVED_NO_FAULT_RPS
    return figures.mean(run, THROUGHPUT.series, ["baseline"])


def _campaign_of(run: Measured) -> tuple[str, int]:
    return run.identity.arm or "unnamed", run.identity.campaign or 0
