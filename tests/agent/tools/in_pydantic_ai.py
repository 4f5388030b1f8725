"""pydantic-ai's tools of each kind, and an agent that calls them."""

from __future__ import annotations

import dataclasses

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import AbstractToolset

from tests.agent.tools.conformance import in_turns

WAYS = {
    "tool": lambda function, wrap: wrap(Tool(function, max_retries=3, metadata={"team": "a"})),
    "function": lambda function, wrap: wrap(function),
    "toolset": lambda function, wrap: wrap(FunctionToolset([function])),
}


async def run(tools, calls, *, catch=True, at_once=1):
    """Return the run's result, and the definitions of the tools that the model was shown."""
    turns, shown = (
        iter([*in_turns([ToolCallPart(*call) for call in calls], at_once), [TextPart("Done.")]]),
        [],
    )

    async def model(messages, info):
        shown[:] = info.function_tools
        return ModelResponse(next(turns))

    async def as_text(ctx, *, error, **_):
        return str(error)

    agent = Agent(
        FunctionModel(model),
        tools=[each for each in tools if not isinstance(each, AbstractToolset)],
        toolsets=[each for each in tools if isinstance(each, AbstractToolset)],
        capabilities=[Hooks(tool_execute_error=as_text)] if catch else [],
        output_type=[str, DeferredToolRequests],
    )
    return await agent.run("Go."), shown


async def schema_of(tool):
    return [dataclasses.asdict(each) for each in (await run([tool], []))[1]]


async def model_reads(tools, calls, **options):
    result, _ = await run(tools, calls, **options)
    return [
        part.model_response_str() if part.part_kind == "tool-return" else part.content
        for message in result.all_messages()
        for part in message.parts
        if part.part_kind in ("tool-return", "retry-prompt")
    ]


def pay(anything: RunContext[None], context: str) -> str:
    return f"{context} {anything.tool_name}"
