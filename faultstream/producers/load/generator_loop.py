"""The load generator's child process: reads a `LoadPlan`, sends requests and prints JSON for each step."""

import asyncio
import contextlib
import gc
import itertools
import os
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
import msgspec

from faultstream.events import Frame, Progress
from faultstream.producers.base import TickGrid, sleep_until
from faultstream.producers.load.series import SLOW_AFTER_S, LoadTotals, Wait
from faultstream.producers.load.tally import StepTally
from faultstream.tasks import first_of

MAX_LAG_S = 0.5
"""A longer lag means that this process itself stalled, so the step's figures do not describe the target."""

_RESERVED_FDS = 64
_KEEP_IDLE_S = 1.5
"""This is below servers' keep-alive (2 s in gunicorn), so no request uses a connection as it closes."""


@dataclass(frozen=True)
class LoadPlan:
    """All that the child process needs: the URLs to request in turn, how fast, and how to report."""

    run: str
    source: str
    grid: TickGrid
    urls: Sequence[str]
    rate: float
    timeout_s: float
    max_in_flight: int
    """Further requests wait for a connection, and that wait is part of their latency."""


class OpenLoop:
    """Sends requests by the clock without waiting for answers, so a stall delays every request due in it."""

    def __init__(self, plan: LoadPlan, session: aiohttp.ClientSession) -> None:
        self._plan = plan
        self._session = session
        self._clock = asyncio.get_running_loop().time
        self._connections = asyncio.Semaphore(_allow_connections(plan.max_in_flight))
        self._waiting: dict[float, asyncio.Task[None]] = {}
        """The unfinished requests, keyed by the time when each was due, oldest first."""
        self._step = StepTally(whole=False)

    def end_step(self, tick: float) -> LoadTotals | None:
        """Return the step's totals, or None if the load was not kept up throughout."""
        step, now = self._step, self._clock()
        self._step = StepTally(earlier_slowest_s=step.slowest_s)
        if not step.whole:
            return None
        ages_s = [now - due for due in self._waiting]
        return step.load(end=tick, duration_s=self._plan.grid.step_s, rate=self._plan.rate, ages_s=ages_s)

    async def send(self) -> None:
        interval_s = 1 / self._plan.rate
        due = self._next_slot(interval_s)
        for url in itertools.cycle(self._plan.urls):
            await asyncio.sleep(due - self._clock())
            if self._clock() - due > MAX_LAG_S:
                self._step.whole = False
                due = self._next_slot(interval_s)  # Catching up would hit the target with a burst.
                continue
            self._waiting[due] = asyncio.create_task(self._request(url, due))
            due += interval_s

    def _next_slot(self, interval_s: float) -> float:
        """Return the next send time, halfway between multiples of the interval so as not to race a tick."""
        return self._clock() + (interval_s / 2 - time.time()) % interval_s

    async def _request(self, url: str, due: float) -> None:
        try:
            async with (
                asyncio.timeout_at(due + self._plan.timeout_s),
                self._connections,
                self._session.get(url, allow_redirects=False) as response,
            ):
                async for _ in response.content.iter_any():
                    pass
        except (TimeoutError, aiohttp.ClientError, OSError) as error:
            self._step.unanswered += 1
            # A quick refusal is left out, since it would lower the latency. A reset after a long wait counts.
            waited_s = self._clock() - due
            if isinstance(error, TimeoutError) or waited_s > max(SLOW_AFTER_S, self._step.earlier_slowest_s):
                self._step.waits.append(Wait(1000 * waited_s, cut_off=True))
        else:
            self._step.responses += 1
            self._step.error_responses += response.status >= 400
            self._step.waits.append(Wait(1000 * (self._clock() - due)))
        finally:
            del self._waiting[due]


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Stop aiohttp from retrying a reset GET, which would make 10% of resets show as 1% of errors."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


async def _report(plan: LoadPlan, loop: OpenLoop) -> None:
    grid, tick = plan.grid, plan.grid.floor(time.time())
    while True:
        tick = grid.tick_after(tick)
        await sleep_until(tick)
        load = loop.end_step(tick)
        late = time.time() - tick > min(MAX_LAG_S, grid.step_s / 2)
        if late:
            # The next step has lost its beginning, so it is skipped too.
            tick = grid.floor(time.time() + grid.step_s)
            await sleep_until(tick)
            loop.end_step(tick)
        report: Frame | Progress = Progress(run=plan.run, source=plan.source, time=tick)
        if load and not late:
            report = load.frame(plan.run, plan.source, tick)
        os.write(sys.stdout.fileno(), msgspec.json.encode(report) + b"\n")


async def _generate_load(plan: LoadPlan) -> None:
    await sleep_until(plan.grid.start)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_IDLE_S),
        middlewares=[_without_retry],
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "faultstream"},
        auto_decompress=False,
    ) as session:
        loop = OpenLoop(plan, session)
        await first_of(loop.send(), _report(plan, loop))


async def _until_parent_ends(plan: LoadPlan) -> None:
    ended = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
    with contextlib.suppress(BrokenPipeError):
        await first_of(_generate_load(plan), ended.wait())


def _allow_connections(count: int) -> int:
    """Raise the limit on open files, which starts at 256 on macOS, and return how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + _RESERVED_FDS if hard == resource.RLIM_INFINITY else min(count + _RESERVED_FDS, hard)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return max(1, min(count, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _RESERVED_FDS))


if __name__ == "__main__" and (line := sys.stdin.buffer.readline()):
    given = msgspec.json.decode(line, type=LoadPlan)
    gc.freeze()  # A garbage collection of all that was imported would be measured as latency.
    asyncio.run(_until_parent_ends(given))
