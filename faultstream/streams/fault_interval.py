"""Decides which windows and alerts belong to a fault. Verdicts, /metrics and evaluations share the rules."""

import math
from typing import Any, NamedTuple, Self

from faultstream.detectors.base import Floats

_DETECTION_STEPS = 1
_AFTERMATH_STEPS = 3


class FaultInterval(NamedTuple):
    """When a fault was in effect. A method gives a bool for one time, and a mask for an array of times.

    >>> fault = FaultInterval.of(10, 20)
    >>> fault.contains(10), fault.contains(20), fault.is_detected_at(25, step_s=5)
    (False, True, True)
    """

    start: float
    end: float

    @classmethod
    def of(cls, start: float | None, end: float | None) -> Self:
        """A fault with no start never took effect, and one with no end was never cleared."""
        return cls(math.inf if start is None else start, math.inf if end is None else end)

    def contains(self, time: float | Floats) -> Any:
        """Whether the window that ends at this time lies in the fault."""
        return (self.start < time) & (time <= self.end)

    def detection_deadline(self, step_s: float) -> float:
        """The last time at which an alert counts as detection. A fault's end shows in the next window."""
        return self.end + _DETECTION_STEPS * step_s

    def is_detected_at(self, opened: float | Floats, step_s: float) -> Any:
        """Whether an alert that opened at this time detects the fault."""
        return (self.start <= opened) & (opened <= self.detection_deadline(step_s))

    def explains(self, time: float | Floats, step_s: float, lead_s: float = 0) -> Any:
        """Whether an anomaly at this time lies in the fault, its aftermath, or the `lead_s` before it."""
        return (self.start - lead_s <= time) & (time <= self.end + _AFTERMATH_STEPS * step_s)
