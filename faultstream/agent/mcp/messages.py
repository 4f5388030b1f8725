"""Reads and writes the JSON-RPC messages of MCP."""

import contextlib
import functools
import json
from typing import TypedDict, cast

import msgspec

from faultstream.agent.calls import TOOL_CALL
from faultstream.agent.edits import Json
from faultstream.agent.effects import SyntheticReply

RequestId = str | int | float

TOOL_LIST = "tools/list"
_REQUEST_CANCELLED = -32800


class _Outline(TypedDict, total=False):
    """A message whose result is left as JSON text, because it may be long, and few calls get a fault."""

    id: object
    method: object
    params: object
    error: object
    result: dict[str, msgspec.Raw]


_OUTLINE = msgspec.json.Decoder(_Outline)


class RpcMessage:
    """One JSON-RPC message, with the bytes that it came as. Anything but a JSON object has no fields."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.outline = _outline_of(raw) if raw else {}

    @classmethod
    def of(cls, fields: Json) -> "RpcMessage":
        return cls(json.dumps(fields, separators=(",", ":")).encode() + b"\n")

    def replace(self, **fields: object) -> "RpcMessage":
        return RpcMessage.of(self.fields | fields)

    @functools.cached_property
    def fields(self) -> Json:
        return as_object(parse(self.raw))

    @property
    def id(self) -> RequestId | None:
        return _request_id(self.outline.get("id"))

    @property
    def method(self) -> str:
        return str(self.outline.get("method", ""))

    @property
    def params(self) -> Json:
        return as_object(self.outline.get("params"))

    @property
    def result(self) -> Json:
        return as_object(self.fields.get("result"))

    @property
    def is_tool_call(self) -> bool:
        return self.method == TOOL_CALL and self.id is not None and isinstance(self.params.get("name"), str)

    @property
    def is_reply(self) -> bool:
        """A message with a method is the other side's own request, whose id may equal one of ours."""
        return "method" not in self.outline and ("result" in self.outline or "error" in self.outline)

    @property
    def cancels(self) -> RequestId | None:
        """The id of the request that this message cancels, if it does."""
        return _request_id(self.params.get("requestId")) if self.method == "notifications/cancelled" else None

    def answered(self, answer: SyntheticReply) -> "RpcMessage":
        """Answer this call with a tool's result. Unlike a protocol error, a result reaches the model."""
        content = [{"type": "text", "text": answer.text}]
        result = {"content": content, "isError": answer.is_error, "resultType": "complete"}
        return RpcMessage.of({"jsonrpc": "2.0", "id": self.id, "result": result})

    def cancelled(self) -> "RpcMessage":
        """Answer this request as the official server does once the client has cancelled it."""
        error = {"code": _REQUEST_CANCELLED, "message": "Request cancelled"}
        return RpcMessage.of({"jsonrpc": "2.0", "id": self.id, "error": error})


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def parse(raw: bytes) -> object:
    """msgspec is much faster, but refuses some JSON that MCP's libraries take, such as NaN."""
    for decode in (msgspec.json.decode, json.loads):
        with contextlib.suppress(ValueError, RecursionError):
            return decode(raw)
    return None


def _outline_of(raw: bytes) -> _Outline:
    with contextlib.suppress(ValueError, RecursionError):
        return _OUTLINE.decode(raw)
    fields = as_object(parse(raw))
    if "result" in fields:
        fields["result"] = {
            key.encode(errors="replace").decode(): msgspec.Raw(json.dumps(value))
            for key, value in as_object(fields["result"]).items()
        }
    return cast(_Outline, fields)


def _request_id(value: object) -> RequestId | None:
    return value if isinstance(value, RequestId) else None
