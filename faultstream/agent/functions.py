"""Python functions as tools under faults."""

import concurrent.futures
import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import msgspec

from faultstream.agent.calls import tool_call
from faultstream.agent.edits import Edit
from faultstream.agent.effects import REFUSED, RESET, TIMED_OUT, Channel, NoEffect, Substitute, carry_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.tool_results import edit_value

T = TypeVar("T")
Function = Callable[..., Any]

_ERRORS = {REFUSED: ConnectionRefusedError, RESET: ConnectionResetError, TIMED_OUT: TimeoutError}
_PLUMBING = ("self", "callbacks", "run_manager", "runtime", "tool_call_id")
"""Parameters that a framework fills in anew for each call. They would make a retry look like a new call."""


def under_faults(
    function: Function,
    engine: FaultEngine,
    *,
    service: str,
    name: str,
    read: bool,
    has_artifact: bool = False,
) -> Function:
    """Return a function with the same signature, whose calls go through the engine.

    With `has_artifact` it returns a pair, of which the agent sees only the first.
    """
    if inspect.isasyncgenfunction(function):
        raise TypeError(f"{name}: is an async generator; decorate a function that returns its result")
    signature = inspect.signature(function)

    async def carry(channel: _FunctionChannel) -> _Outcome:
        call = tool_call(service, name, _canonical(channel.arguments()), read=read)
        answer = await carry_call(engine, call, channel)
        if not isinstance(answer, Substitute):
            return answer
        if answer.is_error:
            return _Outcome(error=_ERRORS.get(answer, RuntimeError)(answer.text))
        return _Outcome((None, None) if has_artifact else None)

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        channel = _FunctionChannel(function, signature.bind(*args, **kwargs), has_artifact)
        return (await carry(channel)).result()

    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        channel = _BlockingChannel(function, signature.bind(*args, **kwargs), has_artifact)
        return _run_through(carry(channel)).result()

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return awaiting if is_async else blocking


@dataclass
class _Outcome:
    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class _FunctionChannel(Channel[_Outcome]):
    def __init__(self, function: Function, bound: inspect.BoundArguments, has_artifact: bool) -> None:
        self._function, self._bound, self._has_artifact = function, bound, has_artifact

    def arguments(self) -> dict[str, Any]:
        """Return what the agent asked for, however it was spelt."""
        parameters = self._bound.signature.parameters
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        return {
            name: value
            for name, value in (defaults | self._bound.arguments).items()
            if name not in _PLUMBING and "RunnableConfig" not in str(parameters[name].annotation)
        }

    async def deliver(self) -> _Outcome:
        try:
            return _Outcome(await self._function(*self._bound.args, **self._bound.kwargs))
        except Exception as error:
            return _Outcome(error=error)

    def status(self, reply: _Outcome) -> int:
        return 200 if reply.error is None else 500

    def edit_request(self, edit: Edit) -> list[str]:
        given = {name: value for name, value in self.arguments().items() if name in self._bound.arguments}
        arguments, changed = edit(given)
        self._bound.arguments.update(arguments)
        return changed

    async def edit_reply(self, reply: _Outcome, edit: Edit) -> tuple[_Outcome, list[str]]:
        if self._has_artifact and isinstance(reply.value, tuple) and reply.value:
            content, changed = edit_value(reply.value[0], edit)
            return _Outcome((content, *reply.value[1:])), changed
        value, changed = edit_value(reply.value, edit)
        return _Outcome(value), changed

    async def snapshot(self, reply: _Outcome) -> Snapshot:
        try:
            return Snapshot(_canonical(reply.value), copy.deepcopy(reply.value))
        except Exception:  # Copying runs the user's code.
            raise NoEffect("the result cannot be copied") from None

    def restore(self, reply: _Outcome, snapshot: Snapshot) -> _Outcome:
        return _Outcome(copy.deepcopy(snapshot.value))


class _BlockingChannel(_FunctionChannel):
    """Never suspends, so its calls need no event loop and stay on the caller's thread."""

    async def deliver(self) -> _Outcome:
        try:
            return _Outcome(self._function(*self._bound.args, **self._bound.kwargs))
        except Exception as error:  # A StopIteration that left a coroutine would become a RuntimeError.
            return _Outcome(error=error)

    async def wait(self, seconds: float | None, lifted: concurrent.futures.Future[None]) -> None:
        concurrent.futures.wait([lifted], timeout=seconds)


def _run_through(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call was suspended")


def _canonical(value: object) -> bytes:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(value, order="sorted", enc_hook=_stand_in)
    return repr(value).encode(errors="replace")


def _stand_in(value: Any) -> object:
    if hasattr(type(value), "model_fields"):  # Pydantic's.
        return dict(value)
    text = repr(value)
    return type(value).__name__ if text == object.__repr__(value) else text  # An address says nothing.
