"""States how much one run may hold and ask for, so that it cannot exhaust the worker that it shares.

A run that passes a limit ends as inconclusive, with a reason that says what to change.
"""

import math
from typing import NamedTuple

from faultstream.errors import InputError
from faultstream.events import RunStarted, is_time

_SHORTEST_HOP_S, _LONGEST_STEP_S = 0.001, 10 * 366 * 86_400.0
_MAX_HOPS_A_WINDOW = 3600

MAX_LISTED = 200
"""How many faults, reasons and gaps a verdict lists, so that it fits in one message."""
ENTRY_SIZE = 100
"""A row or an event takes as much memory as this many values, besides the values that it holds."""


class Limit(NamedTuple):
    most: int
    what: str
    advice: str

    def enforce(self, count: int) -> None:
        if count > self.most:
            raise InputError(f"the run has more than {self.most:,} {self.what}; {self.advice}")


_FEWER_SERIES = "select fewer series, or share them among several runs"
SERIES = Limit(2_000_000, "series in one step of a source", _FEWER_SERIES)
PARTS = Limit(10_000, "frames in one step of a source", "send more series in each frame, with shorter names")
COLUMNS = Limit(3_000_000, "columns", "aggregate away the labels whose values keep changing, such as ids")
BASELINE_VALUES = Limit(200_000_000, "values in its baseline", f"shorten the baseline, {_FEWER_SERIES}")
KEPT_VALUES = Limit(100_000_000, "values to analyse as a whole", "shorten the run, or select fewer series")
WAITING_VALUES = Limit(250_000_000, "values that wait", "shorten the window, or select fewer series")
WINDOWS_AT_ONCE = Limit(
    2_500_000, "windows that are due at once", "lengthen the hop, or check the timestamps"
)
WAITING_MARKS = Limit(10_000, "phases, deploys, stops or new baselines to keep", "send fewer")
WAITING_FAULT_EVENTS = Limit(1_000_000, "fault events and readings of alerts that wait", "check their times")
OPEN_FAULTS = Limit(10_000, "faults without a verdict", "clear each fault when it ends")


def problem_with(started: RunStarted) -> str:
    """Say why a run's times and windows cannot be worked with, or return an empty string."""
    settings, hop_s = started.settings, started.window_step_s
    if not is_time(started.start):
        return f"the run starts at {started.start:g}, which is not a time in Unix seconds"
    if math.isnan(settings.baseline_until):
        return "the baseline's end is not a number"
    for name, length_s in (("step", started.step_s), ("window", settings.window_s), ("hop", settings.hop_s)):
        if length_s is not None and not 0 < length_s <= _LONGEST_STEP_S:
            return f"the {name} is {length_s:g} s; make it positive, and at most ten years"
    if (settings.window_s or settings.hop_s) and hop_s < _SHORTEST_HOP_S:
        return f"windows are {hop_s:g} s apart; make that at least 1 ms"
    if (settings.window_s or 0) > _MAX_HOPS_A_WINDOW * hop_s:
        return f"a window is more than {_MAX_HOPS_A_WINDOW:,} hops long; shorten it, or lengthen the hop"
    return ""
