"""What sets one chaos tool apart from the other: its resources, and how their status is to be read."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from faultstream.clients.kubernetes.cluster import Kind, Resource
from faultstream.injectors.faults import Fault

ToolName = Literal["chaos-mesh", "litmus"]


class Scope(NamedTuple):
    """Where faults may go, and how a service's pods are labelled there."""

    namespace: str
    label: str
    service_account: str


class Draft(NamedTuple):
    kind: Kind
    spec: dict[str, Any]
    notes: Sequence[str] = ()
    """Each way in which the tool will depart from what was asked."""


class Selection(NamedTuple):
    """Pods that a resource aims at, and the containers it expects them to have."""

    labels: str = ""
    names: Sequence[str] = ()
    """How the pods' names begin, where they or their workloads are named."""
    containers: Sequence[str] = ()


class Feed(NamedTuple):
    """Resources to keep watching."""

    kind: Kind
    labels: str | None = None
    fields: str | None = None


class FaultStatus(Struct, frozen=True, kw_only=True):
    """What the cluster says of a fault at one moment. Times are by the cluster's clock, if it gives any."""

    applied: bool
    """It has taken effect, now or earlier."""
    in_place: bool
    """Some of it has yet to be undone."""
    finished: bool
    """The controller will apply no more."""
    timed: bool
    """Nothing will mark its end, as with a kill, so its duration has to."""
    applied_at: float | None = None
    lifted_at: float | None = None
    trouble: str = ""
    """Why it has not been applied, or not been undone."""


class ChaosTool(Protocol):
    """Methods that take a user's fault or spec raise `InputError` with the cause, for the caller to place."""

    NAME: ToolName
    KINDS: tuple[Kind, ...]
    STOP: Resource
    """The patch that has the controller undo a fault."""
    COUNTS_FROM_CREATION: bool

    def draft(self, fault: Fault, scope: Scope, pods: Sequence[Resource]) -> Draft:
        """Express a fault on the target's running pods."""

    def confine(self, own: Draft, scope: Scope, duration_s: float) -> Draft:
        """Keep a user's spec, which fits its schema, to the namespace and give it an end."""

    def selections(self, spec: Resource) -> Sequence[Selection]: ...

    def prerequisites(self, spec: Resource) -> Sequence[tuple[Kind, str]]:
        """What must be in the namespace already."""

    def evidence(self, spec: Resource | None) -> Sequence[Feed]:
        """What must be watched besides a resource, or besides any, to tell what becomes of it."""

    def sight(self, resource: Resource, evidence: Mapping[Kind, Sequence[Resource]]) -> FaultStatus: ...

    def remains(self, resource: Resource) -> Sequence[tuple[Kind, str]]:
        """What the controller creates for a resource and does not delete with it."""

    def fault_kind(self, resource: Resource) -> str:
        """Our word for what a resource does, or else the tool's."""

    def duration_s(self, spec: Resource) -> float | None: ...


def dig(value: Any, *keys: str) -> Any:
    """Follow keys into JSON in which any level may be absent or null.

    >>> dig({"status": {"phase": "Run"}}, "status", "phase"), dig({"status": None}, "status", "phase")
    ('Run', None)
    """
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def seconds_at(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def created_at(resource: Resource) -> float:
    return seconds_at(resource["metadata"]["creationTimestamp"])


def decimal(number: float) -> str:
    """Write a number without an exponent, which the tools do not read.

    >>> decimal(5.0), decimal(0.00005), decimal(0.3 * 1000)
    ('5', '0.00005', '300')
    """
    return f"{number:.6f}".rstrip("0").rstrip(".")
