"""Runs one call to a Python tool through the fault engine, whether the caller blocks or awaits."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import copy
import inspect
import itertools
import threading
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from faultstream.agent.calls import Change, tool_call
from faultstream.agent.edits import Edit, edit_value, with_older_payload
from faultstream.agent.effects import REFUSED, RESET, TIMED_OUT, Channel, NoEffect, SyntheticReply, run_call
from faultstream.agent.engine import running_loop
from faultstream.agent.history import Snapshot
from faultstream.agent.tools.arguments import Arguments, canonical_bytes
from faultstream.agent.tools.classes import is_a
from faultstream.agent.tools.results import Results, is_lazy, reports_failure
from faultstream.agent.tools.route import Route

T = TypeVar("T")

_ERRORS = {REFUSED: ConnectionRefusedError, RESET: ConnectionResetError, TIMED_OUT: TimeoutError}
_PAUSES = ("langgraph.GraphBubbleUp", "pydantic_ai.ApprovalRequired", "pydantic_ai.CallDeferred")
"""Exceptions by which a tool hands control to its framework. They are neither results nor failures."""
_UNDELIVERED = (
    "builtins.ConnectionRefusedError",
    "builtins.BrokenPipeError",
    "queue.Full",
    "asyncio.QueueFull",
    "httpx.ConnectError",
    "requests.ConnectionError",
    "aiohttp.ClientConnectorError",
)
"""Exceptions that come from the way to a receiver. Any other may be the receiver's own."""
_MAX_ITEMS = 10_000
"""How much of a delayed generator's output is read, since a generator may never end."""


@dataclass(frozen=True)
class Outcome:
    """How a call ended. A framework's adapter may return one in place of a result, to say more about it."""

    value: Any = None
    error: Exception | None = None
    is_failure: bool = False
    """The value reports an error, so it is not data."""
    is_paused: bool = False
    """The tool is waiting for an approval, and will be called again."""
    is_injected: bool = False
    """A fault answered in place of the tool."""

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class ToolChannel(Channel[Outcome]):
    """Calls a function, and awaits its result if that is awaitable.

    Await `run`, or call `run_blocking`. The second blocks through delays and needs no event loop, unless it
    turns out that the caller is going to await the result.
    """

    def __init__(
        self, route: Route, function: Callable[..., Any], arguments: Arguments, results: Results | None = None
    ) -> None:
        self.is_repeatable = arguments.is_repeatable()
        self.returned: type | None = None
        """The type of what the function returned, before it was awaited."""
        self._route, self._function, self._arguments = route, function, arguments
        self._results = results or Results()
        self._is_on_loop = True
        self._caller_awaits: Callable[[], bool] = lambda: False
        self._was_delivered = False
        self._detached: list[Coroutine[Any, Any, None]] = []

    async def run(self) -> Outcome:
        route = self._route
        body = self._arguments.identity(is_message=route.to == "agent")
        call = tool_call(
            route.service, route.name, body, read=bool(route.read), sender=route.sender, to=route.to
        )
        answer = await run_call(route.engine, call, self)
        if not isinstance(answer, SyntheticReply):
            return answer
        await self._join_loop_if_awaited()
        for work in self._detached:
            self._start(work)
        if answer.is_error:
            return Outcome(error=_error_for(answer), is_injected=True)
        return Outcome(self._results.empty, is_injected=True)

    def run_blocking(self, caller_awaits: Callable[[], bool] = lambda: False) -> Outcome | Awaitable[Outcome]:
        """Run the call at once. `caller_awaits` is asked when a fault answers without calling the tool."""
        self._is_on_loop, self._caller_awaits = False, caller_awaits
        return _run_until_suspended(self.run())

    async def deliver(self) -> Outcome:
        is_first, self._was_delivered = not self._was_delivered, True
        try:
            result = self._function(*self._arguments.args, **self._arguments.kwargs)
            self.returned = type(result)
            if self._is_to_be_awaited(result):
                await self._join_loop()
                result = await result
            if self._detached:  # The caller has had its answer, so nothing else will run a generator.
                result = await self._read_to_end(result)
        except Exception as error:  # If raised from this coroutine, StopIteration would become RuntimeError.
            if is_first and is_a(error, *_PAUSES):
                raise
            return Outcome(error=error, is_failure=True)
        return result if isinstance(result, Outcome) else Outcome(result, is_failure=reports_failure(result))

    def status(self, reply: Outcome) -> int:
        return 500 if reply.is_failure else 200

    def confirm(self, reply: Outcome) -> None:
        if is_lazy(reply.value):
            raise NoEffect("the tool does its work only as its result is read")
        if reply.is_paused or is_a(reply.error, "pydantic_ai.ModelRetry"):
            raise NoEffect("the tool handed control to its framework")

    def confirm_read(self, reply: Outcome) -> None:
        if reply.is_paused:
            raise NoEffect("the tool handed control to its framework")
        if is_a(reply.error, *_UNDELIVERED):
            raise NoEffect(f"it could not be delivered: {type(reply.error).__name__}")

    def edit_request(self, edit: Edit) -> list[Change]:
        return self._arguments.edit(edit, is_message=self._route.to == "agent")

    async def edit_reply(self, reply: Outcome, edit: Edit) -> tuple[Outcome, list[Change]]:
        shown, changes = edit_value(self._results.shown(reply.value), edit)
        return Outcome(self._results.showing(reply.value, shown)), changes

    async def snapshot(self, reply: Outcome) -> Snapshot:
        shown = self._results.shown(reply.value)
        try:
            return Snapshot(canonical_bytes(shown, with_attributes=True), copy.deepcopy(shown))
        except Exception:  # Copying runs the user's code, which may raise anything.
            raise NoEffect("the result cannot be copied") from None

    def restore(self, reply: Outcome, snapshot: Snapshot) -> Outcome:
        older = with_older_payload(self._results.shown(reply.value), copy.deepcopy(snapshot.value))
        return Outcome(self._results.showing(reply.value, older))

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        if self._route.to == "agent":
            self._arguments.copy_message()
        self._detached.append(work)  # Which thread or loop must run it is known only once we have answered.

    async def wait(self, seconds: float | None, lifted: concurrent.futures.Future[None]) -> None:
        await self._join_loop_if_awaited()
        if self._is_on_loop:
            await super().wait(seconds, lifted)
        else:
            concurrent.futures.wait([lifted], timeout=seconds)

    def _is_to_be_awaited(self, result: object) -> bool:
        if not inspect.isawaitable(result):
            return False
        # An HTTP client's request may be meant for `async with`, which an awaitable of ours would not suit.
        is_block = isinstance(result, contextlib.AbstractAsyncContextManager)
        return not is_block or self._is_on_loop or self._caller_awaits()

    async def _read_to_end(self, result: Any) -> Any:
        if isinstance(result, AsyncIterator):
            await self._join_loop()
            with contextlib.suppress(StopAsyncIteration):
                for _ in range(_MAX_ITEMS):
                    await anext(result)
            return None
        return list(itertools.islice(result, _MAX_ITEMS)) if isinstance(result, Iterator) else result

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work on the sender's event loop, whose queues are not thread-safe, or else on a thread."""
        if running_loop():
            self._is_on_loop = True
            super().detach(work)
        else:
            self._caller_awaits = lambda: False
            in_context = contextvars.copy_context().run
            threading.Thread(target=in_context, args=(_run_to_end, work), daemon=True).start()

    async def _join_loop_if_awaited(self) -> None:
        if not self._is_on_loop and self.returned is None and self._caller_awaits():
            await self._join_loop()

    async def _join_loop(self) -> None:
        """Make `run_blocking` return an awaitable, and go on when its caller awaits that."""
        if not self._is_on_loop:
            self._is_on_loop = True
            await asyncio.sleep(0)


def _error_for(reply: SyntheticReply) -> Exception:
    """Build an exception of a built-in type, since the name of a class of ours would reveal the fault."""
    error = _ERRORS.get(reply, RuntimeError)(reply.text)
    if reply.retry_after_s is not None:
        vars(error)["retry_after_s"] = reply.retry_after_s
    return error


def _run_until_suspended(coroutine: Coroutine[Any, Any, T]) -> T | Awaitable[T]:
    """Return a coroutine's result if it never suspends, and otherwise an awaitable for the rest of it."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    return _rest_of(coroutine)


@types.coroutine
def _rest_of(coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    return (yield from coroutine.__await__())  # `await` refuses a coroutine that has been started.


def _run_to_end(work: Coroutine[Any, Any, None]) -> None:
    async def finish(rest: Awaitable[None]) -> None:
        await rest

    if (rest := _run_until_suspended(work)) is not None:
        asyncio.run(finish(rest))
