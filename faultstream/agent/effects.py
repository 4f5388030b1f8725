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

import msgspec
from msgspec import Struct

from faultstream.agent.calls import Call, Change, Side
from faultstream.agent.edits import (
    Edit,
    halve_batch,
    rename_keys,
    wrong_confidences,
    wrong_values,
    wrong_words,
)
from faultstream.agent.engine import VALUE_RULES, FaultEngine, RunOver
from faultstream.agent.exchange import DELIVERY_GRACE_S, CallFault, Exchange, LateDelivery, running_loop
from faultstream.agent.history import Snapshot
from faultstream.agent.rules import messages, model, tools

Reply = TypeVar("Reply")

_detached: set[asyncio.Task[None]] = set()
"""An event loop keeps only weak references to its tasks."""
_NOT_READ = (401, 403, 404, 405, 408, 413, 415, 429)
"""Statuses by which a receiver turns a request away whatever values it holds."""
_RUN_ENDED = "the run had ended"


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

    def confirm(self, reply: Reply) -> None:
        """Raise `NoEffect` if the upstream has not done its work yet, as when the reply is a generator."""
        return

    def edit_request(self, edit: Edit) -> list[Change]:
        """Change what `deliver` sends, and return the changes."""

    async def edit_reply(self, reply: Reply, edit: Edit) -> tuple[Reply, list[Change]]: ...

    async def snapshot(self, reply: Reply) -> Snapshot: ...

    def restore(self, reply: Reply, snapshot: Snapshot) -> Reply: ...

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` while the sender goes on, on the running event loop or else on a daemon thread.

        The channel must stay usable until the work ends.
        """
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
        if engine.is_tracing:
            await runner.remember()
        return answer


@dataclass
class CallRunner(Generic[Reply]):
    """Sends one call through its channel, applying the fault that the engine chose for it, if any."""

    engine: FaultEngine
    exchange: Exchange
    channel: Channel[Reply]
    upstream_reply: Reply | None = None
    _answer: Reply | SyntheticReply | None = None

    async def run(self) -> Reply | SyntheticReply:
        """Return the reply for the agent, which is the upstream's own if the fault can have no effect."""
        try:
            if self.exchange.injection:
                self._answer = await self._inject(self.exchange.injection)
                return self._answer
        except NoEffect as reason:
            self.engine.miss(self.exchange, str(reason))
        except RecursionError:
            self.engine.miss(self.exchange, "the document is nested too deeply")
        self._answer = await self._deliver()
        if self.exchange.call.to == "agent" and self.engine.lose_reply_if_dead(self.exchange):
            self._answer = RESET
        return self._answer

    async def remember(self) -> None:
        """Store the upstream's reply to a read for `stale_data`, and search any reply for wrong values."""
        call, injection = self.exchange.call, self.exchange.injection
        if self.upstream_reply is None or self.exchange.late or call.to == "model":
            return
        is_stored = call.kind == "read" and _is_success(self.exchange.upstream_status)
        has_true_values = not (
            injection and injection.altered == "reply" and isinstance(injection.rule, VALUE_RULES)
        )
        is_traced = (
            self.engine.is_tracing and has_true_values and not isinstance(self._answer, SyntheticReply)
        )
        if is_stored or is_traced:
            with contextlib.suppress(NoEffect, RecursionError):
                snapshot = await self.channel.snapshot(self.upstream_reply)
                if is_stored:
                    is_wanted = any(isinstance(rule, tools.StaleData) for rule in self.engine.rules)
                    self.engine.history.append(call.service, call.resource, snapshot, is_wanted=is_wanted)
                if is_traced:
                    self.engine.trace_reply(self.exchange, snapshot.content)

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
                    self.channel.confirm(await self._deliver())
                await self._hold(injection, rule.params.delay_s)
                return TIMED_OUT
            case tools.Slow() | messages.Delay() if not rule.params.delay_s:
                raise NoEffect("the delay is zero")
            case tools.Slow():
                await self._deliver()
                await self._hold(injection, rule.params.delay_s)
            case messages.Delay():
                # A request that cannot be repeated is still being read from its sender, who must stay.
                call = self.exchange.call
                if call.kind == "write" and call.to != "model" and self.channel.is_repeatable:
                    return self._acknowledge_first(injection, rule.params.delay_s)
                await self._hold(injection, rule.params.delay_s)
            case messages.Duplicate():
                await self._duplicate(injection, rule.params.copies)
            case tools.PartialWrite():
                if rule.params.mode == "lost_ack":
                    await self._successful_reply()
                    return self._reply_with(SERVER_ERROR)
                await self._halve(functools.partial(halve_batch, fields=rule.params.fields))
            case tools.StaleData():
                return await self._serve_stale()
            case tools.SchemaDrift():
                return await self._edit(functools.partial(rename_keys, names=rule.params.rename))
            case tools.SilentlyWrongValues():
                return await self._edit(functools.partial(wrong_values, params=rule.params, seed=seed))
            case tools.CorruptedConfidence():
                return await self._edit(functools.partial(wrong_confidences, params=rule.params, seed=seed))
            case messages.CorruptedMessage():
                edits = [wrong_values] if rule.params.fields else [wrong_values, wrong_words]
                await self._corrupt([functools.partial(f, params=rule.params, seed=seed) for f in edits])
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
        if not _is_success(status := self.channel.status(reply)):
            raise NoEffect(f"the upstream answered {status}")
        self.channel.confirm(reply)
        return reply

    def _hit(self, retry_after_s: int | None = None) -> None:
        if not self.engine.hit(self.exchange, retry_after_s=retry_after_s):
            raise NoEffect(_RUN_ENDED)

    def _alter(self, side: Side, changes: list[Change]) -> None:
        if not self.engine.alter(self.exchange, side, changes):
            raise NoEffect(_RUN_ENDED)

    def _reply_with(self, synthetic: SyntheticReply) -> SyntheticReply:
        self._hit(synthetic.retry_after_s)
        return synthetic

    async def _hold(self, injection: CallFault, seconds: float | None) -> None:
        self.engine.hit(self.exchange)
        await self.channel.wait(seconds, injection.lifted)

    def _acknowledge_first(self, injection: CallFault, delay_s: float) -> SyntheticReply:
        late = LateDelivery(running_loop())
        if not self.engine.postpone(self.exchange, late, ACCEPTED.status):
            raise NoEffect(_RUN_ENDED)
        self.channel.detach(self._deliver_later(late, injection, delay_s))
        return ACCEPTED

    async def _deliver_later(self, late: LateDelivery, injection: CallFault, delay_s: float) -> None:
        late.loop = running_loop()
        late.task = asyncio.current_task() if late.loop else None
        try:
            try:
                await self.channel.wait(delay_s, injection.lifted)
            except asyncio.CancelledError:  # The event loop is ending, so this is the last chance.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(DELIVERY_GRACE_S):
                        await self._deliver_unseen()
                raise
            await self._deliver_unseen()
        finally:
            self.engine.end_delivery(self.exchange)

    async def _deliver_unseen(self) -> None:
        """Deliver a delayed write. Only the log learns of a failure, as the sender has had its answer."""
        if self.engine.start_delivery(self.exchange, time.time()):
            try:
                self.channel.confirm(await self._deliver())
            except NoEffect:
                self.exchange.forwarded, self.exchange.upstream_status = False, None
            except ConnectionError as error:
                self.exchange.forwarded = _was_sent(error)
            except RunOver:
                pass

    async def _duplicate(self, injection: CallFault, copies: int) -> None:
        await self._successful_reply()
        if not self.channel.is_repeatable:
            raise NoEffect("the request cannot be sent again")
        statuses: list[int | None] = []
        for _ in range(copies - 1):
            if injection.lifted.done():
                break
            try:
                self._alter("request", [])  # A sender that leaves now does not undo the copy.
                statuses.append(self.channel.status(await self.channel.deliver()))
            except ConnectionError as error:  # The agent must not see a duplicate's error.
                statuses += [None] * _was_sent(error)
        if all(status in _NOT_READ for status in statuses):
            raise NoEffect("no copy reached the upstream")
        injection.copies_landed = sum(map(_is_success, statuses))
        self._hit()

    async def _halve(self, edit: Edit) -> None:
        if not (changes := self.channel.edit_request(edit)):
            raise NoEffect("the request holds no batch of two or more")
        self._alter("request", changes)
        await self._successful_reply()
        self._hit()

    async def _corrupt(self, edits: list[Edit]) -> None:
        """Deliver the message as the first edit that changes something leaves it."""
        sent: list[object] = []

        def edit_and_keep(document: Any) -> tuple[Any, list[Change]]:
            edited, changes = next(
                (result for edit in edits if (result := edit(document))[1]), (document, [])
            )
            sent.append(edited)
            return edited, changes

        if not (changes := self.channel.edit_request(edit_and_keep)):
            raise NoEffect("the message holds no value to change")
        self._alter("request", changes)
        self.engine.trace_changes(self.exchange, "request", self.exchange.call.body, _as_bytes(sent))
        status = self.channel.status(await self._deliver())
        # An agent that objects to a message, or acts on it and then fails, has read it all the same.
        objects = self.exchange.call.to == "agent" and 400 <= status < 500 and status not in _NOT_READ
        if not (objects or self.engine.receiver_has_acted(self.exchange)):
            await self._successful_reply()
        self._hit()

    async def _serve_stale(self) -> Reply:
        call, reply = self.exchange.call, await self._successful_reply()
        current = await self.channel.snapshot(reply)
        if (older := self.engine.history.store(call.service, call.resource, current)) is None:
            raise NoEffect("no older value has been seen")
        if not (changes := current.differences(older)):
            raise NoEffect("the older reply reads the same")
        stale = self.channel.restore(reply, older)
        self._alter("reply", changes)
        self.engine.trace_changes(self.exchange, "reply", current.content, older.content)
        return stale

    async def _edit(self, edit: Edit) -> Reply:
        reply = await self._successful_reply()
        edited, changes = await self.channel.edit_reply(reply, edit)
        if not changes:
            raise NoEffect("the reply holds no field to change")
        self._alter("reply", changes)
        if self.exchange.injection and isinstance(self.exchange.injection.rule, VALUE_RULES):
            with contextlib.suppress(NoEffect, RecursionError):
                true, wrong = await self.channel.snapshot(reply), await self.channel.snapshot(edited)
                self.engine.trace_changes(self.exchange, "reply", true.content, wrong.content)
        return edited


def _is_success(status: int | None) -> bool:
    return status is not None and 200 <= status < 300


def _was_sent(error: ConnectionError) -> bool:
    return getattr(error, "was_sent", False)


def _as_bytes(document: object) -> bytes:
    try:
        return msgspec.json.encode(document, enc_hook=repr)
    except (TypeError, ValueError, RecursionError):
        return repr(document).encode(errors="replace")
