"""Defines the rules that break an agent's calls to its model's API, with one class per type."""

from typing import Annotated, Literal

from msgspec import Meta

from faultstream.agent.calls import Call
from faultstream.agent.rules.base import BaseRule, Count, Params, Seconds

Malformation = Literal["invalid_json", "missing_argument", "wrong_type"]


class ModelRule(BaseRule, frozen=True, kw_only=True):
    """The base of the rules that only a call to a model suits."""

    def suits(self, call: Call) -> bool:
        return call.to == "model"


class PartwayParams(Params, frozen=True, kw_only=True):
    """The `params` of the faults that act partway through a reply."""

    keep: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    """The share of the reply's text and arguments that comes before the fault."""


class Overloaded(ModelRule, frozen=True, kw_only=True, tag="overloaded"):
    """Answer with the provider's error for a model that is overloaded."""

    class _Params(PartwayParams, frozen=True, kw_only=True):
        mid_stream: bool = False
        """Whether the error is an event partway through a stream, in place of a status."""

    params: _Params = _Params()


class ContextOverflow(ModelRule, frozen=True, kw_only=True, tag="context_overflow"):
    """Answer with the provider's error for a prompt that is too long."""

    class _Params(Params, frozen=True, kw_only=True):
        window_tokens: Count | None = None
        """The longest request that passes. By default it is just shorter than the episode's first."""

    params: _Params = _Params()


class StreamCut(ModelRule, frozen=True, kw_only=True, tag="stream_cut"):
    """End a streamed reply partway, by breaking the connection or as if the stream were complete."""

    class _Params(PartwayParams, frozen=True, kw_only=True):
        mode: Literal["broken", "clean"] = "broken"

    params: _Params = _Params()


class StreamStall(ModelRule, frozen=True, kw_only=True, tag="stream_stall"):
    """Pause a streamed reply partway, and then send the rest."""

    class _Params(PartwayParams, frozen=True, kw_only=True):
        delay_s: Seconds = 30.0

    params: _Params = _Params()


class TruncatedReply(ModelRule, frozen=True, kw_only=True, tag="truncated_reply"):
    """Cut a reply short, as the limit on output tokens does."""

    params: PartwayParams = PartwayParams()


class MalformedToolCall(ModelRule, frozen=True, kw_only=True, tag="malformed_tool_call"):
    """Damage the arguments of a tool call in a reply."""

    class _Params(Params, frozen=True, kw_only=True):
        mode: Malformation = "invalid_json"

    params: _Params = _Params()
