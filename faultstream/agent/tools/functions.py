"""Wraps a function in one of the same kind and signature, whose calls go through the fault engine."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import Any

from faultstream.agent.engine import running_loop
from faultstream.agent.tools.arguments import Arguments, Parameters
from faultstream.agent.tools.awaiting import is_async, is_awaiting, returns_awaitable
from faultstream.agent.tools.channel import Outcome, ToolChannel
from faultstream.agent.tools.langchain_calls import calling_tool, injected_names, results_of
from faultstream.agent.tools.route import Route

Function = Callable[..., Any]


def wrap_function(function: Function, route: Route, *, is_awaited: bool = False) -> Function:
    """Wrap a function. Pass `is_awaited` if its results are known to be awaited, whatever its kind."""
    route, parameters = route.for_tool(_name_of(function)), Parameters.of(function)
    last_returned: type | None = None

    def channel_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolChannel:
        if (tool := calling_tool(wrapped)) is None:
            return ToolChannel(route, function, Arguments(parameters, args, kwargs))
        declared = dataclasses.replace(
            parameters, contexts=parameters.contexts | injected_names(tool.args_schema)
        )
        return ToolChannel(route, function, Arguments(declared, args, kwargs), results_of(tool))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return (await channel_for(args, kwargs).run()).result()

    def plain(*args: Any, **kwargs: Any) -> Any:
        nonlocal last_returned
        channel, caller = channel_for(args, kwargs), sys._getframe().f_back

        def caller_awaits() -> bool:
            if caller and is_awaiting(caller):
                return True
            return _is_awaited(last_returned) if last_returned else returns_awaitable(function)

        outcome = channel.run_blocking(caller_awaits)
        last_returned = channel.returned or last_returned
        if isinstance(outcome, Outcome):
            return outcome.result()
        # A task runs whether or not it is awaited, so what we return in its place must as well.
        if last_returned and issubclass(last_returned, asyncio.Future) and (loop := running_loop()):
            return loop.create_task(_result_of(outcome))
        return _result_of(outcome)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from plain(*args, **kwargs) or ())

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if (items := await coroutine(*args, **kwargs)) is not None:
            async with contextlib.aclosing(items):
                async for item in items:
                    yield item

    wrapper: Function = coroutine if is_awaited or is_async(function) else plain
    if inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    wrapped = functools.wraps(function)(wrapper)
    return wrapped


def _name_of(function: Function) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _is_awaited(result_type: type) -> bool:
    is_block = issubclass(result_type, contextlib.AbstractAsyncContextManager)
    return issubclass(result_type, Awaitable) and not is_block


async def _result_of(outcome: Awaitable[Outcome]) -> Any:
    return (await outcome).result()
