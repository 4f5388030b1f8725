"""Requests to a language model and its replies, in a form that is independent of the server's API."""

from typing import Any, Literal

from msgspec import Struct

Stop = Literal["done", "tools", "length", "other"]


class _Part(Struct, frozen=True, omit_defaults=True):
    pass


class Tool(_Part, frozen=True):
    """A function that the model may call."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""


class ToolCall(_Part, frozen=True):
    """A call that the model asks for. Neither the name nor the arguments have been checked."""

    id: str
    name: str
    arguments: dict[str, Any] | str
    """The parsed arguments, or the raw text if the model wrote something other than a JSON object."""

    @property
    def repeatable_arguments(self) -> dict[str, Any]:
        """The arguments to resend in later requests: {} if malformed, since servers refuse those."""
        return self.arguments if isinstance(self.arguments, dict) else {}


class Prompt(_Part, frozen=True, tag="prompt"):
    """A message from the user."""

    text: str


class ModelReply(_Part, frozen=True, tag="reply"):
    """A message from the model, with why it stopped and the tokens that it used."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Stop = "done"
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning: tuple[Any, ...] = ()
    """The model's signed reasoning blocks, which Bedrock requires unchanged in the next request."""


class ToolResult(_Part, frozen=True, tag="tool_result"):
    """What a tool returned for a `ToolCall`."""

    call_id: str
    text: str


Message = Prompt | ModelReply | ToolResult


class Request(_Part, frozen=True):
    """A whole conversation. To go on, add the reply and then a prompt, or a result for each tool call."""

    messages: tuple[Message, ...]
    max_tokens: int
    temperature: float | None = None
    system: str = ""
    tools: tuple[Tool, ...] = ()
