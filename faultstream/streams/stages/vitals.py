"""Whether a system came back: the load that it served is served again, and what was up is up."""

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
_MORE_ERRORS = 0.05
_LEAST_THROUGHPUT = 0.5
_FACTOR = 3.0


class Usual(Struct, frozen=True):
    """Each column over the calm part of a baseline."""

    low: Floats
    median: Floats
    high: Floats
    last: Floats
    """The highest of its last few windows."""

    @classmethod
    def of(cls, values: Floats, median: Floats) -> Self:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return cls(low, median, high, np.fmax.reduce(values[-LAST_WINDOWS:]))


class Seen(Struct, frozen=True):
    time: float
    values: Floats
    ranges_s: dict[str, float]


class Vitals(Struct):
    usual: Usual
    latest: list[Seen] = []

    def add(self, seen: Seen, cleared: float) -> None:
        """Requests that a fault left waiting time out long after it, and say nothing of the time since."""
        is_late_news = seen.time - seen.ranges_s.get(ERROR_RATIO, 0) < cleared
        if not is_late_news or sum(each.time > cleared for each in self.latest) < _KEPT_WINDOWS:
            self.latest = [*self.latest, seen][-_KEPT_WINDOWS:]

    def recent_highs(self, width: int) -> Floats:
        recent = [seen.values for seen in self.latest[-LAST_WINDOWS:]]
        recent += [self.usual.last] * (len(recent) < LAST_WINDOWS)
        highs: Floats = np.fmax.reduce([widen(values, width, np.nan) for values in recent])
        return highs

    def can_tell(self, columns: Columns, cleared: float) -> bool:
        """Whether some series would show, after a fault was `cleared`, that the system is not back."""
        return any(
            np.isfinite(value) and usual > 0 and measure_of(name) in ("up", "requests")
            for seen in self.latest
            for name, value, usual in zip(columns.series, seen.values, self.usual.median, strict=False)
            if seen.time - seen.ranges_s.get(name.partition("{")[0], 0) > cleared
        )

    def objections(self, columns: Columns, cleared: float) -> Iterator[VerdictReason]:
        """What is amiss in the last windows, which came after the last fault was `cleared`."""
        has_load = THROUGHPUT in columns.series
        after = [seen for seen in self.latest if seen.time > cleared]
        for column, name in enumerate(columns.series):
            values = [float(seen.values[column]) for seen in after if column < len(seen.values)]
            if not (last := [value for value in values if np.isfinite(value)][-LAST_WINDOWS:]):
                continue
            if trouble := self._trouble(column, name, last, has_load):
                metric = name.partition("{")[0]
                reaches_back = any(
                    seen.time - seen.ranges_s.get(metric, 0) < cleared for seen in after[-LAST_WINDOWS:]
                )
                if reaches_back or len(last) < LAST_WINDOWS:
                    yield "inconclusive", f"{trouble}, but the run ended too soon to say that it stays so"
                else:
                    yield "fail", trouble

    def _trouble(self, column: int, name: str, last: list[float], has_load: bool) -> str | None:
        usual = self.usual
        low, median, high = (
            float(np.nan_to_num(each[column])) if column < len(each) else 0.0
            for each in (usual.low, usual.median, usual.high)
        )
        now, measure = float(np.median(last)), measure_of(name)
        change = f"{name} is {now:.3g} at the end, and was {median:.3g}"
        if name in (THROUGHPUT, ERROR_RATIO):
            is_amiss = now < _LEAST_THROUGHPUT * median if name == THROUGHPUT else now > median + _MORE_ERRORS
            return f"the load is not served again: {change}" if is_amiss else None
        # A count of past failures stays where the fault left it, and the load tells whether any more come.
        if name.startswith(PREFIX) or (has_load and measure == "errors" and min(last) == max(last) > 1):
            return None
        if (measure == "up" and max(last) < median) or (
            name.startswith("instances{") and max(last) == 0 < low
        ):
            return f"what was up is not up again: {change}"
        if (measure == "requests" and max(last) == 0 < low) or (
            measure == "errors" and min(last) > _FACTOR * high + _MORE_ERRORS
        ):
            return f"requests are not served again: {change}"
        return None
