"""Defines the rules that break an agent's calls to its model's API, with one class per type."""

from faultstream.agent.calls import Call
from faultstream.agent.rules.base import BaseRule


class ModelRule(BaseRule, frozen=True, kw_only=True):
    """The base of the rules that only a call to a model suits."""

    def suits(self, call: Call) -> bool:
        return call.to == "model"


class Overloaded(ModelRule, frozen=True, kw_only=True, tag="overloaded"):
    """Answer with the provider's error for a model that is overloaded."""


class ContextOverflow(ModelRule, frozen=True, kw_only=True, tag="context_overflow"):
    """Answer with the provider's error for a prompt that is too long."""


class StreamCut(ModelRule, frozen=True, kw_only=True, tag="stream_cut"):
    """End a streamed reply partway."""


class StreamStall(ModelRule, frozen=True, kw_only=True, tag="stream_stall"):
    """Pause a streamed reply partway."""


class TruncatedReply(ModelRule, frozen=True, kw_only=True, tag="truncated_reply"):
    """Cut a reply short, as the limit on output tokens does."""


class MalformedToolCall(ModelRule, frozen=True, kw_only=True, tag="malformed_tool_call"):
    """Damage the arguments of a tool call in a reply."""
