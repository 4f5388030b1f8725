"""Takes each call from its arrival to its record. The engine is thread-safe, and has no I/O or clock."""

import secrets
import threading
import uuid
from collections.abc import Sequence

from faultstream.agent.calls import Call, Change, Side
from faultstream.agent.config import Config
from faultstream.agent.engine.exchange import Exchange
from faultstream.agent.engine.late import LateDelivery, block_until_ended, until_ended
from faultstream.agent.engine.observers import Event, Observers
from faultstream.agent.engine.rule_set import RuleSet
from faultstream.agent.engine.tracing import VALUE_RULES, Tracer
from faultstream.agent.history import SnapshotHistory
from faultstream.agent.records import Arrival
from faultstream.agent.rules import Rule, messages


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
        self._rule_set = RuleSet(config)
        self._in_progress: dict[int, Exchange] = {}
        self._observers = Observers()
        self.observed = self._observers.observed
        self._callers: set[Exchange] = set()
        """The calls whose senders are still inside them. `close` finishes a call, but cannot end that."""
        self._caller_left = threading.Condition(self._lock)
        self._tracer: Tracer | None = None
        self._latest_calls: dict[str, int] = {}
        for rule in config.faults:
            self.add(rule)

    @property
    def rules(self) -> list[Rule]:
        with self._lock:
            return self._rule_set.rules

    @property
    def is_tracing(self) -> bool:
        """Whether a rule may change values, so that the engine needs to see what the agents read."""
        return self._tracer is not None

    def add(self, rule: Rule) -> None:
        """Append a rule, which counts calls from now on."""
        with self._lock:
            self._rule_set.add(rule)
            if isinstance(rule, VALUE_RULES) and not self._tracer:
                self._tracer = Tracer()

    def remove(self, rule_id: str) -> None:
        """End a rule's episodes, and release the calls that the rule is holding."""
        with self._lock:
            self._rule_set.remove(rule_id)
            for exchange in list(self._in_progress.values()):
                if exchange.injection and exchange.injection.rule.id == rule_id:
                    exchange.injection.lift()

    def report(self, report: object, ts: float) -> None:
        """Pass a pipeline's `Decision`, or a list of them, to the observers. If one is invalid, pass none."""
        with self._lock:
            self._observers.report(report, self.run_id, ts)

    def begin(self, call: Call, ts: float) -> Exchange:
        with self._lock:
            if self.is_over:
                raise RunOver
            self.calls += 1
            injection = self._rule_set.choose(call, self.calls)
            exchange = self._in_progress[self.calls] = Exchange(self.calls, ts, call, injection)
            self._callers.add(exchange)
            self._latest_calls[call.sender] = self.calls
            if self._tracer:
                arrives = not isinstance(injection and injection.rule, messages.CorruptedMessage)
                exchange.carries = tuple(self._tracer.request(call, arrives=arrives))
            self._observers.notify("begin", Arrival(exchange.number, call.service, ts))
            return exchange

    def alter(self, exchange: Exchange, side: Side, changes: Sequence[Change]) -> bool:
        """Note that the fault has changed a side of the call, and return False if the call is over already.

        Unless `hit` or `miss` is called first, the fault has hit if the changed side was sent by `finish`.
        """
        with self._lock:
            if not (injection := exchange.undecided):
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

    def hit(self, exchange: Exchange, retry_after_s: int | None = None) -> bool:
        """Record that the call's fault took effect, which uses up an attempt.

        Return False if the call's fault is recorded already, as it is once the engine has closed.
        """
        with self._lock:
            if not (injection := exchange.undecided):
                return False
            injection.mark_applied(retry_after_s=retry_after_s, with_values=self.config.log_changes)
            self._publish("hit", exchange)
            return True

    def miss(self, exchange: Exchange, reason: str) -> None:
        """Record that the call's fault had no effect. The rule keeps that attempt for a later call."""
        with self._lock:
            if injection := exchange.undecided:
                injection.mark_missed(reason)
                if injection.altered == "request" and exchange.upstream_status:
                    injection.trigger.spare(exchange.call)

    def receiver_has_acted(self, exchange: Exchange) -> bool:
        """Return whether a call's receiver has made a call of its own since that call began."""
        return self._latest_calls.get(exchange.call.service, 0) > exchange.number

    def lose_reply_if_dead(self, exchange: Exchange) -> bool:
        """Return whether a call's receiver has died while answering. That is its fault, unless it has one."""
        with self._lock:
            if exchange.number not in self._in_progress or not self._rule_set.is_dead(exchange.call.service):
                return False
            if exchange.injection and exchange.injection.mark and exchange.injection.mark.applied:
                return True
            if death := self._rule_set.death_during(exchange.call):
                self.miss(exchange, "the receiver died")
                exchange.injection = death
            return bool(death) and self.hit(exchange)

    def finish(self, exchange: Exchange, latency_s: float) -> None:
        """Record that the sender has stopped waiting. A delayed write stays open until `end_delivery`."""
        with self._lock:
            self._callers.discard(exchange)
            self._caller_left.notify_all()
            self._conclude(exchange, latency_s)

    def wait_for_callers(self, timeout_s: float) -> bool:
        """Block until the sender of every call has left it, and return False if one has not in time."""
        with self._lock:
            return self._caller_left.wait_for(lambda: not self._callers, timeout_s)

    def postpone(self, exchange: Exchange, late: LateDelivery, status: int | None) -> bool:
        """Record a hit on a write that gets `status` before its delivery. Return False as `hit` does."""
        with self._lock:
            if exchange.latency_s is None:
                exchange.late, exchange.status = late, status
            return self.hit(exchange)

    def start_delivery(self, exchange: Exchange, ts: float) -> bool:
        """Return whether a delayed write may land now: the run has not ended, and the receiver lives."""
        with self._lock:
            late = exchange.late
            if not late or late.ended.done() or self._rule_set.is_dead(exchange.call.service):
                return False
            exchange.forwarded, late.after_s = True, round(max(0, ts - exchange.ts), 6)
            return True

    def end_delivery(self, exchange: Exchange) -> None:
        """Record that a delayed write has landed, or never will."""
        with self._lock:
            if exchange.late and not exchange.late.ended.done():
                if exchange.latency_s is not None:
                    self._retire(exchange)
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
            for rule in self.rules:
                self.remove(rule.id)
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
        return tuple(self.why_idle())

    def why_idle(self) -> dict[str, str]:
        """Return the rules that have never applied, each with the reason if it never even fired."""
        with self._lock:
            return self._rule_set.why_idle()

    def _conclude(self, exchange: Exchange, latency_s: float) -> None:
        if exchange.latency_s is None:
            exchange.latency_s = latency_s
            self._settle(exchange)
            self._publish("answer", exchange)
            if exchange.late is None or exchange.late.ended.done():
                self._retire(exchange)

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

    def _release_delayed(self, rule_id: str | None = None) -> list[LateDelivery]:
        with self._lock:
            deliveries = []
            for exchange in list(self._in_progress.values()):
                if exchange.late and exchange.injection and rule_id in (None, exchange.injection.rule.id):
                    if not exchange.forwarded and self._rule_set.is_dead(exchange.call.service):
                        self.end_delivery(exchange)
                    exchange.injection.lift()
                    deliveries.append(exchange.late)
            return deliveries

    def _finish_all(self, ts: float) -> None:
        for exchange in list(self._in_progress.values()):
            self._conclude(exchange, max(0, ts - exchange.ts))

    def _publish(self, event: Event, exchange: Exchange) -> None:
        self._observers.notify(event, exchange.record(self.run_id, self._digest_key))

    def _retire(self, exchange: Exchange) -> None:
        del self._in_progress[exchange.number]
        self._publish("finish", exchange)
