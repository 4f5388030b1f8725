"""Chooses the columns that tell a table's series apart, by their names and by how their values share time."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.offline.readers.cells.table import Cells, column_key
from faultstream.offline.readers.tables.labels import Label, may_be_code, names_series, split

_REMARK = re.compile(r"(note|comment|remark|description|annotation|message|event|phase|stage)s?")
_MAX_NUMBERED = 20
"""How many columns of numbers are tried as labels."""
_UNEVEN = 0.2
"""How far a gap between rows may be from the usual one, as a share of that, and still be a step."""


def choose_labels(cells: Cells, free: Sequence[int], times: Callable[[], Floats]) -> dict[int, Label]:
    """Return those of the free columns that are labels. `times` is called only if there is a choice."""
    header, numeric = cells.table.header, set(cells.number_columns)
    candidates = {
        column: label
        for column in free
        if column in cells.texts and (column not in numeric or may_be_code(header[column]))
        if (label := Label.of(cells.texts[column])).recurs and any(label.values)
    }
    if not candidates and not _has_repeats(cells):
        return {}
    named = [column for column in candidates if column not in numeric and names_series(header[column])]
    chosen = {column: candidates[column] for column in named if candidates[column].is_mostly_filled}
    lines = _timelines(times(), chosen)

    # The column that resolves the most repeated times goes first, so that it leaves none for a mere state.
    rest = sorted(candidates.keys() - chosen.keys(), key=lambda c: (lines.split(candidates[c]).repeats, c))
    for column in rest:
        label = candidates[column]
        may_take_turns = label.is_mostly_filled and not _REMARK.fullmatch(column_key(header[column]))
        if lines.shares_times(label) or (may_take_turns and lines.takes_turns(label)):
            chosen[column], lines = label, lines.split(label)
    for column, label in _numbered(cells, [c for c in free if c not in chosen]) if lines.repeats else ():
        if lines.shares_times(label) and not (parts := lines.split(label)).repeats and parts.are_dense:
            chosen[column], lines = label, parts
    # What differs between series and never within one, such as their region, describes them.
    for column in rest if chosen else ():
        if lines.is_constant(label := candidates[column]) and (len(label.values) > 1 or column in numeric):
            chosen[column] = label

    mended = {column: label.without_slips() for column, label in sorted(chosen.items())}
    if all(np.array_equal(mended[column].rows, label.rows) for column, label in chosen.items()):
        return mended
    if _timelines(lines.times, mended).repeats > lines.repeats:
        return dict(sorted(chosen.items()))
    cells.table.notes.append(
        "a label with a rare spelling, in another case or with a full stop, was read as the usual one"
    )
    return mended


def _has_repeats(cells: Cells) -> bool:
    """Whether many cells of some column of text repeat, as the times of a long table do."""
    return any(4 * len(set(texts)) <= 3 * len(texts) for texts in cells.texts.values())


def _numbered(cells: Cells, columns: Sequence[int]) -> Iterator[tuple[int, Label]]:
    """Yield the columns that hold only whole numbers, as labels. The last one left is a value."""
    index_of = {column: index for index, column in enumerate(cells.number_columns)}
    numeric = [column for column in columns if column in index_of]
    for column in numeric[:_MAX_NUMBERED] if len(numeric) > 1 else ():
        distinct, rows = np.unique(cells.values[:, index_of[column]], return_inverse=True)
        if (distinct == np.round(distinct)).all():
            yield column, Label([f"{number:.0f}" for number in distinct], rows)


def _timelines(times: Floats, labels: dict[int, Label]) -> "_Timelines":
    groups = np.zeros(len(times), np.intp)
    for label in labels.values():
        groups = split(groups, label)
    return _Timelines(times, groups)


class _Timelines:
    """The rows of some groups in order of time, to see whether a group holds more than one series."""

    def __init__(self, times: Floats, groups: Indices) -> None:
        self.times, self.groups = times, groups
        order = np.lexsort((times, groups))
        is_pair = np.diff(groups[order]) == 0
        self._earlier, self._later = order[:-1][is_pair], order[1:][is_pair]
        self._gaps = times[self._later] - times[self._earlier]
        step = np.median(self._gaps[self._gaps > 0]) if self._gaps.any() else 1
        self._is_uneven = abs(self._gaps - step) > _UNEVEN * step
        self.repeats = int(np.count_nonzero(self._gaps == 0))
        """How many rows have the time of another in their group."""

    def split(self, label: Label) -> "_Timelines":
        return _Timelines(self.times, split(self.groups, label))

    @property
    def are_dense(self) -> bool:
        """Whether the groups have a row at most of the times."""
        return bool(2 * len(self.times) > len(np.unique(self.times)) * (self.groups.max() + 1))

    def is_constant(self, label: Label) -> bool:
        return not self._changes(label).any()

    def shares_times(self, label: Label) -> bool:
        """Whether the label's values often stand at the same time."""
        changes = self._changes(label)
        return bool(np.count_nonzero(changes & (self._gaps == 0)) >= max(2, changes.sum() / 3))

    def takes_turns(self, label: Label) -> bool:
        """Whether the label's values are series whose times differ, and not the states of one series.

        A state changes from one step to the next. Series crowd each other, or come in a fixed order.
        """
        changes, parts = self._changes(label), self.split(label)
        if changes.sum() <= 2 * (parts.groups.max() + 1):
            return False
        is_cycle = changes.mean() > 0.5 and parts._is_uneven.mean() < 0.1
        return bool(is_cycle or self._is_uneven[changes].mean() >= 1 / 3)

    def _changes(self, label: Label) -> Mask:
        changes: Mask = label.rows[self._earlier] != label.rows[self._later]
        return changes
