"""The time axis of the HTML report's charts, and SVG paths in a WIDTH by HEIGHT box that the page scales."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.runs import wording

WIDTH = 1000
HEIGHT = 100

_SQUEEZED_WIDTH = 110
_MIN_BAND_WIDTH = 2
_MAX_TICKS = 6
_DAY_S = 86400
_TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
# Points further apart than this many times their usual distance are not joined by a line.
_GAP_STEPS = 3

Span = tuple[float, float]


@dataclass(frozen=True)
class Label:
    """Text at a position on the axis, with the width that it may take."""

    x: float
    text: str
    width: float = 0

    @property
    def percent(self) -> float:
        return round(100 * self.x / WIDTH, 1)


class Axis:
    """Maps times from `start` to `end` to x. A long period before `squeeze_until` is drawn compressed."""

    def __init__(self, start: float, end: float, squeeze_until: float = -math.inf) -> None:
        self._end = end = end if end > start else start + 1
        squeeze_end = min(max(squeeze_until, start), end)
        true_width = WIDTH * (squeeze_end - start) / (end - start)
        self.squeezed = true_width > _SQUEEZED_WIDTH and squeeze_end < end
        self._first_tick = squeeze_end if self.squeezed else start
        self._knots = (start, squeeze_end, end), (0, _SQUEEZED_WIDTH if self.squeezed else true_width, WIDTH)

    def x(self, time: float) -> int:
        return round(np.interp(time, *self._knots))

    def ticks(self) -> Iterator[Label]:
        least_s = (self._end - self._first_tick) / _MAX_TICKS
        step_s = next((s for s in _TICK_STEPS_S if s >= least_s), math.ceil(least_s / _DAY_S) * _DAY_S)
        for multiple in range(math.ceil(self._first_tick / step_s), math.floor(self._end / step_s) + 1):
            time = multiple * step_s
            pattern = "%H:%M:%S" if step_s < 60 else "%H:%M" if time % _DAY_S else "%b %d"
            yield Label(self.x(time), wording.moment(time, pattern))

    def line(self, times: Floats, ys: Floats, buckets: int) -> str:
        """Return an SVG path through each time bucket's highest and lowest point, with gaps for no value."""
        drawn = np.flatnonzero(np.isfinite(ys))
        if not drawn.size:
            return ""
        # A downsampled series alternates long and short steps, so the median could be the short step.
        max_gap_s = (
            _GAP_STEPS * np.quantile(np.diff(times), 0.75, method="lower") if times.size > 1 else math.inf
        )
        xs = np.rint(np.interp(times, *self._knots)).astype(np.int64)
        starts = np.flatnonzero(np.diff(xs[drawn] * buckets // (WIDTH + 1), prepend=-1))
        lowest, highest = (drawn[_places_of(each, ys[drawn], starts)] for each in (np.minimum, np.maximum))
        firsts = drawn[starts]
        joins = (drawn[starts - 1] == firsts - 1) & (times[firsts] - times[firsts - 1] <= max_gap_s)
        path: list[str] = []
        pen_x = pen_y = 0
        for joined, low, high in zip(joins.tolist(), lowest.tolist(), highest.tolist(), strict=True):
            for index in sorted({low, high}):
                x, y = xs.item(index), round(ys.item(index))
                # A stroke of no length still shows, as a dot. Relative moves keep the page small.
                path.append(f" {x - pen_x} {y - pen_y}" if joined else f"M{x} {y}l0 0")
                pen_x, pen_y, joined = x, y, True
        return "".join(path).replace(" -", "-")

    def bands(self, spans: Iterable[Span]) -> str:
        return "".join(f"M{left} 0H{right}V{HEIGHT}H{left}z" for left, right in self._merged(spans))

    def rules(self, spans: Iterable[Span], y: int) -> str:
        return "".join(f"M{left} {y}H{right}" for left, right in self._merged(spans))

    def _merged(self, spans: Iterable[Span]) -> list[tuple[int, int]]:
        """Return the spans' x ranges, widened enough to be visible, and merged where they then touch."""
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            left = self.x(start)
            right = max(self.x(end), left + _MIN_BAND_WIDTH)
            if merged and left <= merged[-1][1]:
                left, earlier_right = merged.pop()
                right = max(right, earlier_right)
            merged.append((left, right))
        return merged


def _places_of(extreme: np.ufunc, values: Floats, starts: Indices) -> Indices:
    """Return where each run of values first reaches its own minimum or maximum.

    >>> _places_of(np.maximum, np.array([1.0, 3, 3, 2, 0]), np.array([0, 3])).tolist()
    [1, 3]
    """
    extremes = np.repeat(extreme.reduceat(values, starts), np.diff(starts, append=len(values)))
    places = np.flatnonzero(values == extremes)
    return places[np.searchsorted(places, starts)]
