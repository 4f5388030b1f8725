"""Applies each type of fault to an agent's call, for all three front ends: proxy, MCP relay and decorator."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, assert_never

from msgspec import Struct

from faultstream.agent.calls import Call, Change
from faultstream.agent.edits import (
    Edit,
    alter_values,
    halve_batch,
    rename_keys,
    wrong_confidence,
    wrong_value,
)
from faultstream.agent.engine import CallFault, Exchange, FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.rules import messages, model, tools

Reply = TypeVar("Reply")

_detached: set[asyncio.Task[None]] = set()
"""An event loop keeps only weak references to its tasks."""


class SyntheticReply(Struct, frozen=True):
    """A reply that we send instead of the real service's. Its text must not reveal that it is injected."""

    status: int | None
    """An HTTP status, or None to close the connection."""
    message: str
    retry_after_s: int | None = None

    @property
    def is_error(self) -> bool:
        return self.status is None or self.status >= 400

    @property
    def text(self) -> str:
        """The message with any Retry-After in words, for tools, which have no headers."""
        advice = "" if self.retry_after_s is None else f"; retry after {self.retry_after_s} s"
        return self.message + advice


ACCEPTED = SyntheticReply(202, "Accepted")
REFUSED = SyntheticReply(None, "Connection refused")
RESET = SyntheticReply(None, "Connection reset by peer")
SERVER_ERROR = SyntheticReply(500, "Internal Server Error")
TIMED_OUT = SyntheticReply(504, "The request timed out")


class NoEffect(Exception):
    """The fault cannot act on this call. The message is the reason, for the log."""


class Channel(Protocol[Reply]):
    """Sends one call to the real tool or service (the upstream). Edits and snapshots may raise `NoEffect`."""

    is_repeatable: bool = True

    async def deliver(self) -> Reply: ...

    def status(self, reply: Reply) -> int: ...

    def edit_request(self, edit: Edit) -> list[Change]:
        """Change what `deliver` sends, and return the changes."""

    async def edit_reply(self, reply: Reply, edit: Edit) -> tuple[Reply, list[Change]]: ...

    async def snapshot(self, reply: Reply) -> Snapshot: ...

    def restore(self, reply: Reply, snapshot: Snapshot) -> Reply: ...

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` while the sender goes on, and keep the channel usable until the work ends."""
        task = asyncio.create_task(work)
        _detached.add(task)
        task.add_done_callback(_detached.discard)

    async def wait(self, seconds: float | None, lifted: Future[None]) -> None:
        await asyncio.wait([asyncio.wrap_future(lifted)], timeout=seconds)


@contextlib.contextmanager
def exchange_for(engine: FaultEngine, call: Call) -> Iterator[Exchange]:
    """Register a call with the engine, and report its latency when the block ends, even on an error."""
    exchange, started = engine.begin(call, time.time()), time.perf_counter()
    try:
        yield exchange
    finally:
        engine.finish(exchange, time.perf_counter() - started)


async def run_call(engine: FaultEngine, call: Call, channel: Channel[Reply]) -> Reply | SyntheticReply:
    """Begin, run and finish a call. This suits the front ends that do not stream their replies."""
    with exchange_for(engine, call) as exchange:
        runner = CallRunner(engine, exchange, channel)
        answer = await runner.run()
        exchange.status = answer.status if isinstance(answer, SyntheticReply) else channel.status(answer)
        if any(isinstance(rule, tools.StaleData) for rule in engine.rules):
            await runner.remember()
        return answer


@dataclass
class CallRunner(Generic[Reply]):
    """Sends one call through its channel, applying the fault that the engine chose for it, if any."""

    engine: FaultEngine
    exchange: Exchange
    channel: Channel[Reply]
    upstream_reply: Reply | None = None

    async def run(self) -> Reply | SyntheticReply:
        """Return the reply for the agent, which is the upstream's own if the fault can have no effect."""
        try:
            if self.exchange.injection:
                return await self._inject(self.exchange.injection)
        except NoEffect as reason:
            self.engine.miss(self.exchange, str(reason))
        except RecursionError:
            self.engine.miss(self.exchange, "the document is nested too deeply")
        return await self._deliver()

    async def remember(self) -> None:
        """Store the upstream's reply to a read, so that `stale_data` can serve it later."""
        if self.exchange.call.kind == "read" and self.upstream_reply is not None:
            with contextlib.suppress(NoEffect, RecursionError):
                await self._store(await self._successful_reply())

    async def _inject(self, injection: CallFault) -> Reply | SyntheticReply:
        rule = injection.rule
        seed = f"{self.engine.config.seed}:{rule.id}:{self.exchange.call.resource}"
        match rule:
            case tools.Unreachable() | messages.DeadPeer():
                return self._reply_with(REFUSED)
            case messages.Drop():
                return self._reply_with(ACCEPTED)
            case tools.RateLimit():
                retry_after_s = math.ceil(rule.params.retry_after_s)
                return self._reply_with(SyntheticReply(429, "Too Many Requests", retry_after_s))
            case tools.Hang():
                await self._hold(injection, None)
                return RESET
            case tools.Timeout():
                if rule.params.commit:
                    await self._deliver()
                await self._hold(injection, rule.params.delay_s)
                return TIMED_OUT
            case tools.Slow():
                await self._deliver()
                await self._hold(injection, rule.params.delay_s)
            case messages.Delay():
                await self._hold(injection, rule.params.delay_s)
            case messages.Duplicate():
                await self._duplicate(rule.params.copies)
            case tools.PartialWrite():
                if rule.params.mode == "lost_ack":
                    await self._successful_reply()
                    return self._reply_with(SERVER_ERROR)
                changed = self.channel.edit_request(functools.partial(halve_batch, fields=rule.params.fields))
                if not changed:
                    raise NoEffect("the request holds no batch of two or more")
                self.engine.hit(self.exchange, changed)
            case tools.StaleData():
                return await self._serve_stale()
            case tools.SchemaDrift():
                return await self._edit(functools.partial(rename_keys, names=rule.params.rename))
            case tools.SilentlyWrongValues():
                alter = functools.partial(wrong_value, rule.params, seed)
                return await self._edit(functools.partial(alter_values, alter=alter))
            case tools.CorruptedConfidence():
                alter = functools.partial(wrong_confidence, rule.params, seed)
                return await self._edit(functools.partial(alter_values, alter=alter))
            case messages.CorruptedMessage():
                alter = functools.partial(wrong_value, rule.params, seed)
                if not (changed := self.channel.edit_request(functools.partial(alter_values, alter=alter))):
                    raise NoEffect("the message holds no value to change")
                self.engine.hit(self.exchange, changed)
            case model.ModelRule():
                raise NoEffect("the call is not to a model's API")
            case _:
                assert_never(rule)
        return await self._deliver()

    async def _deliver(self) -> Reply:
        """Send the call unless it has been sent already, and return the upstream's reply."""
        if self.upstream_reply is None:
            self.exchange.forwarded = True
            self.upstream_reply = await self.channel.deliver()
            self.exchange.upstream_status = self.channel.status(self.upstream_reply)
        return self.upstream_reply

    async def _successful_reply(self) -> Reply:
        reply = await self._deliver()
        if not 200 <= (status := self.channel.status(reply)) < 300:
            raise NoEffect(f"the upstream answered {status}")
        return reply

    def _reply_with(self, synthetic: SyntheticReply) -> SyntheticReply:
        self.engine.hit(self.exchange, retry_after_s=synthetic.retry_after_s)
        return synthetic

    async def _hold(self, injection: CallFault, seconds: float | None) -> None:
        self.engine.hit(self.exchange)
        await self.channel.wait(seconds, injection.lifted)

    async def _duplicate(self, copies: int) -> None:
        await self._deliver()
        if not self.channel.is_repeatable:
            raise NoEffect("the request is too large to send again")
        self.engine.hit(self.exchange)
        for _ in range(copies - 1):
            with contextlib.suppress(ConnectionError):  # The agent must not see a duplicate's error.
                await self.channel.deliver()

    async def _serve_stale(self) -> Reply:
        reply = await self._successful_reply()
        if (older := await self._store(reply)) is None:
            raise NoEffect("no older value has been seen")
        stale = self.channel.restore(reply, older)
        self.engine.hit(self.exchange, [Change("")])
        return stale

    async def _edit(self, edit: Edit) -> Reply:
        edited, changed = await self.channel.edit_reply(await self._successful_reply(), edit)
        if not changed:
            raise NoEffect("the reply holds no field to change")
        self.engine.hit(self.exchange, changed)
        return edited

    async def _store(self, reply: Reply) -> Snapshot | None:
        call = self.exchange.call
        return self.engine.history.store(call.service, call.resource, await self.channel.snapshot(reply))
