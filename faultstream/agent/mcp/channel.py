"""Delivers one call to an MCP tool over any transport, and edits its arguments and its result."""

import uuid
from abc import abstractmethod
from http import HTTPStatus

import msgspec

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, Json, differences, edit_mcp_result, edit_value
from faultstream.agent.effects import Channel, NoEffect
from faultstream.agent.history import Snapshot
from faultstream.agent.mcp.messages import RpcMessage, as_object, parse

_UNFINISHED = 100
"""The status of a reply that asks the client for input, or that only names a task that has begun."""
_NO_RESULT = "the reply holds no result that can be read"


class _ResultSnapshot(Snapshot, frozen=True):
    """A result as JSON text, which is parsed only if `stale_data` comes to compare it."""

    def differences(self, older: Snapshot) -> list[Change]:
        if self.content == older.content:
            return []
        results = parse(self.content), parse(older.content)
        return differences(*results) if all(results) else []


class McpChannel(Channel[RpcMessage]):
    """One `tools/call`. A transport supplies `ask`."""

    def __init__(self, request: RpcMessage) -> None:
        self.request = request
        self._was_sent = False

    @abstractmethod
    async def ask(self, request: RpcMessage) -> RpcMessage:
        """Send a request to the server, and return the reply to it."""

    async def deliver(self) -> RpcMessage:
        was_sent, self._was_sent = self._was_sent, True
        return await self.ask(_repeated(self.request) if was_sent else self.request)

    def status(self, reply: RpcMessage) -> int:
        result = reply.outline.get("result", {})
        said = {key: parse(bytes(result[key])) for key in ("isError", "resultType") if key in result}
        if "error" in reply.outline or said.get("isError"):
            return 500
        is_task = "task" in result and "content" not in result
        return _UNFINISHED if is_task or said.get("resultType", "complete") != "complete" else 200

    def confirm(self, reply: RpcMessage) -> None:
        if self.status(reply) in (_UNFINISHED, HTTPStatus.ACCEPTED):
            raise NoEffect("the tool has not finished, but asks for input or runs as a task")

    def edit_request(self, edit: Edit) -> list[Change]:
        arguments, changes = edit_value(self.request.params.get("arguments"), edit)
        if changes:
            self.request = self.request.replace(params=self.request.params | {"arguments": arguments})
        return changes

    async def edit_reply(self, reply: RpcMessage, edit: Edit) -> tuple[RpcMessage, list[Change]]:
        result, changes = edit_mcp_result(_result(reply), edit)
        return reply.replace(result=result), changes

    async def snapshot(self, reply: RpcMessage) -> Snapshot:
        if not (result := reply.outline.get("result")):
            raise NoEffect(_NO_RESULT)
        return _ResultSnapshot(msgspec.json.encode({key: result[key] for key in result if key != "_meta"}))

    def restore(self, reply: RpcMessage, snapshot: Snapshot) -> RpcMessage:
        meta = {key: value for key, value in reply.result.items() if key == "_meta"}
        return reply.replace(result=as_object(parse(snapshot.content)) | meta)


def _repeated(request: RpcMessage) -> RpcMessage:
    """Give a copy an id of its own, as the protocol requires, and keep its progress from the client."""
    params = dict(request.params)
    if meta := as_object(params.get("_meta")):
        params["_meta"] = {key: value for key, value in meta.items() if key != "progressToken"}
    return request.replace(id=uuid.uuid4().hex, params=params)


def _result(reply: RpcMessage) -> Json:
    if not reply.result:
        raise NoEffect(_NO_RESULT)
    return reply.result
