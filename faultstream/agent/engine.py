"""Decides which of an agent's calls gets which fault. The engine is thread-safe, and has no I/O or clock."""

import contextlib
import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from faultstream.agent.calls import Call, Change, Side, keyed_digests
from faultstream.agent.config import Config
from faultstream.agent.exchange import CallFault, Exchange, LateDelivery, block_until_ended, until_ended
from faultstream.agent.history import SnapshotHistory
from faultstream.agent.records import Arrival, CallRecord, Decision, DecisionRecord, FaultMark
from faultstream.agent.rules import Rule, messages, tools
from faultstream.agent.tracing import Tracer
from faultstream.agent.triggers import Trigger
from faultstream.documents import convert
from faultstream.errors import InputError

__all__ = ["VALUE_RULES", "CallFault", "Exchange", "FaultEngine", "RunOver"]

MAX_POINTERS = 100
MAX_STAGE_NAMES = 100
"""The most stage names in one run. There is a limit because each name becomes a series."""
VALUE_RULES = (
    tools.SilentlyWrongValues,
    tools.CorruptedConfidence,
    tools.StaleData,
    messages.CorruptedMessage,
)
"""The rules whose wrong values are traced."""


class RunOver(BaseException):
    """The agent's time is up. This is no `Exception`, so that the agent's own handlers let it through."""


class FaultEngine:
    """Applies a run's rules to its calls. A call goes through `begin`, `hit` or `miss`, and `finish`.

    >>> from faultstream.agent.calls import http_call
    >>> from faultstream.agent.rules.tools import Hang
    >>> engine = FaultEngine(Config(faults=(Hang(id="stuck", at_call=2),)))
    >>> [bool(engine.begin(http_call("shop", "GET", "/cart"), ts=0).injection) for _ in range(3)]
    [False, True, False]
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.run_id = uuid.uuid4().hex[:12]
        self.history = SnapshotHistory()
        self.calls = 0
        self.is_over = False
        """Once this is set, every new call raises `RunOver` in the agent."""
        self._digest_key = secrets.token_bytes(32)
        self._lock = threading.RLock()
        self._triggers: dict[str, Trigger] = {}
        self._applied: dict[str, bool] = {}
        self._in_progress: dict[int, Exchange] = {}
        self._observers: list[dict[str, Callable[[Any], None] | None]] = []
        self._stage_names: set[str] = set()
        self._tracer: Tracer | None = None
        self._latest_calls: dict[str, int] = {}
        for rule in config.faults:
            self.add(rule)

    @property
    def rules(self) -> list[Rule]:
        with self._lock:
            return [trigger.rule for trigger in self._triggers.values()]

    @property
    def is_tracing(self) -> bool:
        """Whether a rule may change values, so that the engine needs to see what the agents read."""
        return self._tracer is not None

    def add(self, rule: Rule) -> None:
        """Append a rule, which counts calls from now on."""
        with self._lock:
            if not rule.id or rule.id in self._triggers:
                raise ValueError(f'a rule needs an id of its own, not "{rule.id}"')
            self._triggers[rule.id] = Trigger(rule, self.config)
            self._applied.setdefault(rule.id, False)
            if isinstance(rule, VALUE_RULES) and not self._tracer:
                self._tracer = Tracer()

    def remove(self, rule_id: str) -> None:
        """End a rule's episodes, and release the calls that the rule is holding."""
        with self._lock:
            trigger = self._triggers.pop(rule_id)
            for exchange in list(self._in_progress.values()):
                if exchange.injection and exchange.injection.trigger is trigger:
                    exchange.injection.lift()

    @contextlib.contextmanager
    def observed(
        self,
        *,
        on_begin: Callable[[Arrival], None] | None = None,
        on_hit: Callable[[CallRecord], None] | None = None,
        on_answer: Callable[[CallRecord], None] | None = None,
        on_finish: Callable[[CallRecord], None] | None = None,
        on_decision: Callable[[DecisionRecord], None] | None = None,
    ) -> Iterator[None]:
        """Call these functions during the block. They run under the engine's lock, so none may block.

        A call is answered when its sender stops waiting. It finishes then too, unless it is a delayed write.
        """
        observers = {
            "begin": on_begin,
            "hit": on_hit,
            "answer": on_answer,
            "finish": on_finish,
            "decision": on_decision,
        }
        self._observers.append(observers)
        try:
            yield
        finally:
            self._observers.remove(observers)

    def report(self, report: object, ts: float) -> None:
        """Pass a pipeline's `Decision`, or a list of them, to the observers. If one is invalid, pass none."""
        if isinstance(report, list):
            decisions = convert(report, list[Decision], "the report")
        else:
            decisions = [convert(report, Decision, "the report")]
        with self._lock:
            names = self._stage_names | {stage.name for decision in decisions for stage in decision.stages}
            if len(names) > MAX_STAGE_NAMES:
                raise InputError(
                    f"the report: takes the run over its limit of {MAX_STAGE_NAMES} stage names; "
                    "name a stage after its job, and not after an item"
                )
            self._stage_names = names
            for each in decisions:
                record = DecisionRecord(run_id=self.run_id, ts=ts, stages=each.stages, correct=each.correct)
                self._notify("decision", record)

    def begin(self, call: Call, ts: float) -> Exchange:
        with self._lock:
            if self.is_over:
                raise RunOver
            self.calls += 1
            exchange = self._in_progress[self.calls] = Exchange(self.calls, ts, call, self._decide(call))
            self._latest_calls[call.sender] = self.calls
            if self._tracer:
                rule = exchange.injection and exchange.injection.rule
                arrives = not isinstance(rule, messages.CorruptedMessage)
                exchange.carries = tuple(self._tracer.request(call, arrives=arrives))
            self._notify("begin", Arrival(exchange.number, call.service, ts))
            return exchange

    def alter(self, exchange: Exchange, side: Side, changes: Sequence[Change]) -> bool:
        """Note that the fault has changed a side of the call, and return False if the call is over already.

        Unless `hit` or `miss` is called first, the fault has hit if the changed side was sent by `finish`.
        """
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return False
            injection.altered, injection.changes = side, changes
            return True

    def trace_changes(self, exchange: Exchange, side: Side, true: bytes, wrong: bytes) -> None:
        """Follow the values given to `alter` through later calls. Pass that side's two versions."""
        with self._lock:
            if self._tracer and (injection := exchange.injection):
                number, call = exchange.number, exchange.call
                injection.traced = self._tracer.changed(number, call, side, injection.changes, true, wrong)

    def trace_reply(self, exchange: Exchange, content: bytes) -> None:
        """Search a reply whose values no fault has changed for the values of earlier faults."""
        with self._lock:
            if self._tracer:
                exchange.carries += tuple(self._tracer.reply(exchange.call, content))

    def hit(
        self, exchange: Exchange, changes: Sequence[Change] = (), retry_after_s: int | None = None
    ) -> bool:
        """Record that the call's fault took effect, which uses up an attempt.

        Return False if the call's fault is recorded already, as it is once the engine has closed.
        """
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return False
            rule, episode = injection.rule, injection.episode
            ended = injection.trigger.use_attempt(episode)
            self._applied[rule.id] = True
            changes = (changes or injection.changes)[:MAX_POINTERS]
            injection.mark = FaultMark(
                id=rule.id,
                type=rule.type,
                episode=episode.number,
                attempt=episode.hits,
                applied=True,
                changed=tuple(change.pointer for change in changes),
                changes=tuple(changes) if self.config.log_changes else (),
                ends_episode=ended,
                retry_after_s=retry_after_s,
                traced=injection.traced,
                copies_landed=injection.copies_landed,
                dead=episode.key[0] if injection.trigger.kills else None,
            )
            self._notify("hit", self._record(exchange))
            return True

    def miss(self, exchange: Exchange, reason: str) -> None:
        """Record that the call's fault had no effect. The rule keeps that attempt for a later call."""
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return
            injection.trigger.release_attempt(injection.episode)
            if injection.altered == "request" and exchange.upstream_status:
                injection.trigger.spare(exchange.call)
            injection.mark = FaultMark(
                id=injection.rule.id,
                type=injection.rule.type,
                episode=injection.episode.number or injection.trigger.episodes + 1,
                attempt=injection.episode.hits + 1,
                applied=False,
                reason=reason,
            )

    def receiver_has_acted(self, exchange: Exchange) -> bool:
        """Return whether a call's receiver has made a call of its own since that call began."""
        return self._latest_calls.get(exchange.call.service, 0) > exchange.number

    def lose_reply_if_dead(self, exchange: Exchange) -> bool:
        """Hit a call without a fault if its receiver has died while answering, and return whether it has."""
        with self._lock:
            if exchange.injection or exchange.number not in self._in_progress:
                return False
            for trigger in self._triggers.values():
                if trigger.has_killed(exchange.call.service) and (
                    episode := trigger.reserve(exchange.call, selected=False)
                ):
                    exchange.injection = CallFault(trigger, episode)
                    break
            return self.hit(exchange)

    def finish(self, exchange: Exchange, latency_s: float) -> None:
        """Record that the sender has stopped waiting. A delayed write stays open until `end_delivery`."""
        with self._lock:
            if exchange.latency_s is not None:
                return
            exchange.latency_s = latency_s
            self._settle(exchange)
            record = self._record(exchange)
            self._notify("answer", record)
            if exchange.late is None or exchange.late.ended.done():
                del self._in_progress[exchange.number]
                self._notify("finish", record)

    def postpone(self, exchange: Exchange, late: LateDelivery, status: int | None) -> bool:
        """Record a hit on a write that gets `status` before its delivery. Return False as `hit` does."""
        with self._lock:
            if exchange.latency_s is None:
                exchange.late, exchange.status = late, status
            return self.hit(exchange)

    def start_delivery(self, exchange: Exchange, ts: float) -> bool:
        """Return whether a delayed write may land now: the run has not ended, and the receiver lives."""
        with self._lock:
            if not exchange.late or exchange.late.ended.done() or self._is_dead(exchange.call.service):
                return False
            exchange.forwarded, exchange.late.after_s = True, round(max(0, ts - exchange.ts), 6)
            return True

    def end_delivery(self, exchange: Exchange) -> None:
        """Record that a delayed write has landed, or never will."""
        with self._lock:
            if exchange.late and not exchange.late.ended.done():
                if exchange.latency_s is not None:
                    del self._in_progress[exchange.number]
                    self._notify("finish", self._record(exchange))
                exchange.late.ended.set_result(None)

    async def flush(self, rule_id: str | None = None) -> None:
        """Have the delayed writes of one rule, or of all, delivered now, and wait for them."""
        await until_ended(self._release_delayed(rule_id))

    def close(self, ts: float) -> None:
        """Remove every rule, and finish the calls in progress as unanswered.

        Each delayed write is delivered first. It is dropped if that needs this thread's event loop.
        """
        with self._lock:
            deliveries = self._release_delayed()
            for rule_id in list(self._triggers):
                self.remove(rule_id)
            self._tracer = None
            self._finish_all(ts)
        block_until_ended(deliveries)
        with self._lock:
            self._finish_all(ts)  # The receivers of those writes may have made calls.
            for exchange in list(self._in_progress.values()):
                self.end_delivery(exchange)
                if exchange.late:
                    exchange.late.abandon()

    def never_applied(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(rule_id for rule_id, applied in self._applied.items() if not applied)

    def _decide(self, call: Call) -> CallFault | None:
        """Choose the call's fault. Every rule counts the call. Open episodes win, and then earlier rules."""
        counted = [(trigger, trigger.count(call, self.calls)) for trigger in self._triggers.values()]
        for trigger, selected in sorted(counted, key=lambda pair: not pair[0].kills):
            if episode := trigger.reserve(call, selected):
                return CallFault(trigger, episode)
        for trigger, selected in counted:
            if selected and (episode := trigger.fire(call)):
                return CallFault(trigger, episode)
        return None

    def _settle(self, exchange: Exchange) -> None:
        """Decide whether the fault of a finished call has hit, if that is still open."""
        match exchange.injection and exchange.injection.altered:
            case "request" if exchange.forwarded:
                self.hit(exchange)
            case "reply" if exchange.status is not None:
                self.hit(exchange)
            case "reply":
                self.miss(exchange, "the agent had left before the reply came")
            case _:
                self.miss(exchange, "the call ended before the fault could act")

    def _is_dead(self, name: str) -> bool:
        return any(trigger.has_killed(name) for trigger in self._triggers.values())

    def _release_delayed(self, rule_id: str | None = None) -> list[LateDelivery]:
        with self._lock:
            deliveries = []
            for exchange in list(self._in_progress.values()):
                if exchange.late and exchange.injection and rule_id in (None, exchange.injection.rule.id):
                    if not exchange.forwarded and self._is_dead(exchange.call.service):
                        self.end_delivery(exchange)
                    exchange.injection.lift()
                    deliveries.append(exchange.late)
            return deliveries

    def _finish_all(self, ts: float) -> None:
        for exchange in list(self._in_progress.values()):
            self.finish(exchange, max(0, ts - exchange.ts))

    def _notify(self, event: str, record: object) -> None:
        for observers in tuple(self._observers):
            if observer := observers[event]:
                observer(record)

    def _record(self, exchange: Exchange) -> CallRecord:
        call = exchange.call
        resource, request_hash = keyed_digests(call, self._digest_key)
        return CallRecord(
            run_id=self.run_id,
            ts=exchange.ts,
            call=exchange.number,
            service=call.service,
            method=call.method,
            path=call.path,
            resource=resource,
            kind=call.kind,
            request_hash=request_hash,
            forwarded=exchange.forwarded,
            upstream_status=exchange.upstream_status,
            status=exchange.status,
            latency_s=round(exchange.latency_s or 0, 6),
            fault=exchange.injection.mark if exchange.injection else None,
            sender=call.sender,
            to=call.to,
            delivered_after_s=exchange.late.after_s if exchange.late else None,
            carries=exchange.carries,
        )
