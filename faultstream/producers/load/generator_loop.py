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
from dataclasses import dataclass, field

import aiohttp
import msgspec

from faultstream.events import Frame, Progress
from faultstream.producers.base import TickGrid, sleep_until
from faultstream.producers.load.series import QUANTILES, SLOW_AFTER_S, LoadTotals, Wait, age_at, quantiles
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


@dataclass
class StepTally:
    """The requests that ended since the last tick.

    Here ten requests a second are sent, and the target stopped answering three seconds ago:

    >>> ages_s = [tenths / 10 for tenths in range(30, 0, -1)]
    >>> load = StepTally().load(end=100, duration_s=1, rate=10, ages_s=ages_s)
    >>> load.latency_ms, load.overdue, load.waiting_since
    ({0.5: 1500.0, 0.9: 2700.0, 0.99: 3000.0}, True, 97.0)

    Four in ten of an earlier step's requests time out among this one's answers:

    >>> late = StepTally(responses=10, unanswered=4, waits=[Wait(30_000, cut_off=True)] * 4)
    >>> late.load(end=100, duration_s=1, rate=10, ages_s=[]).frame("run", "load", 100).values[2]
    0.4
    """

    responses: int = 0
    error_responses: int = 0
    unanswered: int = 0
    waits: list[Wait] = field(default_factory=list)
    whole: bool = True
    """Whether requests were sent at the planned rate for the whole step."""
    earlier_slowest_s: float = 0
    """The longest latency in the most recent step that had a response."""

    @property
    def slowest_s(self) -> float:
        answers_s = (wait.ms / 1000 for wait in self.waits if not wait.cut_off)
        return max(answers_s, default=self.earlier_slowest_s)

    def load(self, *, end: float, duration_s: float, rate: float, ages_s: Sequence[float]) -> LoadTotals:
        """Return the step's totals. `ages_s` are the ages of the requests still waiting, oldest first."""
        latency_ms, cut_off = quantiles(self.waits)
        pending = set()
        oldest_s = ages_s[0] if ages_s else 0
        # Waiting requests are ranked among all requests that were due since the oldest of them. If they were
        # ranked among one step's answers, the few that hang in each step would pile up and become the median.
        due = max(len(ages_s), round(rate * max(oldest_s, duration_s)))
        for quantile in QUANTILES:
            age_s = age_at(quantile, ages_s, due)
            if age_s > max(SLOW_AFTER_S, latency_ms.get(quantile, 0) / 1000):
                latency_ms[quantile] = 1000 * age_s
                pending.add(quantile)
        longest_s = max((wait.ms / 1000 for wait in self.waits), default=0)
        return LoadTotals(
            duration_s=duration_s,
            responses=self.responses,
            error_responses=self.error_responses,
            unanswered=self.unanswered,
            least_error_ratio=min(1, sum(wait.cut_off for wait in self.waits) / max(1, rate * duration_s)),
            latency_ms=latency_ms,
            lower_bounds=cut_off | pending,
            pending=pending - cut_off,
            overdue=oldest_s > max(SLOW_AFTER_S, 2 * self.slowest_s),
            waiting_since=end - oldest_s if ages_s else None,
            range_s=round(duration_s + longest_s, 3) if longest_s > SLOW_AFTER_S else None,
        )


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
