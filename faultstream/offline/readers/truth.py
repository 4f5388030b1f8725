"""Recognizes the column that marks the faulty rows of a labelled set, and turns its marks into faults."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import quoted
from faultstream.offline.readers.cells.numbers import is_missing
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.cells.times import CellError
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.options import ReadOptions

_WRONG = "anomaly|anomalous|abnormal|attack|outlier|fault|faulty"
_MAY_NAME_SERIES = re.compile(r"labels?|class")
_NAMES = (  # Of several columns, the one with the earliest pattern counts.
    re.compile(rf"(ground_?)?truth|(is_?)?({_WRONG})|normal_attack|y_true|gt|is_?(incident|failure)"),
    _MAY_NAME_SERIES,
    re.compile(
        rf"({_WRONG}|true|gt)_?(label|flag|class|type|cat|category|number)|att_flag|attack_lable(_.*)?"
    ),
    re.compile(r"change_?point|attack_p\d"),
)
_HEALTHY = re.compile(r"false|no?|f|normal|benign|ok|healthy|nominal|good|baseline|natural|inlier")
_NEGATED = re.compile(rf"(no|not|non)_?({_WRONG})")
_FAULTY = re.compile(rf"true|y(es)?|t|{_WRONG}|malicious")
_MIN_ROWS_A_RUN = 4  # A class lasts for some rows, where a count of anomalies changes from row to row.


def may_be_truth(name: str, options: ReadOptions) -> bool:
    """Whether a column's name is that of the truth. Its cells decide, in `flags_of`."""
    if options.truth:
        return options.truth.lower() != "none" and column_key(name) == column_key(options.truth)
    return "{" not in name and any(pattern.fullmatch(column_key(name)) for pattern in _NAMES)


def main_of(names: Sequence[str]) -> str:
    """Of several columns that hold marks, return the one that counts.

    >>> main_of(["changepoint", "label", "anomaly"])
    'anomaly'
    """
    return min(names, key=lambda name: [not pattern.fullmatch(column_key(name)) for pattern in _NAMES])


def flags_of(
    name: str, cells: Sequence[str], options: ReadOptions, times: Floats | None = None
) -> Mask | None:
    """Return which rows are marked as faulty, or None if the column is not the truth.

    Raise `CellError` if the user named the column, and its cells do not say which rows are healthy.

    >>> [flags_of("label", [first, "cpu"], ReadOptions()) for first in ("normal", "memory")]
    [array([False,  True]), None]
    """
    if not may_be_truth(name, options):
        return None
    numbering = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
    rows = np.fromiter(map(numbering.__getitem__, cells), np.intp, len(cells))
    marks = [_mark_of(cell) for cell in numbering]
    if len(marks) == 2 and any(re.fullmatch(_WRONG, column_key(cell)) for cell in numbering):
        marks = [0.0 if isinstance(mark, str) else mark for mark in marks]  # Any word may stand for the rest.
    if doubt := _doubt_about(marks):
        if options.truth:
            row = int(np.argmax(rows == marks.index(doubt)))
            advice = "mark healthy rows with 0, false or normal, and others with 1, true or the fault's name"
            raise CellError(row, f"{quoted(cells[row])} does not say whether the row is faulty; {advice}")
        return None
    if not options.truth and (_is_count(marks, rows) or _names_series(name, rows, times)):
        return None
    if set(marks) - {None} == {-1, 1}:  # scikit-learn and WADI mark anomalies with -1, and others with 1.
        rarer = min((-1, 1), key=lambda sign: np.array([mark == sign for mark in marks])[rows].sum())
        faulty = [mark == rarer for mark in marks]
    else:  # Beside other marks, a negative number stands for a row that nobody labelled.
        is_minus_one = set(marks) - {None} == {0, -1}
        faulty = [isinstance(mark, str) or (mark or 0) > 0 or (is_minus_one and mark == -1) for mark in marks]
    return np.array(faulty, np.bool_)[rows]


def _mark_of(cell: str) -> float | str | None:
    """Return a number, with 0 and 1 for the words that mean them, or a class's name, or None if missing."""
    if is_missing(cell):
        return None
    try:
        return number if math.isfinite(number := float(cell.replace(",", "."))) else None
    except ValueError:
        word = column_key(cell)
    if _HEALTHY.fullmatch(word) or _NEGATED.fullmatch(word):
        return 0.0
    return 1.0 if _FAULTY.fullmatch(word) else cell


def _doubt_about(marks: Collection[float | str | None]) -> float | str | None:
    """Return a mark that shows the column to be no truth: a fraction, or a class with no healthy one."""
    fractions = (mark for mark in marks if isinstance(mark, float) and not mark.is_integer())
    classes = (mark for mark in marks if isinstance(mark, str) or (mark or 0) > 1)
    return next(fractions, None) or (next(classes, None) if {0, None}.isdisjoint(marks) else None)


def _is_count(marks: Sequence[float | str | None], rows: Indices) -> bool:
    has_larger = any(isinstance(mark, float) and mark > 1 for mark in marks)
    return has_larger and int(np.count_nonzero(np.diff(rows))) * _MIN_ROWS_A_RUN > len(rows)


def _names_series(name: str, rows: Indices, times: Floats | None) -> bool:
    """Whether a label's values come in turn or share most times, as a long table's series do."""
    if not _MAY_NAME_SERIES.fullmatch(column_key(name)) or not rows.any():
        return False
    period = int(rows.max()) + 1
    is_cycle = len(rows) >= 2 * period and np.array_equal(rows[period:], rows[:-period])
    if is_cycle or times is None:
        return is_cycle
    moments = np.unique(times, return_inverse=True)[1]
    pairs = np.unique(moments * (rows.max() + 1) + rows)
    return bool(2 * len(pairs) > 3 * (moments.max() + 1))


def faults_of(times: Floats, flags: Mask, step_s: float, target: str = "") -> tuple[Fault, ...]:
    """Return a fault for each run of marked rows. It begins with the first row's window, a step earlier.

    >>> faults = faults_of(np.array([0.0, 10, 20, 90]), np.array([True, False, False, True]), 10)
    >>> [(fault.start, fault.end) for fault in faults]
    [(-10.0, 0.0), (80.0, 90.0)]
    """
    firsts, stops = runs_of(flags)
    starts = np.maximum(times[firsts] - step_s, np.append(-np.inf, times)[firsts])
    return tuple(
        Fault(start, end, target, "anomaly")
        for start, end in zip(starts.tolist(), times[stops - 1].tolist(), strict=True)
    )


def runs_of(flags: Mask) -> tuple[Indices, Indices]:
    """Return the first row of each run of True, and the row after its last."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]
