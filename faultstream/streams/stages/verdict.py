"""Decides a run's outcome from its faults, checks and expectations, and gives the reasons in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from msgspec import structs

from faultstream.detectors.base import Columns
from faultstream.durations import format_duration
from faultstream.events import (
    CheckKind,
    CheckResult,
    Expectations,
    FaultVerdict,
    Outcome,
    Paging,
    RunStarted,
    VerdictReason,
)
from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.checks import CheckEvaluator
from faultstream.streams.stages.faults import FaultTracker, span_key
from faultstream.streams.stages.limits import MAX_LISTED
from faultstream.streams.stages.paging import Pager
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS

_MASKED = "came while an earlier impact alert was open; leave more time before it"


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Totals of the run's first detector: windows scored, impact alerts, and when its baseline ended."""

    scored: int
    impacts: int
    learned_until: float
    failed: bool
    """Whether the detector raised an error. If so, a missed fault is not held against the system."""


def judge_run(
    started: RunStarted, tracker: FaultTracker, pager: Pager | None, detection: Detection, columns: Columns
) -> tuple[list[CheckResult], list[VerdictReason]]:
    """Return the results of the checks and expectations, and all that keeps the run from passing."""
    settings, faults = started.settings, tracker.settled
    unreached = list(unexercised(faults, pager.pagings if pager else {}, started))
    checks = list(judge_checks(tracker.evaluators, faults))
    if settings.expect and not detection.failed:
        checks += excuse_unexercised(judge_expectations(settings.expect, faults), unreached)
    if pager:
        checks += excuse_unexercised(judge_paging(pager, faults), unreached)
    reasons = [*doubts_about(faults, unreached, detection.scored), *broken(checks)]
    if not settings.checks:
        reasons += not_restored(tracker, columns)
    if not checks and not detection.failed:
        reasons += unnoticed(faults, unreached, detection.impacts, detection.learned_until)
    return checks, reasons


def outcome_of(reasons: Sequence[VerdictReason]) -> Outcome:
    """A run passes only if there is no reason against it. A failure outranks an inconclusive result."""
    outcomes = {outcome for outcome, _ in reasons}
    return "fail" if "fail" in outcomes else "inconclusive" if outcomes else "pass"


def doubts_about(
    faults: Sequence[FaultVerdict], unreached: Sequence[FaultVerdict], scored: int
) -> Iterator[VerdictReason]:
    """Yield the reasons that make any run inconclusive, whatever its checks are."""
    if not scored:
        baseline = f"a baseline of {MIN_BASELINE_WINDOWS} windows or more"
        yield "inconclusive", f"no window was scored after {baseline}"
    for fault in faults:
        if not fault.landed:
            cause = f": {fault.detail}" if fault.detail else ""
            yield "inconclusive", f"{name_of(fault)} never took effect{cause}"
        elif not fault.windows:
            yield "inconclusive", f"no window was scored during {name_of(fault)}"
        elif fault in unreached:
            yield "inconclusive", f"nothing shows that {name_of(fault)} met a request: {fault.exercise}"


def unexercised(
    faults: Sequence[FaultVerdict], pagings: Mapping[str, Paging], started: RunStarted
) -> Iterator[FaultVerdict]:
    """Yield the faults that no request met. An alert or page excuses one if requests are not measured."""
    has_load = any(source.topic == "load" for source in started.sources)
    needs_requests = has_load or any(measure_of(check.series) != "up" for check in started.settings.checks)
    for steps in group_ramps(faults):
        had_effect = any(s.detected or (s.fault in pagings and pagings[s.fault].pages) for s in steps)
        for fault in steps:
            is_excused = had_effect and (fault.exercised is None or not needs_requests)
            if fault.exercise and not fault.exercised and not is_excused:
                yield fault


def not_restored(faults: FaultTracker, columns: Columns) -> Iterator[VerdictReason]:
    """For a run without checks: yield what shows that the system was not back after the last fault."""
    if faults.health is None or faults.last_cleared is None:
        return
    key, cleared = faults.last_cleared
    recovered = (last := faults.verdicts.get(key)) and last.recovered
    # In a watch, a service that is down at the end may have nothing to do with a fault.
    if faults.injecting or recovered is False:
        problems = list(faults.health.problems(columns, cleared))
        yield from problems
        # Errors are left to `problems`, which can tell a count of past ones from a rate.
        is_ailing = last and any(measure_of(each.series) != "errors" for each in last.not_recovered)
        if last and recovered is False and is_ailing and not problems:
            yield "fail", _not_recovered(last)
    if faults.injecting and not recovered and faults.is_blind:
        yield "inconclusive", "nothing shows that the system came back, since a symptom could not be read"
    elif faults.injecting and not recovered and not faults.health.can_tell(columns, cleared):
        advice = "lengthen the recovery, or add `load` or a check"
        yield "inconclusive", f"nothing shows that the system came back; {advice}"


def unnoticed(
    faults: Sequence[FaultVerdict], unreached: Sequence[FaultVerdict], impacts: int, learned_until: float
) -> Iterator[VerdictReason]:
    """For a run without checks: yield each fault that was not noticed, or an impact with no fault."""
    if impacts and not faults:
        yield "inconclusive", "an impact alert opened, and no fault is on record to explain it"
    for fault in map(detected_step, group_ramps(faults)):
        if fault.start is None or not fault.windows or fault.detected or fault in unreached:
            continue
        if fault.start < learned_until:
            yield "inconclusive", f"{name_of(fault)} began in the baseline, and was learned as normal"
        elif fault.masked:
            yield "inconclusive", f"{name_of(fault)} {_MASKED}"
        else:
            yield "fail", f"{name_of(fault)} was not noticed"


def broken(checks: Sequence[CheckResult]) -> Iterator[VerdictReason]:
    for check in checks:
        if check.outcome != "pass":
            verb = "broke" if check.outcome == "fail" else "could not be judged"
            yield check.outcome, f'"{check.name}" {verb} during {check.during}: {check.detail}'


def judge_checks(
    evaluators: Sequence[CheckEvaluator], faults: Sequence[FaultVerdict]
) -> Iterator[CheckResult]:
    """Judge each check in each of its phases. If the run has faults, the fault phase is judged per fault."""
    for evaluator in evaluators:
        for phase in evaluator.check.during:
            if phase == "fault" and faults:
                for fault in faults:
                    yield evaluator.result(span_key(fault.fault), name_of(fault), with_edges=True)
            else:
                yield evaluator.result(phase, phase)


def setup_of(started: RunStarted, evaluators: Sequence[CheckEvaluator] = ()) -> dict[str, str]:
    """Describe the settings that two runs must share to count as runs of the same experiment."""
    settings, terms = started.settings, defaultdict(list)
    for check in settings.checks:
        bound = f"{check.bound:g}{'x' * check.relative}"
        words = f"{check.statistic} {check.series} {check.side} {bound} in {', '.join(check.during)}"
        terms[f'the check "{check.name}"'].append(words)
    for evaluator in evaluators:
        terms[f'the check "{evaluator.check.name}" watched'] = evaluator.services[:MAX_LISTED]
    expect = settings.expect or Expectations()
    if expect.blamed or expect.paged_within_s is not None:
        terms["the call graph"] += sorted(f"{caller} calls {callee}" for caller, callee in settings.calls)
    terms["the rules that page"] += expect.paged_by
    terms["the severities that page"] += expect.paging_severities
    terms["the detector"].append(settings.detectors[0])
    terms["the window"].append(format_duration(started.window_step_s))
    terms["the false alerts an hour"].append(f"{settings.false_alerts_per_hour:g}")
    return started.setup | {what: "; ".join(words) for what, words in terms.items() if words}


def judge_expectations(expect: Expectations, faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    for steps in group_ramps(faults):
        fault, last = detected_step(steps), steps[-1]
        if (bound_s := expect.noticed_within_s) is not None:
            failure = "no alert opened" if fault.windows else None
            result = _judge_deadline("noticed", fault, fault.delay_s, bound_s, failure)
            yield (
                structs.replace(result, outcome="inconclusive", detail=f"it {_MASKED}")
                if fault.masked
                else result
            )
        if expect.blamed and fault.target:
            yield _judge_blame(fault)
        if (bound_s := expect.recovered_within_s) is not None:
            failure = _not_recovered(last) if last.recovered is False else None
            result = _judge_deadline("recovered", last, last.recovery_s, bound_s, failure)
            if last.recovery_s and last.recovery_s - last.recovery_range_s <= bound_s < last.recovery_s:
                detail = f"{result.detail}, or up to {format_duration(last.recovery_range_s)} sooner"
                detail += "; shorten the queries' ranges"
                result = structs.replace(result, outcome="inconclusive", detail=detail)
            yield result


def judge_paging(pager: Pager, faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    if (bound_s := pager.within_s) is None:
        return
    for steps in group_ramps(faults):
        pagings = [pager.pagings[step.fault] for step in steps if step.fault in pager.pagings]
        paged = next((paging for paging in pagings if paging.pages), None)
        fault = next((step for step in steps if paged and step.fault == paged.fault), steps[-1])
        outcome, detail = _judge_page_deadline(pagings, paged, bound_s, pager.step_s)
        yield _time_check("paged", fault, outcome, detail, paged.pages[0].delay_s if paged else None, bound_s)


def excuse_unexercised(
    expectations: Iterable[CheckResult], unreached: Sequence[FaultVerdict]
) -> Iterator[CheckResult]:
    """Make failures inconclusive for the faults that no request met, since they had no effect to notice."""
    names = set(map(name_of, unreached))
    for result in expectations:
        is_excused = result.outcome == "fail" and result.during in names
        yield structs.replace(result, outcome="inconclusive") if is_excused else result


def group_ramps(faults: Sequence[FaultVerdict]) -> Iterator[list[FaultVerdict]]:
    """Group the steps of each ramp, whose ids are "1.1", "1.2" and so on. Any other fault stands alone."""
    ramps = groupby(faults, lambda fault: fault.fault.partition(".")[0] if fault.step else fault.fault)
    return (list(steps) for _, steps in ramps)


def detected_step(steps: list[FaultVerdict]) -> FaultVerdict:
    """The first step of a ramp that was detected, or else its last."""
    return next((step for step in steps if step.detected), steps[-1])


def name_of(fault: FaultVerdict) -> str:
    """Return the name that reasons and checks use for a fault. Reports match them to faults by it."""
    kind = "a fault" if fault.kind == "unknown" else fault.kind
    return kind + (fault.target and f" on {fault.target}") + (fault.step and f" ({fault.step})")


def _judge_blame(fault: FaultVerdict) -> CheckResult:
    """A target that leads the suspects without standing out is neither blamed nor cleared."""
    first = fault.suspects[0] if fault.suspects else None
    detail = f"the first suspect is {first}" if first else "there is no suspect"
    outcome: Outcome = "fail" if fault.windows else "inconclusive"
    if first == fault.target:
        outcome = "pass" if fault.stands_out else "inconclusive"
    if first and not fault.stands_out:
        detail = f"no service stands out; the ranking begins with {', '.join(fault.suspects[:3])}"
    name = "the target is blamed"
    return CheckResult(kind="blamed", name=name, during=name_of(fault), outcome=outcome, detail=detail)


def _not_recovered(fault: FaultVerdict) -> str:
    series = [
        f"{each.series} {'has no value' if each.value is None else f'is {each.value:.3g}'}"
        + ("" if each.usual is None else f", and was {each.usual:.3g}")
        for each in fault.not_recovered[:3]
    ]
    after = f"the system had not recovered after {format_duration(round(fault.watched_s or 0, 1))}"
    return f"{after}: {'; '.join(series)}" if series else after


def _judge_page_deadline(
    pagings: Sequence[Paging], paged: Paging | None, bound_s: float, step_s: float
) -> tuple[Outcome, str]:
    """The lack of a page fails only if the rules were read without a gap, and for all the time allowed."""
    unknown = next((paging.unknown for paging in pagings if paging.unknown), "")
    if paged:
        page = paged.pages[0]
        fired = f"{page.rule} fired after {format_duration(page.delay_s)}"
        fired += ", in recovery" if page.during == "recovery" else ""
        if page.delay_s <= bound_s:
            return "pass", fired
        return ("inconclusive", f"{fired}, but {unknown}") if unknown else ("fail", fired)
    if unknown or not pagings:
        return "inconclusive", unknown or "too little was seen to say"
    if (watched_s := sum(paging.watched_s for paging in pagings)) + step_s < bound_s:
        return "inconclusive", f"no rule fired in {format_duration(watched_s)}; lengthen the recovery phase"
    other = next((page for paging in pagings for page in paging.not_counted), None)
    return "fail", "it paged nobody" + (f"; {other.rule} fired, but {other.objection}" if other else "")


def _judge_deadline(
    kind: CheckKind, fault: FaultVerdict, took_s: float | None, bound_s: float, failure: str | None
) -> CheckResult:
    outcome: Outcome
    if took_s is not None:
        outcome, detail = "pass" if took_s <= bound_s else "fail", f"{kind} after {format_duration(took_s)}"
    else:
        outcome, detail = "fail" if failure else "inconclusive", failure or "too little was seen to say"
    return _time_check(kind, fault, outcome, detail, took_s, bound_s)


def _time_check(
    kind: CheckKind, fault: FaultVerdict, outcome: Outcome, detail: str, took_s: float | None, bound_s: float
) -> CheckResult:
    name, during = f"{kind} within {format_duration(bound_s)}", name_of(fault)
    return CheckResult(
        kind=kind, name=name, during=during, outcome=outcome, detail=detail, value=took_s, bound=bound_s
    )
