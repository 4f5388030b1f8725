"""A scripted model's replies in the wire formats of OpenAI and Anthropic, streamed and not.

A reply is a list of parts, each a text or a `ToolCall`. The events follow the clients' published types.
"""

import asyncio
import json
from typing import NamedTuple

from aiohttp import web

PIECE_CHARACTERS = 5


class ToolCall(NamedTuple):
    name: str
    arguments: dict


def _text(part):
    return json.dumps(part.arguments) if isinstance(part, ToolCall) else part


def _pieces(part):
    text = _text(part)
    return [text[start : start + PIECE_CHARACTERS] for start in range(0, len(text), PIECE_CHARACTERS)]


def _calls(parts):
    return [part for part in parts if isinstance(part, ToolCall)]


def _chat_call(index, call, arguments):
    return {
        "id": f"call_{index}",
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def chat_reply(parts):
    message = {"role": "assistant", "content": "".join(p for p in parts if isinstance(p, str)) or None}
    if calls := _calls(parts):
        message["tool_calls"] = [_chat_call(index, call, _text(call)) for index, call in enumerate(calls)]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1700000000,
        "model": "tiny",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 12, "completion_tokens": 30, "total_tokens": 42},
    }


def chat_events(parts):
    reply = chat_reply(parts)

    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return reply | {"object": "chat.completion.chunk", "choices": [choice], "usage": None}

    yield chunk({"role": "assistant", "content": ""})
    for piece in _pieces(reply["choices"][0]["message"]["content"] or ""):
        yield chunk({"content": piece})
    for index, call in enumerate(_calls(parts)):
        yield chunk({"tool_calls": [{"index": index, **_chat_call(index, call, "")}]})
        for piece in _pieces(call):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, reply["choices"][0]["finish_reason"])
    yield chunk({}) | {"choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def _output_item(index, part):
    if isinstance(part, ToolCall):
        call = {"call_id": f"call_{index}", "name": part.name, "arguments": _text(part)}
        return {"type": "function_call", "id": f"fc_{index}", "status": "completed", **call}
    message = {"role": "assistant", "content": [{"type": "output_text", "text": part, "annotations": []}]}
    return {"type": "message", "id": f"msg_{index}", "status": "completed", **message}


def responses_reply(parts):
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1700000000,
        "model": "tiny",
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [_output_item(index, part) for index, part in enumerate(parts)],
        "usage": {
            "input_tokens": 12,
            "output_tokens": 30,
            "total_tokens": 42,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def responses_events(parts):
    reply = responses_reply(parts)
    events = [("created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}})]
    for index, (part, item) in enumerate(zip(parts, reply["output"], strict=True)):
        at, begun = {"output_index": index, "item_id": item["id"]}, item | {"status": "in_progress"}
        if isinstance(part, ToolCall):
            events += [
                ("output_item.added", {"output_index": index, "item": begun | {"arguments": ""}}),
                *(("function_call_arguments.delta", at | {"delta": piece}) for piece in _pieces(part)),
                ("function_call_arguments.done", at | {"arguments": item["arguments"]}),
            ]
        else:
            at, [content] = at | {"content_index": 0}, item["content"]
            events += [
                ("output_item.added", {"output_index": index, "item": begun | {"content": []}}),
                ("content_part.added", at | {"part": content | {"text": ""}}),
                *(("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in _pieces(part)),
                ("output_text.done", at | {"text": part, "logprobs": []}),
                ("content_part.done", at | {"part": content}),
            ]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": reply}))
    for number, (name, fields) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _block(index, part):
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": f"toolu_{index}", "name": part.name, "input": part.arguments}
    return {"type": "text", "text": part}


def messages_reply(parts):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "tiny",
        "content": [_block(index, part) for index, part in enumerate(parts)],
        "stop_reason": "tool_use" if _calls(parts) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 12, "output_tokens": 30},
    }


def messages_events(parts):
    reply = messages_reply(parts)
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    yield {"type": "ping"}
    for index, (part, block) in enumerate(zip(parts, reply["content"], strict=True)):
        is_call = isinstance(part, ToolCall)
        empty = block | ({"input": {}} if is_call else {"text": ""})
        kind, key = ("input_json_delta", "partial_json") if is_call else ("text_delta", "text")
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for piece in ["", *_pieces(part)] if is_call else _pieces(part):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 30}}
    yield {"type": "message_stop"}


FORMATS = {
    "completions": (chat_reply, chat_events),
    "responses": (responses_reply, responses_events),
    "messages": (messages_reply, messages_events),
}
"""How to write a reply and its events, by the last segment of the path."""


def encoded(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


async def answer(request, body, parts, *, alter=list, compress=False):
    """Answer an aiohttp request in its own format.

    `alter` may change the list of events. An `asyncio.Event` in it is waited for, and None hangs up.
    """
    reply, events = FORMATS[request.path.rpartition("/")[2]]
    if not body.get("stream"):
        response = web.json_response(reply(parts))
        if compress:
            response.enable_compression()
        return response
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
    if compress:
        response.enable_compression()
    await response.prepare(request)
    for event in alter(list(events(parts))):
        if event is None:
            request.transport.close()
            break
        await (event.wait() if isinstance(event, asyncio.Event) else response.write(encoded(event)))
    return response
