"""The lines of faults.jsonl. Fields may be added with defaults; any other change needs a new `LOG_VERSION`.

Statuses are HTTP's for tools too: 200 for a result, 500 for an error of the tool's own, and 100 for an MCP
result that is not the final one.
"""

from typing import Annotated

from msgspec import Meta, Struct

from faultstream.agent.calls import Kind
from faultstream.agent.config import Config
from faultstream.agent.decisions import Stages

LOG_VERSION = 1


class FaultMark(Struct, frozen=True, kw_only=True):
    """What a rule did to a call."""

    id: str
    type: str
    episode: int
    """From 1, for each rule. If the fault did not apply, this and `attempt` are what they would have been."""
    attempt: int
    applied: bool
    reason: str | None = None
    """Why it did not apply."""
    changed: tuple[str, ...] = ()
    """JSON pointers into the true reply, or into the request for a batch that was cut."""
    ends_episode: bool = False
    retry_after_s: float | None = None
    """How long the agent was told to wait."""


class _Record(Struct, frozen=True, kw_only=True, tag_field="event"):
    v: int = LOG_VERSION
    run_id: str
    ts: float
    """Unix seconds; for a call, when it arrived."""


class StartRecord(_Record, frozen=True, kw_only=True, tag="start"):
    config: Config


class CallRecord(_Record, frozen=True, kw_only=True, tag="call"):
    call: Annotated[int, Meta(ge=1)]
    """Its place in the order of arrival."""
    service: str
    method: str
    path: str
    resource: str
    kind: Kind
    request_hash: str
    forwarded: bool
    upstream_status: int | None
    status: int | None
    """As the agent saw it; None if no reply came."""
    latency_s: Annotated[float, Meta(ge=0)]
    fault: FaultMark | None = None


class HeldRecord(CallRecord, frozen=True, kw_only=True, tag="held"):
    """A call that a fault has begun to hold. It stands for the call if the process is killed meanwhile."""


class DecisionRecord(_Record, frozen=True, kw_only=True, tag="decision"):
    """What the pipeline reported of one decision."""

    stages: Stages = ()
    correct: bool | None = None


class EndRecord(_Record, frozen=True, kw_only=True, tag="end"):
    calls: int
    never_applied: tuple[str, ...]


Record = StartRecord | CallRecord | HeldRecord | DecisionRecord | EndRecord


class Arrival(Struct, frozen=True):
    """A call as it begins. The log has no line for it, as the call's own line says the same."""

    call: int
    service: str
    ts: float
