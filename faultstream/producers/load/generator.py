"""The built-in load generator, which sends GET requests at a constant rate however slow the target is."""

import asyncio
import contextlib
import logging
import math
import os
import sys
import time
from collections.abc import AsyncGenerator, Sequence

import aiohttp
import msgspec

from faultstream.clients.http import Endpoint, ReplyTooLarge, Unavailable, split_url
from faultstream.errors import InputError
from faultstream.events import Frame, Progress, SourceEvent
from faultstream.producers.base import CHECK_TIMEOUT_S, Producer, TickGrid
from faultstream.producers.load.generator_loop import LoadPlan
from faultstream.producers.load.series import DEFAULT_TIMEOUT_S

log = logging.getLogger(__name__)

MAX_RATE = 5000
MAX_IN_FLIGHT = 10_000
"""This allows 333 requests a second that all hang for 30 s, and leaves local ports for other programs."""
RESTART_DELAY_S = 1.0

_REPORT = msgspec.json.Decoder(Frame | Progress)


class LoadGenerator(Producer):
    """Requests the URLs in turn, `rate` times a second in all, and reports on every tick.

    The load runs in a child process, so that a stall of this process does not count as the target's latency.
    """

    urls: Sequence[str]
    rate: float
    timeout_s: float = DEFAULT_TIMEOUT_S
    max_in_flight: int = MAX_IN_FLIGHT

    DEFAULT_NAME = "load"
    TOPIC = "load"

    def __post_init__(self) -> None:
        name = self.source.name
        if not self.urls:
            raise InputError(f"{name}: there is no URL to put load on")
        if not 0 < self.rate <= MAX_RATE:
            raise InputError(f"{name}: the rate must be above 0 and at most {MAX_RATE}; use wrk2 for more")
        if not 0 < self.timeout_s < math.inf:
            raise InputError(f"{name}: the timeout must be above 0 and finite")
        self._endpoints = [Endpoint(url) for url in dict.fromkeys(self.urls)]

    async def check(self) -> None:
        """Request each URL once."""
        timeout_s = max(CHECK_TIMEOUT_S, self.timeout_s)  # A trial request also has to connect.
        async with aiohttp.ClientSession() as session:
            problems = await asyncio.gather(*(_problem(each, session, timeout_s) for each in self._endpoints))
        if problem := next(filter(None, problems), None):
            raise InputError(problem)

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        name, last_reported = self.source.name, grid.floor(time.time())
        urls = [split_url(url).geturl() for url in self.urls]
        plan = LoadPlan(run, name, grid, urls, self.rate, self.timeout_s, self.max_in_flight)
        if last_reported >= next(grid.ticks()):
            yield Progress(run=run, source=name, time=last_reported)
        while True:
            loading = warned = False
            async with contextlib.aclosing(_reports(plan)) as reports:
                async for report in reports:
                    if loading and not warned and isinstance(report, Progress):
                        log.warning("%s: the generator fell behind, so some steps have no figures", name)
                        warned = True
                    loading |= isinstance(report, Frame)
                    if report.time > last_reported:
                        last_reported = report.time
                        yield report
            log.warning("%s: the generator's process ended; starting another", name)
            await asyncio.sleep(RESTART_DELAY_S)


async def _problem(endpoint: Endpoint, session: aiohttp.ClientSession, timeout_s: float) -> str | None:
    try:
        reply = await endpoint.request(session, accept="*/*", timeout_s=timeout_s, max_bytes=2**20)
    except ReplyTooLarge:
        return None
    except Unavailable as error:
        return f"{endpoint}: {error}"
    if reply.status >= 400:
        log.warning("%s answered a trial request with HTTP %d", endpoint, reply.status)
    return None


async def _reports(plan: LoadPlan) -> AsyncGenerator[Frame | Progress, None]:
    """Run the plan in a child process. The child exits when its input closes, so it cannot outlive us."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "faultstream.producers.load.generator_loop"),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        process_group=0,  # Shield the child from Ctrl-C, since a run needs load while it winds down.
    )
    assert child.stdin
    assert child.stdout
    try:
        child.stdin.write(msgspec.json.encode(plan) + b"\n")  # Arguments would expose URLs' passwords.
        async for line in child.stdout:
            yield _REPORT.decode(line)
    finally:
        child.stdin.close()
        if not child.stdout.at_eof():
            with contextlib.suppress(ProcessLookupError):
                child.kill()
        await child.communicate()
