"""Tells a new sample from the repeat of an old one, for series that are measured less often than a step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.detectors.default.parts import Part
from faultstream.detectors.default.quick import ONE, indices
from faultstream.detectors.default.tuning import DefaultTuning

_MIN_HOLD, _MAX_HOLD_S = 1.9, 60.0  # A series that keeps its values for longer is steady, and not slow.
_SLACK = 1.5
_MEMORY_WINDOWS = 300


@dataclass
class Echoes(Part):
    """An echo confirms nothing. A whole number is never one, since a count may really stay as it is."""

    last: Floats
    run: Floats
    """How many times in a row the last value has been repeated."""
    changes: Floats
    """The share of the recent windows that brought a new value."""

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        return cls(tuning, *np.zeros((3, width)))

    def find(self, values: Floats, step_s: float, windows: int) -> Indices:
        at = indices((values == self.last) & (values != np.rint(values)))
        if not at.size:
            return at
        changes = self.changes[at]
        is_slow = (changes * _MIN_HOLD < 1) & (changes * min(_MAX_HOLD_S / step_s, windows / 3) > 1)
        echoes: Indices = at[is_slow & (self.run[at] * changes < _SLACK)]
        return echoes

    def learn(self, values: Floats, windows: int) -> None:
        is_repeat = values == self.last
        self.run = (self.run + ONE) * is_repeat
        self.changes += (~is_repeat - self.changes) / min(windows, _MEMORY_WINDOWS)
        self.last = values
