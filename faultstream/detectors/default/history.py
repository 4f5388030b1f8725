"""Each series' last few deviations from its level, which tell a new move from an old one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.detectors.default.tuning import DefaultTuning

RECENT = 9
"""The recent level is the median of this many windows. `_median_of_nine` fixes the number."""

_Singles = NDArray[np.float32]


@dataclass
class RecentDeviations:
    """The last `RECENT` deviations of every series, with short gaps bridged."""

    past: _Singles
    """One row for each window, oldest first."""
    missed: NDArray[np.uint8]
    """For how many windows each series has been missing, up to `bridged_windows`."""
    tuning: DefaultTuning

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        return cls(np.zeros((RECENT, width), np.float32), np.zeros(width, np.uint8), tuning)

    def widen(self, width: int) -> None:
        extra = (0, width - len(self.missed))
        self.past, self.missed = np.pad(self.past, ((0, 0), extra)), np.pad(self.missed, extra)

    def compare(self, deviation: Floats) -> tuple[Floats, Floats, Floats]:
        """Return these deviations with their gaps filled, the ones before, and the recent level."""
        earlier, before = self.past[-2:].astype(np.float64)
        standing = np.where(self.missed < self.tuning.bridged_windows, agreed(before, earlier), 0.0)
        recent = _median_of_nine(self.past).astype(np.float64)
        return np.where(np.isnan(deviation), standing, deviation), before, recent

    def add(self, deviation: Floats) -> None:
        missing = np.isnan(deviation)
        moved_on = np.vstack([self.past[1:], np.where(missing, 0.0, deviation)], dtype=np.float32)
        bridged = np.flatnonzero(missing & (self.missed < self.tuning.bridged_windows))
        moved_on[:, bridged] = self.past[:, bridged]
        self.past = moved_on
        self.missed = np.minimum(self.missed + 1, self.tuning.bridged_windows) * missing


def agreed(first: Floats, second: Floats) -> Floats:
    """Return the deviation nearer to zero where both have the same sign, and zero elsewhere.

    >>> agreed(np.array([5.0, -5.0, 5.0]), np.array([2.0, -7.0, -1.0])).tolist()
    [2.0, -5.0, 0.0]
    """
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), 0.0))


def _median_of_nine(rows: _Singles) -> _Singles:
    """Return each column's median by Paeth's network, which is many times faster than sorting.

    >>> _median_of_nine(np.array([[9], [1], [8], [2], [3], [7], [4], [6], [5]], np.float32)).tolist()
    [5.0]
    """
    triples = rows.reshape(3, 3, rows.shape[1])
    lows, middles, highs = triples.min(axis=0), _middle(*triples), triples.max(axis=0)
    return _middle(lows.max(axis=0), _middle(*middles), highs.min(axis=0))


def _middle(first: _Singles, second: _Singles, third: _Singles) -> _Singles:
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
