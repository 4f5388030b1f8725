"""Defines the rules that break messages between agents, with one class per type."""

from typing import Annotated

from msgspec import Meta

from faultstream.agent.rules.base import BaseRule, Params, Persistence, Scope
from faultstream.agent.rules.tools import DelayParams, WrongValuesParams


class Drop(BaseRule, frozen=True, kw_only=True, tag="drop"):
    """Acknowledge a message, and never deliver it."""

    hits = "write"


class Delay(BaseRule, frozen=True, kw_only=True, tag="delay"):
    """Deliver a message late, so that later ones overtake it."""

    params: DelayParams = DelayParams()


class Duplicate(BaseRule, frozen=True, kw_only=True, tag="duplicate"):
    """Deliver a message more than once. The sender gets the first reply."""

    class _Params(Params, frozen=True, kw_only=True):
        copies: Annotated[int, Meta(ge=2, le=100)] = 2

    hits = "write"
    params: _Params = _Params()


class DeadPeer(BaseRule, frozen=True, kw_only=True, tag="dead_peer"):
    """Make a whole service unreachable from one call on."""

    persistence: Persistence = "permanent"
    scope: Scope = "service"


class CorruptedMessage(BaseRule, frozen=True, kw_only=True, tag="corrupted_message"):
    """Alter values of a message on its way to the receiver."""

    params: WrongValuesParams = WrongValuesParams()
