"""Implements `faultstream compare`: what got better or worse between two runs, and whether a fix worked."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from faultstream.durations import format_duration
from faultstream.events import CheckResult, FaultVerdict, Outcome
from faultstream.runs import wording
from faultstream.runs.figures import LOAD_FIGURES, THROUGHPUT
from faultstream.runs.finished import FinishedRun
from faultstream.streams.stages.verdict import name_of, setup_of

T = TypeVar("T")
Change = Literal["better", "worse", "same", "unknown"]

# Two single runs allow no statistical test, so values within this fraction of each other count as the same.
_SAME_TOLERANCE = 0.1
_DEFAULT_STEP_S = 1.0
_KINDS_WITHOUT_STRENGTH = ("kill", "container-kill", "pause", "partition")
_KINDS_WITH_PERCENT = ("loss", "http-error")
_HITS = re.compile(r"it hit ([\d,]+) of ([\d,]+) requests")
_SETUP_TOLERANCE = 0.25
"""Two measurements must differ by more than this fraction to show that the experiments differed."""


@dataclass(frozen=True)
class Side:
    """One run's cell in a row of the comparison."""

    text: str = wording.UNDEFINED
    value: float | None = None
    """The number that `text` shows, if the cell is a measurement."""
    goodness: float | None = None
    """A number that is higher when the run is better. None if the cell cannot be compared."""


@dataclass(frozen=True)
class ComparisonRow:
    """One thing that was measured in both runs, and how it changed."""

    name: str
    before: Side
    after: Side
    change: Change


@dataclass(frozen=True)
class Comparison:
    """Two runs, their rows by section, and the answer to whether the fix worked."""

    before: FinishedRun
    after: FinishedRun
    fixed: Literal["yes", "no", "unknown"]
    answer: str
    differences: tuple[str, ...]
    """A description of each way in which the two runs' experiments differ."""
    sections: dict[str, list[ComparisonRow]]


def compare(before: FinishedRun, after: FinishedRun) -> Comparison:
    differences = tuple(_differences(before, after))
    sections = {
        "run": [_row("outcome", _outcome(before.verdict.outcome), _outcome(after.verdict.outcome))],
        "checks": list(_checks(before, after)),
        "faults": list(_faults(before, after)),
        "load": list(_load(before, after)),
    }
    fixed, answer = _answer(before.verdict.outcome, after.verdict.outcome, differences)
    filled = {title: rows for title, rows in sections.items() if rows}
    return Comparison(before, after, fixed, answer, differences, filled)


def _answer(
    before: Outcome, after: Outcome, differences: Sequence[str]
) -> tuple[Literal["yes", "no", "unknown"], str]:
    if after == "inconclusive":
        return "unknown", "There is no telling whether the fix worked: the run after it is inconclusive."
    if after == "fail":
        if before == "pass":
            return "no", "It got worse: the run passed before, and fails now."
        return "no", f"The fix did not work: the run {'still fails' if before == 'fail' else 'fails'}."
    if differences:
        return "unknown", f"The run passes now, but that proves no fix: {differences[0]}."
    if before == "fail":
        return "yes", "The fix worked: the run failed before, and passes now."
    if before == "pass":
        return "unknown", "Both runs pass, so this experiment shows nothing to fix."
    return "unknown", "The run passes now, but the one before was inconclusive and showed nothing to fix."


def _checks(before: FinishedRun, after: FinishedRun) -> Iterator[ComparisonRow]:
    def name(check: CheckResult) -> str:
        return f"{check.name}, {wording.during(check.during)}"

    for title, checks in _paired(before.verdict.checks, after.verdict.checks, name).items():
        yield _row(title, *(_check(check) if check else Side() for check in checks))


def _faults(before: FinishedRun, after: FinishedRun) -> Iterator[ComparisonRow]:
    # Detection and recovery times are accurate only to one window, so smaller differences are ignored.
    step_s = after.recording.started.window_step_s if after.recording else _DEFAULT_STEP_S
    aspects = (
        ("detection", _detection, step_s),
        ("severity", _severity, 0),
        ("suspect", _suspect, 0),
        ("recovery", _recovery, step_s),
        ("lingering", _lingering, 0),
    )
    for title, faults in _paired(before.verdict.faults, after.verdict.faults, name_of).items():
        for aspect, side, noise in aspects:
            earlier, later = (side(fault) if fault else Side() for fault in faults)
            # If the run now passes, a fault with no impact may be harmless, so it does not count as worse.
            is_mild = faults[1] and (not faults[1].detected or faults[1].severity == "change")
            if after.verdict.outcome == "pass" and is_mild and aspect in ("detection", "suspect"):
                later = Side(later.text)
            if (earlier, later) != (Side(), Side()):
                yield _row(f"{title}: {aspect}", earlier, later, noise=noise)


def _load(before: FinishedRun, after: FinishedRun) -> Iterator[ComparisonRow]:
    for span, words in ("baseline", "in the baseline"), ("fault", "under the fault"):
        for figure in LOAD_FIGURES:
            means = [run.load.means.get((figure, span)) for run in (before, after)]
            sign = 1 if figure.higher_is_better else -1
            sides = [
                Side() if m is None else Side(wording.reading(figure.series, m), m, sign * m) for m in means
            ]
            if means != [None, None]:
                yield _row(f"{figure.name} {words}", *sides, noise=figure.noise)


def _paired(before: Sequence[T], after: Sequence[T], name: Callable[[T], str]) -> dict[str, list[T | None]]:
    """Match the two runs' items by name, and items of one name by their order."""
    runs = [dict(zip(wording.numbered(map(name, items)), items, strict=True)) for items in (before, after)]
    return {title: [run.get(title) for run in runs] for title in runs[0] | runs[1]}


def _row(name: str, *sides: Side, noise: float = 0) -> ComparisonRow:
    before, after = sides
    if before.goodness is None or after.goodness is None:
        return ComparisonRow(name, before, after, "unknown")
    if math.isclose(before.goodness, after.goodness, rel_tol=_SAME_TOLERANCE, abs_tol=noise):
        return ComparisonRow(name, before, after, "same")
    return ComparisonRow(name, before, after, "better" if after.goodness > before.goodness else "worse")


def _outcome(outcome: Outcome) -> Side:
    return Side(outcome, goodness={"pass": 1, "fail": 0}.get(outcome))


def _check(check: CheckResult) -> Side:
    text = check.outcome if check.value is None else f"{check.outcome} ({wording.measured(check)})"
    return Side(text, check.value, _outcome(check.outcome).goodness)


def _detection(fault: FaultVerdict) -> Side:
    text = wording.detection(fault).removeprefix("was ")
    if fault.delay_s is not None:
        return Side(text, fault.delay_s, -fault.delay_s)
    return Side(text, goodness=-math.inf if fault.windows else None)


def _severity(fault: FaultVerdict) -> Side:
    return Side(fault.severity, goodness=fault.severity == "change") if fault.severity else Side()


def _suspect(fault: FaultVerdict) -> Side:
    if not fault.suspects:
        return Side()
    is_right = fault.culprit == fault.target if fault.target else None
    return Side(fault.culprit or "no service stands out", goodness=is_right)


def _recovery(fault: FaultVerdict) -> Side:
    if fault.recovered is None:
        return Side("too little was seen") if wording.recovery_finding(fault) else Side()
    goodness = -(fault.recovery_s or 0) if fault.recovered else -math.inf
    return Side(wording.recovery_with_series(fault), fault.recovery_s, goodness)


def _lingering(fault: FaultVerdict) -> Side:
    return Side(wording.moves(fault.lingering)) if fault.lingering else Side()


def _differences(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    """Say how the runs' experiments differ, since a pass under a milder one proves no fix."""
    runs = before, after
    faults = [[name_of(fault) for fault in run.verdict.faults] for run in runs]
    short, long = sorted(zip(faults, runs, strict=True), key=lambda each: len(each[0]))
    # A run that was stopped never reached its later faults.
    cut_short = short[1].verdict.outcome != "pass" and short[0] == long[0][: len(short[0])]
    if not cut_short:
        yield from _difference("the faults", *(", ".join(names) for names in faults))
    yield from _difference("the injector", *(run.labels.get("injector", "") for run in runs))
    planned = [{phase.name: phase.planned_s for phase in run.verdict.phases} for run in runs]
    for name in filter(planned[1].__contains__, planned[0]):
        yield from _difference(f"the {name} phase", *(format_duration(each[name]) for each in planned))
    checks = [{check.name for check in run.verdict.checks} for run in runs]
    yield from (f'the check "{name}" is gone' for name in sorted(checks[0] - checks[1]))
    yield from (f'the check "{name}" is new' for name in sorted(checks[1] - checks[0]))

    earlier, later = map(_setup, runs)
    is_complete = "the load" in earlier and "the load" in later
    for what in earlier | later:
        if (what in earlier and what in later) or (is_complete and not what.startswith("the check")):
            yield from _difference(what, earlier.get(what, ""), later.get(what, ""))
    if not is_complete:
        yield from _measured_differences(before, after)


def _setup(run: FinishedRun) -> dict[str, str]:
    return run.verdict.setup or (setup_of(run.recording.started) if run.recording else {})


def _measured_differences(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    """Infer differences from measurements, for runs that did not store their fault and load settings."""
    for earlier, later in zip(before.verdict.faults, after.verdict.faults, strict=False):
        if name_of(earlier) == name_of(later):
            yield from _strength_differences(earlier, later)
    rates = [run.load.means.get((THROUGHPUT, "baseline")) for run in (before, after)]
    if rates[0] and rates[1] and not math.isclose(rates[0], rates[1], rel_tol=_SETUP_TOLERANCE):
        yield f"the load: {rates[0]:.3g} requests a second before, {rates[1]:.3g} after"
    if before.verdict.checks and not (_setup(before) and _setup(after)):
        for old, new in zip(before.verdict.checks, after.verdict.checks, strict=False):
            if old.name == new.name and "x the baseline" not in old.detail and old.bound != new.bound:
                yield f'the check "{old.name}" has another bound'
                break


def _strength_differences(earlier: FaultVerdict, later: FaultVerdict) -> Iterator[str]:
    what = f"the {wording.fault_name(earlier)}"
    lengths = [fault.end - fault.start for fault in (earlier, later) if fault.start and fault.end]
    if len(lengths) == 2 and lengths[1] < (1 - _SETUP_TOLERANCE) * lengths[0]:
        yield f"{what}: lasted {format_duration(lengths[0])} before, {format_duration(lengths[1])} after"
    shares = [share for fault in (earlier, later) if (share := _share_hit(fault))]
    if len(shares) == 2 and earlier.kind in _KINDS_WITH_PERCENT:
        if not math.isclose(shares[0], shares[1], rel_tol=_SETUP_TOLERANCE):
            yield f"{what}: hit {shares[0]:.0%} of requests before, {shares[1]:.0%} after"
    elif earlier.kind not in _KINDS_WITHOUT_STRENGTH:
        yield f"{what}: its strength is not on record for both runs"


def _share_hit(fault: FaultVerdict) -> float | None:
    found = _HITS.search(fault.detail)
    hits, requests = (int(number.replace(",", "")) for number in found.groups()) if found else (0, 0)
    return hits / requests if requests else None


def _difference(what: str, *sides: str) -> Iterator[str]:
    before, after = sides
    if before != after:
        yield f"{what}: {before or 'none'} before, {after or 'none'} after"
