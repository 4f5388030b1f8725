"""Wraps the function tools and MCP servers of the OpenAI Agents SDK."""

import contextlib
import copy
import dataclasses
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any, Self

from agents import FunctionTool, function_tool
from agents.mcp import MCPServer
from agents.tool_context import ToolContext
from mcp.types import CallToolResult, TextContent

from faultstream.agent.tools.arguments import Arguments, Parameters
from faultstream.agent.tools.channel import Outcome, ToolChannel
from faultstream.agent.tools.functions import wrap_function
from faultstream.agent.tools.results import Results
from faultstream.agent.tools.route import Route

Invoker = Callable[[ToolContext[Any], str], Awaitable[Any]]


def wrap(tool: FunctionTool | MCPServer, route: Route) -> object:
    if isinstance(tool, MCPServer):
        return _Server(tool, route.for_several(tool))
    hints = tool.mcp_annotations
    route = route.for_tool(tool.name, read_only_hint=hints and hints.read_only_hint)
    function = getattr(tool, "__wrapped__", None)
    if inspect.isroutine(function) and tool.output_json_schema is None:
        # With the fault inside it, the SDK's own code parses the arguments and handles every error.
        rebuilt = function_tool(
            wrap_function(function, route),
            name_override=tool.name,
            use_docstring_info=False,
            strict_mode=tool.strict_json_schema,
        )
        return _invoking(tool, rebuilt.on_invoke_tool)
    return _invoking(tool, _faulted_from_outside(tool, route))


def _invoking(tool: FunctionTool, invoke: Invoker) -> FunctionTool:
    copied = copy.copy(tool)
    copied.on_invoke_tool = invoke
    return copy.copy(copied)  # Copying binds an invoker of the SDK's to the copy's error handler.


def _faulted_from_outside(tool: FunctionTool, route: Route) -> Invoker:
    """Fault a tool whose function is out of reach: an agent, or one with the user's own `on_invoke_tool`."""
    without_handler = function_tool(lambda: None, name_override=tool.name, failure_error_function=None)
    raising = _invoking(without_handler, tool.on_invoke_tool).on_invoke_tool
    # Only an invoker that the SDK built turns errors into text. Any other lets them end the run.
    has_handler = raising is not tool.on_invoke_tool
    may_pause = has_handler and getattr(tool, "__wrapped__", None) is None

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        given = _parsed(text)

        async def deliver(**arguments: Any) -> Outcome:
            result = await raising(context, text if arguments == given else json.dumps(arguments))
            # An agent that stops for an approval has no output yet.
            return Outcome(result, is_paused=may_pause and result is None)

        outcome = await ToolChannel(route, deliver, Arguments(Parameters(), (), given)).run()
        if not (outcome.error and has_handler):
            return outcome.result()

        async def fail() -> Any:
            return outcome.result()

        return await _invoking(tool, function_tool(fail).on_invoke_tool).on_invoke_tool(context, "{}")

    return invoke


def _parsed(text: str) -> dict[str, Any]:
    """Parse a call's arguments. If the model wrote no JSON object, the tool must be the one to say so."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text or "{}"), dict):
            return arguments
    return {"": text.encode(errors="replace")}


@MCPServer.register
class _Server:
    """Faults an MCP server's tool calls, and leaves all else to that server, including its connection."""

    def __init__(self, server: MCPServer, route: Route) -> None:
        self._server, self._route = server, route
        self._read_only: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_server"), name)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cleanup()

    async def list_tools(self, *args: Any, **kwargs: Any) -> list[Any]:
        tools = await self._server.list_tools(*args, **kwargs)
        self._read_only |= {
            each.name for each in tools if each.annotations and each.annotations.read_only_hint
        }
        return tools

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, *args: Any, **kwargs: Any
    ) -> Any:
        async def deliver(**edited: Any) -> CallToolResult:
            return await self._server.call_tool(tool_name, edited or arguments, *args, **kwargs)

        route = self._route.for_tool(tool_name, read_only_hint=tool_name in self._read_only)
        results = _McpResults(self._server.use_structured_content)
        outcome = await ToolChannel(
            route, deliver, Arguments(Parameters(), (), arguments or {}), results
        ).run()
        if outcome.is_injected and outcome.error:
            return CallToolResult(content=[TextContent(type="text", text=str(outcome.error))], is_error=True)
        return outcome.result()


@dataclasses.dataclass
class _McpResults(Results):
    """The SDK gives the model a result's structured content if it is told to, and otherwise its blocks."""

    prefers_structured: bool
    empty = CallToolResult(content=[])

    def shown(self, result: CallToolResult) -> Any:
        if self.prefers_structured and result.structured_content:
            return result.structured_content
        return [block.model_dump(by_alias=True, exclude_none=True) for block in result.content]

    def showing(self, result: CallToolResult, shown: Any) -> CallToolResult:
        if self.prefers_structured and result.structured_content:
            return result.model_copy(update={"structured_content": shown})
        return result.model_copy(update={"content": CallToolResult(content=shown).content})
