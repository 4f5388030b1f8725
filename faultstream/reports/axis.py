"""The time axis of the HTML report's charts, and SVG paths in a WIDTH by HEIGHT box that the page scales."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats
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
        starts = np.flatnonzero(np.diff(xs[drawn] * buckets // (WIDTH + 1), prepend=-1)).tolist()
        indices, heights = drawn.tolist(), ys.tolist()
        path: list[str] = []
        pen_x = pen_y = 0
        previous = None
        for begin, stop in zip(starts, [*starts[1:], None], strict=True):
            bucket = indices[begin:stop]
            first = bucket[0]
            joined = previous == first - 1 and times[first] - times[first - 1] <= max_gap_s
            for index in sorted({min(bucket, key=heights.__getitem__), max(bucket, key=heights.__getitem__)}):
                x, y = int(xs[index]), round(heights[index])
                # A stroke of no length still shows, as a dot. Relative moves keep the page small.
                path.append(f" {x - pen_x} {y - pen_y}" if joined else f"M{x} {y}l0 0")
                pen_x, pen_y, joined = x, y, True
            previous = bucket[-1]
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
