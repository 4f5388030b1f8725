"""A model with two tools, asked again until it calls neither."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from faultstream.agent_bench.agents.base import Assignment, Word
from faultstream.agent_bench.agents.caller import Caller, NoReply, open_caller
from faultstream.clients.models.api import ModelError, Transient
from faultstream.clients.models.conversation import Message, Prompt, Request, Tool, ToolCall, ToolResult
from faultstream.clients.models.model import Model, Transcript
from faultstream.errors import InputError

_OVERFLOW = re.compile(
    r"(?i)context[ _](length|size|window)|(input|prompt) is too long|too many (input )?tokens"
)


class _Http(msgspec.Struct, forbid_unknown_fields=True):
    method: Literal["GET", "POST", "PATCH"]
    path: Annotated[
        str, msgspec.Meta(description="With its query, and without the host: /service/table?id=1")
    ]
    body: dict[str, Any] = msgspec.field(default_factory=dict)


class _Wait(msgspec.Struct, forbid_unknown_fields=True):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=60)]


def _tool(name: str, description: str, arguments: type[msgspec.Struct]) -> Tool:
    return Tool(name, description, msgspec.json.schema(arguments)["$defs"][arguments.__name__])


_TOOLS = (
    _tool("http", "Send one request to the services, and get the status and body of the reply.", _Http),
    _tool("wait", "Do nothing for a while.", _Wait),
)


@dataclass(frozen=True)
class ModelLoop:
    model: Model
    max_tokens: int
    system: str = ""

    @property
    def name(self) -> str:
        return self.model.name.arm

    @property
    def identity(self) -> str:
        return f"{self.name}\n{self.max_tokens}\n{self.system}"

    @property
    def source(self) -> bytes:
        return b""

    async def work(self, assignment: Assignment) -> Word:
        model = replace(self.model, transcript=Transcript(assignment.folder / "transcript.jsonl"))
        messages: list[Message] = [Prompt(assignment.prompt)]
        async with open_caller(assignment) as caller:
            while True:
                request = Request(tuple(messages), self.max_tokens, system=self.system, tools=_TOOLS)
                try:
                    reply = await model.ask(request)
                except Transient as error:  # The provider's outage is not the model's failure.
                    raise InputError(f"{model.name}: {error}; the same --out goes on from here") from None
                except ModelError as error:
                    return Word("none", str(error), "overflow" if _OVERFLOW.search(str(error)) else "crash")
                if reply.stop == "length":
                    return Word(
                        "none", "its reply was cut off by --max-tokens or the context window", "overflow"
                    )
                if not reply.tool_calls:
                    return Word.read(reply.text)
                messages += [
                    reply,
                    *[ToolResult(call.id, await _use(call, caller)) for call in reply.tool_calls],
                ]


async def _use(call: ToolCall, caller: Caller) -> str:
    """A model's mistakes are told to it, like any other result."""
    try:
        if call.name == "wait":
            await asyncio.sleep(msgspec.convert(call.arguments, _Wait, strict=False).seconds)
            return "done"
        if call.name != "http":
            return "error: the tools are http and wait"
        wanted = msgspec.convert(call.arguments, _Http)
        response = await caller.call(wanted.method, wanted.path, wanted.body or None)
    except (msgspec.ValidationError, NoReply) as error:
        return f"error: {error}"
    wait = f"\nRetry-After: {response.retry_after_s}" if response.retry_after_s else ""
    return f"HTTP {response.status}{wait}\n{response.text}"
