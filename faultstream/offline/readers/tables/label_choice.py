"""Chooses the columns that tell a table's series apart, by their names and by how their values share time."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.offline.readers.cells.table import Cells, column_key
from faultstream.offline.readers.tables.labels import Label, may_be_code, names_series, split
from faultstream.offline.readers.tables.timelines import Timelines

Labels = dict[int, Label]
"""Labels by their columns."""

_STATE = re.compile(r"(\w+_)?(state|status|level|severity|health|result|note|comment|remark|message|event)s?")
_MAX_NUMBERED = 20
"""How many columns of numbers are tried as labels."""


def choose_labels(cells: Cells, free: Sequence[int], times: Callable[[], Floats] | None) -> Labels:
    """Return those of the free columns that are labels. `times` is None for a table without times."""
    header, numeric = cells.table.header, set(cells.number_columns)
    candidates = {
        column: label
        for column in free
        if column in cells.texts and (column not in numeric or may_be_code(header[column]))
        if (label := Label.of(cells.texts[column])).recurs and any(label.values)
    }
    chosen = {
        column: label
        for column, label in candidates.items()
        if names_series(header[column]) and label.is_mostly_filled
        if column not in numeric or (not times and header[column].lower().endswith("id"))
    }
    numbered = _numbered(cells, free)
    if not times or not (candidates or numbered):
        return chosen
    lines = Timelines.of(times(), chosen.values())

    # The column that resolves the most repeated times goes first, so that it leaves none for a mere state.
    rest = sorted(candidates.keys() - chosen.keys(), key=lambda c: (lines.split(candidates[c]).repeats, c))
    for column in rest:
        if _divides(lines, label := candidates[column], header[column]):
            chosen[column], lines = label, lines.split(label)
    values = len(numeric.intersection(free) - chosen.keys())
    chosen |= _numbers_that_divide(
        lines, {c: each for c, each in numbered.items() if c not in chosen}, values - 1
    )
    lines = Timelines.of(lines.times, chosen.values())
    # What differs between series and never within one, such as their region, describes them.
    for column in rest if chosen else ():
        label, is_last_value = candidates[column], numeric.intersection(free) - chosen.keys() == {column}
        if lines.is_constant(label) and (len(label.values) > 1 or column in numeric) and not is_last_value:
            chosen[column] = label
    return {column: _mended(column, chosen, lines.times, cells.table.notes) for column in sorted(chosen)}


def _mended(column: int, chosen: Labels, times: Floats, notes: list[str]) -> Label:
    """Mend a label's rare spellings. Rows are at one moment if they share the time and the other labels."""
    moments = np.unique(times, return_inverse=True)[1]
    for other in chosen.keys() - {column}:
        moments = split(moments, chosen[other])
    return chosen[column].without_slips(moments, notes)


def _divides(lines: Timelines, label: Label, name: str) -> bool:
    if lines.shares_times(label) or lines.is_crowded_by(label):
        return True
    return label.is_mostly_filled and not _STATE.fullmatch(column_key(name)) and lines.alternates(label)


def _numbered(cells: Cells, free: Sequence[int]) -> Labels:
    """Return the first columns that hold a few whole numbers, as the labels that they may be."""
    labels, is_free = {}, set(free).__contains__
    for index, column in enumerate(cells.number_columns[:_MAX_NUMBERED]):
        if is_free(column) and ((values := cells.values[:, index]) == np.round(values)).all():
            distinct, rows = np.unique(values, return_inverse=True)
            if 1 < len(distinct) <= len(rows) / 2:
                labels[column] = Label([f"{number:.0f}" for number in distinct], rows)
    return labels


def _numbers_that_divide(lines: Timelines, numbered: Labels, most: int) -> Labels:
    """Take numbers for labels, from the left, only if that leaves a row for each series at each time."""
    taken: Labels = {}
    repeats = lines.repeats
    for column, label in numbered.items():
        is_key = lines.shares_times(label) and lines.split(label).are_dense
        if len(taken) < most and (is_key or lines.is_crowded_by(label)):
            taken[column], lines = label, lines.split(label)
    return taken if lines.repeats <= repeats / 4 else {}
