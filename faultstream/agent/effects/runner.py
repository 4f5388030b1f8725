"""Runs one call, with the effect of the fault that the engine chose for it."""

import contextlib
import functools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from faultstream.agent.calls import Call, NoEffect
from faultstream.agent.edits import (
    Edit,
    halve_batch,
    rename_keys,
    wrong_confidences,
    wrong_values,
    wrong_words,
)
from faultstream.agent.effects import delays, writes
from faultstream.agent.effects.channel import Channel, Reply
from faultstream.agent.effects.passage import Passage
from faultstream.agent.effects.replies import (
    ACCEPTED,
    REFUSED,
    RESET,
    SERVER_ERROR,
    TIMED_OUT,
    SyntheticReply,
)
from faultstream.agent.engine import VALUE_RULES, CallFault, Exchange, FaultEngine
from faultstream.agent.records import succeeded
from faultstream.agent.rules import messages, model, tools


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
class CallRunner(Passage[Reply]):
    """Sends one call through its channel, applying the fault that the engine chose for it, if any."""

    _answer: Reply | SyntheticReply | None = None

    async def run(self) -> Reply | SyntheticReply:
        """Return the reply for the agent, which is the upstream's own if the fault can have no effect."""
        self._answer = await self._answer_under_fault()
        is_agents_own = self.exchange.call.to == "agent" and not isinstance(self._answer, SyntheticReply)
        if is_agents_own and self.engine.lose_reply_if_dead(self.exchange):
            self._answer = RESET
        return self._answer

    async def remember(self) -> None:
        """Store the upstream's reply to a read for `stale_data`, and search any reply for wrong values."""
        call, injection = self.exchange.call, self.exchange.injection
        if self.upstream_reply is None or self.exchange.late or call.to == "model":
            return
        is_stored = call.kind == "read" and succeeded(self.exchange.upstream_status)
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

    async def _answer_under_fault(self) -> Reply | SyntheticReply:
        try:
            if self.exchange.injection:
                return await self._inject(self.exchange.injection)
        except NoEffect as reason:
            self.engine.miss(self.exchange, str(reason))
        except RecursionError:
            self.engine.miss(self.exchange, "the document is nested too deeply")
        return await self.deliver()

    async def _inject(self, injection: CallFault) -> Reply | SyntheticReply:
        rule = injection.rule
        seed = f"{self.engine.config.seed}:{rule.id}:{self.exchange.call.resource}"
        match rule:
            case tools.Unreachable() | messages.DeadPeer():
                return self.reply_with(REFUSED)
            case messages.Drop():
                return self.reply_with(ACCEPTED)
            case tools.RateLimit():
                retry_after_s = math.ceil(rule.params.retry_after_s)
                return self.reply_with(SyntheticReply(429, "Too Many Requests", retry_after_s))
            case tools.Hang():
                await self.hold(injection, None)
                return RESET
            case tools.Timeout():
                if rule.params.commit:
                    self.channel.confirm(await self.deliver())
                await self.hold(injection, rule.params.delay_s)
                return TIMED_OUT
            case tools.Slow() | messages.Delay() if not rule.params.delay_s:
                raise NoEffect("the delay is zero")
            case tools.Slow():
                await self.deliver()
                await self.hold(injection, rule.params.delay_s)
            case messages.Delay():
                # A request that cannot be repeated is still being read from its sender, who must stay.
                call = self.exchange.call
                if call.kind == "write" and call.to != "model" and self.channel.is_repeatable:
                    return delays.acknowledge_first(self, injection, rule.params.delay_s)
                await self.hold(injection, rule.params.delay_s)
            case messages.Duplicate():
                await writes.duplicate(self, injection, rule.params.copies)
            case tools.PartialWrite():
                if rule.params.mode == "lost_ack":
                    await self.successful_reply()
                    return self.reply_with(SERVER_ERROR)
                await writes.halve(self, functools.partial(halve_batch, fields=rule.params.fields))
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
                await writes.corrupt(
                    self, [functools.partial(f, params=rule.params, seed=seed) for f in edits]
                )
            case model.ModelRule():
                raise NoEffect("the call is not to a model's API")
            case _:
                assert_never(rule)
        return await self.deliver()

    async def _serve_stale(self) -> Reply:
        call, reply = self.exchange.call, await self.successful_reply()
        current = await self.channel.snapshot(reply)
        if (older := self.engine.history.store(call.service, call.resource, current)) is None:
            raise NoEffect("no older value has been seen")
        if not (changes := current.differences(older)):
            raise NoEffect("the older reply reads the same")
        stale = self.channel.restore(reply, older)
        self.alter("reply", changes)
        self.engine.trace_changes(self.exchange, "reply", current.content, older.content)
        return stale

    async def _edit(self, edit: Edit) -> Reply:
        reply = await self.successful_reply()
        edited, changes = await self.channel.edit_reply(reply, edit)
        if not changes:
            raise NoEffect("the reply holds no field to change")
        self.alter("reply", changes)
        if self.exchange.injection and isinstance(self.exchange.injection.rule, VALUE_RULES):
            with contextlib.suppress(NoEffect, RecursionError):
                true, wrong = await self.channel.snapshot(reply), await self.channel.snapshot(edited)
                self.engine.trace_changes(self.exchange, "reply", true.content, wrong.content)
        return edited
