"""Which call gets which fault. There is no I/O and no clock here, and any thread may call."""

import contextlib
import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from faultstream.agent.calls import Call, sealed
from faultstream.agent.config import Config
from faultstream.agent.decisions import DecisionReader
from faultstream.agent.history import SnapshotHistory
from faultstream.agent.records import Arrival, CallRecord, DecisionRecord, FaultMark
from faultstream.agent.rules import Rule
from faultstream.agent.triggers import Episode, Trigger

MAX_POINTERS = 100

Observer = Callable[[CallRecord], None]


@dataclass(eq=False)
class CallFault:
    """A fault chosen for one call."""

    trigger: Trigger
    episode: Episode
    mark: FaultMark | None = None
    """Set once it is known whether the fault had an effect."""
    lifted: Future[None] = field(default_factory=Future)
    """Done once the rule is removed, which ends any wait."""

    @property
    def rule(self) -> Rule:
        return self.trigger.rule


@dataclass(eq=False)
class Exchange:
    """A call in progress. Whoever carries it fills in what becomes of it."""

    number: int
    ts: float
    call: Call
    injection: CallFault | None
    forwarded: bool = False
    upstream_status: int | None = None
    status: int | None = None


class FaultEngine:
    """Each call goes through `begin`, then `hit` or `miss` if it was given a fault, then `finish`.

    >>> from faultstream.agent.calls import http_call
    >>> from faultstream.agent.rules import Hang
    >>> engine = FaultEngine(Config(faults=(Hang(id="stuck", at_call=2),)))
    >>> [bool(engine.begin(http_call("shop", "GET", "/cart"), ts=0).injection) for _ in range(3)]
    [False, True, False]
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.run_id = uuid.uuid4().hex[:12]
        self.history = SnapshotHistory()
        self.calls = 0
        self._seal = secrets.token_bytes(32)
        self._lock = threading.RLock()
        self._triggers: dict[str, Trigger] = {}
        self._applied: dict[str, bool] = {}
        self._in_progress: dict[int, Exchange] = {}
        self._on_begin: list[Callable[[Arrival], None]] = []
        self._on_finish: list[Observer] = []
        self._on_hit: list[Observer] = []
        self._on_decision: list[Callable[[DecisionRecord], None]] = []
        self._decisions = DecisionReader()
        for rule in config.faults:
            self.add(rule)

    @property
    def rules(self) -> list[Rule]:
        with self._lock:
            return [trigger.rule for trigger in self._triggers.values()]

    def add(self, rule: Rule) -> None:
        """Put a rule after the others. It counts calls from now."""
        with self._lock:
            if not rule.id or rule.id in self._triggers:
                raise ValueError(f'a rule needs an id of its own, not "{rule.id}"')
            self._triggers[rule.id] = Trigger(rule, self.config.seed)
            self._applied.setdefault(rule.id, False)

    def remove(self, rule_id: str) -> None:
        """End a rule's episodes, and let go of the calls that it holds."""
        with self._lock:
            trigger = self._triggers.pop(rule_id)
            for exchange in list(self._in_progress.values()):
                if exchange.injection and exchange.injection.trigger is trigger:
                    exchange.injection.lifted.set_result(None)

    @contextlib.contextmanager
    def observed(
        self,
        on_finish: Observer | None = None,
        on_hit: Observer | None = None,
        on_begin: Callable[[Arrival], None] | None = None,
    ) -> Iterator[None]:
        """Tell of each call as it begins and ends, and of each fault as it takes effect. None may block."""
        with contextlib.ExitStack() as stack:
            if on_begin:
                self._on_begin.append(on_begin)
                stack.callback(self._on_begin.remove, on_begin)
            for observers, observer in ((self._on_finish, on_finish), (self._on_hit, on_hit)):
                if observer:
                    observers.append(observer)
                    stack.callback(observers.remove, observer)
            yield

    @contextlib.contextmanager
    def reporting_to(self, observer: Callable[[DecisionRecord], None]) -> Iterator[None]:
        self._on_decision.append(observer)
        try:
            yield
        finally:
            self._on_decision.remove(observer)

    def report(self, report: object, ts: float) -> None:
        """Pass on a pipeline's report of its decisions. A bad one raises `InputError`."""
        with self._lock:
            for each in self._decisions.read(report):
                record = DecisionRecord(run_id=self.run_id, ts=ts, stages=each.stages, correct=each.correct)
                for observer in tuple(self._on_decision):
                    observer(record)

    def begin(self, call: Call, ts: float) -> Exchange:
        with self._lock:
            self.calls += 1
            exchange = self._in_progress[self.calls] = Exchange(self.calls, ts, call, self._decide(call))
            for observer in tuple(self._on_begin):
                observer(Arrival(exchange.number, call.service, ts))
            return exchange

    def hit(self, exchange: Exchange, changed: Sequence[str] = (), retry_after_s: int | None = None) -> None:
        """The fault takes effect, and uses up an attempt."""
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return
            rule, episode = injection.rule, injection.episode
            ended = injection.trigger.spend(episode)
            self._applied[rule.id] = True
            injection.mark = FaultMark(
                id=rule.id,
                type=rule.type,
                episode=episode.number,
                attempt=episode.hits,
                applied=True,
                changed=tuple(changed[:MAX_POINTERS]),
                ends_episode=ended,
                retry_after_s=retry_after_s,
            )
            self._tell(self._on_hit, exchange, latency_s=0)

    def miss(self, exchange: Exchange, reason: str) -> None:
        """The fault has no effect, and uses up neither its trigger nor an attempt."""
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return
            injection.trigger.refund(injection.episode)
            injection.mark = FaultMark(
                id=injection.rule.id,
                type=injection.rule.type,
                episode=injection.episode.number or injection.trigger.episodes + 1,
                attempt=injection.episode.hits + 1,
                applied=False,
                reason=reason,
            )

    def finish(self, exchange: Exchange, latency_s: float) -> None:
        with self._lock:
            if self._in_progress.pop(exchange.number, None):
                self.miss(exchange, "the call ended before the fault could act")
                self._tell(self._on_finish, exchange, latency_s)

    def close(self, ts: float) -> None:
        """Remove every rule, and finish the calls in progress as unanswered."""
        with self._lock:
            for rule_id in list(self._triggers):
                self.remove(rule_id)
            for exchange in list(self._in_progress.values()):
                self.finish(exchange, max(0, ts - exchange.ts))

    def never_applied(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(rule_id for rule_id, applied in self._applied.items() if not applied)

    def _decide(self, call: Call) -> CallFault | None:
        """Every rule counts the call. Open episodes have the first claim on it, then rules in order."""
        counted = [(trigger, trigger.count(call)) for trigger in self._triggers.values()]
        for trigger, selected in counted:
            if episode := trigger.covering(call, selected):
                return _lend(trigger, episode)
        for trigger, selected in counted:
            if selected and (episode := trigger.fire(call)):
                return _lend(trigger, episode)
        return None

    def _tell(self, observers: list[Observer], exchange: Exchange, latency_s: float) -> None:
        call = exchange.call
        resource, request_hash = sealed(call, self._seal)
        record = CallRecord(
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
            latency_s=round(latency_s, 6),
            fault=exchange.injection.mark if exchange.injection else None,
        )
        for observer in tuple(observers):
            observer(record)


def _lend(trigger: Trigger, episode: Episode) -> CallFault:
    episode.pending += 1
    return CallFault(trigger, episode)
