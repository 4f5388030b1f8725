"""Defines `Faults`, the public API that injects faults into an LLM agent's Python or LangChain tools."""

import atexit
import concurrent.futures
import contextlib
import copy
import functools
import inspect
import os
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import msgspec

from faultstream.agent.calls import matches, tool_call
from faultstream.agent.config import load_config, parse_config
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.effects import REFUSED, RESET, TIMED_OUT, Channel, NoEffect, SyntheticReply, run_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.log import write_log

T = TypeVar("T")
Function = Callable[..., Any]

_ERRORS = {REFUSED: ConnectionRefusedError, RESET: ConnectionResetError, TIMED_OUT: TimeoutError}
_FRAMEWORK_PARAMETERS = ("self", "callbacks", "run_manager", "runtime", "tool_call_id")
"""Parameters that a framework sets for each call. We ignore them, or a retry would look like a new call."""


class Faults(contextlib.AbstractContextManager["Faults"]):
    """Injects faults into Python tools and logs their calls. `config` is a faults.json or a mapping.

    >>> faults = Faults({"faults": [{"type": "unreachable", "at_call": 2}]}, log=None)
    >>> @faults.tool(read=True)
    ... def get_price(item: str) -> float:
    ...     return 4.5
    >>> get_price("tea")
    4.5
    >>> get_price("tea")
    Traceback (most recent call last):
    ConnectionRefusedError: Connection refused

    The log is finished by `close`, by the end of a `with` block, or when the interpreter exits.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        log: str | os.PathLike[str] | None = "faults.jsonl",
    ) -> None:
        self._engine = FaultEngine(
            parse_config(config, "config") if isinstance(config, Mapping) else load_config(Path(config))
        )
        self._log = contextlib.ExitStack()
        if log is not None:
            self._log.enter_context(write_log(Path(log), self._engine, note_holds=True))
        atexit.register(self.close)

    @overload
    def tool(
        self, tool: T, /, *, name: str | None = None, read: bool | None = None, service: str = "tools"
    ) -> T: ...

    @overload
    def tool(
        self, /, *, name: str | None = None, read: bool | None = None, service: str = "tools"
    ) -> Callable[[T], T]: ...

    def tool(
        self,
        tool: Any = None,
        /,
        *,
        name: str | None = None,
        read: bool | None = None,
        service: str = "tools",
    ) -> Any:
        """Return a sync or async function, or a copy of a LangChain tool, whose calls are subject to faults.

        A rule's `path` matches `name`. A tool counts as a write unless `read` or `read_tools` says otherwise.
        """
        if tool is None:
            return functools.partial(self.tool, name=name, read=read, service=service)
        is_langchain = hasattr(tool, "_run") and hasattr(tool, "args_schema")
        name = name or getattr(tool, "name" if is_langchain else "__name__", None)
        if not (name and (is_langchain or callable(tool))):
            raise TypeError(f"{type(tool).__name__}: needs a LangChain tool, or a function with a name=")
        if read is None:
            read = matches(name, self._engine.config.read_tools)
        if not is_langchain:
            return self._wrap(tool, service, name, read, has_artifact=False)
        copied = copy.copy(tool)
        has_artifact = getattr(tool, "response_format", None) == "content_and_artifact"
        for attribute in _langchain_functions(tool):
            wrapped = self._wrap(getattr(copied, attribute), service, name, read, has_artifact)
            object.__setattr__(copied, attribute, wrapped)
        return copied

    def decision(self, stages: Mapping[str, float] | None = None, *, correct: bool | None = None) -> None:
        """Log each stage's confidence in one decision, in the order they ran, and whether it was right."""
        listed = [{"name": name, "confidence": _to_python(value)} for name, value in (stages or {}).items()]
        self._engine.report({"stages": listed, "correct": _to_python(correct)}, time.time())

    def close(self) -> None:
        """Release hung calls and finish the log. Later calls get no faults."""
        atexit.unregister(self.close)
        self._engine.close(time.time())
        self._log.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wrap(self, function: Function, service: str, name: str, read: bool, has_artifact: bool) -> Function:
        """Route a function's calls through the engine. With `has_artifact` it returns (content, artifact)."""
        if inspect.isasyncgenfunction(function):
            raise TypeError(f"{name}: is an async generator; decorate a function that returns its result")
        signature = inspect.signature(function)
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

        async def run(bound: inspect.BoundArguments) -> _Outcome:
            channel = _FunctionChannel(function, bound, is_async, has_artifact)
            call = tool_call(service, name, _canonical_bytes(channel.arguments()), read=read)
            answer = await run_call(self._engine, call, channel)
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


def _to_python(value: Any) -> object:
    """Convert a NumPy or PyTorch scalar, such as a model's score, to a plain Python value."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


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
