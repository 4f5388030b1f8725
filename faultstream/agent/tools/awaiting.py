"""Predicts whether the result of a plain function is going to be awaited, without calling the function.

`lambda message: inbox.put(message)` may return a coroutine, though nothing in its signature says so. A fault
that withholds its first call has to answer in the same form, and must not block the event loop. Python offers
no way to ask, so we read the bytecode of the function and of its caller.
"""

import collections
import contextlib
import dis
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from faultstream.agent.engine import running_loop

_AWAITABLE = re.compile(r"(<class ')?([\w.]+\.)?(Awaitable|Coroutine|_?asyncio\.(Future|Task))\b")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_ATTR", "LOAD_METHOD")


def is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def is_awaiting(caller: FrameType) -> bool:
    """Return whether the call that a frame is making stands directly after `await`."""
    return _awaits_after(caller.f_code, caller.f_lasti)


@functools.lru_cache(maxsize=1024)
def _awaits_after(code: CodeType, offset: int) -> bool:
    later = (each for each in dis.get_instructions(code) if each.offset > offset)
    return next(later).opname == "GET_AWAITABLE"


def returns_awaitable(function: Any, depth: int = 5) -> bool:
    """Return whether a function is async, says that it returns an awaitable, or returns such a one's result.

    >>> import asyncio
    >>> returns_awaitable(lambda: asyncio.sleep(1)), returns_awaitable(lambda: asyncio.run(asyncio.sleep(1)))
    (True, False)
    """
    if not (depth and callable(function)):
        return False
    if is_async(function) or _AWAITABLE.match(str(getattr(function, "__annotations__", {}).get("return"))):
        return True
    if isinstance(function, functools.partial):
        return returns_awaitable(function.func, depth - 1)
    # Outside an event loop, a decorator of an async function may be there to run it to its end.
    if running_loop() and is_async(inspect.unwrap(function, stop=is_async)):
        return True
    return any(returns_awaitable(callee, depth - 1) for callee in _tail_calls(function))


def _tail_calls(function: Any) -> Iterator[Any]:
    """Yield what `a.b.c` names in each `return a.b.c(...)` of a function, or None if that is not known."""
    if not inspect.isroutine(function):
        function = function.__call__
    if not inspect.isfunction(plain := getattr(function, "__func__", function)):
        return
    scope = collections.ChainMap(_locals_of(function, plain), plain.__globals__)
    for names in _returned_callees(plain.__code__):
        callee = scope.get(names[0]) if names else None
        for name in names[1:]:
            callee = inspect.getattr_static(callee, name, None)
        yield callee


@functools.lru_cache(maxsize=1024)
def _returned_callees(code: CodeType) -> list[list[str]]:
    """List the names that make up each callee, which are those whose source begins where the call's does."""
    instructions = list(dis.get_instructions(code))
    return [
        [each.argval for each in instructions if each.opname in _LOADS and _start(each) == _start(call)]
        for call, following in itertools.pairwise(instructions)
        if call.opname.startswith("CALL") and following.opname == "RETURN_VALUE"
    ]


def _locals_of(function: Any, plain: Any) -> dict[str, Any]:
    """Return the variables that have a value before the function runs."""
    code, scope = plain.__code__, {}
    for name, cell in zip(code.co_freevars, plain.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            scope[name] = cell.cell_contents
    positional = code.co_varnames[: code.co_argcount]
    scope.update(zip(reversed(positional), reversed(plain.__defaults__ or ()), strict=False))
    if inspect.ismethod(function) and positional:
        scope[positional[0]] = function.__self__
    return scope


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    return (at.lineno, at.col_offset) if (at := instruction.positions) else None
