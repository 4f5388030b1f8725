"""Tells a move that lasts from a series' ordinary bursts, by judging it over several spans of windows."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Floats, Indices, Mask
from faultstream.detectors.default.parts import DAY_S, Part
from faultstream.detectors.default.quick import ZERO, indices
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.series import metric_of

PERIODS = 7
_LONE, _PAIR, _LASTING = range(3)
_HABIT_OF_SPAN = np.array([_PAIR, _LASTING, _PAIR, _PAIR])  # By the rows of `_spans`.
_RECENT, _REMEMBERED = 6, 12  # How many windows are kept of any series, and of a symptom.
_MAX_MARGIN = 1.0  # The margin on a habit is at most a factor of e.
_INCIDENT = math.log(10)  # A lone tenfold burst in a baseline is an incident, and no habit.
_COMMON_SHARE, _MIN_KIN = 0.25, 8  # A habit is shared among this many series or more, if this share has it.


@dataclass
class Bursts(Part):
    """Keeps each series' latest deviations, and its widest in each of the last seven periods.

    A period is a day, or a part of a shorter baseline. What the series did in two periods is its habit.
    """

    past: NDArray[np.float32]
    """The last deviations, oldest first. A window without a value leaves no trace."""
    widest: NDArray[np.float32]
    """By period, span (lone, pair, lasting) and direction (up, down). The last period is under way."""
    habit: NDArray[np.float32]
    """By span and direction, how far the series is known to go by itself."""
    period_ends: float

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        widest = np.zeros((PERIODS + 1, 3, 2, width), np.float32)
        return cls(tuning, np.zeros((_REMEMBERED, width), np.float32), widest, widest[0].copy(), -math.inf)

    def judge(
        self, columns: Indices, deviation: Floats, bars: Floats, lone_margin: float
    ) -> tuple[Floats, Floats]:
        """Return how many times over its bar each series is: by its telling span, and by this window alone.

        `bars` has the deviations that noise alone seldom holds for two windows, six, three, and two again.
        """
        spans = _spans(self.past.take(columns, axis=1), deviation)
        habits = self.habit[:, np.signbit(deviation).astype(np.intp), columns]
        habit = habits.take(_HABIT_OF_SPAN, axis=0)
        # A move begins to count, at a size of a half, where the habit ends. It reaches 1 a margin later.
        margin = ((self.tuning.habit_margin - 1) * habit).clip(1e-6, _MAX_MARGIN)
        sizes = np.maximum(np.minimum(spans / bars, 0.5 + (spans - habit) / (margin + margin)), ZERO)
        size = np.maximum.reduce(sizes[:-1])
        if math.isfinite(lone_margin):
            size = np.maximum(size, spans[-1] / (lone_margin * np.maximum(bars[-1], habits[_LONE])))
        return size, sizes[-1]

    def learn_habits(self, deviation: Floats, distance: Floats, habitual: Mask, least: Floats) -> None:
        """Only a `habitual` series' moves, from `least` up, may become its habits. Call this before `add`."""
        if (moved := indices(habitual & (distance > least))).size:
            spans = _spans(self.past[-_RECENT:].take(moved, axis=1), deviation[moved])
            self._widen_to(slice(_PAIR, None), moved, deviation[moved], spans[:2])
        # A spike is taken in a window late, once it is known not to have begun a fault.
        last = self.past[-1]
        if (spiked := indices(habitual & ((spikes := np.abs(last)) > least))).size:
            self._widen_to(_LONE, spiked, last[spiked], spikes[spiked])

    def add(self, deviation: Floats, absent: Indices, is_symptom: Mask) -> None:
        """Remember a window, in which the `absent` series had no new value."""
        shifted = np.empty_like(self.past)
        shifted[:-1], shifted[-1] = self.past[1:], deviation
        if absent.size:
            shifted[:, absent] = self.past[:, absent]
        shifted[-_RECENT - 1] *= is_symptom
        self.past = shifted

    def has_stayed_beyond(self, spread: Floats, side: Floats) -> Mask:
        """Which series have been over a spread out, on this side, in each of the last six windows."""
        beyond: Mask = np.minimum.reduce(self.past[-_RECENT:] * side.astype(np.float32)) > spread
        return beyond

    def are_due_again(self, columns: Indices, bar: Floats) -> Mask:
        """Which of these series flap, and have been back for less time than lately lay between flaps.

        A move of three windows is a fault of its own, and no flap.
        """
        is_out = np.abs(self.past[:, columns]) > bar[columns]
        back_for, longest = np.full(len(columns), -np.inf), np.zeros(len(columns))
        for row in is_out:
            longest = np.maximum(longest, np.where(row, back_for, 0))
            back_for = np.where(row, 0, back_for + 1)
        has_lasted = (is_out[:-2] & is_out[1:-1] & is_out[2:]).any(axis=0)
        due: Mask = (longest > 1) & (back_for < longest) & ~has_lasted
        return due

    def move_to(self, time: float, period_s: float = DAY_S) -> None:
        if time >= self.period_ends:
            self.end_period(time + period_s, is_baseline=period_s < DAY_S)

    def end_period(self, next_ends: float, *, is_baseline: bool) -> None:
        for earlier, later in pairwise(self.widest):
            earlier[:] = later
        self.widest[-1] = 0
        first, habit, third = _three_highest(self.widest[:-1])
        if is_baseline:  # One incident may lie in two periods.
            habit = np.where(habit < _INCIDENT, habit, third)
        habit[_PAIR] = np.maximum(habit[_PAIR], habit[_LONE])  # Spikes also fall together by chance.
        if is_baseline:  # The user vouches for it, so one burst is enough.
            habit[_PAIR] = np.maximum(habit[_PAIR], first[_PAIR] * (first[_PAIR] < _INCIDENT))
            habit[_LONE] = first[_LONE]
        self.habit, self.period_ends = habit, next_ends

    def share_habits(self, columns: Columns) -> None:
        """At a baseline's end, give all series of a latency metric the huge, brief rises that are common.

        If a quarter of them had one, and two did in most periods, the baseline spared the rest by chance.
        A series keeps the habit only if it bursts within a day too. A move that lasts counts as before.
        """
        for kin in _latencies_by_metric(columns):
            rises = self.widest[:-1, _PAIR, 0][:, kin]
            common = np.median(np.sort(rises)[:, -2])
            if common >= _INCIDENT and np.mean(rises.max(axis=0) >= _INCIDENT) >= _COMMON_SHARE:
                for habits in self.habit, self.widest[-2]:
                    habits[: _PAIR + 1, 0, kin] = np.maximum(habits[: _PAIR + 1, 0, kin], common)

    def _widen_to(
        self, spans: int | slice, columns: Indices, sides: NDArray[np.floating], sizes: NDArray[np.floating]
    ) -> None:
        widest, where = self.widest[-1, spans], (..., np.signbit(sides).astype(np.intp), columns)
        widest[where] = np.maximum(widest[where], sizes)


def _spans(past: NDArray[np.float32], deviation: Floats) -> Floats:
    """How far each series has been out for two windows, for six and for three, and how far it is now.

    A flapping fault has no two windows in a row, so any two in `past` make a pair with this one.
    """
    size, before = np.abs(deviation), past * np.sign(deviation)
    last, lasting = before[-1].copy(), np.minimum.reduce(before[1 - _RECENT :])
    three = np.minimum(last, before[-2])
    before.sort(axis=0)
    spans: Floats = np.maximum(
        np.minimum(np.array([np.maximum(last, before[-2]), lasting, three, size]), size), 0.0
    )
    return spans


def _three_highest(periods: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the first three of a descending sort, without its copies of all the periods.

    >>> np.array(_three_highest(np.array([[1, 0], [4, 0], [2, 5], [3, 0]]))).tolist()
    [[4, 5], [3, 0], [2, 0]]
    """
    first, second, third = (np.zeros_like(periods[0]) for _ in range(3))
    for period in periods:
        np.maximum(third, np.minimum(second, period), out=third)
        np.maximum(second, np.minimum(first, period), out=second)
        np.maximum(first, period, out=first)
    return [first, second, third]


def _latencies_by_metric(columns: Columns) -> list[Indices]:
    """Group the latencies that measure the same thing in different places."""
    groups = defaultdict(list)
    for column in np.flatnonzero(columns.roles.latency):
        groups[metric_of(columns.series[column]), columns.roles.is_tail[column]].append(column)
    return [np.array(group) for group in groups.values() if len(group) >= _MIN_KIN]
