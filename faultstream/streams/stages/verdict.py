"""Decides a run's outcome from its faults, checks and expectations, and gives the reasons in words."""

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
    detected_step,
    excuse_unexercised,
    group_ramps,
    judge_expectations,
    judge_paging,
    name_of,
)
from faultstream.streams.stages.faults import MAX_LISTED, FaultTracker, span_key
from faultstream.streams.stages.paging import Pager
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS


@dataclass(frozen=True, kw_only=True)
class Detection:
    """What the run's first detector did: windows scored, alerts opened, and where its baseline ended."""

    scored: int
    alerts: int
    learned_until: float
    failed: bool
    """Whether the detector raised an error. If so, a missed fault is not held against the system."""


def judge_run(
    started: RunStarted, tracker: FaultTracker, pager: Pager | None, detection: Detection, columns: Columns
) -> tuple[list[CheckResult], list[VerdictReason]]:
    """Return the results of the checks and expectations, and all that keeps the run from passing."""
    settings, faults = started.settings, tracker.settled
    unmet = list(unexercised(faults, pager.pagings if pager else {}, started))
    checks = list(judge_checks(tracker.evaluators, faults))
    if settings.expect and not detection.failed:
        checks += excuse_unexercised(judge_expectations(settings.expect, faults), unmet)
    if pager:
        checks += excuse_unexercised(judge_paging(pager, faults), unmet)
    reasons = [*doubts_about(faults, unmet, detection.scored), *broken(checks)]
    if not settings.checks:
        reasons += not_restored(tracker, columns)
    if not checks and not detection.failed:
        reasons += unnoticed(faults, unmet, detection.alerts, detection.learned_until)
    return checks, reasons


def outcome_of(reasons: Sequence[VerdictReason]) -> Outcome:
    """A run passes only if there is no reason against it. A failure outranks an inconclusive result."""
    outcomes = {outcome for outcome, _ in reasons}
    return "fail" if "fail" in outcomes else "inconclusive" if outcomes else "pass"


def failures(detectors: Mapping[str, str]) -> Iterator[VerdictReason]:
    for name, cause in detectors.items():
        yield "inconclusive", f"the detector {name} failed: {cause}"


def doubts_about(
    faults: Sequence[FaultVerdict], unmet: Sequence[FaultVerdict], scored: int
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
        elif fault in unmet:
            yield "inconclusive", f"nothing shows that {name_of(fault)} met a request: {fault.exercise}"


def unexercised(
    faults: Sequence[FaultVerdict], pagings: Mapping[str, Paging], started: RunStarted
) -> Iterator[FaultVerdict]:
    """Yield the faults that no request met. If no check or series covers requests, an alert will do."""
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
    # A watch goes on, and what is down at its end may have nothing to do with a fault.
    if faults.injecting or recovered is False:
        yield from faults.health.problems(columns, cleared)
    if faults.injecting and not recovered and not faults.health.can_tell(columns, cleared):
        advice = "lengthen the recovery, or add `load` or a check"
        yield "inconclusive", f"nothing shows that the system came back; {advice}"


def unnoticed(
    faults: Sequence[FaultVerdict], unmet: Sequence[FaultVerdict], alerts: int, learned_until: float
) -> Iterator[VerdictReason]:
    """For a run without checks: yield each fault that was not noticed, or an alert with no fault."""
    if alerts and not faults:
        yield "inconclusive", "an alert opened, and no fault is on record to explain it"
    for fault in map(detected_step, group_ramps(faults)):
        if fault.start is None or not fault.windows or fault.detected or fault in unmet:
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


def judge_checks(
    evaluators: Sequence[CheckEvaluator], faults: Sequence[FaultVerdict]
) -> Iterator[CheckResult]:
    """The fault phase is judged fault by fault, over their true windows, unless the run is a control."""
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
