"""What is said to a model and what it says back, in the terms of neither API."""

from typing import Any, Literal

from msgspec import Struct

Stop = Literal["done", "tools", "length", "other"]


class _Part(Struct, frozen=True, omit_defaults=True):
    pass


class Tool(_Part, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""


class ToolCall(_Part, frozen=True):
    """A wish, not an order: neither the name nor the arguments have been checked against a tool."""

    id: str
    name: str
    arguments: dict[str, Any] | str
    """The text itself, if the model wrote something other than a JSON object."""

    @property
    def repeatable_arguments(self) -> dict[str, Any]:
        """For the history of a later request, which a server refuses if it holds malformed arguments."""
        return self.arguments if isinstance(self.arguments, dict) else {}


class Prompt(_Part, frozen=True, tag="prompt"):
    text: str


class ModelReply(_Part, frozen=True, tag="reply"):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Stop = "done"
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning: tuple[Any, ...] = ()
    """Signed blocks that Bedrock wants back unchanged in the next turn."""


class ToolResult(_Part, frozen=True, tag="tool_result"):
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
