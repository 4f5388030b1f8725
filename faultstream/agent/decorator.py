"""Faults for an agent's Python tools. This module is public, and stays stable between releases."""

import atexit
import contextlib
import copy
import functools
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, overload

from faultstream.agent.calls import matches
from faultstream.agent.config import load_config, parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.functions import under_faults
from faultstream.agent.log import write_log

__all__ = ["Faults"]

Tool = TypeVar("Tool")


class Faults:
    """One run's rules, from a faults.json or a mapping like one, and its log.

    >>> faults = Faults({"faults": [{"type": "unreachable", "at_call": 2}]}, log=None)
    >>> @faults.tool(read=True)
    ... def get_price(item: str) -> float:
    ...     return 4.5
    >>> get_price("tea")
    4.5
    >>> get_price("tea")
    Traceback (most recent call last):
    ConnectionRefusedError: Connection refused

    The run ends with `close`, a `with` block or the interpreter.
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
        self, tool: Tool, /, *, name: str | None = None, read: bool | None = None, service: str = "tools"
    ) -> Tool: ...

    @overload
    def tool(
        self, /, *, name: str | None = None, read: bool | None = None, service: str = "tools"
    ) -> Callable[[Tool], Tool]: ...

    def tool(
        self,
        tool: Any = None,
        /,
        *,
        name: str | None = None,
        read: bool | None = None,
        service: str = "tools",
    ) -> Any:
        """Return a function, sync or async, or a copy of a LangChain tool, whose calls meet the faults.

        Rules match `name` by `path`. A tool is a write unless `read` or the rules' `read_tools` says not.
        """
        if tool is None:
            return functools.partial(self.tool, name=name, read=read, service=service)
        is_langchain = hasattr(tool, "_run") and hasattr(tool, "args_schema")
        name = name or getattr(tool, "name" if is_langchain else "__name__", None)
        if not (name and (is_langchain or callable(tool))):
            raise TypeError(f"{type(tool).__name__}: needs a LangChain tool, or a function with a name=")
        if read is None:
            read = matches(name, self._engine.config.read_tools)
        wrap = functools.partial(under_faults, engine=self._engine, service=service, name=name, read=read)
        if not is_langchain:
            return wrap(tool)
        twin = copy.copy(tool)
        has_artifact = getattr(tool, "response_format", None) == "content_and_artifact"
        for attribute in _langchain_functions(tool):
            object.__setattr__(twin, attribute, wrap(getattr(twin, attribute), has_artifact=has_artifact))
        return twin

    def decision(self, stages: Mapping[str, float] | None = None, *, correct: bool | None = None) -> None:
        """Log each stage's confidence in one decision, in the order they ran, and whether it was right."""
        listed = [{"name": name, "confidence": _native(value)} for name, value in (stages or {}).items()]
        self._engine.report({"stages": listed, "correct": _native(correct)}, time.time())

    def close(self) -> None:
        """Let hung calls go and finish the log. Later calls pass untouched."""
        atexit.unregister(self.close)
        self._engine.close(time.time())
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _native(value: Any) -> object:
    """Models give their scores as NumPy's or PyTorch's scalars."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _langchain_functions(tool: Any) -> list[str]:
    """Name the attributes that do a tool's work, such that each call passes exactly one of them."""
    if hasattr(tool, "func") and hasattr(tool, "coroutine"):
        return [name for name in ("func", "coroutine") if getattr(tool, name)]
    inherits_arun = type(tool)._arun.__module__.startswith("langchain_core.")  # That one calls `_run`.
    return ["_run"] if inherits_arun else ["_run", "_arun"]
