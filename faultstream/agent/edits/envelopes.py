"""Recognises the envelopes of frameworks and protocols, and says where in each the model's reading lies.

Nothing else in an envelope is edited, renamed or compared. An envelope is known by its class's name or by
its keys, so that no framework has to be imported.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from faultstream.agent.edits.roles import Neighbours, Role

Route = tuple[str, ...]
"""The keys that lead to a payload. `*` is each item of a list, and `-1` is the last one."""


class Envelope(NamedTuple):
    routes: tuple[Route, ...]
    has_twins: bool = False
    """Whether the payloads are forms of one result, of which a client gives the model either."""


def _around(*routes: str, has_twins: bool = False) -> Envelope:
    return Envelope(tuple(tuple(route.split("/")) for route in routes), has_twins)


_SEALED = _around()
_CHAT = ("content", "tool_calls/*/function/arguments", "tool_calls/*/args", "function_call/arguments")
_PARTS = ("parts/*/text", "parts/*/data", "parts/*/root/text", "parts/*/root/data")
_CLASSES = {
    ("langchain_core", "BaseMessage"): _around(*_CHAT),
    ("langchain_core", "Document"): _around("page_content", "metadata"),
    ("langgraph", "Command"): _around("update/messages/-1"),
    ("pydantic_ai", "ToolReturn"): _around("return_value", "content"),
    ("pydantic_ai", "TextContent"): _around("content"),
    ("pydantic_ai", "AgentRunResult"): _around("output"),
    ("pydantic_ai", "BinaryContent"): _SEALED,
    ("pydantic_ai", "FileUrl"): _SEALED,
    ("agents", "RunResult"): _around("final_output"),
    ("agents", "ToolOutputImage"): _SEALED,
    ("agents", "ToolOutputFileContent"): _SEALED,
}
_BLOCKS = {
    **dict.fromkeys(("text", "input_text", "output_text", "text-plain"), _around("text")),
    **dict.fromkeys(("tool_result", "search_result"), _around("content")),
    **dict.fromkeys(("image", "image_url", "input_image", "audio", "video", "file", "input_file"), _SEALED),
    **dict.fromkeys(("resource_link", "thinking", "redacted_thinking", "reasoning", "refusal"), _SEALED),
    "document": _around("source/content"),
    "json": _around("json"),
    "resource": _around("resource/text"),
    "tool_use": _around("input"),
    "tool_call": _around("args"),
    "function_call": _around("arguments"),
    "function_call_output": _around("output"),
}
_BLOCK_KEYS = frozenset(
    {"type", "id", "index", "text", "annotations", "citations", "cache_control", "_meta", "extras"}
    | {"data", "source", "url", "base64", "image_url", "detail", "mimeType", "mime_type", "json", "resource"}
    | {"name", "input", "args", "arguments", "call_id", "status", "output", "content", "title", "caller"}
    | {"tool_use_id", "is_error", "thinking", "signature", "logprobs"}
    | {"file_id", "file_data", "file_url", "filename"}
)
_EVENTS = {
    "content_block_delta": _around("delta/text"),
    "response.output_text.delta": _around("delta"),
    **dict.fromkeys(("message_start", "message_delta", "message_stop"), _SEALED),
    **dict.fromkeys(("content_block_start", "content_block_stop"), _SEALED),
}
_MCP_KEYS = frozenset({"content", "structuredContent", "isError", "resultType", "_meta"})
_SPEAKERS = ("assistant", "user", "tool", "system", "developer", "agent", "model", "ROLE_AGENT", "ROLE_USER")
_MARKS = frozenset(
    {"type", "jsonrpc", "content", "structuredContent", "role", "choices", "object", "candidates", "messages"}
    | {"data", "contextId", "artifacts", "protocolVersion", "uri", "task", "message"}
)
"""Every envelope has one of these keys, which spares most objects the other tests."""


def envelope_of(value: Any, fields: Mapping[str, Any], *, is_block: bool) -> Envelope | None:
    """Recognise an envelope, given its fields by their names in JSON. `is_block` says that one is expected.

    >>> envelope_of({}, {"jsonrpc": "2.0", "id": 1, "result": 5}, is_block=False).routes
    (('result',),)
    """
    if type(value) is not dict:
        for base in type(value).__mro__:
            if known := _CLASSES.get((base.__module__.partition(".")[0], base.__name__)):
                return known
    if _MARKS.isdisjoint(fields):
        return None
    return _protocol(fields) or _model_reply(fields) or _block(fields, is_block) or _web_api(fields)


def _protocol(fields: Mapping[str, Any]) -> Envelope | None:
    """Recognise JSON-RPC, MCP and A2A."""
    if "jsonrpc" in fields:
        if "method" not in fields:
            return _around("result")
        inner = [key for key in ("arguments", "message") if _field(fields.get("params"), key) is not None]
        return _around("/".join(["params", *inner[:1]]))
    if "protocolVersion" in fields and "capabilities" in fields:
        return _SEALED
    content = fields.get("content")
    is_result = fields.keys() <= _MCP_KEYS and isinstance(content, list)
    is_result = is_result and all(_word(_field(each, "type")) in _BLOCKS for each in content or ())
    if is_result or "structuredContent" in fields:
        return _mcp_result(fields.get("structuredContent"), content if isinstance(content, list) else [])
    if "uri" in fields and fields.keys() <= {"uri", "mimeType", "text", "blob", "_meta"}:
        return _around("text")
    if "contextId" in fields or ("artifacts" in fields and _field(fields.get("status"), "state")):
        holders = ("", "artifacts/*/", "artifact/", "status/message/")
        if _field(fields.get("status"), "state") or not {"parts", "artifacts", "artifact"}.isdisjoint(fields):
            return _around(*(holder + route for holder in holders for route in _PARTS))
    if len(fields) == 1 and any(
        _field(each, "contextId") or _field(each, "parts") for each in fields.values()
    ):
        return _around("task", "message")
    return None


def _mcp_result(structured: Any, blocks: list[Any]) -> Envelope:
    read = [
        f"content/{index}"
        for index, block in enumerate(blocks)
        if _field(block, "type") in ("text", "resource")
        and "assistant" in (_field(_field(block, "annotations"), "audience") or ["assistant"])
    ]
    if structured is None:
        return _around(*read)
    # A server wraps a result that is not an object as {"result": value} here, but not in the text blocks.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    is_wrapped = is_wrapped and not any(
        "".join(str(_field(block, "text"))[:40].split()).startswith('{"result":') for block in blocks
    )
    twin = "structuredContent/result" if is_wrapped else "structuredContent"
    return _around(*read, twin, has_twins=bool(read))


def _model_reply(fields: Mapping[str, Any]) -> Envelope | None:
    """Recognise a chat message, and the replies of OpenAI's, Anthropic's and Google's APIs."""
    is_message = not {"content", "parts", "tool_calls"}.isdisjoint(fields)
    if is_message and _word(fields.get("role")) in _SPEAKERS and not _has_amounts(fields):
        return _around(*_CHAT, *_PARTS)
    choice, candidate, message = (_last(fields.get(key)) for key in ("choices", "candidates", "messages"))
    is_completion = _word(fields.get("object")).startswith(("chat.completion", "text_completion"))
    if is_completion or any(_field(_field(choice, key), "content") for key in ("message", "delta")):
        chats = (f"choices/*/{holder}/{route}" for holder in ("message", "delta") for route in _CHAT)
        return _around(*chats, "choices/*/text")
    if _word(fields.get("object")) == "response" and "output" in fields:
        return _around("output/*")
    if _field(_field(candidate, "content"), "parts"):
        return _around("candidates/*/content/parts/*/text")
    if type(message).__module__.startswith("langchain_core."):  # The state that a LangGraph agent returns.
        return _around("messages/-1", "structured_response")
    if "model" in fields and _field(fields.get("message"), "role"):
        return _around("message")
    return _EVENTS.get(_word(fields.get("type")))


def _block(fields: Mapping[str, Any], is_block: bool) -> Envelope | None:
    kind = _word(fields.get("type"))
    if kind not in _BLOCKS:
        return None
    if kind == "document" and _field(fields.get("source"), "type") == "text":
        return _around("source/data")
    block = _BLOCKS[kind]
    is_filled = all(route[0] in fields for route in block.routes)
    given = {key for key, value in fields.items() if value is not None}
    is_plain = given <= _BLOCK_KEYS or (kind == "text" and not _has_amounts(fields))
    return block if is_block or (is_filled and is_plain) else None


def _web_api(fields: Mapping[str, Any]) -> Envelope | None:
    """Recognise JSON:API and GraphQL."""
    data = fields.get("data")
    resource = _last(data) or data
    if _field(resource, "type") and _field(resource, "attributes"):
        return _around("data/attributes", "data/*/attributes", "included/*/attributes")
    if isinstance(data, Mapping) and fields.keys() <= {"data", "errors", "extensions"}:
        return _around("data")
    return None


def _has_amounts(fields: Mapping[str, Any]) -> bool:
    """Whether an object has numbers that are data, which a message or a block has not."""
    neighbours = Neighbours(fields)
    return any(
        type(value) in (int, float, Decimal) and neighbours.role(name, value) is Role.DATA
        for name, value in fields.items()
    )


def _field(holder: Any, key: str) -> Any:
    if isinstance(holder, Mapping):
        return holder.get(key)
    return getattr(holder, "__dict__", {}).get(key)


def _last(items: Any) -> Any:
    return items[-1] if isinstance(items, list) and items else None


def _word(value: Any) -> str:
    return value if isinstance(value, str) else ""
