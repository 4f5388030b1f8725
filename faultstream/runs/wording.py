"""Turns verdicts, measures and evidence into the phrases that the terminal and the HTML report both show."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import get_args

from faultstream.durations import format_duration
from faultstream.errors import counted
from faultstream.events import (
    Alert,
    CheckResult,
    Evidence,
    FaultEvent,
    FaultVerdict,
    Gap,
    Incident,
    Outcome,
    PhaseName,
    Verdict,
)
from faultstream.runs.checks import by_check
from faultstream.runs.evaluation import Evaluation
from faultstream.runs.figures import ERRORS, P99, THROUGHPUT
from faultstream.series import format_series, parse_series
from faultstream.streams.stages.verdict import name_of

UNDEFINED = "-"
MEASURES = ("detected", "median delay", "false alerts", "stray alerts", "AUC", "AUC between", "top-1")
SIGNS: dict[Outcome, str] = {"pass": "✓", "fail": "✗", "inconclusive": "?"}
CLOCK_NOTE = (
    "The clock is a control whose score is the elapsed time. "
    "An AUC no higher than the clock's could come from drift alone."
)


def number(value: float) -> str:
    """Format a measurement to three significant figures.

    >>> [number(value) for value in (0.01234, 12.0, 999.7, 45678, -3.2e9, 1e-7, 1e20)]
    ['0.0123', '12', '1k', '45.7k', '-3.2G', '1e-07', '1e+20']
    """
    rounded = float(f"{value:.3g}")
    if not 1e3 <= abs(rounded) < 1e15:
        return f"{rounded:.3g}"
    thousands = int(math.log10(abs(rounded)) // 3)
    return f"{rounded / 1000**thousands:.3g}{'kMGT'[thousands - 1]}"


def reading(series: str | None, value: float) -> str:
    """Write a series' value, with its unit where that is known.

    >>> [reading(series, 0.25) for series in (THROUGHPUT.series, ERRORS.series, P99.series, "cpu")]
    ['0.25/s', '25%', '0.25ms', '0.25']
    """
    if series == ERRORS.series:
        return f"{number(100 * value)}%"
    if series == P99.series:
        return format_duration(value / 1000)
    return number(value) + ("/s" if series == THROUGHPUT.series else "")


def measured(check: CheckResult) -> str:
    """Format a check's value, if any. A check without a series is an expectation and measures a time."""
    if check.value is None:
        return ""
    return reading(check.series, check.value) if check.series else format_duration(check.value)


def numbered(names: Iterable[str]) -> Iterator[str]:
    """Tell repeats of a name apart, as "loss", "loss #2" and so on."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}"


def moment(time: float, pattern: str = "%H:%M:%S") -> str:
    """Format a Unix time in UTC, or as a plain number if it is outside the range of `datetime`.

    >>> moment(3725), moment(1e18)
    ('01:02:05', '1e+18')
    """
    try:
        return datetime.fromtimestamp(time, UTC).strftime(pattern)
    except (OverflowError, OSError, ValueError):
        return f"{time:g}"


def measures(evaluation: Evaluation) -> tuple[str, ...]:
    """Return a cell for each of `MEASURES`."""
    if evaluation.failure:
        return ("failed", *[UNDEFINED] * (len(MEASURES) - 1))
    delay_s = evaluation.median_delay_s
    return (
        share(evaluation.detected, evaluation.faults),
        UNDEFINED if delay_s is None else format_duration(delay_s),
        f"{evaluation.false_alerts:,}",
        f"{evaluation.stray_alerts:,}",
        *(UNDEFINED if auc is None else f"{auc:.2f}" for auc in (evaluation.auc, evaluation.auc_between)),
        share(evaluation.top_1, evaluation.faults),
    )


def share(part: int | None, whole: int) -> str:
    return UNDEFINED if part is None or not whole else f"{part}/{whole}"


def headline(verdict: Verdict) -> str:
    """Say in a sentence how a run ended: by its checks if it has any, or else by its faults."""
    checks = by_check(verdict)
    if broken := [check for check in checks if check.outcome == "fail"]:
        if len(broken) == 1:
            return f"The check “{broken[0].name}” broke {during(broken[0].decisive.during)}."
        return f"{len(broken)} of {len(checks)} checks broke, the first {during(earliest_break(verdict))}."
    if not checks or not all(fault.landed for fault in verdict.faults):
        return _detections(verdict.faults)
    if unknown := sum(check.outcome == "inconclusive" for check in checks):
        return f"{unknown} of {counted(len(checks), 'check')} could not be judged."
    if verdict.outcome != "pass":
        ending = "failed" if verdict.outcome == "fail" else "proves nothing"
        return f"No check broke, but the run {ending}."
    return f"{'The' if len(checks) == 1 else 'Every'} check held {_faults_endured(verdict.faults)}."


def _detections(faults: Sequence[FaultVerdict]) -> str:
    if not faults:
        return "No fault was recorded."
    if len(faults) == 1:
        return fault_sentence(faults[0])
    landed = sum(fault.landed for fault in faults)
    if is_ramp(faults) and landed == len(faults):
        first = next((fault for fault in faults if fault.detected), None)
        return fault_sentence(first) if first else f"No step of the {_ramp_name(faults[0])} was detected."
    sentence = f"{sum(fault.detected for fault in faults)} of {counted(landed, 'fault')} detected"
    return f"{sentence}." if landed == len(faults) else f"{sentence}; {len(faults) - landed} never landed."


def _faults_endured(faults: Sequence[FaultVerdict]) -> str:
    if is_ramp(faults):
        return f"through the {_ramp_name(faults[0])}, up to {faults[-1].step}"
    if len(faults) == 1:
        return f"through the {fault_name(faults[0])}"
    return f"through {len(faults)} faults" if faults else "with no fault injected"


def is_ramp(faults: Sequence[FaultVerdict]) -> bool:
    """Whether these faults are the steps of one ramp, which injects one fault at rising strengths."""
    return len({(fault.kind, fault.target) for fault in faults}) == 1 and all(fault.step for fault in faults)


def during(what: str) -> str:
    """
    >>> during("baseline"), during("loss on media (percent 20)")
    ('in the baseline phase', 'under loss on media (percent 20)')
    """
    return f"in the {what} phase" if what in get_args(PhaseName) else f"under {what}"


def check_periods(verdict: Verdict) -> list[str]:
    """Return the phases and the faults that checks cover, in the order they came."""
    covered = dict.fromkeys(check.during for check in verdict.checks)
    order = ["warmup", "baseline", *map(name_of, verdict.faults), "fault", "recovery", "cooldown"]
    return sorted(covered, key=lambda what: order.index(what if what in order else "fault"))


def earliest_break(verdict: Verdict) -> str:
    """Return the phase or the fault in which a check first broke, in a run where one did."""
    broken = {check.during for check in verdict.checks if check.outcome == "fail"}
    return next(what for what in check_periods(verdict) if what in broken)


def breaking_step(verdict: Verdict) -> FaultVerdict:
    """Return the step of a ramp at which a check first broke, or else the last."""
    broken = {check.during for check in verdict.checks if check.outcome == "fail"}
    return next((fault for fault in verdict.faults if name_of(fault) in broken), verdict.faults[-1])


def short_period(what: str, faults: Sequence[FaultVerdict]) -> str:
    """Shorten a fault's name to its ramp step, such as "percent 20", if the run has only that ramp."""
    steps = {name_of(fault): fault.step for fault in faults} if is_ramp(faults) else {}
    return steps.get(what, what)


def outcome_counts(verdicts: Sequence[Verdict]) -> str:
    """Say in a sentence how a series of runs came out."""
    outcomes = [verdict.outcome for verdict in verdicts]
    others = {"failed": outcomes.count("fail"), "inconclusive": outcomes.count("inconclusive")}
    rest = "".join(f", {how_many} {word}" for word, how_many in others.items() if how_many)
    return f"{outcomes.count('pass')} of {counted(len(outcomes), 'run')} passed{rest}."


def further_reasons(verdict: Verdict) -> list[str]:
    """Return the verdict's reasons, except those that a list of its checks and faults already shows."""
    checks = [f'"{check.name}"' for check in verdict.checks if check.outcome != "pass"]
    missed = [name_of(fault) for fault in verdict.faults if not fault.detected]
    return [reason for reason in verdict.reasons if not reason.startswith((*checks, *missed))]


def fault_name(fault: FaultVerdict | FaultEvent) -> str:
    return _ramp_name(fault) + (f" ({fault.step})" if fault.step else "")


def _ramp_name(fault: FaultVerdict | FaultEvent) -> str:
    kind = f"{fault.kind} fault" if fault.kind else "fault"
    return f"{kind} on {fault.target}" if fault.target else kind


def when(fault: FaultVerdict) -> str:
    if fault.start is None:
        return ""
    lasted = "never cleared" if fault.end is None else f"for {format_duration(fault.end - fault.start)}"
    return f"at {moment(fault.start)}, {lasted}"


def recovery(fault: FaultVerdict) -> str:
    """Say how the system recovered from a fault. Return "" if that is unknown."""
    if not fault.recovered:
        return "" if fault.recovered is None else "never recovered"
    if not fault.recovery_s:
        return "recovered at once"
    return f"recovered in {format_duration(fault.recovery_s)}{' or less' * bool(fault.recovery_range_s)}"


def blame_and_recovery(fault: FaultVerdict) -> str:
    """Say which service was blamed and how the system recovered, as far as either is known."""
    sentences = [blame(fault) if fault.windows else "", recovery(fault) and f"The system {recovery(fault)}."]
    return " ".join(filter(None, sentences))


def fault_sentence(fault: FaultVerdict) -> str:
    return f"The {fault_name(fault)} {detection(fault)}."


def detection(fault: FaultVerdict) -> str:
    """Say whether a fault landed and was detected, as the end of a sentence: "was detected after 2s"."""
    if not fault.landed:
        return "never landed"
    if fault.detected:
        return "was detected " + (f"after {format_duration(fault.delay_s)}" if fault.delay_s else "at once")
    if not fault.windows:
        return "landed, but no window was scored while it lasted"
    # An alert that an earlier step opened often stays open through the later ones.
    return "opened no new alert" if fault.step else "was not detected"


def masked(fault: FaultVerdict, alerts: Sequence[Alert]) -> bool:
    """Whether an undetected fault began while an older alert was open, which can look like a detection."""
    start = fault.start
    if fault.detected or start is None:
        return False
    return any(alert.opened < start and (alert.closed is None or alert.closed > start) for alert in alerts)


def target_place(fault: FaultVerdict) -> int | None:
    """Return the target's rank among the suspects, counting from 1, or None if it is not a suspect."""
    return fault.suspects.index(fault.target) + 1 if fault.target in fault.suspects else None


def target_rank(fault: FaultVerdict) -> str:
    """Say how the first suspect compares with the fault's target."""
    if not fault.target:
        return "the fault names no target"
    match target_place(fault):
        case None:
            return "the target is not among the suspects"
        case 1:
            return "the fault's target"
        case rank:
            return f"the target is suspect number {rank}"


def blame(fault: FaultVerdict) -> str:
    if not fault.suspects:
        return "No service stood out."
    return f"The first suspect is {fault.suspects[0]} ({target_rank(fault)})."


def suspects(names: Sequence[str]) -> str:
    return ", ".join(names[:3])


def metric(evidence: Evidence) -> str:
    """Name a series without its service label, for text that already shows the service."""
    name, labels = parse_series(evidence.series)
    return format_series(name, {key: value for key, value in labels.items() if value != evidence.service})


def movement(evidence: Evidence) -> str:
    """
    >>> movement(Evidence("cpu", None, 0.2, 3.5, 9.0)), movement(Evidence("up", None, 1.0, None, 9.0))
    ('0.2 → 3.5', '1 → gone')
    """
    usual = "absent" if evidence.usual is None else number(evidence.usual)
    return f"{usual} → {'gone' if evidence.value is None else number(evidence.value)}"


def incident(found: Incident) -> str:
    span = f"from {moment(found.start)} to {moment(found.end)}"
    change = f"{found.series} {number(found.usual)} → {number(found.value)}"
    return f"The baseline held an incident {span} ({change}), so only its calm part was learned."


def gap_sentence(gap: Gap) -> str:
    return f"no data from {gap.source} for {format_duration(gap.end - gap.start)} after {moment(gap.start)}"
