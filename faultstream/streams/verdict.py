"""The last stage: a run's outcome, and the reasons for it in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import structs

from faultstream.detectors.base import Columns
from faultstream.durations import format_duration
from faultstream.events import CheckResult, Expectations, FaultVerdict, Objection, Outcome, Paging, RunStarted
from faultstream.streams.checks import Judge
from faultstream.streams.conventions import measure_of
from faultstream.streams.faults import Faults, span_of
from faultstream.streams.paging import Pager
from faultstream.streams.scoring import MIN_BASELINE_WINDOWS


def outcome_of(objections: Sequence[Objection]) -> Outcome:
    """Pass only if nothing objects. What certainly failed outweighs what could not be told."""
    outcomes = {outcome for outcome, _ in objections}
    return "fail" if "fail" in outcomes else "inconclusive" if outcomes else "pass"


def failures(detectors: Mapping[str, str]) -> Iterator[Objection]:
    for name, cause in detectors.items():
        yield "inconclusive", f"the detector {name} failed: {cause}"


def doubts_about(
    faults: Sequence[FaultVerdict], idle: Sequence[FaultVerdict], scored: int
) -> Iterator[Objection]:
    """What keeps any run from passing, whatever it is held to."""
    if not scored:
        yield (
            "inconclusive",
            f"no window was scored after a baseline of {MIN_BASELINE_WINDOWS} windows or more",
        )
    for fault in faults:
        if not fault.landed:
            yield "inconclusive", f"{_name(fault)} never took effect" + (fault.detail and f": {fault.detail}")
        elif not fault.windows:
            yield "inconclusive", f"no window was scored during {_name(fault)}"
        elif fault in idle:
            yield "inconclusive", f"nothing shows that {_name(fault)} met a request: {fault.exercise}"


def unexercised(
    faults: Sequence[FaultVerdict], pagings: Mapping[str, Paging], started: RunStarted
) -> Iterator[FaultVerdict]:
    """Any effect of a fault will do in a run that cannot see requests, or claims nothing about them."""
    has_load = any(source.topic == "load" for source in started.sources)
    needs_requests = has_load or any(measure_of(check.series) != "up" for check in started.settings.checks)
    for steps in _episodes(faults):
        had_effect = any(s.detected or (s.fault in pagings and pagings[s.fault].pages) for s in steps)
        for fault in steps:
            is_excused = had_effect and (fault.exercised is None or not needs_requests)
            if fault.exercise and not fault.exercised and not is_excused:
                yield fault


def excused(expectations: Iterable[CheckResult], idle: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    """A fault that met no request gave nobody anything to notice, blame or page for."""
    names = set(map(_name, idle))
    for result in expectations:
        is_excused = result.outcome == "fail" and result.during in names
        yield structs.replace(result, outcome="inconclusive") if is_excused else result


def not_restored(faults: Faults, columns: Columns) -> Iterator[Objection]:
    """Hold a run without checks to this: after its last fault, the system was back."""
    if faults.vitals is None or faults.last_cleared is None:
        return
    key, cleared = faults.last_cleared
    recovered = (last := faults.verdicts.get(key)) and last.recovered
    # A watch goes on, and what is down at its end may have nothing to do with a fault.
    if faults.injecting or recovered is False:
        yield from faults.vitals.objections(columns, cleared)
    if faults.injecting and not recovered and not faults.vitals.can_tell(columns, cleared):
        yield (
            "inconclusive",
            "nothing shows that the system came back; lengthen the recovery, or add `load` or a check",
        )


def unnoticed(
    faults: Sequence[FaultVerdict], idle: Sequence[FaultVerdict], alerts: int, learned_until: float
) -> Iterator[Objection]:
    """Hold a run without checks to this: every fault was noticed, or there was none and all was quiet."""
    if alerts and not faults:
        yield "inconclusive", "an alert opened, and no fault is on record to explain it"
    for fault in map(_telling_step, _episodes(faults)):
        if fault.start is None or not fault.windows or fault.detected or fault in idle:
            continue
        if fault.start < learned_until:
            yield "inconclusive", f"{_name(fault)} began in the baseline, and was learned as normal"
        else:
            yield "fail", f"{_name(fault)} was not noticed"


def broken(checks: Sequence[CheckResult]) -> Iterator[Objection]:
    for check in checks:
        if check.outcome != "pass":
            verb = "broke" if check.outcome == "fail" else "could not be judged"
            yield check.outcome, f'"{check.name}" {verb} during {check.during}: {check.detail}'


def judge_checks(judges: Sequence[Judge], faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    """The fault phase is judged fault by fault, over their true windows, unless the run is a control."""
    for judge in judges:
        for phase in judge.check.during:
            if phase == "fault" and faults:
                yield from (
                    judge.result(span_of(fault.fault), _name(fault), with_edges=True) for fault in faults
                )
            else:
                yield judge.result(phase, phase)


def judge_expectations(expect: Expectations, faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    for steps in _episodes(faults):
        fault, last = _telling_step(steps), steps[-1]
        if (bound_s := expect.noticed_within_s) is not None:
            missed = "no alert opened" if fault.windows else None
            yield _in_time("noticed", fault, fault.delay_s, bound_s, missed)
        if expect.blamed:
            first = fault.suspects[0] if fault.suspects else None
            yield CheckResult(
                name="the target is blamed",
                during=_name(fault),
                outcome="pass" if first == fault.target else "fail" if fault.windows else "inconclusive",
                detail=f"the first suspect is {first}" if first else "there is no suspect",
            )
        if (bound_s := expect.recovered_within_s) is not None:
            missed = "the system never returned to its baseline" if last.recovered is False else None
            result = _in_time("recovered", last, last.recovery_s, bound_s, missed)
            if last.recovery_s and last.recovery_s - last.recovery_range_s <= bound_s < last.recovery_s:
                sooner = (
                    f", or up to {format_duration(last.recovery_range_s)} sooner; shorten the queries' ranges"
                )
                result = structs.replace(result, outcome="inconclusive", detail=result.detail + sooner)
            yield result


def judge_paging(pager: Pager, faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    if (bound_s := pager.within_s) is None:
        return
    for steps in _episodes(faults):
        pagings = [pager.pagings[step.fault] for step in steps if step.fault in pager.pagings]
        paged = next((paging for paging in pagings if paging.pages), None)
        fault = next((step for step in steps if paged and step.fault == paged.fault), steps[-1])
        outcome, detail = _paged_in_time(pagings, paged, bound_s, pager.step_s)
        yield CheckResult(
            name=f"paged within {format_duration(bound_s)}",
            during=_name(fault),
            outcome=outcome,
            detail=detail,
            value=paged.pages[0].delay_s if paged else None,
            bound=bound_s,
        )


def _paged_in_time(
    pagings: Sequence[Paging], paged: Paging | None, bound_s: float, step_s: float
) -> tuple[Outcome, str]:
    """Silence fails only if the rules were heard throughout, and for as long as they are allowed."""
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


def setup_of(started: RunStarted) -> dict[str, str]:
    """All that must be the same in two runs for them to be of one experiment, in words."""
    settings, terms = started.settings, defaultdict(list)
    for check in settings.checks:
        bound = f"{check.bound:g}{'x' * check.relative}"
        words = f"{check.statistic} {check.series} {check.side} {bound} in {', '.join(check.during)}"
        terms[f'the check "{check.name}"'].append(words)
    expect = settings.expect or Expectations()
    terms["the rules that page"] += expect.paged_by
    terms["the severities that page"] += expect.paging_severities
    terms["the detector"].append(settings.detectors[0])
    terms["the window"].append(format_duration(started.window_step_s))
    terms["the false alerts an hour"].append(f"{settings.false_alerts_per_hour:g}")
    return started.setup | {what: "; ".join(words) for what, words in terms.items() if words}


def _in_time(
    verb: str, fault: FaultVerdict, took_s: float | None, bound_s: float, missed: str | None
) -> CheckResult:
    outcome: Outcome
    if took_s is not None:
        outcome, detail = "pass" if took_s <= bound_s else "fail", f"{verb} after {format_duration(took_s)}"
    else:
        outcome, detail = "fail" if missed else "inconclusive", missed or "too little was seen to say"
    name = f"{verb} within {format_duration(bound_s)}"
    return CheckResult(
        name=name, during=_name(fault), outcome=outcome, detail=detail, value=took_s, bound=bound_s
    )


def _episodes(faults: Sequence[FaultVerdict]) -> Iterator[list[FaultVerdict]]:
    """Group the steps of each ramp, whose ids are "1.1", "1.2" and so on. They make one alert."""
    for _, steps in groupby(
        faults, lambda fault: fault.fault.partition(".")[0] if fault.step else fault.fault
    ):
        yield list(steps)


def _telling_step(steps: list[FaultVerdict]) -> FaultVerdict:
    return next((step for step in steps if step.detected), steps[-1])


def _name(fault: FaultVerdict) -> str:
    return f"{fault.kind} on {fault.target}" + (fault.step and f" ({fault.step})")
