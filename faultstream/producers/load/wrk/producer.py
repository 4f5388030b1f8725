"""Load from wrk or wrk2. They report only as they exit, so they are run again and again in short slices."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path

from faultstream.documents import read_text
from faultstream.errors import InputError
from faultstream.events import SourceEvent
from faultstream.producers.base import Producer, TickGrid, sleep_until
from faultstream.producers.load.series import DEFAULT_TIMEOUT_S
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import SliceBuilder, UnreachableError
from faultstream.producers.load.wrk.process import check_program, run_slice, stalls_on_idle_connections
from faultstream.producers.load.wrk.slices import Framer, Slice, plan_slices

log = logging.getLogger(__name__)


class SlicedWrk(Producer, kw_only=True):
    """The parameters and the reporting that wrk on this machine and wrk in a Kubernetes Job share."""

    program: str = "wrk"
    rate: float | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    connections: int | None = None
    threads: int = 2
    script: str | None = None
    duration_s: float = math.inf
    """How long the load lasts, from the start of the grid."""

    DEFAULT_NAME = "load"
    TOPIC = "load"

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        now, end = time.time(), grid.start + self.duration_s
        framer = Framer(run, self.source.name, grid, end)
        for event in framer.advance(now):
            yield event
        async with contextlib.aclosing(self._slices(grid, math.ceil(max(now, grid.start)), end)) as slices:
            async for piece in slices:
                for event in framer.add(piece):
                    await sleep_until(event.time)  # wrk2 can have all its answers before its second is over.
                    yield event
        while True:
            await sleep_until(framer.next_tick)
            for event in framer.advance(framer.next_tick):
                yield event

    def _slices(self, grid: TickGrid, start: int, end: float) -> AsyncGenerator[Slice, None]:
        """Run wrk from `start` until `end`, and yield the results in order."""
        raise NotImplementedError

    def _command_for(self, url: str, env: Mapping[str, str] = {}) -> WrkCommand:
        same = {key: getattr(self, key) for key in ("program", "rate", "timeout_s", "connections", "threads")}
        return WrkCommand(url=url, script=Path(self.script) if self.script else None, env=env, **same)


class WrkProducer(SlicedWrk):
    """Puts load on a URL from this machine, and reports on every tick."""

    url: str

    def __post_init__(self) -> None:
        self._command = self._command_for(self.url)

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
        if report.requests and command.rate and await stalls_on_idle_connections(command):
            log.warning("%s stalls on open but silent connections, so each slice opens one", command.target)
            self._command = dataclasses.replace(command, connections=1)

    async def _slices(self, grid: TickGrid, start: int, end: float) -> AsyncGenerator[Slice, None]:
        # Each span starts by the clock, so neither a wrk that ends late nor a slow reader pauses the load.
        started: asyncio.Queue[asyncio.Task[list[Slice]] | None] = asyncio.Queue()
        running: set[asyncio.Task[object]] = set()
        builder = SliceBuilder(self._command)

        async def start_each() -> None:
            for since, until in plan_slices(grid, start, end, self._command.slice_s):
                await sleep_until(since)
                task = asyncio.create_task(self._run_span(since, until, builder))
                running.add(task)
                task.add_done_callback(running.discard)
                started.put_nowait(task)
            started.put_nowait(None)

        running.add(asyncio.create_task(start_each()))
        try:
            while span := await started.get():
                # The task is shielded, so that it is cancelled only once and can wait for its process.
                for piece in await asyncio.shield(span):
                    yield piece
        finally:
            for task in running:
                task.cancel()
            await asyncio.wait(running)

    async def _run_span(self, start: int, end: int, builder: SliceBuilder) -> list[Slice]:
        """Load the target over one span. While it is unreachable, try again once a second."""
        slices = []
        # A late start, as after a suspend, shortens the slice and leaves its end on the grid.
        while (start := max(start, round(time.time()))) < end:
            try:
                report = await run_slice(self._command, end - start)
            except UnreachableError as error:
                retry = min(end, max(start + 1, round(time.time())))
                slices.append(builder.unreachable(start, retry, error))
                await sleep_until(start := retry)
            except InputError as error:
                builder.note_problem(str(error))
                await sleep_until(end)
            else:
                return [*slices, builder.reported(start, end, report)]
        return [*slices, Slice(end, end)]
