"""Series sampled at their own times, put onto one step without looking ahead.

Times here are whole milliseconds, as Prometheus stores them, so that "on the step" is exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.offline.readers.dataset import Floats

Milliseconds = NDArray[np.int64]

_OPENING_SAMPLES = 4
_HELD_STEPS = 3
ROUND_STEPS_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1800, 3600)


@dataclass(frozen=True)
class AlignedTimes:
    times: range
    native: bool
    """Whether the data came on this step, as the answer to a range query does."""

    @classmethod
    def fit(cls, series: Sequence[Milliseconds]) -> Self:
        """Choose the step from the opening samples alone, so that cutting a file short cannot move it.

        At least one series must have two samples.
        """
        first, last = min(int(times[0]) for times in series), max(int(times[-1]) for times in series)
        until = min((t[_OPENING_SAMPLES - 1] for t in series if len(t) >= _OPENING_SAMPLES), default=last)
        opening = [times[times <= until] for times in series]
        gap = int(np.quantile(np.concatenate([np.diff(times) for times in opening]), 0.5, method="lower"))
        if not ((np.concatenate(opening) - first) % gap).any():
            return cls(range(first, last + 1, gap), native=True)
        step = round(1000 * min(ROUND_STEPS_S, key=lambda step_s: abs(math.log(1000 * step_s / gap))))
        return cls(range(first + -first % step, last + 1, step), native=False)

    def rows(self) -> Milliseconds:
        return np.arange(self.times.start, self.times.stop, self.times.step, dtype=np.int64)

    def place(self, times: Milliseconds, values: Floats) -> Floats:
        """Give each row the latest sample at or before it, unless that one has gone stale."""
        rows, step = self.rows(), self.times.step
        # A series that is scraped less often than the rest must last from one scrape to the next.
        own_gap = np.concatenate([[0], np.minimum.accumulate(np.diff(times))])
        life = np.maximum(_HELD_STEPS * step, 1.5 * own_gap)
        if self.native:
            # Prometheus has already judged staleness: a hole in its answer is a hole.
            life[(times - self.times.start) % step == 0] = 0
        latest = np.searchsorted(times, rows, side="right") - 1
        return np.where((latest >= 0) & (rows - times[latest] <= life[latest]), values[latest], np.nan)
