"""Finds the series that are gone, so that a long run's columns do not only grow."""

import math

from msgspec import Struct, field

from faultstream.detectors.base import Floats, Indices, Mask, Window, narrowed
from faultstream.streams.stages.blame import no_columns, widen

_DAY_S = 86_400
_GONE_S = 8 * _DAY_S  # The series of a nightly or a weekly job keep what was learned of them.
_GONE_WINDOWS = 500  # With a long step, eight days are too few windows to tell.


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
