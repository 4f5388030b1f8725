"""`Dataset`, the table of times and series that most readers return, and its conversion to a run's events."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, Self

import numpy as np
from msgspec import structs

from faultstream.detectors.base import Floats
from faultstream.errors import InputError
from faultstream.events import (
    FaultEvent,
    Frame,
    Metric,
    Progress,
    RunStarted,
    SeriesRole,
    Settings,
    Source,
    SourceEvent,
)
from faultstream.producers.base import MAX_SERIES
from faultstream.runs.playback import Playable
from faultstream.series import Calls, metric_of
from faultstream.streams.runner import new_run_id
from faultstream.values import Values

MAX_CELLS = 100_000_000
"""The limit on rows times series. A sparse file can ask for far more memory than its size suggests."""
ROUND_STEPS_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1800, 3600)
"""The round step lengths to choose from when the data has no regular step."""
METRICS, FAULTS = Source("metrics", "metrics"), Source("faults", "faults")

Samples = tuple[Floats, Floats]
"""One series' times in Unix seconds, and its values."""


@dataclass(frozen=True, order=True)
class Fault:
    """A known fault in a recording: its start and end in Unix seconds, the service it hit, and its kind."""

    start: float
    end: float
    target: str
    kind: str

    def event(
        self, run: str, id: str, state: Literal["active", "cleared", "failed"], detail: str = ""
    ) -> FaultEvent:
        return FaultEvent(
            run=run,
            source=FAULTS.name,
            fault=id,
            state=state,
            time=self.start if state == "active" else self.end,
            target=self.target,
            kind=self.kind,
            detail=detail,
        )


@dataclass(frozen=True)
class Extent:
    """How many values a file holds and when they were taken, before rates or a step are applied."""

    samples: int
    start: float
    end: float

    @classmethod
    def of(cls, parts: Collection[Samples]) -> Self:
        return cls(
            samples=sum(int(np.count_nonzero(~np.isnan(values))) for _, values in parts),
            start=min(float(times[0]) for times, _ in parts),
            end=max(float(times[-1]) for times, _ in parts),
        )


@dataclass(frozen=True)
class ColumnUse:
    """What some of a file's columns, fields or series were taken for, as `inspect` shows it."""

    taken_for: Literal["time", "label", "value", "counter", "truth", "left out"]
    names: tuple[str, ...]
    why: str = ""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The metrics of one recording, with what is known of its faults and its call graph."""

    times: Floats
    """Unix seconds, strictly increasing."""
    series: tuple[str, ...]
    """The series' names, written as in PromQL."""
    values: Floats
    """One row for each time and one column for each series; NaN where missing."""
    step_s: float
    baseline_until: float | None = None
    """When the healthy baseline ends. By default, halfway to the first fault or to the end of the data."""
    faults: tuple[Fault, ...] = ()
    """Sorted by start."""
    calls: Calls = ()
    roles: tuple[SeriesRole, ...] = ()
    notes: tuple[str, ...] = ()
    """Messages that tell the user what was assumed, converted or skipped."""
    columns: tuple[ColumnUse, ...] = ()
    written: Extent | None = None
    """The file's sample count and time range, for `inspect`, if they differ from the table's."""

    @property
    def declared(self) -> tuple[Metric, ...]:
        """The metrics whose series were all turned into rates, and so have the roles of rates."""
        counters = {name for use in self.columns if use.taken_for == "counter" for name in use.names}
        others = {metric_of(name) for name in self.series if name not in counters} if counters else set()
        return tuple(Metric(metric, is_rate=True) for metric in sorted({*map(metric_of, counters)} - others))

    def as_run(self, name: str) -> Playable:
        """Return the table as the events of a fresh run."""
        start, end = float(self.times[0]), float(self.times[-1])
        halfway = (start + (self.faults[0].start if self.faults else end)) / 2
        baseline_until = halfway if self.baseline_until is None else self.baseline_until
        started = RunStarted(
            run=new_run_id(name),
            name=name,
            start=start,
            step_s=self.step_s,
            sources=(structs.replace(METRICS, metrics=self.declared), FAULTS),
            settings=Settings(baseline_until=baseline_until, calls=self.calls, roles=self.roles),
        )
        return Playable(started, lambda: self._events(started.run), self.notes)

    def _events(self, run: str) -> Iterator[SourceEvent]:
        width = len(str(len(self.faults)))
        for number, fault in enumerate(self.faults, 1):
            yield fault.event(run, f"{number:0{width}d}", "active")
            yield fault.event(run, f"{number:0{width}d}", "cleared")
        yield Progress(run=run, source=FAULTS.name, time=float(self.times[-1]), done=True)
        # Every row is split alike, so its frames share their names, which later stages then compare at once.
        rows = np.asarray(self.values, float)
        parts = list(Frame.split(run, METRICS.name, 0, self.series, Values(rows[0])))
        ends = list(accumulate(len(part.series) for part in parts))
        for time, values in zip(self.times.tolist(), rows, strict=True):
            for part, end in zip(parts, ends, strict=True):
                yield structs.replace(part, time=time, values=Values(values[end - len(part.series) : end]))


def check_shape(origin: str, rows: int, series: int) -> None:
    """Refuse a table that would be over the size limits, before its memory is allocated."""
    if series > MAX_SERIES:
        raise InputError(f"{origin}: has {series:,} series, over the limit of {MAX_SERIES:,}; export fewer")
    if rows * series > MAX_CELLS:
        raise InputError(
            f"{origin}: {rows:,} rows of {series:,} series are over the limit of {MAX_CELLS:,} cells; "
            "split it by time"
        )
