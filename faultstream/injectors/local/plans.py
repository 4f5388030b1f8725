"""Plans say what a local fault will do. They are stored in the journal and sent to child processes."""

from typing import Literal

import msgspec
from msgspec import Struct

from faultstream.durations import format_duration
from faultstream.injectors.base import PreparedFault
from faultstream.injectors.local.tree import Pinning, ProcessIdentity, Tree, find_all

LANDING_S = 30.0
"""How long a signal, or a CPU or memory worker, may take to show its effect."""


class BasePlan(Struct, frozen=True, kw_only=True, tag_field="action"):
    """The fields that every plan has."""

    mark: str
    """A random id. It names the fault to its proxy, and is on the command line of each of its processes."""
    duration_s: float

    @property
    def longest_s(self) -> float:
        """The longest that the fault may take to land and then end."""
        return LANDING_S + self.duration_s


class ProcessPlan(BasePlan, frozen=True, kw_only=True):
    """A plan that acts on a process and its descendants."""

    process: ProcessIdentity
    descendants: tuple[ProcessIdentity, ...] = ()
    """The descendants at planning time, kept in case their parent dies. Later ones are affected too."""

    def tree(self) -> Tree:
        return Tree(find_all([self.process, *self.descendants]))

    def restore(self, tree: Tree) -> None:
        """Undo whatever the plan has done to the tree itself."""


class SignalPlan(ProcessPlan, frozen=True, kw_only=True):
    """A plan that first sends SIGSTOP to the tree. A kill does too, so a failed kill must resume it."""

    stopped: tuple[ProcessIdentity, ...] = ()
    """The processes that were stopped already. They are not resumed afterwards."""

    def restore(self, tree: Tree) -> None:
        tree.resume(but=find_all(self.stopped))


class KillPlan(SignalPlan, frozen=True, kw_only=True, tag="kill"):
    """Send SIGKILL to the tree."""


class PausePlan(SignalPlan, frozen=True, kw_only=True, tag="pause"):
    """Keep the tree stopped with SIGSTOP."""


class PressurePlan(ProcessPlan, frozen=True, kw_only=True):
    """A plan that starts workers to compete with the process."""

    group: int | None
    """The process group for the workers to join."""


class CpuPlan(PressurePlan, frozen=True, kw_only=True, tag="cpu"):
    """Run busy workers, on the same core as the tree where pinning is possible."""

    workers: int
    percent: float
    pinning: Pinning | None

    def restore(self, tree: Tree) -> None:
        if self.pinning:
            self.pinning.restore(tree, self.process.pid)


class MemoryPlan(PressurePlan, frozen=True, kw_only=True, tag="memory"):
    """Run a worker that holds memory."""

    size_mb: int


class ProxyDelay(Struct, frozen=True, tag="delay"):
    """Delay each piece of a reply."""

    delay_s: float
    jitter_s: float
    correlation: float


class ProxyReset(Struct, frozen=True, tag="reset"):
    """Reset the connections of a share of requests."""

    percent: float
    correlation: float


class ProxyErrorReply(Struct, frozen=True, tag="answer"):
    """Answer a share of HTTP requests with an error status."""

    percent: float
    status: int


class BlackHole(Struct, frozen=True, tag="black-hole"):
    """Hold all traffic back, in both directions."""


Effect = ProxyDelay | ProxyReset | ProxyErrorReply | BlackHole


class ProxyPlan(BasePlan, frozen=True, kw_only=True, tag="proxy"):
    """Apply an effect to the traffic through one proxy."""

    control: str
    """The Unix socket on which the proxies take commands."""
    listen: int
    effect: Effect


WatchedPlan = PausePlan | CpuPlan | MemoryPlan
Plan = KillPlan | WatchedPlan | ProxyPlan


class Withdrawal(Struct, frozen=True, tag_field="action", tag="withdraw"):
    """A command to end a proxy's fault, sent on another connection than the one that began it."""

    mark: str


class StatusMessage(Struct, frozen=True):
    """A child process's report that the fault which it holds has changed state."""

    state: Literal["active", "cleared", "failed"]
    time: float
    detail: str = ""


def plan_of(injection: PreparedFault) -> Plan:
    plan: Plan = msgspec.convert(injection.details, Plan, str_keys=True)
    return plan


def as_line(message: object) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def steps(plan: Plan) -> list[str]:
    """Describe a plan in words, for a dry run."""
    wait = f"wait {format_duration(plan.duration_s)}"
    if isinstance(plan, ProxyPlan):
        start = f"on 127.0.0.1:{plan.listen}, {_describe_effect(plan.effect)}"
        return [start, wait, "pass all traffic again"]
    process = f"process {plan.process.pid}"
    tree = f"{process} and its descendants (now {len(plan.descendants)})" if plan.descendants else process
    if isinstance(plan, KillPlan):
        return [f"send SIGKILL to {tree}", wait]
    if isinstance(plan, PausePlan):
        return [f"send SIGSTOP to {tree}", wait, f"send SIGCONT to {tree}"]
    where = f"in the group of {process}" if plan.group else f"beside {process}"
    if isinstance(plan, MemoryPlan):
        return [f"start a worker that holds {plan.size_mb} MB, {where}", wait, "end the worker"]
    workers = "worker" if plan.workers == 1 else "workers"
    start = f"start {plan.workers} {workers}, busy {plan.percent:g}% of the time, {where}"
    pressure = [start, wait, f"end the {workers}"]
    if plan.pinning is None:
        return pressure
    pin = f"pin {tree} and the {workers} to core {plan.pinning.core}"
    return [pin, *pressure, f"give {tree} the earlier cores back"]


def _describe_effect(effect: Effect) -> str:
    match effect:
        case ProxyDelay():
            jitter = f" +/- {format_duration(effect.jitter_s)}" if effect.jitter_s else ""
            return f"delay replies by {format_duration(effect.delay_s)}{jitter}{_correlated(effect)}"
        case ProxyReset():
            return f"reset the connections of {effect.percent:g}% of requests{_correlated(effect)}"
        case ProxyErrorReply():
            return f"answer {effect.percent:g}% of requests with HTTP {effect.status}"
        case BlackHole():
            return "let nothing through"


def _correlated(effect: ProxyDelay | ProxyReset) -> str:
    return f", with a correlation of {effect.correlation:g}%" if effect.correlation else ""
