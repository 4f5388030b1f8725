"""A test for authors of producers: checks the rules that live runs rely on, without any test framework."""

import asyncio
import contextlib
import itertools
import time

from faultstream import codec
from faultstream.events import Frame, Gap, Progress, RuleReading, SourceEvent
from faultstream.producers.base import Producer, TickGrid
from faultstream.producers.load.series import SERIES
from faultstream.registry import require


async def check_producer(producer: Producer, *, step_s: float = 0.5, timeout_s: float = 30.0) -> None:
    """Run a producer against its system, twice, and raise `AssertionError` at the first broken rule."""
    tasks, source = asyncio.all_tasks(), producer.source
    try:
        async with asyncio.timeout(timeout_s):
            preview = await producer.check()
            # A resumed watch calls `events` again, with a later grid.
            runs = [await _three_ticks(producer, TickGrid(time.time(), step_s)) for _ in range(2)]
    except TimeoutError:
        raise AssertionError(f"it must report on every tick, but had not within {timeout_s:g} s") from None
    await asyncio.sleep(0)
    require(asyncio.all_tasks() <= tasks, "closing `events` must end every task that it started")

    written = producer.describe() + b"".join(map(codec.encode, itertools.chain(*runs))).decode()
    require(not producer.leaks_secret(written), "its events and its description must hold no secret")
    for events in runs if source.topic != "faults" else ():
        series = {name for event in events if isinstance(event, Frame) for name in event.series}
        require(series, "it must yield a frame with a series")
        if source.topic == "load":
            require(series >= set(SERIES), f"a source of load must report {', '.join(SERIES)}")
        else:
            require(preview and series & preview.values.keys(), "`check` must return a sample of its series")


async def _three_ticks(producer: Producer, grid: TickGrid) -> list[SourceEvent]:
    first, _, last = itertools.islice(grid.ticks(), 3)
    seen, reached = [], first - grid.step_s / 2
    async with contextlib.aclosing(producer.events("conformance", grid)) as events:
        async for event in events:
            seen.append(event)
            sender = event.run, event.source
            require(sender == ("conformance", producer.source.name), "events must name their run and source")
            if isinstance(event, Frame):
                require(event.time == grid.floor(event.time), "a frame's time must be a tick of the grid")
                require(event.time > reached, "frames must come in time order, each tick once")
                require(event.time <= time.time() + 0.05, "a frame must not come before its time")
                require(len(set(event.series)) == len(event.series), "a frame must name each series once")
                reached = event.time if event.part == event.parts - 1 else reached
            elif isinstance(event, Progress | RuleReading | Gap):
                reached = max(reached, event.end if isinstance(event, Gap) else event.time)
            if reached >= last:
                return seen
    raise AssertionError("`events` must go on until it is closed")
