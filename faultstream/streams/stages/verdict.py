"""The last stage: a run's outcome, and the reasons for it in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from faultstream.detectors.base import Columns
from faultstream.durations import format_duration
from faultstream.events import (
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
from faultstream.streams.stages.expectations import (
    episodes,
    excused,
    judge_expectations,
    judge_paging,
    name_of,
    telling_step,
)
from faultstream.streams.stages.faults import MAX_LISTED, FaultTracker, span_of
from faultstream.streams.stages.paging import Pager
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS


@dataclass(frozen=True, kw_only=True)
class Detection:
    """How the run's first detector fared."""

    scored: int
    alerts: int
    learned_until: float
    failed: bool
    """What a broken detector missed says nothing of the system."""


def judge_run(
    started: RunStarted, stage: FaultTracker, pager: Pager | None, detection: Detection, columns: Columns
) -> tuple[list[CheckResult], list[VerdictReason]]:
    """Return the results of the checks and expectations, and all that keeps the run from passing."""
    settings, faults = started.settings, stage.settled
    idle = list(unexercised(faults, pager.pagings if pager else {}, started))
    checks = list(judge_checks(stage.judges, faults))
    if settings.expect and not detection.failed:
        checks += excused(judge_expectations(settings.expect, faults), idle)
    if pager:
        checks += excused(judge_paging(pager, faults), idle)
    objections = [*doubts_about(faults, idle, detection.scored), *broken(checks)]
    if not settings.checks:
        objections += not_restored(stage, columns)
    if not checks and not detection.failed:
        objections += unnoticed(faults, idle, detection.alerts, detection.learned_until)
    return checks, objections


def outcome_of(objections: Sequence[VerdictReason]) -> Outcome:
    """Pass only if nothing objects. What certainly failed outweighs what could not be told."""
    outcomes = {outcome for outcome, _ in objections}
    return "fail" if "fail" in outcomes else "inconclusive" if outcomes else "pass"


def failures(detectors: Mapping[str, str]) -> Iterator[VerdictReason]:
    for name, cause in detectors.items():
        yield "inconclusive", f"the detector {name} failed: {cause}"


def doubts_about(
    faults: Sequence[FaultVerdict], idle: Sequence[FaultVerdict], scored: int
) -> Iterator[VerdictReason]:
    """What keeps any run from passing, whatever it is held to."""
    if not scored:
        yield (
            "inconclusive",
            f"no window was scored after a baseline of {MIN_BASELINE_WINDOWS} windows or more",
        )
    for fault in faults:
        if not fault.landed:
            yield (
                "inconclusive",
                f"{name_of(fault)} never took effect" + (fault.detail and f": {fault.detail}"),
            )
        elif not fault.windows:
            yield "inconclusive", f"no window was scored during {name_of(fault)}"
        elif fault in idle:
            yield "inconclusive", f"nothing shows that {name_of(fault)} met a request: {fault.exercise}"


def unexercised(
    faults: Sequence[FaultVerdict], pagings: Mapping[str, Paging], started: RunStarted
) -> Iterator[FaultVerdict]:
    """Any effect of a fault will do in a run that cannot see requests, or claims nothing about them."""
    has_load = any(source.topic == "load" for source in started.sources)
    needs_requests = has_load or any(measure_of(check.series) != "up" for check in started.settings.checks)
    for steps in episodes(faults):
        had_effect = any(s.detected or (s.fault in pagings and pagings[s.fault].pages) for s in steps)
        for fault in steps:
            is_excused = had_effect and (fault.exercised is None or not needs_requests)
            if fault.exercise and not fault.exercised and not is_excused:
                yield fault


def not_restored(faults: FaultTracker, columns: Columns) -> Iterator[VerdictReason]:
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
) -> Iterator[VerdictReason]:
    """Hold a run without checks to this: every fault was noticed, or there was none and all was quiet."""
    if alerts and not faults:
        yield "inconclusive", "an alert opened, and no fault is on record to explain it"
    for fault in map(telling_step, episodes(faults)):
        if fault.start is None or not fault.windows or fault.detected or fault in idle:
            continue
        if fault.start < learned_until:
            yield "inconclusive", f"{name_of(fault)} began in the baseline, and was learned as normal"
        else:
            yield "fail", f"{name_of(fault)} was not noticed"


def broken(checks: Sequence[CheckResult]) -> Iterator[VerdictReason]:
    for check in checks:
        if check.outcome != "pass":
            verb = "broke" if check.outcome == "fail" else "could not be judged"
            yield check.outcome, f'"{check.name}" {verb} during {check.during}: {check.detail}'


def judge_checks(judges: Sequence[CheckEvaluator], faults: Sequence[FaultVerdict]) -> Iterator[CheckResult]:
    """The fault phase is judged fault by fault, over their true windows, unless the run is a control."""
    for judge in judges:
        for phase in judge.check.during:
            if phase == "fault" and faults:
                yield from (
                    judge.result(span_of(fault.fault), name_of(fault), with_edges=True) for fault in faults
                )
            else:
                yield judge.result(phase, phase)


def setup_of(started: RunStarted, judges: Sequence[CheckEvaluator] = ()) -> dict[str, str]:
    """All that must be the same in two runs for them to be of one experiment, in words."""
    settings, terms = started.settings, defaultdict(list)
    for check in settings.checks:
        bound = f"{check.bound:g}{'x' * check.relative}"
        words = f"{check.statistic} {check.series} {check.side} {bound} in {', '.join(check.during)}"
        terms[f'the check "{check.name}"'].append(words)
    for judge in judges:
        terms[f'the check "{judge.check.name}" watched'] = judge.services[:MAX_LISTED]
    expect = settings.expect or Expectations()
    if expect.blamed or expect.paged_within_s is not None:
        terms["the call graph"] += sorted(f"{caller} calls {callee}" for caller, callee in settings.calls)
    terms["the rules that page"] += expect.paged_by
    terms["the severities that page"] += expect.paging_severities
    terms["the detector"].append(settings.detectors[0])
    terms["the window"].append(format_duration(started.window_step_s))
    terms["the false alerts an hour"].append(f"{settings.false_alerts_per_hour:g}")
    return started.setup | {what: "; ".join(words) for what, words in terms.items() if words}
