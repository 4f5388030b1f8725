"""Starting a holder, the child process that keeps a fault in place, and following its status messages."""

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

HOLDER_TIMEOUT_S = 5.0
"""How long a holder may take to answer or to exit before it is taken to hang."""


@dataclass(frozen=True)
class HolderPipes:
    """Lines of JSON from and to a holder. It ends its fault when `commands` closes, as when we die."""

    statuses: asyncio.StreamReader
    commands: asyncio.StreamWriter


@contextlib.asynccontextmanager
async def open_child(module: str, *arguments: str) -> AsyncIterator[HolderPipes]:
    """Run a module of this package as a holder, for the length of a block."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # The child must import the same code as this process, wherever that was found.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # A process group of its own keeps the terminal's Ctrl-C and Ctrl-Z away. A new session would too, but
        # its workers could then not join the target's group.
        process_group=0,
    )
    assert child.stdout is not None
    assert child.stdin is not None
    try:
        yield HolderPipes(child.stdout, child.stdin)
    finally:
        child.stdin.close()
        try:
            async with asyncio.timeout(HOLDER_TIMEOUT_S):
                await child.wait()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()


class HolderMonitor:
    """Reports a holder's status messages, and supplies the final one if the holder dies or hangs."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._last: StatusMessage | None = None

    @property
    def has_ended(self) -> bool:
        return self._last is not None and self._last.state != "active"

    async def follow(self, plan: Plan, pipes: HolderPipes, stop: asyncio.Event) -> None:
        """Send the plan, and listen until the fault ends, is stopped or is overdue."""
        pipes.commands.write(as_line(plan))
        overdue_s = LANDING_S + plan.duration_s + HOLDER_TIMEOUT_S
        try:
            await first_of(self._read_statuses(pipes), stop.wait(), asyncio.sleep(overdue_s))
        finally:
            with contextlib.suppress(OSError):
                pipes.commands.write_eof()
                async with asyncio.timeout(HOLDER_TIMEOUT_S):
                    await self._read_statuses(pipes)

    def conclude(self) -> None:
        """Report the end if the holder did not. Call this only once the fault is known to be gone."""
        if not self.has_ended:
            detail = "the process that held it ended or hung"
            self._report("cleared" if self._last else "failed", time.time(), detail)

    async def _read_statuses(self, pipes: HolderPipes) -> None:
        with contextlib.suppress(ConnectionError):
            while not self.has_ended and (line := await pipes.statuses.readline()):
                self._last = status = msgspec.json.decode(line, type=StatusMessage)
                self._report(status.state, status.time, status.detail)
