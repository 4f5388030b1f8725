"""The messages between an MCP client and its server. All but tool calls pass as the bytes they came as."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import Callable
from typing import Any

from faultstream.agent.calls import TOOL_CALL, Call, matches, tool_call
from faultstream.agent.edits import Edit
from faultstream.agent.effects import Channel, Substitute, carry_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.rules import Drop, SchemaDrift
from faultstream.agent.tool_results import Json, edit_mcp_result

RequestId = str | int | float
Send = Callable[[bytes], None]


class Line:
    """One JSON-RPC message. What is not a JSON object has no fields."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.fields: Json = {}
        with contextlib.suppress(ValueError, RecursionError):
            self.fields = _object(json.loads(raw))

    @classmethod
    def of(cls, fields: Json) -> "Line":
        return cls(json.dumps(fields, separators=(",", ":")).encode() + b"\n")

    def but(self, **fields: Any) -> "Line":
        return Line.of(self.fields | fields)

    @property
    def id(self) -> RequestId | None:
        return _request_id(self.fields.get("id"))

    @property
    def params(self) -> Json:
        return _object(self.fields.get("params"))

    @property
    def result(self) -> Json:
        return _object(self.fields.get("result"))


class McpRelay:
    def __init__(self, engine: FaultEngine, service: str, to_server: Send, to_client: Send) -> None:
        self._engine, self._service = engine, service
        self._to_server, self._to_client = to_server, to_client
        self._read_only: dict[str, bool] = {}
        self._listings: set[RequestId] = set()
        self._calls: dict[RequestId, asyncio.Task[None]] = {}
        self._replies: dict[RequestId, asyncio.Future[Line]] = {}

    async def from_client(self, raw: bytes) -> None:
        line = Line(raw)
        method, name = line.fields.get("method"), line.params.get("name")
        if method == TOOL_CALL and line.id is not None and isinstance(name, str):
            call = self._describe(name, line.params.get("arguments") or {})
            self._calls[line.id] = asyncio.create_task(self._carry(line.id, call, line))
            await asyncio.sleep(0)  # The call goes out before the next message does.
            return
        if method == "tools/list" and line.id is not None:
            self._listings.add(line.id)
        elif method == "notifications/cancelled":
            cancelled = _request_id(line.params.get("requestId"))
            if cancelled in self._calls:
                self._calls[cancelled].cancel()
        self._to_server(raw)

    async def from_server(self, raw: bytes) -> None:
        line = Line(raw)
        answers = None if "method" in line.fields else line.id  # The server numbers its own requests too.
        if answers in self._replies:
            if not (reply := self._replies.pop(answers)).cancelled():
                reply.set_result(line)
                await asyncio.sleep(0)  # Likewise.
        elif answers in self._listings:
            self._listings.remove(answers)
            self._to_client(self._learn_tools(line).raw)
        else:
            self._to_client(raw)

    async def close(self) -> None:
        calls = list(self._calls.values())
        for task in calls:
            task.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    async def ask(self, id: RequestId, request: Line) -> Line:
        self._replies[id] = asyncio.get_running_loop().create_future()
        self._to_server(request.raw)
        return await self._replies[id]

    async def _carry(self, id: RequestId, call: Call, request: Line) -> None:
        try:
            answer = await carry_call(self._engine, call, _McpChannel(self, id, request))
        finally:
            self._calls.pop(id, None)
        self._to_client((_substitute(id, answer) if isinstance(answer, Substitute) else answer).raw)

    def _describe(self, name: str, arguments: object) -> Call:
        name = name.encode(errors="replace").decode()
        read = self._read_only.get(name) or matches(name, self._engine.config.read_tools)
        return tool_call(self._service, name, json.dumps(arguments, sort_keys=True).encode(), read=read)

    def _learn_tools(self, listing: Line) -> Line:
        """Note which tools only read.

        A client checks results against a tool's output schema, and would raise where the agent should
        meet the fault. So a tool whose results a rule will reshape loses that schema.
        """
        reshaping = [rule for rule in self._engine.rules if isinstance(rule, SchemaDrift | Drop)]
        tools, changed = listing.result.get("tools"), False
        for tool in map(_object, tools if isinstance(tools, list) else ()):
            name = str(tool.get("name"))
            self._read_only[name] = _object(tool.get("annotations")).get("readOnlyHint") is True
            call = self._describe(name, {})
            if "outputSchema" in tool and any(rule.can_reach(call) for rule in reshaping):
                del tool["outputSchema"]
                changed = True
        return Line.of(listing.fields) if changed else listing


class _McpChannel(Channel[Line]):
    def __init__(self, relay: McpRelay, id: RequestId, request: Line) -> None:
        self._relay, self._id, self._request = relay, id, request
        self._delivered = False

    async def deliver(self) -> Line:
        if self._delivered:  # The protocol forbids using an id twice.
            id = uuid.uuid4().hex
            return await self._relay.ask(id, self._request.but(id=id))
        self._delivered = True
        return await self._relay.ask(self._id, self._request)

    def status(self, reply: Line) -> int:
        if "error" in reply.fields or reply.result.get("isError"):
            return 500
        return 200 if reply.result.get("resultType", "complete") == "complete" else 100

    def edit_request(self, edit: Edit) -> list[str]:
        arguments, changed = edit(self._request.params.get("arguments"))
        if changed:
            self._request = self._request.but(params=self._request.params | {"arguments": arguments})
        return changed

    async def edit_reply(self, reply: Line, edit: Edit) -> tuple[Line, list[str]]:
        result, changed = edit_mcp_result(reply.result, edit)
        return reply.but(result=result), changed

    async def snapshot(self, reply: Line) -> Snapshot:
        content = {key: value for key, value in reply.result.items() if key != "_meta"}
        return Snapshot(json.dumps(content).encode())

    def restore(self, reply: Line, snapshot: Snapshot) -> Line:
        meta = {key: value for key, value in reply.result.items() if key == "_meta"}
        return reply.but(result=json.loads(snapshot.content) | meta)


def _substitute(id: RequestId, answer: Substitute) -> Line:
    content = [{"type": "text", "text": answer.text}]
    result = {"content": content, "isError": answer.is_error, "resultType": "complete"}
    return Line.of({"jsonrpc": "2.0", "id": id, "result": result})


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _request_id(value: object) -> RequestId | None:
    return value if isinstance(value, RequestId) else None
