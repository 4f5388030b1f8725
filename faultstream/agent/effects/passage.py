"""Defines the steps of which faults are made: deliver a call, hold it, answer it, and log the effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from faultstream.agent.calls import Change, NoEffect, Side
from faultstream.agent.effects.channel import Channel, Reply
from faultstream.agent.effects.replies import SyntheticReply
from faultstream.agent.engine import CallFault, Exchange, FaultEngine
from faultstream.agent.records import succeeded

RUN_ENDED = "the run had ended"


@dataclass
class Passage(Generic[Reply]):
    """One call on its way to the upstream and back. A step raises `NoEffect` if the fault cannot go on."""

    engine: FaultEngine
    exchange: Exchange
    channel: Channel[Reply]
    upstream_reply: Reply | None = None

    async def deliver(self) -> Reply:
        """Send the call unless it has been sent already, and return the upstream's reply."""
        if self.upstream_reply is None:
            self.exchange.forwarded = True
            self.upstream_reply = await self.channel.deliver()
            self.exchange.upstream_status = self.channel.status(self.upstream_reply)
        return self.upstream_reply

    async def successful_reply(self) -> Reply:
        reply = await self.deliver()
        if not succeeded(status := self.channel.status(reply)):
            raise NoEffect(f"the upstream answered {status}")
        self.channel.confirm(reply)
        return reply

    def hit(self, retry_after_s: int | None = None) -> None:
        if not self.engine.hit(self.exchange, retry_after_s=retry_after_s):
            raise NoEffect(RUN_ENDED)

    def alter(self, side: Side, changes: Sequence[Change]) -> None:
        if not self.engine.alter(self.exchange, side, changes):
            raise NoEffect(RUN_ENDED)

    def reply_with(self, synthetic: SyntheticReply) -> SyntheticReply:
        self.hit(synthetic.retry_after_s)
        return synthetic

    async def hold(self, injection: CallFault, seconds: float | None) -> None:
        self.engine.hit(self.exchange)
        await self.channel.wait(seconds, injection.lifted)
