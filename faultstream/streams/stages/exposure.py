"""Whether any request met a fault ("exercised" it). A check that holds with no requests proves nothing."""

import numpy as np
from msgspec import Struct, field

from faultstream.detectors.base import Columns, Floats
from faultstream.events import Reach
from faultstream.producers.load.series import THROUGHPUT
from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.blame import widen
from faultstream.streams.stages.health import HealthTracker

_MARGIN = 1.5
"""How far outside its whole range over the baseline a series must go to have moved."""
_MIN_WINDOWS = 3
"""Latency and throughput are noisy: they must move in this many windows and a third of the fault's."""
_RECEIVED = "network_receive_bytes_per_s"
_IDLE_BYTES_PER_S = 1000
"""Probes and scrapes alone bring a pod less than this."""


def _empty() -> Floats:
    return np.empty(0)


class Exposure(Struct):
    """Each column's highest value during one fault, and how often it left its baseline range."""

    windows: int = 0
    highest: Floats = field(default_factory=_empty)
    """Includes the windows just before the fault, since a stopped service reports nothing."""
    above: Floats = field(default_factory=_empty)
    below: Floats = field(default_factory=_empty)
    """In how many windows the column was above, or below, its baseline range."""

    def add(self, values: Floats, health: HealthTracker) -> None:
        width = len(values)
        before = widen(self.highest, width, np.nan) if self.windows else health.recent_highs(width)
        low, high = (np.nan_to_num(widen(each, width)) for each in (health.usual.low, health.usual.high))
        self.windows += 1
        self.highest = np.fmax(before, values)
        self.above = widen(self.above, width) + (values > _MARGIN * high)
        self.below = widen(self.below, width) + (values < low / _MARGIN)

    def was_exercised(self, target: str, reach: Reach | None, columns: Columns) -> tuple[bool | None, str]:
        """Return whether requests met the fault, or None if no series could tell, and the reason in words."""
        if reach == "requests":
            return True, "requests went straight through it"
        names = columns.series[: len(self.highest)]
        owners = [columns.services[i] if i >= 0 else None for i in columns.service_index[: len(names)]]
        has_load = THROUGHPUT in names
        own = [column for column, owner in enumerate(owners) if owner == target]
        if not has_load:  # Without load, fall back on the series that sum over all services.
            own += [column for column, owner in enumerate(owners) if owner is None]

        def measuring(*measures: str) -> list[int]:
            return [column for column in own if measure_of(names[column]) in measures]

        counts = measuring("requests")
        busy = [
            c
            for c in (counts + measuring("errors") if counts else measuring("work", "errors", "latency"))
            if self.highest[c] > 0
        ]
        if not counts:
            busy += [c for c in own if names[c].startswith(_RECEIVED) and self.highest[c] > _IDLE_BYTES_PER_S]
        if busy:
            return True, f"{names[busy[0]]} shows requests"
        for column, name in enumerate(names):
            if owners[column] != target and self._moved(column, name):
                return True, f"{name} moved"
        if reach == "connections" and not counts and not measuring("up"):  # A scrape connects too.
            return True, "it had clients"

        missing = (
            f"{names[counts[0]]} stayed at 0" if counts else f"no series counts the requests of {target}"
        )
        if has_load:
            return False, f"{missing}, and the load did not change; aim the load at a path that uses {target}"
        return False if counts else None, f"{missing}, and the run has no load; add `load`"

    def _moved(self, column: int, name: str) -> bool:
        enough = max(min(_MIN_WINDOWS, self.windows), self.windows // 3)
        match measure_of(name):
            case "errors":
                return bool(self.above[column])
            case "latency":
                return bool(self.above[column] >= enough)
            case "requests":
                return bool(self.below[column] >= enough)
        return False
