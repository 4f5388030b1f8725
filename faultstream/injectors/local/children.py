"""Starting and ending the processes that hold faults for us."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec

from faultstream.injectors.base import Report
from faultstream.injectors.local.plans import LANDING_S, Plan, StatusMessage, as_line
from faultstream.tasks import first_of

PATIENCE_S = 5.0


@dataclass(frozen=True)
class HolderPipes:
    """Lines to and from a holder, which lets go when `orders` closes, as it does when we die."""

    news: asyncio.StreamReader
    orders: asyncio.StreamWriter


@contextlib.asynccontextmanager
async def open_child(module: str, *arguments: str) -> AsyncIterator[HolderPipes]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # It must import the very code that we run, however that was found.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # A group of its own is out of reach of the terminal's Ctrl-C and Ctrl-Z. A session of its own
        # would be too, but would keep its workers out of the target's group.
        process_group=0,
    )
    assert child.stdout is not None
    assert child.stdin is not None
    try:
        yield HolderPipes(child.stdout, child.stdin)
    finally:
        child.stdin.close()
        try:
            async with asyncio.timeout(PATIENCE_S):
                await child.wait()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()


class Follower:
    """Passes a holder's news on, and makes up for the last of it if the holder dies or hangs."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._last: StatusMessage | None = None

    @property
    def saw_the_end(self) -> bool:
        return self._last is not None and self._last.state != "active"

    async def follow(self, plan: Plan, channel: HolderPipes, stop: asyncio.Event) -> None:
        channel.orders.write(as_line(plan))
        overdue_s = LANDING_S + plan.duration_s + PATIENCE_S
        try:
            await first_of(self._listen(channel), stop.wait(), asyncio.sleep(overdue_s))
        finally:
            with contextlib.suppress(OSError):
                channel.orders.write_eof()
                async with asyncio.timeout(PATIENCE_S):
                    await self._listen(channel)

    def conclude(self) -> None:
        """Call once the fault is known to be gone."""
        if not self.saw_the_end:
            detail = "the process that held it ended or hung"
            self._report("cleared" if self._last else "failed", time.time(), detail)

    async def _listen(self, channel: HolderPipes) -> None:
        with contextlib.suppress(ConnectionError):
            while not self.saw_the_end and (line := await channel.news.readline()):
                self._last = news = msgspec.json.decode(line, type=StatusMessage)
                self._report(news.state, news.time, news.detail)
