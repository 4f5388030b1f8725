"""LangChain's tools of each kind, and an agent that calls them."""

from __future__ import annotations

import inspect
import json
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from tests.agent.tools.conformance import in_turns

State = Annotated[dict, InjectedState]
THREAD = {"configurable": {"thread_id": "1"}}


def as_class(function):
    class Custom(BaseTool):
        def _run(self, **arguments):
            return function(**arguments)

        if inspect.iscoroutinefunction(function):

            async def _arun(self, **arguments):
                return await function(**arguments)

    made = tool(function)
    return Custom(name=made.name, description=made.description, args_schema=made.args_schema)


WAYS = {
    "above": lambda function, wrap: wrap(tool(function)),
    "below": lambda function, wrap: tool(wrap(function)),
    "class": lambda function, wrap: wrap(as_class(function)),
}


async def schema_of(made):
    return convert_to_openai_tool(made)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


@wrap_tool_call
async def errors_as_text(request, handler):
    try:
        return await handler(request)
    except GraphBubbleUp:
        raise
    except Exception as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


def agent_of(tools, calls, at_once=1, **options):
    asked = [{"name": name, "args": args, "id": f"call_{n}"} for n, (name, args) in enumerate(calls)]
    model = Scripted(
        messages=iter([*(AIMessage("", tool_calls=turn) for turn in in_turns(asked, at_once)), "Done."])
    )
    return create_agent(model, tools, middleware=[errors_as_text], store=InMemoryStore(), **options)


async def model_reads(tools, calls, at_once=1):
    state = await agent_of(tools, calls, at_once).ainvoke({"messages": ["Go."]})
    answers = [message for message in state["messages"] if message.type == "tool"]
    assert [each.tool_call_id for each in answers] == [f"call_{n}" for n in range(len(calls))]
    return [each.text for each in answers]


async def resumed_after_interrupt(tools, calls):
    agent = agent_of(tools, calls, checkpointer=InMemorySaver())
    assert "__interrupt__" in await agent.ainvoke({"messages": ["Go."]}, THREAD)
    return (await agent.ainvoke(Command(resume="yes"), THREAD))["messages"][-2].text


def pay(
    context: str,
    a: ToolRuntime,
    b: State,
    c: Annotated[BaseStore, InjectedStore()],
    d: Annotated[str, InjectedToolCallId],
    e: RunnableConfig,
    f: Annotated[list, InjectedState("messages")],
) -> str:
    """Takes every kind of context, and an argument of the model's that is named like one."""
    return f"{context} {a.tool_call_id == d} {b['messages'] == f} {type(c).__name__} {'metadata' in e}"


def ask() -> str:
    """Stops for a person's answer."""
    return interrupt("Sure?")


def counter(form):
    """Return a function whose count rises with each call, in a `ToolMessage` or in a `Command`."""
    counts = iter(range(100, 1000, 100))

    def get_count(call_id: Annotated[str, InjectedToolCallId]):
        """Counts."""
        message = ToolMessage(json.dumps({"count": next(counts)}), tool_call_id=call_id)
        return message if form == "message" else Command(update={"messages": [message]})

    return get_count


class Price(BaseTool):
    name: str = "get_price"
    description: str = "Prices an item."
    calls: int = 0

    def _run(self, item: str, config: RunnableConfig, run_manager=None) -> str:
        self.calls += 1
        if item != "tea":
            raise ToolException("42 shelves hold no such item")
        return json.dumps({"price": 4.5, "asked_by": config["metadata"].get("agent")})


class Events(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_tool_start(self, serialized, text, **_):
        self.seen.append(serialized["name"])

    def on_tool_end(self, output, **_):
        self.seen.append("end")

    def on_tool_error(self, error, **_):
        self.seen.append(type(error))
