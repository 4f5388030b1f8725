"""Routes the calls to an agent's Python tools through the fault engine."""

import concurrent.futures
import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from faultstream.agent.calls import Change, Receiver, matches, tool_call
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.effects import REFUSED, RESET, TIMED_OUT, Channel, NoEffect, SyntheticReply, run_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot

Function = Callable[..., Any]

_ERRORS = {REFUSED: ConnectionRefusedError, RESET: ConnectionResetError, TIMED_OUT: TimeoutError}
_FRAMEWORK_PARAMETERS = ("self", "callbacks", "run_manager", "runtime", "tool_call_id")
"""Parameters that a framework sets for each call. We ignore them, or a retry would look like a new call."""


def wrap(
    engine: FaultEngine,
    tool: Any,
    *,
    name: str | None,
    read: bool | None,
    service: str,
    sender: str,
    to: Receiver,
) -> Any:
    """Return a function, or a copy of a framework's tool, whose calls go through the engine."""
    is_langchain = hasattr(tool, "_run") and hasattr(tool, "args_schema")
    name = name or getattr(tool, "name" if is_langchain else "__name__", None)
    if not (name and (is_langchain or callable(tool))):
        raise TypeError(f"{type(tool).__name__}: needs a LangChain tool, or a function with a name=")
    if read is None:
        read = matches(name, engine.config.read_tools)
    if not is_langchain:
        return _wrap(engine, sender, to, tool, service, name, read, has_artifact=False)
    copied = copy.copy(tool)
    has_artifact = getattr(tool, "response_format", None) == "content_and_artifact"
    for attribute in _langchain_functions(tool):
        wrapped = _wrap(engine, sender, to, getattr(copied, attribute), service, name, read, has_artifact)
        object.__setattr__(copied, attribute, wrapped)
    return copied


def _wrap(
    engine: FaultEngine,
    sender: str,
    to: Receiver,
    function: Function,
    service: str,
    name: str,
    read: bool,
    has_artifact: bool,
) -> Function:
    """Route a function's calls through the engine. With `has_artifact` it returns (content, artifact)."""
    if inspect.isasyncgenfunction(function):
        raise TypeError(f"{name}: is an async generator; decorate a function that returns its result")
    signature = inspect.signature(function)
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    async def run(bound: inspect.BoundArguments) -> _Outcome:
        channel = _FunctionChannel(function, bound, is_async, has_artifact)
        call = tool_call(
            service, name, _canonical_bytes(channel.arguments()), read=read, sender=sender, to=to
        )
        answer = await run_call(engine, call, channel)
        if not isinstance(answer, SyntheticReply):
            return answer
        if answer.is_error:
            return _Outcome(error=_ERRORS.get(answer, RuntimeError)(answer.text))
        return _Outcome((None, None) if has_artifact else None)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return (await run(signature.bind(*args, **kwargs))).result()

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        return _run_without_loop(run(signature.bind(*args, **kwargs))).result()

    return functools.wraps(function)(async_wrapper if is_async else sync_wrapper)


def _langchain_functions(tool: Any) -> list[str]:
    """Name the attributes to wrap, such that each call to the tool passes through exactly one.

    A subclass of `BaseTool` has no public hook, so we wrap the `_run` and `_arun` methods that it implements.
    """
    if hasattr(tool, "func") and hasattr(tool, "coroutine"):
        return [name for name in ("func", "coroutine") if getattr(tool, name)]
    inherits_arun = type(tool)._arun.__module__.startswith("langchain_core.")  # The default calls `_run`.
    return ["_run"] if inherits_arun else ["_run", "_arun"]


@dataclass
class _Outcome:
    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


@dataclass
class _FunctionChannel(Channel[_Outcome]):
    """Calls the wrapped function. With a sync function no method suspends, so no event loop is needed."""

    _function: Function
    _bound: inspect.BoundArguments
    _is_async: bool
    _has_artifact: bool

    def arguments(self) -> dict[str, Any]:
        """Return the agent's arguments by name, with defaults filled in, so that equal calls look equal."""
        parameters = self._bound.signature.parameters
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        return {
            name: value
            for name, value in (defaults | self._bound.arguments).items()
            if name not in _FRAMEWORK_PARAMETERS and "RunnableConfig" not in str(parameters[name].annotation)
        }

    async def deliver(self) -> _Outcome:
        try:
            result = self._function(*self._bound.args, **self._bound.kwargs)
            return _Outcome(await result if self._is_async else result)
        except Exception as error:  # If raised from this coroutine, StopIteration would become RuntimeError.
            return _Outcome(error=error)

    def status(self, reply: _Outcome) -> int:
        return 200 if reply.error is None else 500

    def edit_request(self, edit: Edit) -> list[Change]:
        given = {name: value for name, value in self.arguments().items() if name in self._bound.arguments}
        arguments, changed = edit(given)
        self._bound.arguments.update(arguments)
        return changed

    async def edit_reply(self, reply: _Outcome, edit: Edit) -> tuple[_Outcome, list[Change]]:
        if self._has_artifact and isinstance(reply.value, tuple) and reply.value:
            content, changed = edit_value(reply.value[0], edit)
            return _Outcome((content, *reply.value[1:])), changed
        value, changed = edit_value(reply.value, edit)
        return _Outcome(value), changed

    async def snapshot(self, reply: _Outcome) -> Snapshot:
        try:
            return Snapshot(_canonical_bytes(reply.value), copy.deepcopy(reply.value))
        except Exception:  # Copying runs the user's code, which may raise anything.
            raise NoEffect("the result cannot be copied") from None

    def restore(self, reply: _Outcome, snapshot: Snapshot) -> _Outcome:
        return _Outcome(copy.deepcopy(snapshot.value))

    async def wait(self, seconds: float | None, lifted: concurrent.futures.Future[None]) -> None:
        if self._is_async:
            await super().wait(seconds, lifted)
        else:
            concurrent.futures.wait([lifted], timeout=seconds)


def _run_without_loop(coroutine: Coroutine[Any, Any, _Outcome]) -> _Outcome:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(_Outcome, end.value)
    raise AssertionError("a blocking call was suspended")


def _canonical_bytes(value: object) -> bytes:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(value, order="sorted", enc_hook=_encodable)
    return repr(value).encode(errors="replace")


def _encodable(value: Any) -> object:
    if hasattr(type(value), "model_fields"):  # A Pydantic model.
        return dict(value)
    text = repr(value)
    return type(value).__name__ if text == object.__repr__(value) else text  # Omit memory addresses.
