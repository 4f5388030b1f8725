"""Any server with OpenAI's chat completions: llama.cpp, vLLM, Ollama or a hosted one."""

import contextlib
import re
import uuid
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct, field, structs

from faultstream.clients.models.api import (
    TIMEOUT_S,
    Adapted,
    ModelError,
    ModelUnreachable,
    Transient,
    Unusable,
    quoted,
)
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

Json = dict[str, Any]

KEY_VARIABLE = "FAULTSTREAM_MODEL_KEY"
MAX_REPLY_BYTES = 4 * 2**20

_SHORTEST_KEY = 8
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STOPS: dict[str | None, Stop] = {None: "done", "stop": "done", "length": "length"}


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
    def __init__(self, model: str, base_url: str, key: str = "") -> None:
        self._model = model
        self._url = base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._key = key.strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise Unusable(f"{KEY_VARIABLE} must be one word of printable ASCII")
        self._takes_temperature = True
        self._limit_name = "max_tokens"

    async def send(self, request: Request) -> ModelReply:
        body = self._body(request)
        response, content = await self._post(body)
        if response.status != 200:
            raise self._refusal(response, content, body)
        with contextlib.suppress(*_MALFORMED):
            completion = msgspec.json.decode(self._without_key(content), type=_Completion)
            if completion.choices:
                return _reply(completion.choices[0], completion.usage or _Usage())
        if response.content_type == "text/html":
            raise Unusable("serves a web page, not chat completions; the URL usually ends in /v1")
        raise Transient(f"its reply is not a chat completion: {self._complaint(content)}")

    def _without_key(self, content: bytes) -> bytes:
        """A reply goes into the transcript. A short key, such as "none", is a stand-in and may be a word."""
        return Secrets([self._key]).mask_bytes(content) if len(self._key) >= _SHORTEST_KEY else content

    def _body(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: Json = {
            "model": self._model,
            "messages": [*system, *map(_message, request.messages)],
            self._limit_name: request.max_tokens,
        }
        if request.temperature is not None and self._takes_temperature:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [{"type": "function", "function": structs.asdict(tool)} for tool in request.tools]
        return body

    async def _post(self, body: Json) -> tuple[aiohttp.ClientResponse, bytes]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_S, sock_connect=10)
        try:
            async with aiohttp.request(
                "POST", self._url, json=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise ModelError(f"its reply is larger than {MAX_REPLY_BYTES // 2**20} MiB")
                return response, bytes(content)
        # None is chained: aiohttp's errors carry the request's headers.
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise ModelUnreachable(f"cannot be reached: {quoted(error)}") from None
        except (aiohttp.InvalidURL, UnicodeError):
            raise Unusable("its URL is not valid") from None
        except TimeoutError:
            raise Transient(f"did not answer within {TIMEOUT_S}s") from None
        except (aiohttp.ClientError, OSError):
            raise Transient("closed the connection without a whole reply") from None

    def _refusal(self, response: aiohttp.ClientResponse, content: bytes, sent: Json) -> ModelError:
        status = response.status
        if status in (401, 403):  # Not quoted: servers repeat a part of the key.
            problem = (
                f"refused the key in {KEY_VARIABLE}" if self._key else f"needs a key; set {KEY_VARIABLE}"
            )
            return Unusable(f"{problem} (HTTP {status})")
        cause = f"HTTP {status}: {self._complaint(content)}"
        if status < 400 or status in (404, 405):
            return Unusable(f"{cause}; check the model's name, and the URL, which usually ends in /v1")
        if status == 402 or b"insufficient_quota" in content:
            return Unusable(cause)
        if status in (408, 429) or status >= 500:
            asked = response.headers.get("Retry-After", "")
            return Transient(cause, wait_s=float(asked) if asked.isdecimal() else 0)
        if "max_tokens" in sent and re.search(r"(?i)\buse .?max_completion_tokens", cause):
            self._limit_name = "max_completion_tokens"
            return Adapted(cause)
        if "temperature" in sent and re.search(r"(?i)support|deprecated", cause) and "temperature" in cause:
            self._takes_temperature = False
            return Adapted(f"{cause}; it runs at its own temperature")
        return ModelError(cause)

    def _complaint(self, content: bytes) -> str:
        said: object = content.decode(errors="replace")
        with contextlib.suppress(*_MALFORMED):
            match msgspec.json.decode(content):
                case {"error": {"message": text}} | {"error": text} | {"message": text} | {"detail": text}:
                    said = text
        return quoted(str(said).replace(self._key, "***") if self._key else said) or "no reason given"


def _message(message: Message) -> Json:
    match message:
        case Prompt():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case ModelReply():
            calls = {"tool_calls": list(map(_repeated, message.tool_calls))} if message.tool_calls else {}
            return {"role": "assistant", "content": message.text, **calls}


def _repeated(call: ToolCall) -> Json:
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
        stop="tools" if wants_tools else _STOPS.get(choice.finish_reason, "other"),
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
    )


def _tool_call(call: _ToolCall) -> ToolCall:
    arguments = call.function.arguments or {}
    if isinstance(arguments, str):
        with contextlib.suppress(*_MALFORMED):
            arguments = msgspec.json.decode(arguments, type=Json)
    return ToolCall(call.id or f"call_{uuid.uuid4().hex[:24]}", call.function.name, arguments)
