"""Giving a plan to its holder, and following the fault to its end."""

import asyncio
import contextlib
import time

import msgspec

from faultstream.injectors.base import Report
from faultstream.injectors.local.children import PATIENCE_S, HolderPipes
from faultstream.injectors.local.plans import LANDING_S, Plan, StatusMessage, as_line
from faultstream.tasks import first_of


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
