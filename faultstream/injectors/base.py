"""The contract between an experiment and whatever injects its faults."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct

from faultstream.injectors.faults import BaseFault

Fault_contra = TypeVar("Fault_contra", bound=BaseFault, contravariant=True)
Report = Callable[[Literal["active", "cleared", "failed"], float, str], None]
"""Takes what became of a fault, the time when it really did by our clock, and any detail in words."""


class PreparedFault(Struct, frozen=True, kw_only=True):
    """One fault made ready. It is journalled, and holds all that another process needs to remove it."""

    id: str
    """Unique, and fit to name a Kubernetes resource: at most 40 of a-z, 0-9 and "-"."""
    injector: str
    kind: str
    target: str
    duration_s: float
    details: dict[str, Any]
    """The injector's own, as JSON. Never a credential."""


class NotRemoved(Exception):
    """A fault may still be in place. The message says where, and what the user can do."""


class Injector(Protocol[Fault_contra]):
    @property
    def lag_s(self) -> float:
        """How long after the fact it may learn a true time."""

    async def prepare(self, fault: Fault_contra, id: str) -> PreparedFault:
        """Change nothing. Raise `InputError` if the fault is unsupported, invalid or matches nothing."""

    def describe(self, injection: PreparedFault) -> str:
        """Say exactly what `inject` would do, as YAML: the manifests, or the processes and signals."""

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        """Put the fault in place, and return once it is gone: after its duration, or at once on `stop`.

        Report "active" and later "cleared", or "failed" with the reason if it never lands. Raise
        `NotRemoved` if it may be left behind. It must expire by itself even if this process is killed.
        """
