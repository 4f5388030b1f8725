"""Defines the lines of faults.jsonl, the log of an agent's calls.

A new field needs a default, and any other change needs a new `LOG_VERSION`. Tool calls get HTTP statuses too:
200 for a result, 500 for an error raised by the tool, and 100 for an MCP result that is not the final one.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from faultstream.agent.calls import Change, Kind, Receiver, Side
from faultstream.agent.config import Config

LOG_VERSION = 1
MAX_STAGES = 32
"""The most stages that one decision may have."""
_TURNED_AWAY = frozenset((301, 302, 307, 308, 401, 403, 404, 405, 408, 413, 415, 429, 501, 502, 503, 504))
"""Statuses by which a receiver, or a gateway before it, turns a request away whatever values it holds."""


class StageConfidence(Struct, frozen=True, forbid_unknown_fields=True):
    """How confident one stage of a pipeline was in a decision."""

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    confidence: Annotated[float, Meta(ge=0, le=1)]


Stages = Annotated[tuple[StageConfidence, ...], Meta(max_length=MAX_STAGES)]
"""Stages in the order they ran. This is a list because a mapping's order might not survive JSON."""


class Decision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A pipeline's report of one decision: its confidence at each stage, and whether it was right."""

    stages: Stages = ()
    correct: bool | None = None
    """This is None if the right answer is not known."""

    def __post_init__(self) -> None:
        if not self.stages and self.correct is None:
            raise ValueError('needs "stages", "correct" or both')


class FaultMark(Struct, frozen=True, kw_only=True):
    """What a rule did to a call."""

    id: str
    type: str
    episode: int
    """Which firing of the rule this is, from 1. If the fault did not apply, this is the would-be number."""
    attempt: int
    applied: bool
    reason: str | None = None
    """Why the fault did not apply."""
    changed: tuple[str, ...] = ()
    """JSON pointers to what changed in the upstream's reply, or in the request if the fault changed that."""
    changes: tuple[Change, ...] = ()
    """The same with the values, if the configuration has `log_changes`."""
    ends_episode: bool = False
    retry_after_s: float | None = None
    """How long the agent was told to wait."""
    traced: bool = False
    """Whether a later call that carries one of the wrong values would be recognised."""
    copies_landed: int | None = None
    """For `duplicate`, how many of the further copies the receiver accepted."""
    dead: str | None = None
    """For `dead_peer`, the agent or service that is dead, which is the call's receiver or its sender."""


Form = Literal["wrong", "true", "known", "both"]
"""`known` is the true value from an agent that had it anyway, and `both` is that beside the wrong one."""


class Carried(Struct, frozen=True):
    """A call holds a value that a fault changed in the earlier `call`, in its wrong or its true form."""

    call: int
    pointer: str
    value: Form
    side: Side


class _Record(Struct, frozen=True, kw_only=True, tag_field="event"):
    v: int = LOG_VERSION
    run_id: str
    ts: float
    """The time in Unix seconds. For a call, this is the time at which it arrived."""


class StartRecord(_Record, frozen=True, kw_only=True, tag="start"):
    """The first line of a log, with the configuration but not its credentials."""

    config: Config


class CallRecord(_Record, frozen=True, kw_only=True, tag="call"):
    """One finished call, and what a fault did to it."""

    call: Annotated[int, Meta(ge=1)]
    """The call's number, in order of arrival."""
    service: str
    method: str
    path: str
    resource: str
    kind: Kind
    request_hash: str
    forwarded: bool
    upstream_status: int | None
    status: int | None
    """The status that the agent saw, or None if no reply came."""
    latency_s: Annotated[float, Meta(ge=0)]
    fault: FaultMark | None = None
    sender: str = ""
    to: Receiver = "tool"
    delivered_after_s: float | None = None
    """For a write that was acknowledged before its delivery, how long after `ts` it was sent on."""
    carries: tuple[Carried, ...] = ()


class HeldRecord(CallRecord, frozen=True, kw_only=True, tag="held"):
    """A call that a fault is delaying. Readers use this line if the process died before the call ended."""


class DecisionRecord(_Record, frozen=True, kw_only=True, tag="decision"):
    """What the pipeline reported of one decision."""

    stages: Stages = ()
    correct: bool | None = None


class EndRecord(_Record, frozen=True, kw_only=True, tag="end"):
    """The last line of a log. A log without one was cut off, or is still being written."""

    calls: int
    never_applied: tuple[str, ...]
    never_fired: dict[str, str] = {}
    """Why, for each of those rules that did not even fire."""


Record = StartRecord | CallRecord | HeldRecord | DecisionRecord | EndRecord


class Arrival(Struct, frozen=True):
    """The start of a call, for live observers. The log omits it, as a `CallRecord` has the same fields."""

    call: int
    service: str
    ts: float


def succeeded(status: int | None) -> bool:
    return status is not None and 200 <= status < 300


def was_read(status: int | None) -> bool:
    """Return whether the receiver read a request with this status, even if it then objected or failed."""
    return status is not None and status not in _TURNED_AWAY
