"""Live load from wrk or wrk2."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from pathlib import Path

from faultstream.documents import read_text
from faultstream.errors import InputError
from faultstream.events import Source, SourceEvent
from faultstream.producers.base import TickGrid, sleep_until
from faultstream.producers.load.series import DEFAULT_TIMEOUT_S
from faultstream.producers.load.wrk.account import Accountant
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import TroubleLog, UnreachableError
from faultstream.producers.load.wrk.process import check_program, run_slice
from faultstream.producers.load.wrk.silence import stalls_on_silence
from faultstream.producers.load.wrk.slices import Framer, Slice, plan_slices, shorten

log = logging.getLogger(__name__)


async def sliced_events(
    run: str,
    source: Source,
    grid: TickGrid,
    duration_s: float,
    run_plan: Callable[[Iterable[tuple[int, int]]], AsyncGenerator[Slice, None]],
) -> AsyncGenerator[SourceEvent, None]:
    """Plan the slices that are still to come, have them run, and yield an event for every tick."""
    now, end = time.time(), grid.start + duration_s
    framer = Framer(run, source.name, grid, end)
    for event in framer.advance(now):
        yield event
    plan = plan_slices(grid, math.ceil(max(now, grid.start)), end)
    async with contextlib.aclosing(run_plan(plan)) as slices:
        async for piece in slices:
            for event in framer.add(piece):
                await sleep_until(event.time)  # wrk2 can have all its answers before its second is over.
                yield event
    while True:
        await sleep_until(framer.next_tick)
        for event in framer.advance(framer.next_tick):
            yield event


class WrkProducer:
    """Loads a URL, from the grid's start for `duration_s` or without end, and reports on every tick."""

    def __init__(
        self,
        url: str,
        *,
        program: str = "wrk",
        rate: float | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        connections: int | None = None,
        threads: int = 2,
        script: Path | str | None = None,
        duration_s: float | None = None,
        name: str = "load",
    ) -> None:
        self.source = Source(name, "load")
        self._command = WrkCommand(
            url=url,
            program=program,
            rate=rate,
            timeout_s=timeout_s,
            connections=connections,
            threads=threads,
            script=Path(script) if script else None,
        )
        self._duration_s = math.inf if duration_s is None else duration_s
        self._trouble = TroubleLog(self._command)

    async def check(self) -> None:
        """Check the settings, then try the workload for a second on one connection."""
        command = self._command
        command.validate()
        if command.script:
            read_text(command.script)
        await check_program(command)
        trial = dataclasses.replace(command, connections=1, rate=command.rate and 1, timeout_s=0)
        try:
            report = (await run_slice(trial, 1)).printed
        except UnreachableError as error:
            raise InputError(f"{command.target}: cannot be reached: {error}") from error
        if report.socket_errors and not report.requests:
            raise InputError(f"{command.target}: drops every request; check the port, and http against https")
        if not report.requests:
            log.warning("%s took a connection but did not answer within a second", command.target)
        elif report.non_2xx == report.requests:
            log.warning("%s answered every trial request with a status of 400 or more", command.target)
        if report.requests and command.rate and await stalls_on_silence(command):
            log.warning("%s stalls on open but silent connections, so each slice opens one", command.target)
            self._command = dataclasses.replace(command, connections=1)

    def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        return sliced_events(run, self.source, grid, self._duration_s, self._slices)

    async def _slices(self, plan: Iterable[tuple[int, int]]) -> AsyncGenerator[Slice, None]:
        """Run the plan, and yield its slices in order.

        Each span starts by the clock, so neither a wrk that ends late nor a slow reader pauses the load.
        """
        started: asyncio.Queue[asyncio.Task[list[Slice]] | None] = asyncio.Queue()
        running: set[asyncio.Task[object]] = set()
        accountant = Accountant(self._command)

        async def start_each() -> None:
            for start, end in shorten(plan, self._command.slice_s):
                await sleep_until(start)
                task = asyncio.create_task(self._fill(start, end, accountant))
                running.add(task)
                task.add_done_callback(running.discard)
                started.put_nowait(task)
            started.put_nowait(None)

        running.add(asyncio.create_task(start_each()))
        try:
            while span := await started.get():
                # Shielded, so that it is cancelled only once and gets to wait for its process.
                for piece in await asyncio.shield(span):
                    yield piece
        finally:
            for task in running:
                task.cancel()
            await asyncio.wait(running)

    async def _fill(self, start: int, end: int, accountant: Accountant) -> list[Slice]:
        """Load the target over one span. While it is unreachable, try again once a second."""
        slices = []
        # A late start, as after a suspend, shortens the slice and leaves its end on the grid.
        while (start := max(start, round(time.time()))) < end:
            try:
                report = await run_slice(self._command, end - start)
            except UnreachableError as error:
                self._trouble.note(f"{self._command.target}: cannot be reached: {error}")
                retry = min(end, max(start + 1, round(time.time())))
                slices.append(accountant.unreachable(start, retry, error.waited_s))
                await sleep_until(start := retry)
            except InputError as error:
                self._trouble.note(str(error))
                await sleep_until(end)
            else:
                self._trouble.note(None)
                return [*slices, accountant.reported(start, end, report)]
        return [*slices, Slice(end, end)]
