"""Wraps LangChain's tools, which LangGraph uses too."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException

from faultstream.agent.tools.arguments import Arguments, Parameters
from faultstream.agent.tools.channel import Outcome, ToolChannel
from faultstream.agent.tools.functions import wrap_function
from faultstream.agent.tools.langchain_calls import injected_names
from faultstream.agent.tools.results import reports_failure
from faultstream.agent.tools.route import Route

ToolInput = str | dict[str, Any]

_handled: contextvars.ContextVar[list[Exception]] = contextvars.ContextVar("handled")
"""The errors that a tool's handlers have turned into text during the present call."""


def wrap(tool: BaseTool, route: Route) -> BaseTool:
    route = route.for_tool(tool.name, read_only_hint=_is_read_only(tool.metadata or {}))
    if isinstance(tool, StructuredTool | Tool) and type(tool) in (StructuredTool, Tool):
        func = tool.func and wrap_function(tool.func, route)
        coroutine = tool.coroutine and wrap_function(tool.coroutine, route, is_awaited=True)
        return tool.model_copy(update={"func": func, "coroutine": coroutine})
    handlers = {name: getattr(tool, name) for name in ("handle_tool_error", "handle_validation_error")}
    copied = tool.model_copy(update={name: _Handler(each) for name, each in handlers.items() if each})
    object.__setattr__(copied, "__class__", _subclass(type(tool), route, _parameters_of(tool)))
    return copied


def _parameters_of(tool: BaseTool) -> Parameters:
    defaults = {name: each["default"] for name, each in tool.args.items() if "default" in each}
    return Parameters(
        tuple(tool.args)[:1], defaults=defaults, contexts=injected_names(tool.get_input_schema())
    )


def _is_read_only(metadata: Mapping[str, Any]) -> bool:
    """Read MCP's hint, from where `langchain.mcp` or the package langchain-mcp-adapters puts it."""
    hints: Any = metadata
    for key in ("mcp", "tool", "annotations"):
        if isinstance(hints.get(key), Mapping):
            hints = hints[key]
    return hints.get("readOnlyHint") is True or hints.get("read_only_hint") is True


def _subclass(base: type[BaseTool], route: Route, parameters: Parameters) -> type[BaseTool]:
    """Derive a class whose `run` and `arun`, through which every call to a tool passes, are faulted."""

    def channel_for(deliver: Callable[[ToolInput], Any], tool_input: ToolInput) -> ToolChannel:
        if isinstance(tool_input, dict):
            return ToolChannel(route, lambda **named: deliver(named), Arguments(parameters, (), tool_input))
        return ToolChannel(route, deliver, Arguments(parameters, [tool_input], {}))

    def run(self: BaseTool, tool_input: ToolInput, *args: Any, **options: Any) -> Any:
        def deliver(sent: ToolInput) -> Outcome:
            with _noting_errors() as outcome_of:
                return outcome_of(base.run(self, sent, *args, **options))

        outcome = channel_for(deliver, tool_input).run_blocking()
        assert isinstance(outcome, Outcome), "`deliver` returns nothing to await"
        if outcome.is_injected:
            return _stand_in(self, outcome).run(chosen(tool_input), *args, **options)
        return outcome.result()

    async def arun(self: BaseTool, tool_input: ToolInput, *args: Any, **options: Any) -> Any:
        async def deliver(sent: ToolInput) -> Outcome:
            with _noting_errors() as outcome_of:
                return outcome_of(await base.arun(self, sent, *args, **options))

        outcome = await channel_for(deliver, tool_input).run()
        if outcome.is_injected:
            return await _stand_in(self, outcome).arun(chosen(tool_input), *args, **options)
        return outcome.result()

    def chosen(tool_input: ToolInput) -> dict[str, Any]:
        named = tool_input if isinstance(tool_input, dict) else {"tool_input": tool_input}
        return Arguments(parameters, (), named).chosen()

    return type(base.__name__, (base,), {"run": run, "arun": arun, "__module__": base.__module__})


def _stand_in(tool: BaseTool, outcome: Outcome) -> BaseTool:
    """Build a tool that ends as a fault did, so that LangChain tells callbacks and formats the result."""
    return StructuredTool(
        func=lambda **_: outcome.result(),
        args_schema={"type": "object"},
        **{name: getattr(tool, name) for name in ("name", "description", "callbacks", "tags", "metadata")},
    )


@contextlib.contextmanager
def _noting_errors() -> Iterator[Callable[[Any], Outcome]]:
    """Yield a function that describes a result, as a failure if a handler made it during the block."""
    errors: list[Exception] = []
    token = _handled.set(errors)
    try:
        yield lambda result: Outcome(result, is_failure=bool(errors) or reports_failure(result))
    finally:
        _handled.reset(token)


@dataclass(eq=False)
class _Handler:
    """Acts as a tool's `handle_tool_error` or `handle_validation_error` does, and notes that it was used.

    Unless a call has an id, LangChain returns a handler's text in the same form as a result.
    """

    setting: bool | str | Callable[[Any], Any]

    def __call__(self, error: Exception) -> Any:
        _handled.get([]).append(error)
        if callable(self.setting):
            return self.setting(error)
        if isinstance(self.setting, str):
            return self.setting
        if isinstance(error, ToolException):
            return error.args[0] if error.args else "Tool execution error"
        return "Tool input validation error"

    def __eq__(self, other: object) -> bool:
        return other == self.setting
