"""Compares a run with its baseline: whether requests met a fault, and whether the system is back after it."""

import statistics
from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct, field, structs

from faultstream.detectors.base import Columns, Floats, Indices, narrowed
from faultstream.events import Reach, VerdictReason
from faultstream.producers.load.series import ERROR_RATIO, PREFIX, THROUGHPUT
from faultstream.series import metric_of
from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.blame import no_columns, widen

LAST_WINDOWS = 3
_KEPT_WINDOWS = 2 * LAST_WINDOWS  # A run's sources do not all end on the same window.
_ERROR_MARGIN = 0.05  # Errors may rise by this much, as a ratio or per second.
_MIN_SERVED = 0.5  # The load must regain this share of the baseline's throughput.
_ERROR_FACTOR = 3.0  # Errors are abnormal above this multiple of the baseline's highest value.
_MOVE_FACTOR = 1.5
"""A series has moved once it is outside its baseline range by this factor."""
_MIN_MOVED_WINDOWS = 3
"""Latency and throughput are noisy: they must move in this many windows and a third of the fault's."""
_RX_BYTES = "network_receive_bytes_per_s"
_IDLE_BYTES_PER_S = 1000
"""A pod that gets only health probes and scrapes receives less than this."""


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

    def keep(self, kept: Indices) -> Self:
        return type(self)(*(narrowed(values, kept) for values in structs.astuple(self)))


class RecentWindow(Struct, frozen=True):
    """A scored window's values, and how far back in time each metric's values reach."""

    time: float
    values: Floats
    ranges_s: dict[str, float]

    def covers_from(self, series: str) -> float:
        return self.time - self.ranges_s.get(metric_of(series), 0)


class HealthTracker(Struct):
    """Keeps the latest windows, to see whether a run without checks ends with its services up and serving."""

    usual: BaselineStats
    latest: list[RecentWindow] = []

    def add(self, window: RecentWindow, cleared: float) -> None:
        """Keep a window, unless it counts timeouts from the fault and enough post-fault windows are kept."""
        includes_fault = window.covers_from(ERROR_RATIO) < cleared
        if not includes_fault or sum(each.time > cleared for each in self.latest) < _KEPT_WINDOWS:
            self.latest = [*self.latest, window][-_KEPT_WINDOWS:]

    def keep(self, kept: Indices) -> None:
        self.usual = self.usual.keep(kept)
        self.latest = [structs.replace(each, values=narrowed(each.values, kept)) for each in self.latest]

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
            if window.covers_from(name) > cleared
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
                overlaps_fault = any(window.covers_from(name) < cleared for window in after[-LAST_WINDOWS:])
                if overlaps_fault or len(last) < LAST_WINDOWS:
                    yield "inconclusive", f"{problem}, but the run ended too soon to say that it stays so"
                else:
                    yield "fail", problem

    def _problem(self, column: int, name: str, last: list[float], has_load: bool) -> str | None:
        low, median, high = (
            float(np.nan_to_num(each[column])) if column < len(each) else 0.0
            for each in (self.usual.low, self.usual.median, self.usual.high)
        )
        now, measure = statistics.median(last), measure_of(name)
        change = f"{name} is {now:.3g} at the end, and was {median:.3g}"
        if name in (THROUGHPUT, ERROR_RATIO):
            is_worse = now < _MIN_SERVED * median if name == THROUGHPUT else now > median + _ERROR_MARGIN
            return f"the load is not served again: {change}" if is_worse else None
        # A cumulative count of errors stays high for good, so go by the load's error ratio instead.
        if name.startswith(PREFIX) or (has_load and measure == "errors" and min(last) == max(last) > 1):
            return None
        has_stopped = max(last) == 0 < low
        is_failing = measure == "errors" and min(last) > _ERROR_FACTOR * high + _ERROR_MARGIN
        if (measure == "up" and max(last) < median) or (name.startswith("instances{") and has_stopped):
            return f"what was up is not up again: {change}"
        if (measure == "requests" and has_stopped) or is_failing:
            return f"requests are not served again: {change}"
        return None


class Exposure(Struct):
    """Whether any request met ("exercised") one fault. A check that holds with no requests proves nothing."""

    windows: int = 0
    highest: Floats = field(default_factory=no_columns)
    """Each column's maximum in the fault and just before it, since a stopped service reports nothing."""
    above: Floats = field(default_factory=no_columns)
    below: Floats = field(default_factory=no_columns)
    """In how many windows the column was above, or below, its baseline range."""

    def add(self, values: Floats, health: HealthTracker) -> None:
        width = len(values)
        before = widen(self.highest, width, np.nan) if self.windows else health.recent_highs(width)
        low, high = (np.nan_to_num(widen(each, width)) for each in (health.usual.low, health.usual.high))
        self.windows += 1
        self.highest = np.fmax(before, values)
        self.above = widen(self.above, width) + (values > _MOVE_FACTOR * high)
        self.below = widen(self.below, width) + (values < low / _MOVE_FACTOR)

    def keep(self, kept: Indices) -> None:
        self.highest, self.above, self.below = (
            narrowed(each, kept) for each in (self.highest, self.above, self.below)
        )

    def was_exercised(self, target: str, reach: Reach | None, columns: Columns) -> tuple[bool | None, str]:
        """Return whether requests met the fault, or None if no series could tell, and the reason in words."""
        if reach == "requests":
            return True, "requests went straight through it"
        if not target:  # There is no service whose requests could be looked for.
            return None, ""
        names = columns.series[: len(self.highest)]
        owners = [columns.services[i] if i >= 0 else None for i in columns.service_index[: len(names)]]
        has_load = THROUGHPUT in names
        own = [column for column, owner in enumerate(owners) if owner == target]
        if not has_load:  # Without load, fall back on the series that sum over all services.
            own += [column for column, owner in enumerate(owners) if owner is None]

        def measuring(*measures: str) -> list[int]:
            return [column for column in own if measure_of(names[column]) in measures]

        counts = measuring("requests")
        indicators = counts + measuring("errors") if counts else measuring("work", "errors", "latency")
        busy = [column for column in indicators if self.highest[column] > 0]
        if not counts:
            busy += [c for c in own if names[c].startswith(_RX_BYTES) and self.highest[c] > _IDLE_BYTES_PER_S]
        if busy:
            return True, f"{names[busy[0]]} shows requests"
        for column, name in enumerate(names):
            if owners[column] != target and self._moved(column, name):
                return True, f"{name} moved"
        if reach == "connections" and not counts and not measuring("up"):  # Scrapes also connect.
            return True, "it had clients"

        missing = (
            f"{names[counts[0]]} stayed at 0" if counts else f"no series counts the requests of {target}"
        )
        if has_load:
            return False, f"{missing}, and the load did not change; aim the load at a path that uses {target}"
        return False if counts else None, f"{missing}, and the run has no load; add `load`"

    def _moved(self, column: int, name: str) -> bool:
        enough = max(min(_MIN_MOVED_WINDOWS, self.windows), self.windows // 3)
        match measure_of(name):
            case "errors":
                return bool(self.above[column])
            case "latency":
                return bool(self.above[column] >= enough)
            case "requests":
                return bool(self.below[column] >= enough)
        return False
