"""One set's results as a Markdown table. Every figure comes from `faultstream.runs.evaluation`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from benchmarks.detector_sets import Case
from faultstream.runs.evaluation import Evaluation, evaluate, fault_span, total
from faultstream.runs.results import RunResult

DETECTED, DELAY = "Detected", "Median delay (windows)"
FALSE, FALSE_IN_CONTROLS, STRAY = "False alerts", "False alerts in controls", "Stray alerts"
AUC, AUC_BETWEEN = "AUC", "AUC between"
FIRST, FIRST_THREE = "Target first", "In first three"
ALERTING = (DETECTED, DELAY, FALSE, FALSE_IN_CONTROLS, STRAY)
RANKING = (FIRST, FIRST_THREE)
COLUMNS = (*ALERTING, AUC, AUC_BETWEEN, *RANKING)

Row = dict[str, str]
"""Cells by column. One that does not apply is left out."""


@dataclass(frozen=True)
class Pass:
    """What one detector made of one recording."""

    case: Case
    result: RunResult

    def evaluate(self) -> Evaluation:
        (evaluation,) = evaluate(self.result).values()
        return evaluation


def measure(passes: Sequence[Pass], columns: Sequence[str] = COLUMNS) -> Row:
    runs = [(each.evaluate(), each.result.started.window_step_s) for each in passes if not each.case.control]
    controls = [each.evaluate() for each in passes if each.case.control]
    overall = total([run for run, _ in runs])
    delays = [delay_s / step_s for run, step_s in runs for delay_s in run.delays_s]
    cells = {
        DETECTED: f"{overall.detected} of {overall.faults}",
        DELAY: f"{statistics.median(delays):.1f}" if delays else None,
        FALSE: overall.false_alerts,
        FALSE_IN_CONTROLS: f"{total(controls).false_alerts} in {len(controls)} runs" if controls else None,
        STRAY: overall.stray_alerts,
        AUC: None if overall.auc is None else f"{overall.auc:.2f}",
        AUC_BETWEEN: None if overall.auc_between is None else f"{overall.auc_between:.2f}",
        FIRST: overall.top_1,
        FIRST_THREE: overall.top_3,
    }
    return {column: str(cells[column]) for column in columns if cells[column] is not None}


def measure_half(passes: Sequence[Pass], tuning: bool) -> Row:
    """Measure the tuning or the held-out half: of the recordings, or of a lone recording's faults."""
    if len(passes) == 1 and len(passes[0].result.verdict.faults) > 1:
        return _measure_every_other_fault(passes[0], first=0 if tuning else 1)
    return measure([each for each in passes if each.case.tuning == tuning])


def markdown(rows: dict[str, Row]) -> str:
    with_controls = any(FALSE_IN_CONTROLS in row for row in rows.values())
    columns = [column for column in COLUMNS if with_controls or column != FALSE_IN_CONTROLS]
    lines = [
        ["Detector", *columns],
        ["---", *("---:" for _ in columns)],
        *([name, *(row.get(column, "") for column in columns)] for name, row in rows.items()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _measure_every_other_fault(whole: Pass, first: int) -> Row:
    """False and stray alerts belong to no fault, and so to neither half."""
    result = whole.result
    faults = sorted((fault for fault in result.verdict.faults if fault.landed), key=lambda f: f.start or 0)
    own = replace(result, verdict=structs.replace(result.verdict, faults=tuple(faults[first::2])))

    # For the AUCs, the other half's windows must count for neither side, so its faults stay, unscored.
    others = np.zeros(len(result.times), dtype=bool)
    for start, end in filter(None, (fault_span(fault, result) for fault in faults[1 - first :: 2])):
        others |= (start < result.times) & (result.times <= end)
    scores = {name: np.where(others, np.nan, values) for name, values in result.scores.items()}

    counts = measure([Pass(whole.case, own)], (DETECTED, DELAY, *RANKING))
    return counts | measure([Pass(whole.case, replace(result, scores=scores))], (AUC, AUC_BETWEEN))
