"""The pipeline's first stage: joins each source's frames into rows, and tracks how far it has reported."""

import bisect
import math
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Literal, Self

import numpy as np
from msgspec import Struct, field, structs

from faultstream.detectors.base import Floats
from faultstream.events import Frame, Gap, Progress, RuleReading, Source, is_time
from faultstream.streams.stages.jumps import JumpFilter, Report, time_of
from faultstream.streams.stages.layouts import NEW, Places, places_in
from faultstream.streams.stages.limits import ENTRY_SIZE, MAX_LISTED, PARTS, SERIES

Dropped = Literal["late", "repeated", "incomplete", "wrong_time", "unknown_source", "unknown_run"]

# How many of a source's steps are remembered, to tell a repeated frame from a late one.
_REMEMBERED_STEPS = 256
_SAME = np.empty(0, np.int32)
_TIME = attrgetter("time")
_NAME_SIZE = 15  # A name takes as much memory as this many values.


class Row(Struct, frozen=True):
    """All of one source's values for one step. `Frame` documents the optional fields."""

    source: str
    time: float
    series: tuple[str, ...]
    values: Floats
    at_least: tuple[str, ...] = ()
    ranges_s: dict[str, float] = {}
    optional: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    waiting_since: float | None = None
    unread: tuple[str, ...] = ()
    names_size: int = 0
    """The memory, in values, of the names that it does not share with the row before it."""
    places: Places | None = None
    """Set only inside a `Cursor`, where `series` then has only the new names: where the row before has the
    others. It is empty if the two rows have the same names."""

    @property
    def size(self) -> int:
        """About how much memory it takes, in values."""
        return ENTRY_SIZE + len(self.values) + self.names_size

    def shortened(self, before: tuple[str, ...]) -> Self:
        """Omit the names that the row before has too. They would be most of a checkpoint with many rows."""
        if self.series is before or self.series == before:
            return structs.replace(self, series=(), places=_SAME)
        if not self.series:
            return self
        places = places_in(before, self.series)
        new = tuple(self.series[place] for place in np.flatnonzero(places == NEW).tolist())
        size = len(places) // 2 + _NAME_SIZE * len(new)
        return structs.replace(self, series=new, places=places, names_size=size)

    def whole(self, before: tuple[str, ...]) -> Self:
        if self.places is None:
            return self
        series, new = before, iter(self.series)
        if len(self.places):
            series = tuple([next(new) if place == NEW else before[place] for place in self.places.tolist()])
        return structs.replace(self, series=series, places=None)


class Cursor(Struct, dict=True):
    """One source's position in event time, and its buffered rows. Only that source's events change it."""

    source: Source
    passed: float = -math.inf
    """The source's watermark: it will send nothing more for this time or before."""
    done: bool = False
    rows: list[Row] = []
    """The complete rows that a window still needs, oldest first. `take` makes them whole."""
    parts: list[Frame] = []
    recent: list[float] = []
    gaps: list[Gap] = []
    heard: float = -math.inf
    """The time of the latest step that had a value."""
    jumps: JumpFilter = field(default_factory=JumpFilter)
    readings: list[RuleReading] = []
    """The readings that are in order, until the pager takes them."""

    def add(self, event: Report) -> list[Dropped]:
        """Take an event, and return a reason for each that was dropped: this one, or one that was held."""
        if isinstance(event, Progress) and event.done and not is_time(event.time):
            event = structs.replace(event, time=self.passed)
        elif not is_time(time_of(event)) or (isinstance(event, Gap) and not event.start <= event.end):
            return ["wrong_time"]
        # The command's own source follows the furthest of the others, and does not report again until then.
        is_trusted = self.done or (self.source.topic == "runs" and not isinstance(event, Frame))
        events, refuted = (
            ([event], 0) if is_trusted and not self.jumps.held else self.jumps.admit(event, self.passed)
        )
        dropped: list[Dropped] = ["wrong_time"] * refuted
        return [*dropped, *filter(None, map(self._apply, events))]

    def take(self, end: float, needed_after: float) -> list[Row]:
        """Return the rows up to `end`, and forget those of them that are not after `needed_after`."""
        rows, taken = self.rows, 0
        while taken < len(rows) and rows[taken].time <= end:
            taken += 1
            if taken < len(rows):
                rows[taken] = rows[taken].whole(rows[taken - 1].series)
        found = rows[:taken]
        del rows[: bisect.bisect_right(found, needed_after, key=_TIME)]
        return found

    def size(self) -> int:
        """About how much memory its buffers take, in values."""
        frames = (each for each in (*self.parts, *self.jumps.held) if isinstance(each, Frame))
        return sum(row.size for row in self.rows) + _NAME_SIZE * sum(len(frame.series) for frame in frames)

    def add_frame(self, frame: Frame) -> Dropped | None:
        if self.done or frame.time <= self.passed:
            return "repeated" if frame.time in self.recent else "late"
        dropped: Dropped | None = None
        if self.parts:
            first_part = self.parts[0]
            if frame.time < first_part.time:
                return "late"
            if (frame.time, frame.parts) != (first_part.time, first_part.parts):
                # Drop the incomplete step, whose missing series would look like vanished services.
                self.parts, dropped = [], "incomplete"
            elif any(part.part == frame.part for part in self.parts):
                return "repeated"
        self.parts.append(frame)
        PARTS.enforce(len(self.parts))
        SERIES.enforce(sum([len(part.series) for part in self.parts]))
        if len(self.parts) == frame.parts:
            self._complete_row()
        return dropped

    @cached_property
    def _last_series(self) -> tuple[str, ...]:
        """The latest row's names. They are not stored, so the first row after a restore is kept whole."""
        return ()

    def _apply(self, event: Report) -> Dropped | None:
        match event:
            case Frame():
                return self.add_frame(event)
            case Gap():
                self._add_gap(event)
            case Progress() if not self.done:
                self.passed, self.done = max(self.passed, event.time), event.done
            case RuleReading():
                if self.done or event.time <= self.passed:
                    return "late"
                self.passed = event.time
                self.readings.append(event)
        return None

    def _add_gap(self, gap: Gap) -> None:
        if self.done or gap.end <= self.passed:
            return
        start = max(gap.start, self.passed)
        if self.gaps and self.gaps[-1].end >= start:
            start = self.gaps.pop().start
        self.gaps.append(structs.replace(gap, start=start))
        del self.gaps[:-MAX_LISTED]
        self.passed = gap.end

    @cached_property
    def _last_join(self) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
        return [], ()

    def _joined(self, parts: list[tuple[str, ...]]) -> tuple[str, ...]:
        """Return the same object while the parts stay the same, which later stages compare at once."""
        if parts != self._last_join[0]:
            self._last_join = parts, tuple(chain.from_iterable(parts))
        return self._last_join[1]

    def _complete_row(self) -> None:
        frames, self.parts = self.parts, []
        first = frames[0]
        series, infinite, at_least = first.series, first.infinite, first.at_least
        if len(frames) == 1:
            values = np.asarray(first.values, np.float64)
        else:
            first, *_ = frames = sorted(frames, key=lambda frame: frame.part)
            series = self._joined([frame.series for frame in frames])
            values = np.concatenate([np.asarray(frame.values, np.float64) for frame in frames])
            infinite = {name: sign for frame in frames for name, sign in frame.infinite.items()}
            at_least = tuple(name for frame in frames for name in frame.at_least)
        if infinite:
            signs = np.array([infinite.get(name, 0) for name in series])
            values = np.where(signs != 0, np.copysign(math.inf, signs), values)
        marks = at_least, first.ranges_s, first.optional, first.pending, first.waiting_since, first.unread
        row = Row(first.source, float(first.time), series, values, *marks)
        self.rows.append(row.shortened(self._last_series) if self.rows and self._last_series else row)
        self._last_series = series
        self.passed = first.time
        if np.count_nonzero(np.isfinite(values)):
            self.heard = first.time
        self.recent.append(first.time)
        del self.recent[:-_REMEMBERED_STEPS]


def watermark(cursors: list[Cursor]) -> float:
    """Return the time up to which every unfinished source has reported, or the latest if all are done."""
    waiting = [cursor.passed for cursor in cursors if not cursor.done]
    return min(waiting) if waiting else max((cursor.passed for cursor in cursors), default=-math.inf)
