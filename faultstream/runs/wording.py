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
    Deploy,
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
from faultstream.runs.figures import ERRORS, P99, THROUGHPUT
from faultstream.series import format_series, parse_series
from faultstream.streams.stages.verdict import name_of

UNDEFINED = "-"
DATED = "%b %d, %H:%M:%S"
"""A pattern for `moment`, where a run may span days."""
SIGNS: dict[Outcome, str] = {"pass": "✓", "fail": "✗", "inconclusive": "?"}
LINGERING = "Lingering, which is no obstacle to recovery:"
CLOCK_NOTE = (
    "The clock is a control whose score is the elapsed time. "
    "An AUC no higher than the clock's could come from drift alone."
)

_NOUNS = {"": "fault", "unknown": "fault", "anomaly": "anomaly"}
_SERIES_NAMED = 3
_MIN_EVIDENCE_SHARE = 0.02  # A series below this share of the strongest barely moved.


def number(value: float, figures: int = 3) -> str:
    """Format a measurement to a few significant figures.

    >>> [number(value) for value in (0.01234, 12.0, 999.7, 45678, -3.2e9, 1e-7, 1e20)]
    ['0.0123', '12', '1k', '45.7k', '-3.2G', '1e-07', '1e+20']
    """
    rounded = float(f"{value:.{figures}g}")
    if not 1e3 <= abs(rounded) < 1e15:
        return f"{rounded:.{figures}g}"
    thousands = int(math.log10(abs(rounded)) // 3)
    return f"{rounded / 1000**thousands:.{figures}g}{'kMGT'[thousands - 1]}"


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
    """Tell repeats of a name apart, with numbers that give none of the other names.

    >>> list(numbered(["loss", "kill", "loss", "kill", "kill #2"]))
    ['loss', 'kill', 'loss #2', 'kill #3', 'kill #2']
    """
    names = list(names)
    taken = set(names)
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} #{seen[name]}" in taken:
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
    if changes := sum(fault.severity == "change" for fault in faults):
        sentence += f", {changes} only as a change"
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
    kind = _NOUNS.get(fault.kind, f"{fault.kind} fault")
    return f"{kind} on {fault.target}" if fault.target else kind


def when(fault: FaultVerdict, dated: bool = False) -> str:
    if fault.start is None:
        return ""
    lasted = "never cleared" if fault.end is None else f"for {format_duration(fault.end - fault.start)}"
    return f"on {moment(fault.start, DATED)}, {lasted}" if dated else f"at {moment(fault.start)}, {lasted}"


def recovery(fault: FaultVerdict) -> str:
    """Say in a few words how the system recovered from a fault. Return "" if that is unknown."""
    if fault.recovered is None:
        return ""
    if not fault.recovered:
        return "not recovered" + (f" after {format_duration(fault.watched_s)}" if fault.watched_s else "")
    if not fault.recovery_s:
        return "recovered at once"
    return f"recovered in {format_duration(fault.recovery_s)}{' or less' * bool(fault.recovery_range_s)}"


def recovery_with_series(fault: FaultVerdict) -> str:
    """Return `recovery`, followed by the series that were not back if the system did not recover."""
    named = fault.recovered is False and fault.not_recovered
    return f"{recovery(fault)}: {moves(named)}" if named else recovery(fault)


def recovery_finding(fault: FaultVerdict) -> str:
    """Say whether the system recovered, in a sentence that ends in a colon if `not_recovered` is to follow.

    Return "" if the question never arose.
    """
    if fault.recovered:
        return f"The system {recovery(fault)}."
    watched = format_duration(fault.watched_s) if fault.watched_s else ""
    if fault.recovered is False:
        last_seen = f"{watched} after the fault ended" if watched else "when last seen"
        return f"The system had not recovered {last_seen}{':' if fault.not_recovered else '.'}"
    # The system gets no time to recover between the steps of a ramp.
    if fault.end is None or not fault.windows or (fault.step and not watched):
        return ""
    seen = f"The {watched} watched after the fault is too little" if watched else "Too little was seen"
    return f"{seen} to say whether the system recovered.{' Not back yet:' * bool(fault.not_recovered)}"


def account(fault: FaultVerdict) -> str:
    """Say all that a fault's verdict found, in one line."""
    parts = [fault_sentence(fault), blame(fault) if fault.windows else "", recovery_finding(fault)]
    if parts[-1].endswith(":"):
        parts.append(f"{moves(fault.not_recovered)}.")
    if fault.lingering:
        parts.append(f"{LINGERING} {moves(fault.lingering)}.")
    return " ".join(filter(None, parts))


def fault_sentence(fault: FaultVerdict) -> str:
    return f"The {fault_name(fault)} {detection(fault)}{noticed_as(fault)}."


def noticed_as(fault: FaultVerdict) -> str:
    """Return the clause that follows `detection` to give the severity, or "" if there is none."""
    # The alert may have become an impact later than it opened, so the clause does not share its time.
    return {None: "", "impact": ", and had an impact", "change": ", only as a change"}[fault.severity]


def detection(fault: FaultVerdict) -> str:
    """Say whether a fault landed and was detected, as the end of a sentence: "was detected after 2s"."""
    if not fault.landed:
        return "never landed"
    if fault.detected:
        return "was detected " + (f"after {format_duration(fault.delay_s)}" if fault.delay_s else "at once")
    if not fault.windows:
        return "landed, but no window was scored while it lasted"
    # An alert that an earlier step opened often stays open through the later ones.
    return "opened no new alert" if fault.step or fault.masked else "was not detected"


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
    if fault.culprit:
        return f"The first suspect is {fault.culprit} ({target_rank(fault)})."
    return f"No service stands out ({ranking(fault)})." if fault.suspects else "No service stands out."


def ranking(case: FaultVerdict | Alert) -> str:
    return f"ranking: {', '.join(case.suspects[:3])}"


def main_evidence(case: FaultVerdict | Alert) -> list[Evidence]:
    """Return the few series worth naming. The first always is: for an impact it is the worst symptom."""
    least = _MIN_EVIDENCE_SHARE * max((each.strength for each in case.evidence), default=0)
    others = [each for each in case.evidence[1:] if each.strength >= least]
    return [*case.evidence[:1], *others][:_SERIES_NAMED]


def metric(evidence: Evidence) -> str:
    """Name a series without its service label, for text that already shows the service."""
    name, labels = parse_series(evidence.series)
    return format_series(name, {key: value for key, value in labels.items() if value != evidence.service})


def movement(evidence: Evidence) -> str:
    """Say from what to what a series moved, with as many figures as it takes to show the move.

    >>> [movement(Evidence("x", None, *levels, 9.0)) for levels in ((0.2, 3.5), (1, None), (0.9999, 0.9996))]
    ['0.2 → 3.5', '1 → gone', '0.9999 → 0.9996']
    """
    usual, value = evidence.usual, evidence.value
    if usual is None or value is None:
        return (
            f"{'absent' if usual is None else number(usual)} → {'gone' if value is None else number(value)}"
        )
    figures = next((n for n in range(3, 7) if number(usual, n) != number(value, n)), 3)
    return f"{number(usual, figures)} → {number(value, figures)}"


def moves(evidence: Sequence[Evidence]) -> str:
    """
    >>> moves([Evidence(name, None, 0, 1, 9.0) for name in "abcde"])
    'a 0 → 1, b 0 → 1, c 0 → 1 and 2 more'
    """
    named = ", ".join(f"{each.series} {movement(each)}" for each in evidence[:_SERIES_NAMED])
    return named + (f" and {len(evidence) - _SERIES_NAMED} more" if evidence[_SERIES_NAMED:] else "")


def deploy_name(deploy: Deploy) -> str:
    return f"deploy of {deploy.service}" + (f" ({deploy.detail})" if deploy.detail else "")


def incident(found: Incident) -> str:
    span = f"from {moment(found.start)} to {moment(found.end)}"
    change = f"{found.series} {number(found.usual)} → {number(found.value)}"
    return f"The baseline held an incident {span} ({change}), so only its calm part was learned."


def gap_sentence(gap: Gap) -> str:
    return f"no data from {gap.source} for {format_duration(gap.end - gap.start)} after {moment(gap.start)}"
