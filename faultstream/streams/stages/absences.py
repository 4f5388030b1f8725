"""Finds the series that are gone, so that a long run's columns do not only grow."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np
from msgspec import Struct, field

from faultstream.detectors.base import Columns, Floats, Indices, Mask, Window, narrowed
from faultstream.streams.stages.alerts import AlertPolicy
from faultstream.streams.stages.blame import no_columns, widen
from faultstream.streams.stages.faults import FaultTracker

_DAY_S = 86_400
_GONE_S = 8 * _DAY_S  # The series of a nightly or a weekly job keep what was learned of them.
_GONE_WINDOWS = 500  # With a long step, eight days are too few windows to tell.
_CONTROL_DETECTOR = "clock"
"""A replay adds this detector. Its alert never closes, and must not keep columns that the live run freed."""


class Absences(Struct):
    """Counts for how long each column has had no value, in event time.

    Time counts only while the series could have been seen: not in a gap, and not while its query fails.
    """

    seconds: Floats = field(default_factory=no_columns)
    counted_until: float = -math.inf
    """The end of the latest window, with or without data."""

    def add(self, end: float, window: Window | None, unreported: Mask, step_s: float) -> None:
        elapsed_s, self.counted_until = min(end - self.counted_until, step_s), end
        if window:
            seconds = (widen(self.seconds, len(unreported)) + elapsed_s) * unreported
            if window.unread:
                seconds[list(window.unread)] -= elapsed_s
            self.seconds = seconds

    def is_new_day(self, end: float) -> bool:
        """Whether the window that ends at this time is the first of its day, when columns are freed."""
        return end // _DAY_S > self.counted_until // _DAY_S

    def gone(self, width: int, step_s: float) -> Mask:
        """A count of replicas is no series. It is always among these, and lives as long as its service."""
        gone: Mask = widen(self.seconds, width) >= max(_GONE_S, _GONE_WINDOWS * step_s)
        return gone

    def keep(self, kept: Indices) -> None:
        self.seconds = narrowed(self.seconds, kept)


def needed(columns: Columns, faults: FaultTracker, policies: Mapping[str, AlertPolicy]) -> Mask:
    """Return the columns that a pending fault or an open alert rests on. Checks read rows, and need none."""
    alerts = (
        alert for name, policy in policies.items() if name != _CONTROL_DETECTOR for alert in policy.open
    )
    needs = [
        *(fault.needs(columns) for fault in faults.pending.values()),
        *(a.needs(columns) for a in alerts),
    ]
    return reduce(np.logical_or, needs, np.zeros(len(columns.series), np.bool_))
