"""What a local fault will do, in full. A plan is an injection's details, and its holder's orders."""

from typing import Literal

import msgspec
from msgspec import Struct

from faultstream.injectors.base import PreparedFault
from faultstream.injectors.local.affinity import Pinning
from faultstream.injectors.local.identity import ProcessIdentity, find_all
from faultstream.injectors.local.tree import Tree

LANDING_S = 30.0
"""How long a signal or pressure may take to show its effect."""


class BasePlan(Struct, frozen=True, kw_only=True, tag_field="action"):
    mark: str
    """Random. It names the fault to its proxy, and on the command line of each process that holds it."""
    duration_s: float


class ProcessPlan(BasePlan, frozen=True, kw_only=True):
    process: ProcessIdentity
    descendants: tuple[ProcessIdentity, ...] = ()
    """As they were when planned, so they are found even if the process dies. Later ones count too."""

    def tree(self) -> Tree:
        return Tree(find_all([self.process, *self.descendants]))


class SignalPlan(ProcessPlan, frozen=True, kw_only=True):
    stopped: tuple[ProcessIdentity, ...] = ()
    """Those that something else had stopped. They are not resumed."""


class KillPlan(SignalPlan, frozen=True, kw_only=True, tag="kill"):
    pass


class PausePlan(SignalPlan, frozen=True, kw_only=True, tag="pause"):
    pass


class PressurePlan(ProcessPlan, frozen=True, kw_only=True):
    group: int | None
    """The process group for the workers to join."""


class CpuPlan(PressurePlan, frozen=True, kw_only=True, tag="cpu"):
    workers: int
    percent: float
    pinning: Pinning | None


class MemoryPlan(PressurePlan, frozen=True, kw_only=True, tag="memory"):
    size_mb: int


class ProxyDelay(Struct, frozen=True, tag="delay"):
    delay_s: float
    jitter_s: float
    correlation: float


class ProxyReset(Struct, frozen=True, tag="reset"):
    percent: float
    correlation: float


class ProxyErrorReply(Struct, frozen=True, tag="answer"):
    percent: float
    status: int


class BlackHole(Struct, frozen=True, tag="black-hole"):
    pass


Effect = ProxyDelay | ProxyReset | ProxyErrorReply | BlackHole


class ProxyPlan(BasePlan, frozen=True, kw_only=True, tag="proxy"):
    control: str
    """The Unix socket on which the proxies take orders."""
    listen: int
    effect: Effect


WatchedPlan = PausePlan | CpuPlan | MemoryPlan
Plan = KillPlan | WatchedPlan | ProxyPlan


class Withdrawal(Struct, frozen=True, tag_field="action", tag="withdraw"):
    """An order to end the fault that someone else asked a proxy for."""

    mark: str


class StatusMessage(Struct, frozen=True):
    """What a holder tells of its fault."""

    state: Literal["active", "cleared", "failed"]
    time: float
    detail: str = ""


def plan_of(injection: PreparedFault) -> Plan:
    plan: Plan = msgspec.convert(injection.details, Plan, str_keys=True)
    return plan


def as_line(message: object) -> bytes:
    return msgspec.json.encode(message) + b"\n"
