"""Learns what each series does at the same time of every day and week."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats, Indices, narrowed
from faultstream.detectors.default.parts import DAY_S, Part
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.scales import quantile

_SLOT_S = 1800
_DAY = DAY_S // _SLOT_S
_DAYS_AGO = (1, 2, 3, 4, 5, 6, 7, 14)
_KEPT = max(_DAYS_AGO) * _DAY + 1

_Stored = dict[str, NDArray[np.float16]]


@dataclass
class Cycles(Part):
    """Keeps each half hour's extremes for two weeks. A pair of rows holds the highs, and the negated lows."""

    slot: int
    extremes: Floats
    """This slot's so far, or NaN."""
    band: Floats
    """How far each series went around this time on most days, or in both of the last two weeks; or NaN."""
    past: _Stored
    """The extremes of earlier slots, by their number."""
    medians: _Stored
    """Each day's typical value, by its number. Days are compared net of it, so a job outlives a deploy."""

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        cycles = cls(tuning, 0, np.empty((2, 0)), np.empty((2, 0)), {}, {})
        cycles.widen(width)
        return cycles

    def widen(self, width: int) -> None:
        self.extremes, self.band = _padded(self.extremes, width), _padded(self.band, width)

    def keep(self, kept: Indices) -> None:
        super().keep(kept)
        for stored in self.past, self.medians:
            for key, values in stored.items():
                stored[key] = narrowed(values, kept)

    def add(self, scaled: Floats) -> None:
        np.fmax(self.extremes, np.array([scaled, -scaled]), out=self.extremes)

    @property
    def known_band(self) -> Floats | None:
        """`band`, or None in a run's first day."""
        return self.band if self._age >= _DAY else None

    @property
    def _age(self) -> int:
        """The slots since the oldest that is kept."""
        return self.slot - int(next(iter(self.past), self.slot))

    def move_to(self, time: float) -> bool:
        """Return whether a new slot begins."""
        if (slot := math.floor(time / _SLOT_S)) == self.slot:
            return False
        self._store(slot)
        self.slot = slot
        self.band, self.extremes = np.full((2, *self.extremes.shape), np.nan)
        if self._age >= _DAY:
            today = self._median_before(slot)
            if self._age == _DAY:  # A run's first day may have been only a night.
                self.medians = dict.fromkeys(self.medians, today.astype(np.float16))
            days = np.array([self._around(slot - ago * _DAY, today) for ago in _DAYS_AGO])
            self.band[:, : len(today)] = np.fmax(_reached_by_most(days[:-1]), np.minimum(days[-2], days[-1]))
        return True

    def _store(self, next_slot: int) -> None:
        if not np.isnan(extremes := self.extremes[:, : self.tuning.cycle_series]).all():
            self.past[str(self.slot)] = extremes.astype(np.float16)
        if next_slot // _DAY != self.slot // _DAY and self.past:
            self.medians[str(self.slot // _DAY)] = self._median_before(self.slot + 1).astype(np.float16)
        oldest = next_slot - _KEPT
        self.past = {slot: each for slot, each in self.past.items() if int(slot) >= oldest}
        self.medians = {day: each for day, each in self.medians.items() if int(day) >= oldest // _DAY}

    def _stack(self, slots: range) -> Floats:
        width, nothing = min(self.extremes.shape[1], self.tuning.cycle_series), np.empty((2, 0))
        return np.array([_padded(self.past.get(str(slot), nothing), width) for slot in slots])

    def _median_before(self, slot: int) -> Floats:
        highs, negated_lows = self._stack(range(slot - _DAY, slot)).transpose(1, 0, 2)
        return np.where(np.isnan(highs).all(axis=0), np.nan, quantile((highs - negated_lows) / 2, 0.5))

    def _around(self, slot: int, today: Floats) -> Floats:
        """The extremes of a slot and its neighbours, since a job does not always start on the minute."""
        shift = np.nan_to_num(today - _padded(self.medians.get(str(slot // _DAY), today), len(today)))
        extremes: Floats = np.fmax.reduce(self._stack(range(slot - 1, slot + 2))) + np.array([shift, -shift])
        return extremes


def _reached_by_most(days: Floats) -> Floats:
    """Return the value that about half of the known days reached, and at least two; NaN with fewer.

    >>> _reached_by_most(np.array([[9.0, 9.0, 9.0], [5.0, np.nan, 8.0], [1.0, np.nan, np.nan]])).tolist()
    [5.0, nan, 8.0]
    """
    rank = np.maximum(np.isfinite(days).sum(axis=0, keepdims=True) - 1, 2) // 2
    reached: Floats = -np.take_along_axis(np.sort(-days, axis=0), rank, axis=0)[0]
    return reached


def _padded(values: NDArray[np.floating], width: int) -> Floats:
    padded = np.full((*values.shape[:-1], width), np.nan)
    padded[..., : values.shape[-1]] = values[..., :width]
    return padded
