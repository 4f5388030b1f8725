"""Wraps pydantic-ai's tools and toolsets. A plain function with a `RunContext` needs nothing from here."""

import asyncio
import copy
import dataclasses
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from pydantic_ai import FunctionToolset, ModelRetry, RunContext, Tool, ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from faultstream.agent.tools.arguments import Arguments, Parameters
from faultstream.agent.tools.channel import ToolChannel
from faultstream.agent.tools.functions import wrap_function
from faultstream.agent.tools.route import Route


def wrap(tool: Tool[Any] | AbstractToolset[Any], route: Route) -> Tool[Any] | AbstractToolset[Any]:
    if isinstance(tool, AbstractToolset):
        return _Toolset(tool, route.for_several(tool))
    route = route.for_tool(tool.name, read_only_hint=tool.annotations and tool.annotations.read_only)
    copied, schema = copy.copy(tool), tool.function_schema
    copied.function = wrap_function(schema.function, route, is_awaited=schema.is_async)
    copied.function_schema = dataclasses.replace(schema, function=copied.function)
    return copied


@dataclass
class _Toolset(WrapperToolset[Any]):
    """Faults a toolset's calls, and treats an injected error as the toolset treats one of its tools' own."""

    route: Route

    @property
    def label(self) -> str:
        return self.wrapped.label

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def deliver(**arguments: Any) -> Any:
            return await self.wrapped.call_tool(name, arguments, ctx, tool)

        hints, source = tool.tool_def.annotations, _source_of(tool)
        route = self.route.for_tool(name, read_only_hint=hints and hints.read_only)
        channel = _TimedChannel(route, deliver, Arguments(Parameters(), (), tool_args))
        if isinstance(source, FunctionToolset):
            channel.timeout_s = tool.tool_def.timeout or source.timeout
        outcome = await channel.run()
        if outcome.is_injected and outcome.error:
            if channel.timeout_s and isinstance(outcome.error, TimeoutError):
                raise _timed_out(channel.timeout_s)
            # An MCP toolset has this setting for the errors that its server reports.
            match getattr(source, "tool_error_behavior", None):
                case "retry":
                    raise ModelRetry(str(outcome.error)) from outcome.error
                case "failed":
                    raise ToolFailed(str(outcome.error)) from outcome.error
        return outcome.result()


class _TimedChannel(ToolChannel):
    """Holds a call no longer than the tool's own time limit, which the toolset enforces further in."""

    timeout_s: float | None = None

    async def wait(self, seconds: float | None, lifted: Future[None]) -> None:
        try:
            async with asyncio.timeout(self.timeout_s):
                await super().wait(seconds, lifted)
        except TimeoutError:
            raise _timed_out(self.timeout_s) from None


def _timed_out(timeout_s: float | None) -> ModelRetry:
    return ModelRetry(f"Timed out after {timeout_s} seconds.")


def _source_of(tool: ToolsetTool[Any]) -> AbstractToolset[Any] | None:
    """Find the toolset that runs a tool, inside any that rename, filter or combine it."""
    sources: list[AbstractToolset[Any]] = []
    tool.toolset.apply(sources.append)
    named = [each for each in sources if each.id == tool.tool_def.toolset_id]
    return next(iter(named or sources), None)
