"""Evaluates an experiment's `expect`: that faults are noticed, blamed, paged for and recovered from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import structs

from faultstream.durations import format_duration
from faultstream.events import CheckKind, CheckResult, Expectations, FaultVerdict, Outcome, Paging
from faultstream.streams.stages.paging import Pager


def judge_expectations(expect: Expectations, faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    for steps in group_ramps(faults):
        fault, last = detected_step(steps), steps[-1]
        if (bound_s := expect.noticed_within_s) is not None:
            missed = "no alert opened" if fault.windows else None
            yield _in_time("noticed", fault, fault.delay_s, bound_s, missed)
        if expect.blamed:
            first = fault.suspects[0] if fault.suspects else None
            yield CheckResult(
                kind="blamed",
                name="the target is blamed",
                during=name_of(fault),
                outcome="pass" if first == fault.target else "fail" if fault.windows else "inconclusive",
                detail=f"the first suspect is {first}" if first else "there is no suspect",
            )
        if (bound_s := expect.recovered_within_s) is not None:
            missed = "the system never returned to its baseline" if last.recovered is False else None
            result = _in_time("recovered", last, last.recovery_s, bound_s, missed)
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
        outcome, detail = _paged_in_time(pagings, paged, bound_s, pager.step_s)
        yield _timed("paged", fault, outcome, detail, paged.pages[0].delay_s if paged else None, bound_s)


def excuse_unexercised(
    expectations: Iterable[CheckResult], unmet: Sequence[FaultVerdict]
) -> Iterator[CheckResult]:
    """Make failures inconclusive for the faults that no request met, since they had no effect to notice."""
    names = set(map(name_of, unmet))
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
    """How reasons and checks name a fault. Reports match them to their faults by it."""
    return f"{fault.kind} on {fault.target}" + (fault.step and f" ({fault.step})")


def _paged_in_time(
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


def _in_time(
    kind: CheckKind, fault: FaultVerdict, took_s: float | None, bound_s: float, missed: str | None
) -> CheckResult:
    outcome: Outcome
    if took_s is not None:
        outcome, detail = "pass" if took_s <= bound_s else "fail", f"{kind} after {format_duration(took_s)}"
    else:
        outcome, detail = "fail" if missed else "inconclusive", missed or "too little was seen to say"
    return _timed(kind, fault, outcome, detail, took_s, bound_s)


def _timed(
    kind: CheckKind, fault: FaultVerdict, outcome: Outcome, detail: str, took_s: float | None, bound_s: float
) -> CheckResult:
    name, during = f"{kind} within {format_duration(bound_s)}", name_of(fault)
    return CheckResult(
        kind=kind, name=name, during=during, outcome=outcome, detail=detail, value=took_s, bound=bound_s
    )
