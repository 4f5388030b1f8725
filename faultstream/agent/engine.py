"""Decides which of an agent's calls gets which fault. The engine is thread-safe, and has no I/O or clock."""

import contextlib
import hashlib
import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from faultstream.agent.calls import Call, Change, keyed_digests
from faultstream.agent.config import Config
from faultstream.agent.history import SnapshotHistory
from faultstream.agent.records import Arrival, CallRecord, Decision, DecisionRecord, FaultMark
from faultstream.agent.rules import Rule
from faultstream.agent.rules.base import call_at
from faultstream.documents import convert
from faultstream.errors import InputError

MAX_POINTERS = 100
MAX_STAGE_NAMES = 100
"""The most stage names in one run. There is a limit because each name becomes a series."""


class RunOver(BaseException):
    """The agent's time is up. This is no `Exception`, so that the agent's own handlers let it through."""


def draw(seed: int, rule_id: str, n: int) -> float:
    """Return a random number in [0, 1) for a rule's nth call. The number does not depend on other rules.

    >>> [n for n in range(1, 21) if draw(7, "flaky", n) < 0.25]
    [2, 3, 10, 18]
    """
    return int.from_bytes(hashlib.sha256(f"{seed}:{rule_id}:{n}".encode()).digest()[:8]) / 2**64


@dataclass(eq=False)
class Episode:
    """One firing of a rule. It affects `duration` calls in its scope, which are called its attempts."""

    key: tuple[str, ...]
    """Identifies the calls in scope, by service and resource as far as the rule's `scope` requires."""
    number: int = 0
    """The number is assigned when a call is first affected, so firings with no effect leave no gaps."""
    hits: int = 0
    pending: int = 0
    """Attempts that are reserved for calls in progress, on which the fault may yet have no effect."""


class Trigger:
    """The state of one rule: how many calls it has selected, and which of its episodes are open."""

    def __init__(self, rule: Rule, config: Config) -> None:
        self.rule = rule
        self.episodes = 0
        self._seed = config.seed
        expected_calls = rule.expected_calls or config.expected_calls or 1
        self._first_call = call_at(rule.position, expected_calls) if rule.position else rule.at_call
        self._attempts = None if rule.persistence == "permanent" else rule.duration or 1
        self._selected_calls = 0
        self._open: dict[tuple[str, ...], list[Episode]] = {}

    def count(self, call: Call) -> bool:
        """Count a call if it passes the rule's filters, and return whether it did."""
        selected = self.rule.selects(call)
        self._selected_calls += selected
        return selected

    def reserve(self, call: Call, selected: bool) -> Episode | None:
        """Reserve an attempt for this call in an open episode, and return that episode if there is one."""
        if self._open and self.rule.suits(call) and (selected or self.rule.scope == "service"):
            for episode in self._open.get(self._key(call), ()):
                if self._attempts is None or episode.hits + episode.pending < self._attempts:
                    episode.pending += 1
                    return episode
        return None

    def fire(self, call: Call) -> Episode | None:
        """Open an episode with one attempt reserved, if the rule is due at the call just counted."""
        if not (self.rule.suits(call) and self._is_due()):
            return None
        episode = Episode(self._key(call), pending=1)
        self._open.setdefault(episode.key, []).append(episode)
        return episode

    def use_attempt(self, episode: Episode) -> bool:
        """Use up a reserved attempt, and return whether it was the episode's last."""
        if not episode.hits:
            episode.number = self.episodes = self.episodes + 1
        episode.pending -= 1
        episode.hits += 1
        if ended := episode.hits == self._attempts:
            self._close(episode)
        return ended

    def release_attempt(self, episode: Episode) -> None:
        episode.pending -= 1
        if not episode.hits and not episode.pending:
            self._close(episode)

    def _is_due(self) -> bool:
        if self._first_call is not None:
            return self._selected_calls >= self._first_call and not self.episodes and not self._open
        return draw(self._seed, self.rule.id, self._selected_calls) < (self.rule.rate or 0)

    def _key(self, call: Call) -> tuple[str, ...]:
        keys = {"resource": (call.service, call.resource), "service": (call.service,), "route": ()}
        return keys[self.rule.scope]

    def _close(self, episode: Episode) -> None:
        self._open[episode.key].remove(episode)
        if not self._open[episode.key]:
            del self._open[episode.key]


@dataclass(eq=False)
class CallFault:
    """A fault chosen for one call."""

    trigger: Trigger
    episode: Episode
    mark: FaultMark | None = None
    """Set once it is known whether the fault had an effect."""
    lifted: Future[None] = field(default_factory=Future)
    """This future completes when the rule is removed, which releases a call that the fault is delaying."""

    @property
    def rule(self) -> Rule:
        return self.trigger.rule


@dataclass(eq=False)
class Exchange:
    """A call in progress. The front end fills in the last three fields as the call proceeds."""

    number: int
    ts: float
    call: Call
    injection: CallFault | None
    forwarded: bool = False
    upstream_status: int | None = None
    status: int | None = None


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
        for rule in config.faults:
            self.add(rule)

    @property
    def rules(self) -> list[Rule]:
        with self._lock:
            return [trigger.rule for trigger in self._triggers.values()]

    def add(self, rule: Rule) -> None:
        """Append a rule, which counts calls from now on."""
        with self._lock:
            if not rule.id or rule.id in self._triggers:
                raise ValueError(f'a rule needs an id of its own, not "{rule.id}"')
            self._triggers[rule.id] = Trigger(rule, self.config)
            self._applied.setdefault(rule.id, False)

    def remove(self, rule_id: str) -> None:
        """End a rule's episodes, and release the calls that the rule is holding."""
        with self._lock:
            trigger = self._triggers.pop(rule_id)
            for exchange in list(self._in_progress.values()):
                if exchange.injection and exchange.injection.trigger is trigger:
                    exchange.injection.lifted.set_result(None)

    @contextlib.contextmanager
    def observed(
        self,
        *,
        on_begin: Callable[[Arrival], None] | None = None,
        on_hit: Callable[[CallRecord], None] | None = None,
        on_finish: Callable[[CallRecord], None] | None = None,
        on_decision: Callable[[DecisionRecord], None] | None = None,
    ) -> Iterator[None]:
        """Call these functions during the block. They run under the engine's lock, so none may block."""
        observers = {"begin": on_begin, "hit": on_hit, "finish": on_finish, "decision": on_decision}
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
            self._notify("begin", Arrival(exchange.number, call.service, ts))
            return exchange

    def hit(
        self, exchange: Exchange, changes: Sequence[Change] = (), retry_after_s: int | None = None
    ) -> None:
        """Record that the call's fault took effect, which uses up an attempt."""
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return
            rule, episode = injection.rule, injection.episode
            ended = injection.trigger.use_attempt(episode)
            self._applied[rule.id] = True
            injection.mark = FaultMark(
                id=rule.id,
                type=rule.type,
                episode=episode.number,
                attempt=episode.hits,
                applied=True,
                changed=tuple(change.pointer for change in changes[:MAX_POINTERS]),
                changes=tuple(changes[:MAX_POINTERS]) if self.config.log_changes else (),
                ends_episode=ended,
                retry_after_s=retry_after_s,
            )
            self._notify("hit", self._record(exchange, latency_s=0))

    def miss(self, exchange: Exchange, reason: str) -> None:
        """Record that the call's fault had no effect. The rule keeps that attempt for a later call."""
        with self._lock:
            if (injection := exchange.injection) is None or injection.mark:
                return
            injection.trigger.release_attempt(injection.episode)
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
                self._notify("finish", self._record(exchange, latency_s))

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
        """Choose the call's fault. Every rule counts the call. Open episodes win, and then earlier rules."""
        counted = [(trigger, trigger.count(call)) for trigger in self._triggers.values()]
        for trigger, selected in counted:
            if episode := trigger.reserve(call, selected):
                return CallFault(trigger, episode)
        for trigger, selected in counted:
            if selected and (episode := trigger.fire(call)):
                return CallFault(trigger, episode)
        return None

    def _notify(self, event: str, record: object) -> None:
        for observers in tuple(self._observers):
            if observer := observers[event]:
                observer(record)

    def _record(self, exchange: Exchange, latency_s: float) -> CallRecord:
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
            latency_s=round(latency_s, 6),
            fault=exchange.injection.mark if exchange.injection else None,
            sender=call.sender,
            to=call.to,
        )
