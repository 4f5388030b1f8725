"""Holds the state of a call in progress, which the engine, the effects and a front end share."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from faultstream.agent.calls import Call, Change, Side, keyed_digests
from faultstream.agent.engine.late import LateDelivery
from faultstream.agent.engine.triggers import Episode, Trigger
from faultstream.agent.records import CallRecord, Carried, FaultMark
from faultstream.agent.rules import Rule

MAX_POINTERS = 100


@dataclass(eq=False)
class CallFault:
    """A fault chosen for one call."""

    trigger: Trigger
    episode: Episode
    mark: FaultMark | None = None
    """Set once it is known whether the fault had an effect."""
    lifted: Future[None] = field(default_factory=Future)
    """This future completes when the rule is removed, which releases a call that the fault is delaying."""
    altered: Side | None = None
    """The side of the call that the fault has changed. That is a hit only once the changed side arrives."""
    changes: Sequence[Change] = ()
    traced: bool = False
    copies_landed: int | None = None

    @property
    def rule(self) -> Rule:
        return self.trigger.rule

    def lift(self) -> None:
        if not self.lifted.done():
            self.lifted.set_result(None)

    def mark_applied(self, *, retry_after_s: int | None, with_values: bool) -> None:
        """Use up the attempt that was reserved for the call."""
        ended, changes = self.trigger.use_attempt(self.episode), self.changes[:MAX_POINTERS]
        self.mark = FaultMark(
            id=self.rule.id,
            type=self.rule.type,
            episode=self.episode.number,
            attempt=self.episode.hits,
            applied=True,
            changed=tuple(change.pointer for change in changes),
            changes=tuple(changes) if with_values else (),
            ends_episode=ended,
            retry_after_s=retry_after_s,
            traced=self.traced,
            copies_landed=self.copies_landed,
            dead=self.episode.key[0] if self.trigger.kills else None,
        )

    def mark_missed(self, reason: str) -> None:
        """Give the reserved attempt back to the rule, for a later call."""
        self.trigger.release_attempt(self.episode)
        self.mark = FaultMark(
            id=self.rule.id,
            type=self.rule.type,
            episode=self.episode.number or self.trigger.episodes + 1,
            attempt=self.episode.hits + 1,
            applied=False,
            reason=reason,
        )


@dataclass(eq=False)
class Exchange:
    """A call in progress. The front end fills in `forwarded` and the statuses as the call proceeds."""

    number: int
    ts: float
    call: Call
    injection: CallFault | None
    forwarded: bool = False
    upstream_status: int | None = None
    status: int | None = None
    latency_s: float | None = None
    """Set once the sender has stopped waiting."""
    late: LateDelivery | None = None
    carries: tuple[Carried, ...] = ()

    @property
    def undecided(self) -> CallFault | None:
        """The call's fault, while it is not yet known whether that has an effect."""
        return self.injection if self.injection and not self.injection.mark else None

    def record(self, run_id: str, digest_key: bytes) -> CallRecord:
        call = self.call
        resource, request_hash = keyed_digests(call, digest_key)
        return CallRecord(
            run_id=run_id,
            ts=self.ts,
            call=self.number,
            service=call.service,
            method=call.method,
            path=call.path,
            resource=resource,
            kind=call.kind,
            request_hash=request_hash,
            forwarded=self.forwarded,
            upstream_status=self.upstream_status,
            status=self.status,
            latency_s=round(self.latency_s or 0, 6),
            fault=self.injection.mark if self.injection else None,
            sender=call.sender,
            to=call.to,
            delivered_after_s=self.late.after_s if self.late else None,
            carries=self.carries,
        )
