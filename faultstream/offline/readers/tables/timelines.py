"""`Timelines`, which shows from the rows' times whether a group of rows holds more than one series."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.offline.readers.tables.labels import Label, groups_of, split

_UNEVEN = 0.2
"""How far a gap between rows may be from another, as a share of that, and still be the same step."""


class Timelines:
    """The rows of some groups, each group in order of time."""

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

    @classmethod
    def of(cls, times: Floats, labels: Iterable[Label]) -> Self:
        return cls(times, groups_of(labels, len(times)))

    def split(self, label: Label) -> Self:
        return type(self)(self.times, split(self.groups, label))

    @property
    def are_dense(self) -> bool:
        """Whether the groups have a row at most of the times."""
        return bool(2 * len(self.times) > len(np.unique(self.times)) * (self.groups.max() + 1))

    @property
    def are_regular(self) -> bool:
        """Whether each group keeps to a step, which need not be that of the others."""
        follows = self._earlier[1:] == self._later[:-1]
        is_same = abs(np.diff(self._gaps)) < _UNEVEN * self._gaps[1:]
        return bool(follows.any() and is_same[follows].mean() > 0.8)

    def is_constant(self, label: Label) -> bool:
        return not self._changes(label).any()

    def shares_times(self, label: Label) -> bool:
        """Whether the label's values often stand at the same time."""
        changes = self._changes(label)
        return bool(np.count_nonzero(changes & (self._gaps == 0)) >= max(2, changes.sum() / 3))

    def is_crowded_by(self, label: Label) -> bool:
        """Whether the label's values each keep to a step, and fall between each other's."""
        changes = self._changes(label)
        return (
            self._recur(label)
            and bool(self._is_uneven[changes].mean() >= 1 / 3)
            and self.split(label).are_regular
        )

    def alternates(self, label: Label) -> bool:
        """Whether the values come in a fixed order, or else change all the time in rows that have no step."""
        if not self._recur(label) or self._changes(label).mean() < 1 / 3:
            return False
        return self.split(label).are_regular or not self.are_regular

    def _recur(self, label: Label) -> bool:
        """Whether the values come back again and again, unlike the phases of a run."""
        return bool(self._changes(label).sum() > 2 * (split(self.groups, label).max() + 1))

    def _changes(self, label: Label) -> Mask:
        changes: Mask = label.rows[self._earlier] != label.rows[self._later]
        return changes
