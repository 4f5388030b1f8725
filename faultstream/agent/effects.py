"""Applies each type of fault to a call. The proxy, the MCP relay and the decorator share this code."""

import asyncio
import contextlib
import functools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar, assert_never

from msgspec import Struct

from faultstream.agent import rules
from faultstream.agent.calls import Call
from faultstream.agent.edits import Edit, alter_values, halve_batch, rename_keys
from faultstream.agent.engine import CallFault, Exchange, FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.values import wrong_confidence, wrong_value

Reply = TypeVar("Reply")


class SyntheticReply(Struct, frozen=True):
    """What the agent gets in place of the upstream's reply. Its text must not reveal the injection."""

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


class Channel(ABC, Generic[Reply]):
    """A front end's access to the upstream for one call. Edits and snapshots may raise `NoEffect`."""

    keeps_history = False
    """Whether the front end stores snapshots of replies itself, after streaming them to the agent."""

    @abstractmethod
    async def deliver(self) -> Reply: ...

    @abstractmethod
    def status(self, reply: Reply) -> int: ...

    @abstractmethod
    def edit_request(self, edit: Edit) -> list[str]:
        """Change what `deliver` sends, and return JSON pointers to the changes."""

    @abstractmethod
    async def edit_reply(self, reply: Reply, edit: Edit) -> tuple[Reply, list[str]]: ...

    @abstractmethod
    async def snapshot(self, reply: Reply) -> Snapshot: ...

    @abstractmethod
    def restore(self, reply: Reply, snapshot: Snapshot) -> Reply: ...

    @property
    def is_repeatable(self) -> bool:
        return True

    async def wait(self, seconds: float | None, lifted: Future[None]) -> None:
        await asyncio.wait([asyncio.wrap_future(lifted)], timeout=seconds)


@contextlib.contextmanager
def exchange_for(engine: FaultEngine, call: Call) -> Iterator[Exchange]:
    """Time a call, and finish it however it ends."""
    exchange, started = engine.begin(call, time.time()), time.perf_counter()
    try:
        yield exchange
    finally:
        engine.finish(exchange, time.perf_counter() - started)


async def run_call(engine: FaultEngine, call: Call, channel: Channel[Reply]) -> Reply | SyntheticReply:
    """Begin, run and finish a call. This suits the front ends that do not stream their replies."""
    with exchange_for(engine, call) as exchange:
        answer = await CallRunner(engine, exchange, channel).run()
        exchange.status = answer.status if isinstance(answer, SyntheticReply) else channel.status(answer)
        return answer


class CallRunner(Generic[Reply]):
    """Sends one call through its channel, applying the fault that the engine chose for it, if any."""

    def __init__(self, engine: FaultEngine, exchange: Exchange, channel: Channel[Reply]) -> None:
        self._engine, self._exchange, self._channel = engine, exchange, channel
        self._stores_snapshots = (
            exchange.call.kind == "read"
            and not channel.keeps_history
            and any(isinstance(rule, rules.StaleData) for rule in engine.rules)
        )

    async def run(self) -> Reply | SyntheticReply:
        injection = self._exchange.injection
        return await (self._inject(injection) if injection else self._deliver())

    async def _inject(self, injection: CallFault) -> Reply | SyntheticReply:
        rule = injection.rule
        seed = f"{self._engine.config.seed}:{rule.id}:{self._exchange.call.resource}"
        match rule:
            case rules.Unreachable() | rules.DeadPeer():
                return self._answer(REFUSED)
            case rules.Drop():
                return self._answer(ACCEPTED)
            case rules.RateLimit():
                return self._answer(
                    SyntheticReply(429, "Too Many Requests", math.ceil(rule.params.retry_after_s))
                )
            case rules.Hang():
                await self._hold(injection, None)
                return RESET
            case rules.Timeout():
                if rule.params.commit:
                    await self._deliver()
                await self._hold(injection, rule.params.delay_s)
                return TIMED_OUT
            case rules.Slow():
                reply = await self._deliver()
                await self._hold(injection, rule.params.delay_s)
                return reply
            case rules.Delay():
                await self._hold(injection, rule.params.delay_s)
                return await self._deliver()
            case rules.Duplicate():
                return await self._duplicate(rule.params.copies)
            case rules.PartialWrite():
                return await (
                    self._halve_batch(rule.params) if rule.params.mode == "subset" else self._lose_ack()
                )
            case rules.StaleData():
                return await self._serve_stale()
            case rules.SchemaDrift():
                return await self._edit(functools.partial(rename_keys, names=rule.params.rename))
            case rules.SilentlyWrongValues():
                return await self._alter(functools.partial(wrong_value, rule.params, seed))
            case rules.CorruptedConfidence():
                return await self._alter(functools.partial(wrong_confidence, rule.params, seed))
            case _:
                assert_never(rule)

    async def _deliver(self) -> Reply:
        self._exchange.forwarded = True
        reply = await self._channel.deliver()
        self._exchange.upstream_status = self._channel.status(reply)
        if self._stores_snapshots:
            with contextlib.suppress(NoEffect, RecursionError):
                await self._store(reply)
        return reply

    def _answer(self, synthetic: SyntheticReply) -> SyntheticReply:
        self._engine.hit(self._exchange, retry_after_s=synthetic.retry_after_s)
        return synthetic

    async def _hold(self, injection: CallFault, seconds: float | None) -> None:
        self._engine.hit(self._exchange)
        await self._channel.wait(seconds, injection.lifted)

    async def _duplicate(self, copies: int) -> Reply:
        reply = await self._deliver()
        with self._noting_no_effect():
            if not self._channel.is_repeatable:
                raise NoEffect("the request is too large to send again")
            self._engine.hit(self._exchange)
            for _ in range(copies - 1):
                with contextlib.suppress(ConnectionError):  # The sender knows nothing of the copies.
                    await self._channel.deliver()
        return reply

    async def _halve_batch(self, params: rules.PartialWriteParams) -> Reply:
        with self._noting_no_effect():
            changed = self._channel.edit_request(functools.partial(halve_batch, fields=params.fields))
            if not changed:
                raise NoEffect("the request holds no batch of two or more")
            self._engine.hit(self._exchange, changed)
        return await self._deliver()

    async def _lose_ack(self) -> Reply | SyntheticReply:
        reply = await self._deliver()
        with self._noting_no_effect():
            self._require_success(reply)
            return self._answer(SERVER_ERROR)
        return reply

    async def _serve_stale(self) -> Reply:
        reply = await self._deliver()
        with self._noting_no_effect():
            if (older := await self._store(reply)) is None:
                raise NoEffect("no older value has been seen")
            reply = self._channel.restore(reply, older)
            self._engine.hit(self._exchange, [""])
        return reply

    async def _alter(self, alter: Callable[[str, Any], Any]) -> Reply:
        return await self._edit(functools.partial(alter_values, alter=alter))

    async def _edit(self, edit: Edit) -> Reply:
        reply = await self._deliver()
        with self._noting_no_effect():
            self._require_success(reply)
            edited, changed = await self._channel.edit_reply(reply, edit)
            if not changed:
                raise NoEffect("the reply holds no field to change")
            self._engine.hit(self._exchange, changed)
            return edited
        return reply

    async def _store(self, reply: Reply) -> Snapshot | None:
        self._require_success(reply)
        call = self._exchange.call
        return self._engine.history.store(call.service, call.resource, await self._channel.snapshot(reply))

    def _require_success(self, reply: Reply) -> None:
        if not 200 <= (status := self._channel.status(reply)) < 300:
            raise NoEffect(f"the upstream answered {status}")

    @contextlib.contextmanager
    def _noting_no_effect(self) -> Iterator[None]:
        try:
            yield
        except NoEffect as reason:
            self._engine.miss(self._exchange, str(reason))
        except RecursionError:
            self._engine.miss(self._exchange, "the document is nested too deeply")
