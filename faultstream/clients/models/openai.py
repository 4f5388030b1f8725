"""A client for language models behind OpenAI's chat completions API: llama.cpp, vLLM, Ollama or hosted."""

import contextlib
import re
import uuid
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct, field, structs

from faultstream.clients import http
from faultstream.clients.models import api
from faultstream.clients.models.conversation import (
    Message,
    ModelReply,
    Prompt,
    Request,
    Stop,
    ToolCall,
    ToolResult,
)
from faultstream.redaction import Secrets
from faultstream.versioned import MALFORMED

Json = dict[str, Any]

KEY_VARIABLE = "FAULTSTREAM_MODEL_KEY"
MAX_REPLY_BYTES = 4 * 2**20

_MIN_KEY_LENGTH = 8
_STOP_REASONS: dict[str | None, Stop] = {None: "done", "stop": "done", "length": "length"}


class _Function(Struct):
    name: str
    arguments: str | Json | None = None


class _ToolCall(Struct):
    function: _Function
    id: str | None = None


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice] = field(default_factory=list)
    usage: _Usage | None = None


class OpenAiCompatible:
    """The `Api` of a model behind a chat completions endpoint."""

    def __init__(self, model: str, base_url: str, key: str = "") -> None:
        self._model = model
        self._key = key.strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise api.Unusable(f"{KEY_VARIABLE} must be one word of printable ASCII")
        url = base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._endpoint = http.Endpoint(url, http.HttpAccess(token=self._key))
        self._takes_temperature = True
        self._max_tokens_key = "max_tokens"

    async def send(self, request: Request) -> ModelReply:
        body = self._body(request)
        reply = await self._post(body)
        if reply.status != 200:
            raise self._refusal(reply, body)
        with contextlib.suppress(*MALFORMED):
            completion = msgspec.json.decode(self._without_key(reply.body), type=_Completion)
            if completion.choices:
                return _reply(completion.choices[0], completion.usage or _Usage())
        if reply.content_type == "text/html":
            raise api.Unusable("serves a web page, not chat completions; the URL usually ends in /v1")
        raise api.Transient(f"its reply is not a chat completion: {self._error_text(reply.body)}")

    def _without_key(self, content: bytes) -> bytes:
        """Mask the key, since the reply is stored. A short placeholder key, like "none", is left alone."""
        return Secrets([self._key]).mask_bytes(content) if len(self._key) >= _MIN_KEY_LENGTH else content

    def _body(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: Json = {
            "model": self._model,
            "messages": [*system, *map(_message, request.messages)],
            self._max_tokens_key: request.max_tokens,
        }
        if request.temperature is not None and self._takes_temperature:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [{"type": "function", "function": structs.asdict(tool)} for tool in request.tools]
        return body

    async def _post(self, body: Json) -> http.Reply:
        try:
            async with aiohttp.ClientSession() as session:
                return await self._endpoint.request(
                    session,
                    "POST",
                    json=body,
                    accept="application/json",
                    timeout_s=api.TIMEOUT_S,
                    connect_timeout_s=api.CONNECT_TIMEOUT_S,
                    max_bytes=MAX_REPLY_BYTES,
                )
        except http.AccessRefused as error:
            problem = "refused the key in" if self._key else "needs a key; set"
            raise api.Unusable(f"{problem} {KEY_VARIABLE} (HTTP {error.status})") from None
        except http.Unavailable as error:
            failures = {http.ConnectionFailed: api.ModelUnreachable, http.ReplyTooLarge: api.ModelError}
            raise failures.get(type(error), api.Transient)(str(error)) from None

    def _refusal(self, reply: http.Reply, sent: Json) -> api.ModelError:
        status, content = reply.status, reply.body
        cause = f"HTTP {status}: {self._error_text(content)}"
        if status < 400 or status in (404, 405):
            return api.Unusable(f"{cause}; check the model's name, and the URL, which usually ends in /v1")
        if status == 402 or b"insufficient_quota" in content:
            return api.Unusable(cause)
        if status in (408, 429) or status >= 500:
            return api.Transient(cause, reply.retry_after_s)
        if "max_tokens" in sent and re.search(r"(?i)\buse .?max_completion_tokens", cause):
            self._max_tokens_key = "max_completion_tokens"
            return api.Adapted(cause)
        if "temperature" in sent and re.search(r"(?i)support|deprecated", cause) and "temperature" in cause:
            self._takes_temperature = False
            return api.Adapted(f"{cause}; it runs at its own temperature")
        return api.ModelError(cause)

    def _error_text(self, content: bytes) -> str:
        said: object = content.decode(errors="replace")
        with contextlib.suppress(*MALFORMED):
            match msgspec.json.decode(content):
                case {"error": {"message": text}} | {"error": text} | {"message": text} | {"detail": text}:
                    said = text
        return api.excerpt(str(said).replace(self._key, "***") if self._key else said) or "no reason given"


def _message(message: Message) -> Json:
    match message:
        case Prompt():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case ModelReply():
            calls = {"tool_calls": list(map(_call_json, message.tool_calls))} if message.tool_calls else {}
            return {"role": "assistant", "content": message.text, **calls}


def _call_json(call: ToolCall) -> Json:
    arguments = msgspec.json.encode(call.repeatable_arguments).decode()
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _reply(choice: _Choice, usage: _Usage) -> ModelReply:
    content = choice.message.content or choice.message.refusal or ""
    calls = tuple(map(_tool_call, choice.message.tool_calls or ()))
    # Some servers give "stop" as the reason, even with tool calls.
    wants_tools = calls and choice.finish_reason != "length"
    return ModelReply(
        text=content if isinstance(content, str) else "".join(part.text for part in content),
        tool_calls=calls,
        stop="tools" if wants_tools else _STOP_REASONS.get(choice.finish_reason, "other"),
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
    )


def _tool_call(call: _ToolCall) -> ToolCall:
    arguments = call.function.arguments or {}
    if isinstance(arguments, str):
        with contextlib.suppress(*MALFORMED):
            arguments = msgspec.json.decode(arguments, type=Json)
    return ToolCall(call.id or f"call_{uuid.uuid4().hex[:24]}", call.function.name, arguments)
