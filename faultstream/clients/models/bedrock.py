"""A client for language models on Amazon Bedrock. boto3 supplies credentials, endpoint and default region."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import boto3
from botocore import exceptions as boto
from botocore.config import Config

from faultstream.clients.models import api
from faultstream.clients.models.conversation import (
    Message,
    ModelReply,
    Prompt,
    Request,
    Stop,
    Tool,
    ToolCall,
    ToolResult,
)
from faultstream.clients.s3 import NO_CREDENTIALS
from faultstream.tasks import in_daemon_thread

Json = dict[str, Any]

_TRANSIENT = {
    "ThrottlingException",
    "ServiceUnavailableException",
    "ModelTimeoutException",
    "ModelNotReadyException",
    "InternalServerException",
}
_BAD_CREDENTIALS = {
    "UnrecognizedClientException",
    "InvalidSignatureException",
    "IncompleteSignatureException",
    "ExpiredTokenException",
}
_NO_ACCESS = {"AccessDeniedException", "ResourceNotFoundException"}
_NO_SUCH_MODEL = ("model identifier", "inference profile")
_STOP_REASONS: dict[str, Stop] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "tools",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def new_client(region: str | None) -> Any:
    # boto3's own retries would be hidden from the budget and the transcript.
    config = Config(
        retries={"total_max_attempts": 1}, connect_timeout=api.CONNECT_TIMEOUT_S, read_timeout=api.TIMEOUT_S
    )
    try:
        return boto3.Session(region_name=region).client("bedrock-runtime", config=config)
    except boto.NoRegionError:
        raise api.Unusable("no region is set; add one like @us-east-1, or set AWS_DEFAULT_REGION") from None
    except (boto.BotoCoreError, ValueError) as error:
        raise api.Unusable(api.excerpt(error)) from None


class Bedrock:
    """The `Api` of a model on Bedrock."""

    def __init__(self, model_id: str, client: Any) -> None:
        self._model_id = model_id
        self._client = client
        self._takes_temperature = True

    async def send(self, request: Request) -> ModelReply:
        arguments = self._arguments(request)
        try:
            return _reply(await in_daemon_thread(lambda: self._client.converse(**arguments)))
        except boto.ClientError as error:
            raise self._refusal(error.response, "temperature" in arguments["inferenceConfig"]) from None
        except boto.NoCredentialsError:
            raise api.Unusable(NO_CREDENTIALS) from None
        except boto.ConnectionError as error:
            raise api.ModelUnreachable(api.excerpt(error)) from None
        except boto.HTTPClientError as error:  # Its text is omitted, since it may repeat a secret header.
            raise api.Transient(f"the request failed ({type(error).__name__})") from None
        except boto.BotoCoreError as error:
            raise api.Unusable(api.excerpt(error)) from None

    def _arguments(self, request: Request) -> Json:
        settings: Json = {"maxTokens": request.max_tokens}
        if request.temperature is not None and self._takes_temperature:
            settings["temperature"] = request.temperature
        arguments: Json = {
            "modelId": self._model_id,
            "messages": _turns(request.messages),
            "inferenceConfig": settings,
        }
        if request.system:
            arguments["system"] = [{"text": request.system}]
        if request.tools:
            arguments["toolConfig"] = {"tools": [_tool(tool) for tool in request.tools]}
        return arguments

    def _refusal(self, response: Json, sent_temperature: bool) -> api.ModelError:
        code, message = response["Error"].get("Code", ""), response["Error"].get("Message", "")
        if code in _BAD_CREDENTIALS:  # The message is omitted, since it can repeat the session token.
            return api.Unusable(f"AWS refused the credentials ({code}); renew them")
        cause = f"{code}: {api.excerpt(message)}"
        if code in _TRANSIENT or response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
            return api.Transient(cause)
        if code == "ValidationException" and sent_temperature and "temperature" in message.lower():
            self._takes_temperature = False
            return api.Adapted(f"{cause}; it runs at its own temperature")
        if code in _NO_ACCESS or any(sign in message for sign in _NO_SUCH_MODEL):
            return api.Unusable(cause)
        return api.ModelError(cause)


def _turns(messages: Sequence[Message]) -> list[Json]:
    """Group consecutive messages of one role into a turn, since Bedrock requires roles to alternate."""
    return [
        {"role": role, "content": [block for message in turn for block in _blocks(message)]}
        for role, turn in groupby(
            messages, lambda each: "assistant" if isinstance(each, ModelReply) else "user"
        )
    ]


def _blocks(message: Message) -> Iterator[Json]:
    match message:
        case Prompt():
            yield _text(message.text)
        case ToolResult():
            yield {"toolResult": {"toolUseId": message.call_id, "content": [_text(message.text)]}}
        case ModelReply():
            yield from ({"reasoningContent": block} for block in message.reasoning)
            if message.text.strip() or not message.tool_calls:
                yield _text(message.text)
            for call in message.tool_calls:
                yield {
                    "toolUse": {"toolUseId": call.id, "name": call.name, "input": call.repeatable_arguments}
                }


def _text(text: str) -> Json:
    return {"text": text if text.strip() else "(empty)"}  # Converse refuses a blank block.


def _tool(tool: Tool) -> Json:
    described = {"name": tool.name, "description": tool.description or tool.name}
    return {"toolSpec": {**described, "inputSchema": {"json": tool.parameters}}}


def _reply(response: Json) -> ModelReply:
    content = response.get("output", {}).get("message", {}).get("content", ())
    usage = response.get("usage", {})

    def blocks(kind: str) -> list[Any]:
        return [block[kind] for block in content if kind in block]

    return ModelReply(
        text="".join(blocks("text")).encode(errors="replace").decode(),
        tool_calls=tuple(map(_tool_call, blocks("toolUse"))),
        stop=_STOP_REASONS.get(response.get("stopReason", ""), "other"),
        input_tokens=usage.get("inputTokens"),
        output_tokens=usage.get("outputTokens"),
        reasoning=tuple(blocks("reasoningContent")),
    )


def _tool_call(use: Json) -> ToolCall:
    arguments = use.get("input", {})
    return ToolCall(
        use["toolUseId"], use["name"], arguments if isinstance(arguments, dict) else str(arguments)
    )
