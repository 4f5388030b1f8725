"""Defines what a front end must provide for faults to act on one of its calls."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from faultstream.agent.calls import Change, NoEffect
from faultstream.agent.edits import Edit
from faultstream.agent.history import Snapshot
from faultstream.agent.records import was_read

Reply = TypeVar("Reply")

_detached: set[asyncio.Task[None]] = set()
"""An event loop keeps only weak references to its tasks."""


class Channel(Protocol[Reply]):
    """Sends one call to the real tool or service (the upstream). Edits and snapshots may raise `NoEffect`."""

    is_repeatable: bool = True

    async def deliver(self) -> Reply: ...

    def status(self, reply: Reply) -> int: ...

    def confirm(self, reply: Reply) -> None:
        """Raise `NoEffect` if the upstream has not done its work yet, as when the reply is a generator."""
        return

    def confirm_read(self, reply: Reply) -> None:
        """Raise `NoEffect` if the request was turned away before the upstream could read its values."""
        if not was_read(status := self.status(reply)):
            raise NoEffect(f"the upstream answered {status}")

    def edit_request(self, edit: Edit) -> list[Change]:
        """Change what `deliver` sends, and return the changes."""

    async def edit_reply(self, reply: Reply, edit: Edit) -> tuple[Reply, list[Change]]: ...

    async def snapshot(self, reply: Reply) -> Snapshot: ...

    def restore(self, reply: Reply, snapshot: Snapshot) -> Reply: ...

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` while the sender goes on, on the running event loop or else on a daemon thread.

        The channel must stay usable until the work ends.
        """
        task = asyncio.create_task(work)
        _detached.add(task)
        task.add_done_callback(_detached.discard)

    async def wait(self, seconds: float | None, lifted: Future[None]) -> None:
        await asyncio.wait([asyncio.wrap_future(lifted)], timeout=seconds)


def was_sent(error: ConnectionError) -> bool:
    """Return whether the request had gone out when `deliver` raised this error."""
    return getattr(error, "was_sent", False)
