"""Keeps the rows that a labelled set marks as faulty out of its baseline."""

from dataclasses import replace

import numpy as np

from faultstream.detectors.base import Mask
from faultstream.errors import counted
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.truth import runs_of
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS


def with_clean_baseline(dataset: Dataset) -> Dataset:
    """Lengthen a default baseline that an early mark leaves too short, and empty the marked rows in it."""
    marked, notes = _marked_rows(dataset), list(dataset.notes)
    until = dataset.baseline_until
    if until is None:
        if not marked[: 2 * MIN_BASELINE_WINDOWS].any():
            return dataset
        if np.count_nonzero(~marked) < MIN_BASELINE_WINDOWS:
            note = f"a baseline needs {MIN_BASELINE_WINDOWS} rows that are not marked as faulty"
            return replace(dataset, notes=(*notes, f"{note}; if the column is no truth, give --truth none"))
        rows = _rows_to_learn_from(marked)
        until = float(dataset.times[rows - 1])
        first = f"row {marked.argmax() + 1} is already marked as faulty"
        notes.append(f"{first}, so the baseline is the first {rows:,} rows, unless --baseline sets another")
    values = dataset.values
    if (unlearned := marked & (dataset.times <= until)).any():
        values = np.where(unlearned[:, None], np.nan, values)
        notes.append(
            f"left {counted(int(unlearned.sum()), 'marked row')} out of the baseline; "
            "a fault that ends in the baseline cannot be detected"
        )
    return replace(dataset, values=values, baseline_until=until, notes=tuple(notes))


def _marked_rows(dataset: Dataset) -> Mask:
    marked = np.zeros(len(dataset.times), np.bool_)
    for fault in dataset.faults:
        first, stop = np.searchsorted(dataset.times, (fault.start, fault.end), side="right")
        marked[first:stop] = True
    return marked


def _rows_to_learn_from(marked: Mask) -> int:
    """All rows before the first mark if they are enough, or else up to the middle of a calm stretch."""
    if (first := int(marked.argmax())) >= MIN_BASELINE_WINDOWS:
        return first
    firsts, stops = runs_of(~marked)
    middles = ((firsts + stops) // 2)[stops - firsts >= 2 * MIN_BASELINE_WINDOWS]
    return int(middles[0] if middles.size else np.flatnonzero(~marked)[MIN_BASELINE_WINDOWS - 1] + 1)
