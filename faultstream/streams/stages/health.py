"""Whether the system is healthy again at the end of a run that has no checks, compared with its baseline."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct

from faultstream.detectors.base import Columns, Floats
from faultstream.events import VerdictReason
from faultstream.producers.load.series import ERROR_RATIO, PREFIX, THROUGHPUT
from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.blame import widen

LAST_WINDOWS = 3
_KEPT_WINDOWS = 2 * LAST_WINDOWS  # A run's sources do not all end on the same window.
_ERROR_MARGIN = 0.05  # As a ratio, or as errors a second.
_MIN_SERVED = 0.5  # Of the baseline's throughput.
_ERROR_FACTOR = 3.0  # Times the baseline's highest value.


class BaselineStats(Struct, frozen=True):
    """Each column's range and median over the baseline, without its incidents."""

    low: Floats
    median: Floats
    high: Floats
    last: Floats
    """The highest value in the baseline's last few windows."""

    @classmethod
    def of(cls, values: Floats, median: Floats) -> Self:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return cls(low, median, high, np.fmax.reduce(values[-LAST_WINDOWS:]))


class RecentWindow(Struct, frozen=True):
    """A scored window's values, and how far back in time each metric's values reach."""

    time: float
    values: Floats
    ranges_s: dict[str, float]


class HealthTracker(Struct):
    """Keeps a run's latest windows, to see whether requests are served and services are up again."""

    usual: BaselineStats
    latest: list[RecentWindow] = []

    def add(self, window: RecentWindow, cleared: float) -> None:
        """Keep a window, unless it would displace later evidence with timeouts of requests from the fault."""
        includes_fault = window.time - window.ranges_s.get(ERROR_RATIO, 0) < cleared
        if not includes_fault or sum(each.time > cleared for each in self.latest) < _KEPT_WINDOWS:
            self.latest = [*self.latest, window][-_KEPT_WINDOWS:]

    def recent_highs(self, width: int) -> Floats:
        recent = [window.values for window in self.latest[-LAST_WINDOWS:]]
        recent += [self.usual.last] * (len(recent) < LAST_WINDOWS)
        highs: Floats = np.fmax.reduce([widen(values, width, np.nan) for values in recent])
        return highs

    def can_tell(self, columns: Columns, cleared: float) -> bool:
        """Whether some series would show, after a fault was `cleared`, that the system is not back."""
        return any(
            np.isfinite(value) and usual > 0 and measure_of(name) in ("up", "requests")
            for window in self.latest
            for name, value, usual in zip(columns.series, window.values, self.usual.median, strict=False)
            if window.time - window.ranges_s.get(name.partition("{")[0], 0) > cleared
        )

    def problems(self, columns: Columns, cleared: float) -> Iterator[VerdictReason]:
        """Yield what is still wrong in the windows after the last fault was `cleared`."""
        has_load = THROUGHPUT in columns.series
        after = [window for window in self.latest if window.time > cleared]
        for column, name in enumerate(columns.series):
            values = [float(window.values[column]) for window in after if column < len(window.values)]
            if not (last := [value for value in values if np.isfinite(value)][-LAST_WINDOWS:]):
                continue
            if problem := self._problem(column, name, last, has_load):
                metric = name.partition("{")[0]
                reaches_back = any(
                    window.time - window.ranges_s.get(metric, 0) < cleared for window in after[-LAST_WINDOWS:]
                )
                if reaches_back or len(last) < LAST_WINDOWS:
                    yield "inconclusive", f"{problem}, but the run ended too soon to say that it stays so"
                else:
                    yield "fail", problem

    def _problem(self, column: int, name: str, last: list[float], has_load: bool) -> str | None:
        usual = self.usual
        low, median, high = (
            float(np.nan_to_num(each[column])) if column < len(each) else 0.0
            for each in (usual.low, usual.median, usual.high)
        )
        now, measure = float(np.median(last)), measure_of(name)
        change = f"{name} is {now:.3g} at the end, and was {median:.3g}"
        if name in (THROUGHPUT, ERROR_RATIO):
            is_worse = now < _MIN_SERVED * median if name == THROUGHPUT else now > median + _ERROR_MARGIN
            return f"the load is not served again: {change}" if is_worse else None
        # A cumulative count of errors stays high for good, so go by the load's error ratio instead.
        if name.startswith(PREFIX) or (has_load and measure == "errors" and min(last) == max(last) > 1):
            return None
        if (measure == "up" and max(last) < median) or (
            name.startswith("instances{") and max(last) == 0 < low
        ):
            return f"what was up is not up again: {change}"
        if (measure == "requests" and max(last) == 0 < low) or (
            measure == "errors" and min(last) > _ERROR_FACTOR * high + _ERROR_MARGIN
        ):
            return f"requests are not served again: {change}"
        return None
