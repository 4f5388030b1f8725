"""Defines the rules that break messages between agents, with one class per type."""

from typing import Annotated

from msgspec import Meta

from faultstream.agent.calls import Call
from faultstream.agent.rules.base import BaseRule, Params, Persistence, Scope
from faultstream.agent.rules.tools import DelayParams, WrongValuesParams


class _MessageRule(BaseRule, frozen=True, kw_only=True):
    """The base of the rules that make no sense for a call to a model, although that is a POST."""

    def suits(self, call: Call) -> bool:
        return call.to != "model" and self.hits in (None, call.kind)


class Drop(_MessageRule, frozen=True, kw_only=True, tag="drop"):
    """Acknowledge a message, and never deliver it."""

    hits = "write"


class Delay(BaseRule, frozen=True, kw_only=True, tag="delay"):
    """Deliver a call late, so that later ones overtake it. A write is acknowledged at once."""

    params: DelayParams = DelayParams()


class Duplicate(_MessageRule, frozen=True, kw_only=True, tag="duplicate"):
    """Deliver a message more than once. The sender gets the first reply."""

    class _Params(Params, frozen=True, kw_only=True):
        copies: Annotated[int, Meta(ge=2, le=100)] = 2

    hits = "write"
    params: _Params = _Params()


class DeadPeer(BaseRule, frozen=True, kw_only=True, tag="dead_peer"):
    """Take a service or an agent down from one call on: it gets nothing, and it sends nothing."""

    persistence: Persistence = "permanent"
    scope: Scope = "service"


class CorruptedMessage(BaseRule, frozen=True, kw_only=True, tag="corrupted_message"):
    """Alter values of a message on its way to the receiver."""

    params: WrongValuesParams = WrongValuesParams()

    def suits(self, call: Call) -> bool:
        return call.to == "agent" or (call.to == "tool" and call.kind == "write")
