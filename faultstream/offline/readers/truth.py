"""Turns a column that marks the faulty rows of a labelled set into faults."""

from collections.abc import Sequence

import numpy as np

from faultstream.detectors.base import Floats, Mask
from faultstream.offline.readers.cells.csv_table import column_key
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.options import ReadOptions


def may_be_truth(name: str, options: ReadOptions) -> bool:
    """Whether a column's name is that of the truth. Its cells decide, in `flags_of`."""
    return column_key(name) in ((column_key(options.truth),) if options.truth else ("is_anomaly", "label"))


def flags_of(name: str, cells: Sequence[str], options: ReadOptions) -> Mask | None:
    """Return which rows are marked as faulty, or None if the column is not the truth."""
    return np.array([cell == "1" for cell in cells]) if set(cells) <= {"0", "1"} else None


def faults_of(times: Floats, flags: Mask, step_s: float, target: str = "") -> tuple[Fault, ...]:
    """Return a fault for each run of marked rows, which begins at the row before it."""
    firsts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    before = np.concatenate([[times[0] - step_s], times])
    return tuple(
        Fault(float(start), float(end), target, "anomaly")
        for start, end in zip(before[firsts], before[ends], strict=True)
    )
