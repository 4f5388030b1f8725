"""The contract between a live run and whatever feeds it."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol, Self

from msgspec import structs

from faultstream.events import Frame, Source, SourceEvent

MAX_SERIES = 500_000
"""Of one source, be it a server or a file."""
MAX_NAME = 2**17
"""The characters of a series' name with its labels. The longest still fits in a broker's message."""
NAME_TOO_LONG = f"a series' name and labels are over the limit of {MAX_NAME:,} characters"


@dataclass(frozen=True)
class TickGrid:
    """The times that a run's sources report on: every multiple of the step from `start`.

    Because the grid is absolute, sources line up and a restarted producer needs no memory.

    >>> list(itertools.islice(TickGrid(start=101, step_s=5).ticks(), 3))
    [105.0, 110.0, 115.0]
    """

    start: float
    step_s: float

    def ticks(self) -> Iterator[float]:
        first = math.ceil(round(self.start / self.step_s, 6))
        return (self._tick(index) for index in itertools.count(first))

    def floor(self, moment: float) -> float:
        """The last tick at or before a moment."""
        return self._tick(math.floor(round(moment / self.step_s, 6)))

    def _tick(self, index: int) -> float:
        return round(float(index * self.step_s), 6)


class AtLeast(float):
    """A value that is only a lower bound."""


@dataclass
class Sample:
    """What a source knows of one tick. See `Frame` for the fields."""

    values: dict[str, float] = field(default_factory=dict)
    ranges_s: dict[str, float] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable["Sample"]) -> Self:
        whole = cls()
        for part in parts:
            whole.values |= part.values
            whole.optional += part.optional
            for metric, range_s in part.ranges_s.items():
                whole.ranges_s[metric] = max(range_s, whole.ranges_s.get(metric, 0))
        return whole

    def frames(self, run: str, source: str, time: float) -> Iterator[Frame]:
        """
        >>> [frame] = Sample({"a": math.inf, "b": AtLeast(2), "c": math.nan}).frames("run", "scrape", 5)
        >>> frame.values, frame.infinite, frame.at_least
        ([None, 2.0, None], {'a': 1}, ('b',))
        """
        known, series = self.values, sorted(self.values)
        marked = {name for name, value in known.items() if math.isinf(value) or isinstance(value, AtLeast)}
        values = [float(value) if math.isfinite(value) else None for value in map(known.__getitem__, series)]
        for frame in Frame.split(run, source, time, series, values, names_each=2 if marked else 1):
            own = sorted(marked.intersection(frame.series))
            yield structs.replace(
                frame,
                at_least=tuple(name for name in own if math.isfinite(known[name])),
                infinite={name: 1 if known[name] > 0 else -1 for name in own if math.isinf(known[name])},
                ranges_s={} if frame.part else self.ranges_s,
                optional=() if frame.part else tuple(self.optional),
            )


class Producer(Protocol):
    @property
    def source(self) -> Source: ...

    async def check(self) -> None:
        """Raise `InputError` within seconds if the producer cannot work as it is set up."""

    def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        """Yield events in time order until cancelled, and release everything then.

        Yield each tick's frames, or a `Progress` for a tick that there is nothing to say about. During
        an outage, log it, yield nothing and keep trying: the run decides when to give a range up.
        """


async def sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0.0, moment - time.time()))
