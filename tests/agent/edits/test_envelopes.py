"""Only the payload of an envelope is edited, renamed or compared."""

import json

import pytest

from faultstream.agent.edits import differences, edit_mcp_result, halve_batch, rename_keys, with_older_payload
from tests.agent.edits.calls import pointers, wrong


def text_block(payload):
    return {"type": "text", "text": json.dumps(payload)}


def completion(message, n):
    choice = {"index": n, "message": {"role": "assistant"} | message, "finish_reason": "stop"}
    return {"object": "chat.completion", "created": n, "choices": [choice], "usage": {"total_tokens": n}}


def tool_call(payload, n):
    return {"id": f"c{n}", "type": "function", "function": {"name": "f", "arguments": json.dumps(payload)}}


def resource(payload, n):
    return {"type": "resource", "resource": {"uri": f"file:///{n}", "text": json.dumps(payload)}}


def a2a_task(payload, n):
    artifact = {"artifactId": f"a{n}", "parts": [{"kind": "data", "data": payload}]}
    return {"kind": "task", "contextId": "c", "status": {"state": "completed"}, "artifacts": [artifact]}


# Each puts a payload in an envelope whose bookkeeping depends on `n`.
ENVELOPES = {
    "block": lambda payload, n: [text_block(payload), {"type": "image", "data": str(n), "mimeType": "a/b"}],
    "odd block": lambda payload, n: text_block(payload) | {"lang": "en", "created": 1798761600 + n},
    "json-rpc": lambda payload, n: {"jsonrpc": "2.0", "id": n, "result": payload},
    "json-rpc text": lambda payload, n: json.dumps({"jsonrpc": "2.0", "id": n, "result": payload}),
    "mcp": lambda payload, n: {
        "content": [text_block(payload)],
        "structuredContent": payload,
        "_meta": {"n": n},
    },
    "mcp wrapped": lambda payload, n: {
        "content": [text_block(payload)],
        "structuredContent": {"result": [payload]},
    },
    "mcp resource": lambda payload, n: {"content": [resource(payload, n)], "isError": False},
    "a2a": lambda payload, n: {"jsonrpc": "2.0", "id": n, "result": a2a_task(payload, n)},
    "a2a message": lambda payload, n: {"role": "agent", "messageId": str(n), "parts": [text_block(payload)]},
    "graphql": lambda payload, n: {"data": payload, "extensions": {"cost": n}},
    "json:api": lambda payload, n: {
        "data": [{"type": "a", "id": "1", "attributes": payload}],
        "meta": {"n": n},
    },
    "openai": lambda payload, n: completion({"content": json.dumps(payload)}, n),
    "openai call": lambda payload, n: completion({"content": None, "tool_calls": [tool_call(payload, n)]}, n),
    "openai response": lambda payload, n: {
        "object": "response",
        "temperature": n,
        "output": [{"type": "message", "role": "assistant", "content": [text_block(payload)]}],
    },
    "anthropic": lambda payload, n: {
        "type": "message",
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": f"{n} left", "signature": "s"},
            {"type": "tool_use", "id": f"t{n}", "name": "f", "input": payload},
        ],
        "usage": {"output_tokens": n},
    },
}


def framework_envelopes():
    from agents import ToolOutputText
    from langchain_core.documents import Document
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.types import Command
    from mcp.types import CallToolResult, TextContent
    from pydantic_ai import ToolReturn

    def message(payload, n):
        return ToolMessage(json.dumps(payload), tool_call_id=str(n), artifact={"qty": n})

    def command(payload, n):
        return Command(update={"qty": n, "messages": [AIMessage("0 left"), message(payload, n)]}, goto="a")

    def result(payload, n):
        content = [TextContent(type="text", text=json.dumps(payload))]
        return CallToolResult(content=content, structured_content=payload, _meta={"qty": n})

    return [
        message,
        command,
        result,
        lambda payload, n: [message(payload, n)],
        lambda payload, n: ToolMessage([text_block(payload)], tool_call_id=str(n)),
        lambda payload, n: [Document(json.dumps(payload), metadata={"page": n, "chunk": n})],
        lambda payload, n: ToolReturn(payload, metadata={"qty": n}),
        lambda payload, n: ToolOutputText(text=json.dumps(payload)),
    ]


def assert_only_the_payload_counts(wrap):
    true = wrap({"qty": 0}, 5)
    assert wrong(true)[0] == wrap({"qty": 1}, 5)
    assert rename_keys(true, {})[0] == wrap({"qty_v2": 0}, 5)
    assert (
        rename_keys(true, dict.fromkeys(["jsonrpc", "type", "text", "role", "content", "data"], "x"))[1] == []
    )
    assert wrong(wrap({"id": 7}, 5))[1] == differences(true, wrap({"qty": 0}, 6)) == []
    assert {(each.before, each.after) for each in differences(true, wrap({"qty": 2}, 6))} == {("0", "2")}
    assert true == wrap({"qty": 0}, 5)


@pytest.mark.parametrize("name", ENVELOPES)
def test_a_protocols_envelope_is_kept(name):
    wrap = ENVELOPES[name]
    assert_only_the_payload_counts(wrap)
    assert wrong(wrap({"qty": 0}, 5), fields=("qty", "*_tokens", "created", "index"))[0] == wrap(
        {"qty": 1}, 5
    )


@pytest.mark.slow
def test_a_frameworks_envelope_is_kept_with_its_type():
    for wrap in framework_envelopes():
        assert_only_the_payload_counts(wrap)
    for wrap in framework_envelopes()[:5]:
        assert with_older_payload(wrap({"qty": 0}, 6), wrap({"qty": 2}, 5)) == wrap({"qty": 2}, 6)


@pytest.mark.parametrize("name", ["json-rpc", "json-rpc text", "mcp", "a2a", "openai call"])
def test_an_older_payload_is_served_in_the_current_envelope(name):
    wrap = ENVELOPES[name]
    assert with_older_payload(wrap({"qty": 0}, 6), wrap({"old": [2.5]}, 5)) == wrap({"old": [2.5]}, 6)


@pytest.mark.parametrize(
    ("document", "pointer"),
    [
        ({"type": "file", "url": "a", "size": 120}, "/size"),
        ({"type": "text", "text": "hello", "words": 120}, "/words"),
        ({"role": "user", "content": "a", "seats": 120}, "/seats"),
        ({"contextId": "c", "status": "ok", "qty": 120}, "/qty"),
        ({"choices": [{"message": "a", "votes": 120}]}, "/choices/0/votes"),
        ({"content": [{"type": "book", "price": 120}]}, "/content/0/price"),
    ],
)
def test_data_that_resembles_an_envelope_is_data(document, pointer):
    assert pointers(wrong(document)) == [pointer]


def test_an_mcp_result_changes_in_both_of_its_forms_or_in_neither():
    result = {"content": [{"type": "text", "text": "200 left"}], "structuredContent": {"qty": 200.0}, "x": 1}
    edited, _ = edit_mcp_result(result, wrong)
    assert edited["content"][0]["text"] == f"{edited['structuredContent']['qty']:.0f} left" != "200 left"
    assert edit_mcp_result(result, lambda document: rename_keys(document, {})) == (result, [])
    assert differences(result, result | {"structuredContent": {"qty": 3}}) == []


def test_text_that_is_meant_for_the_user_alone_is_left():
    assert wrong({"content": [text_block(12) | {"annotations": {"audience": ["user"]}}]})[1] == []


def test_the_blocks_of_a_message_are_no_batch():
    assert halve_batch({"role": "user", "content": [text_block("a"), text_block("b")]}, ())[1] == []
