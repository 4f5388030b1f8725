"""The OpenAI Agents SDK's tools of each kind, and an agent that calls them."""

from __future__ import annotations

import copy

from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp import Client

from tests.agent.tools.conformance import in_turns


def tool(function, **options):
    return function_tool(function, failure_error_function=lambda context, error: str(error), **options)


def opaque(function):
    """Return a tool that does not show its function, as one that the SDK makes of an agent does not."""
    made = copy.copy(tool(function))
    made.__class__ = type("Opaque", (type(made),), {"__wrapped__": None})
    return made


WAYS = {
    "above": lambda function, wrap: wrap(tool(function)),
    "below": lambda function, wrap: tool(wrap(function)),
    "opaque": lambda function, wrap: wrap(opaque(function)),
}


async def schema_of(made):
    return made.name, made.description, made.params_json_schema, made.strict_json_schema


def agent_of(tools, calls, answers=("Done.",), at_once=1, **options):
    steps = in_turns([function_call(*call, call_id=f"call_{n}") for n, call in enumerate(calls)], at_once)
    model = ScriptedModel([*steps, *([assistant_message(each)] for each in answers)])
    return Agent(name="agent", model=model, tools=tools, **options)


async def run(agent):
    return await Runner.run(agent, "Go.", run_config=RunConfig(tracing_disabled=True))


async def model_reads(tools, calls, **options):
    await run(agent := agent_of(tools, calls, **options))
    outputs = [item["output"] for item in agent.model.last_call.input if "output" in item]
    return [each if isinstance(each, str) else "".join(part["text"] for part in each) for each in outputs]


def pay(anything: RunContextWrapper[None], context: str) -> str:
    return f"{context} {anything.tool_name}"


class InProcess(MCPServer):
    """Connects the SDK to a server in this process, through the official client."""

    name = "shop"
    list_prompts = get_prompt = None

    def __init__(self, server, **options):
        super().__init__(**options)
        self._client = Client(server)

    async def connect(self):
        await self._client.__aenter__()
        return self

    async def cleanup(self, *_):
        await self._client.__aexit__(None, None, None)

    __aenter__, __aexit__ = connect, cleanup

    async def list_tools(self, run_context=None, agent=None):
        return (await self._client.list_tools()).tools

    async def call_tool(self, tool_name, arguments, meta=None):
        return await self._client.call_tool(tool_name, arguments)
