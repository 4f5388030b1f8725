"""Keeps track of the writes that are delivered after their senders have had an answer."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

DELIVERY_GRACE_S = 5
"""How long the end of a run waits for its delayed writes to land."""


@dataclass(eq=False)
class LateDelivery:
    """The delivery of a write whose sender has had its answer already."""

    loop: asyncio.AbstractEventLoop | None
    """The event loop that delivers the write, or None if a thread of its own does."""
    thread: int = field(default_factory=threading.get_ident)
    """The sender's thread."""
    task: asyncio.Task[Any] | None = None
    ended: Future[None] = field(default_factory=Future)
    after_s: float | None = None
    """How long after its arrival the write was sent on."""

    def abandon(self) -> None:
        """Stop a delivery that is under way. Only a task can be stopped."""
        if self.task and self.loop is running_loop():
            self.task.cancel()
        elif self.task and self.loop:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self.task.cancel)


async def until_ended(deliveries: Sequence[LateDelivery]) -> None:
    if deliveries:
        await asyncio.wait([asyncio.wrap_future(late.ended) for late in deliveries], timeout=DELIVERY_GRACE_S)


def block_until_ended(deliveries: Sequence[LateDelivery]) -> None:
    """Wait for the deliveries, except those that need the event loop that this call is blocking."""
    here = running_loop()
    for loop in {late.loop for late in deliveries if late.loop and late.thread == threading.get_ident()}:
        if not (here or loop.is_running() or loop.is_closed()):  # This thread has paused the loop.
            loop.run_until_complete(until_ended([late for late in deliveries if late.loop is loop]))
    going = [
        late for late in deliveries if not late.loop or (late.loop.is_running() and late.loop is not here)
    ]
    concurrent.futures.wait([late.ended for late in going], timeout=DELIVERY_GRACE_S)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
