"""Builds the questions and short answers that head a run's report, such as whether the system recovered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faultstream.durations import format_duration
from faultstream.errors import counted
from faultstream.events import Alert, AlertSeverity, FaultVerdict, Paging, Verdict
from faultstream.reports import alerts, paging
from faultstream.runs import wording
from faultstream.runs.checks import by_check
from faultstream.runs.evaluation import EvaluatedRun
from faultstream.runs.results import RunResult
from faultstream.series import parse_series
from faultstream.streams.stages.verdict import group_ramps


@dataclass(frozen=True)
class Answer:
    """A short answer, a line of detail, and the tone that colours it."""

    text: str
    detail: str
    tone: Literal["good", "warn", "bad", ""] = ""


def headline(result: RunResult) -> str:
    """Say in a sentence how a run ended. One with neither faults nor checks is about its alerts."""
    verdict = result.verdict
    return wording.headline(verdict) if verdict.faults or verdict.checks else alerts.overview(result)


def answers(run: EvaluatedRun) -> dict[str, Answer]:
    """Return the answers by question, without the questions that do not arise for this run."""
    verdict, raised = run.result.verdict, run.result.primary_alerts
    own = next(iter(run.detectors.values()))
    given: dict[str, Answer] = {}
    if faults := verdict.faults:
        several = len(faults) > 1 and not wording.is_ramp(faults)
        given["Did they land?" if several else "Did it land?"] = _landed(faults)
        given["Were they noticed?" if several else "Was it noticed?"] = _noticed(run)
        given["Was the target blamed?" if _is_tallied(faults) else "Who is to blame?"] = _blamed(faults)
    else:
        given["Impacts, which page"] = _raised(raised, "impact")
        given["Changes, which do not"] = _raised(raised, "change")
        given["Latest suspect"] = _latest_suspect(raised)
        given["Windows scored"] = Answer(f"{own.quiet_windows:,}", "after the baseline")
    if pagings := list(run.result.pagings.values()):
        given["Did your alerts fire?"] = _paged(pagings, wording.is_ramp(faults))
    if verdict.checks:
        given["Did the checks hold?"] = _held(verdict)
    if any(fault.landed for fault in faults):
        given["Did it recover?"] = _recovered(faults)
    if faults and not verdict.checks:
        changes = own.false_alerts + own.stray_alerts - own.false_pages
        saw_normal_time = own.quiet_windows or own.auc is not None
        given["False pages"] = Answer(
            f"{own.false_pages:,}" if saw_normal_time or own.false_pages else "Unknown",
            f"and {counted(changes, 'change')} away from every fault",
            "warn" if own.false_pages else "",
        )
    return given


def brief(run: EvaluatedRun) -> dict[str, Answer]:
    """Return the answers for a run's row in a table of runs, by column."""
    verdict, nothing = run.result.verdict, Answer(wording.UNDEFINED, "")
    landed = any(fault.landed for fault in verdict.faults)
    return {
        "checks held": _held(verdict) if verdict.checks else nothing,
        "noticed": _noticed(run) if landed else nothing,
        "blamed": _blamed(verdict.faults) if landed else nothing,
        "recovered": _recovered(verdict.faults) if landed else nothing,
    }


def _noticed(run: EvaluatedRun) -> Answer:
    faults = run.result.verdict.faults
    first = next((fault for fault in faults if fault.detected), None)
    if not any(fault.windows for fault in faults) and not first:
        return Answer("Unknown", "no window was scored under a fault", "warn")
    if len(faults) > 1 and not wording.is_ramp(faults):
        delay_s = next(iter(run.detectors.values())).median_delay_s
        detail = "no alert opened in time" if delay_s is None else f"median delay {format_duration(delay_s)}"
        if changes := sum(fault.severity == "change" for fault in faults):
            detail += f"; {changes} only as a change"
        return Answer(f"{sum(f.detected for f in faults)} of {sum(f.landed for f in faults)}", detail)
    if first:
        opened = f"the alert opened at {wording.moment((first.start or 0) + (first.delay_s or 0))}"
        text = f"Yes, in {format_duration(first.delay_s)}" if first.delay_s else "Yes, at once"
        detail = f"at the step {first.step}" if first.step else opened
        return Answer(text, detail + wording.noticed_as(first), "good")
    # If the run passed, an undetected fault is not shown as a failure.
    tone: Literal["bad", ""] = "" if run.result.verdict.outcome == "pass" else "bad"
    if wording.masked(faults[0], run.result.primary_alerts):
        return Answer("No", "an older alert was still open, and no new one opened", tone)
    windows = sum(fault.windows for fault in faults)
    return Answer("No", f"no alert opened in its {counted(windows, 'window')}", tone)


def _paged(pagings: Sequence[Paging], ramp: bool) -> Answer:
    outcomes = Counter(each.outcome for each in pagings)
    if len(pagings) > 1 and not ramp and outcomes["unknown"] < len(pagings):
        unknown_note = f"; {outcomes['unknown']} unknown" if outcomes["unknown"] else ""
        detail = f"{outcomes['nobody']} paged nobody{unknown_note}"
        worst = next(outcome for outcome in ("nobody", "unknown", "paged") if outcome in outcomes)
        return Answer(f"{outcomes['paged']} of {len(pagings)}", detail, paging.TONES[worst])
    if page := next((each.pages[0] for each in pagings if each.pages), None):
        late = ", in recovery" if page.during == "recovery" else ""
        return Answer(f"Yes, in {format_duration(page.delay_s)}", page.rule + late, "good")
    if unknown := next((each.unknown for each in pagings if each.unknown), None):
        return Answer("Unknown", unknown, "warn")
    return Answer("No", "it paged nobody", "bad")


def _is_tallied(faults: Sequence[FaultVerdict]) -> bool:
    """Whether blame is told as a count of targets that were found, and not as one suspect."""
    return len(faults) > 1 and not wording.is_ramp(faults) and any(fault.target for fault in faults)


def _targets_blamed(landed: Sequence[FaultVerdict]) -> Answer:
    judged = [fault for fault in landed if fault.target]
    detail = f"{sum(wording.target_place(fault) in (1, 2, 3) for fault in judged)} among the first three"
    if unclear := sum(not fault.culprit for fault in judged):
        detail += f"; no service stands out in {unclear}"
    if others := len(landed) - len(judged):
        detail += f"; {others} more with no target"
    return Answer(f"{sum(fault.culprit == fault.target for fault in judged)} of {len(judged)}", detail)


def _blamed(faults: Sequence[FaultVerdict]) -> Answer:
    landed = [fault for fault in faults if fault.landed]
    if _is_tallied(faults):
        return _targets_blamed(landed)
    if not (ranked := [fault for fault in landed if fault.culprit]):
        return Answer("Unknown", "no service stands out")
    # A tie goes to the later step, where the fault was strongest.
    [(suspect, steps)] = Counter(fault.suspects[0] for fault in reversed(ranked)).most_common(1)
    latest = next(fault for fault in reversed(ranked) if fault.suspects[0] == suspect)
    unit = "steps" if wording.is_ramp(faults) else "faults"
    share = f"; first at {steps} of {len(landed)} {unit}" if steps < len(landed) else ""
    return Answer(suspect, wording.target_rank(latest) + share, "good" if suspect == latest.target else "")


def _held(verdict: Verdict) -> Answer:
    checks = by_check(verdict)
    if broken := sum(check.outcome == "fail" for check in checks):
        first = wording.earliest_break(verdict)
        step = wording.short_period(first, verdict.faults)
        where = wording.during(first) if step == first else f"at {step}"
        detail = f"{broken} of {len(checks)} broke, first {where}" if broken > 1 else f"one broke {where}"
        return Answer("No", detail, "bad")
    if unknown := sum(check.outcome == "inconclusive" for check in checks):
        return Answer("Unknown", f"{unknown} of {len(checks)} could not be judged", "warn")
    return Answer("Yes", f"{len(checks)} of {len(checks)} held throughout", "good")


def _recovered(faults: Sequence[FaultVerdict]) -> Answer:
    # The system has no time to recover between the steps of a ramp.
    landed = [steps[-1] for steps in group_ramps([fault for fault in faults if fault.landed])]
    times_s = [fault.recovery_s or 0 for fault in landed if fault.recovered]
    lost = [fault for fault in landed if fault.recovered is False]
    if not times_s and not lost:
        watched_s = max(fault.watched_s or 0 for fault in landed)
        seen = f"only {format_duration(watched_s)}" if watched_s else "too little"
        return Answer("Unknown", f"{seen} was seen afterwards")
    if len(landed) > 1:
        detail = _not_back(lost[-1]) if lost else f"the slowest in {format_duration(max(times_s))}"
        if unknown := len(landed) - len(times_s) - len(lost):
            detail += f"; {unknown} unknown"
        return Answer(f"{len(times_s)} of {len(times_s) + len(lost)}", detail, "bad" if lost else "good")
    if lost:
        return Answer("No", _not_back(lost[0]), "bad")
    text = f"Yes, in {format_duration(times_s[0])}" if times_s[0] else "Yes, at once"
    range_s = landed[0].recovery_range_s
    caveat = f"; a query's range may account for {format_duration(range_s)}" if range_s else ""
    return Answer(text, f"after the fault ended{caveat}", "good")


def _not_back(fault: FaultVerdict) -> str:
    """Name the series briefly, to fit a card. The fault's own section has their labels and levels."""
    metrics = ((parse_series(each.series)[0], each.service) for each in fault.not_recovered)
    names = list(
        dict.fromkeys(f"{metric} of {service}" if service else metric for metric, service in metrics)
    )
    if not names:
        return wording.recovery(fault)
    return f"{wording.recovery(fault)}: {names[0]}" + (f" and {len(names) - 1} more" if names[1:] else "")


def _landed(faults: Sequence[FaultVerdict]) -> Answer:
    landed = sum(fault.landed for fault in faults)
    if len(faults) == 1:
        [fault] = faults
        if fault.exercised is False:
            return Answer("Yes, but idle", "nothing shows that it met a request", "warn")
        if fault.landed:
            return Answer("Yes", wording.when(fault), "good")
        return Answer("No", fault.detail or "it never took effect", "warn")
    if landed == len(faults) and wording.is_ramp(faults):
        return Answer("Yes", f"at all {landed} steps", "good")
    return Answer(f"{landed} of {len(faults)}", "took effect", "" if landed == len(faults) else "warn")


def _raised(raised: Sequence[Alert], severity: AlertSeverity) -> Answer:
    endings: Counter[str | None] = Counter(alert.ended for alert in alerts.of_severity(raised, severity))
    words = {"recovered": "recovered", "new_normal": "became the new normal", None: "open at the end"}
    detail = ", ".join(f"{endings[ended]:,} {how}" for ended, how in words.items() if ended in endings)
    if not endings:
        return Answer("0", "none opened")
    return Answer(f"{endings.total():,}", detail, "bad" if severity == "impact" else "warn")


def _latest_suspect(raised: Sequence[Alert]) -> Answer:
    if not raised:
        return Answer("None", "no alert opened")
    latest = (alerts.of_severity(raised, "impact") or raised)[-1]
    where = f"in the {latest.severity} of {wording.moment(latest.opened, wording.DATED)}"
    return (
        Answer(latest.culprit, where) if latest.culprit else Answer("None", f"no service stands out {where}")
    )
