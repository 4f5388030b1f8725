"""Two runs side by side: what got better, what got worse, and whether a fix worked."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from faultstream.events import CheckResult, FaultVerdict, Outcome
from faultstream.runs import wording
from faultstream.runs.differences import differences_between
from faultstream.runs.figures import LOAD_FIGURES
from faultstream.runs.finished import FinishedRun
from faultstream.streams.stages.verdict import name_of

T = TypeVar("T")
Change = Literal["better", "worse", "same", "unknown"]

# One run against one is no statistical test, so only a clear difference is called one.
_CLEAR_SHARE = 0.1
_USUAL_STEP_S = 1.0


@dataclass(frozen=True)
class Side:
    """One run's cell in a row of the comparison."""

    text: str = wording.UNDEFINED
    value: float | None = None
    """What the text stands for, where it is a measurement."""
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
    """What shows that the runs are not of the same experiment."""
    sections: dict[str, list[ComparisonRow]]


def compare(before: FinishedRun, after: FinishedRun) -> Comparison:
    differences = tuple(differences_between(before, after))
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
    # Times are known only to the window.
    step_s = after.recording.started.window_step_s if after.recording else _USUAL_STEP_S
    aspects = ("detection", _detection, step_s), ("suspect", _suspect, 0), ("recovery", _recovery, step_s)
    for title, faults in _paired(before.verdict.faults, after.verdict.faults, name_of).items():
        for aspect, side, noise in aspects:
            earlier, later = (side(fault) if fault else Side() for fault in faults)
            # A fault that the system now shrugs off leaves nothing to detect, which is no loss.
            is_shrugged_off = after.verdict.outcome == "pass" and faults[1] and not faults[1].detected
            if is_shrugged_off and aspect != "recovery":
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
    if math.isclose(before.goodness, after.goodness, rel_tol=_CLEAR_SHARE, abs_tol=noise):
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


def _suspect(fault: FaultVerdict) -> Side:
    return Side(fault.suspects[0], goodness=fault.suspects[0] == fault.target) if fault.suspects else Side()


def _recovery(fault: FaultVerdict) -> Side:
    if fault.recovered is None:
        return Side()
    goodness = -(fault.recovery_s or 0) if fault.recovered else -math.inf
    return Side(wording.recovery(fault), fault.recovery_s, goodness)
