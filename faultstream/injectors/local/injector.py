"""The injector for processes on this machine."""

import asyncio
import contextlib
import difflib
import time
from collections.abc import AsyncIterator, Mapping

import msgspec
import yaml

from faultstream.errors import InputError
from faultstream.injectors.base import NotRemoved, PreparedFault, Report
from faultstream.injectors.faults import Fault
from faultstream.injectors.local.children import Follower, HolderPipes, open_child
from faultstream.injectors.local.kill import kill
from faultstream.injectors.local.planning import make_plan
from faultstream.injectors.local.plans import KillPlan, ProxyPlan, WatchedPlan, plan_of, steps
from faultstream.injectors.local.process import Process
from faultstream.injectors.local.proxy.control import open_control, open_proxies, withdraw
from faultstream.injectors.local.undo import undo


class LocalInjector:
    lag_s = 1.0

    def __init__(self, processes: Mapping[str, Process], control: str | None) -> None:
        self._processes = processes
        self._control = control

    async def prepare(self, fault: Fault, id: str) -> PreparedFault:
        """The injection is for the process that runs now, and fails on one that replaces it."""
        plan = await make_plan(fault, self._entry(fault), self._control)
        return PreparedFault(
            id=id,
            injector="local",
            kind=fault.kind,
            target=fault.target,
            duration_s=fault.duration_s,
            details=msgspec.json.decode(msgspec.json.encode(plan)),
        )

    def describe(self, injection: PreparedFault) -> str:
        description = {"kind": injection.kind, "target": injection.target, "steps": steps(plan_of(injection))}
        return yaml.safe_dump(description, sort_keys=False, width=120)

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        plan = plan_of(injection)
        if stop.is_set():
            report("failed", time.time(), "it was stopped before it took effect")
        elif isinstance(plan, KillPlan):
            await kill(plan, stop, report)
        else:
            follower = Follower(report)
            try:
                # A holder that cannot be reached or started leaves the follower with a failed fault.
                with contextlib.suppress(OSError):
                    async with _open_holder(plan) as channel:
                        await follower.follow(plan, channel, stop)
            finally:
                if not follower.saw_the_end:
                    await remove(injection)
                    follower.conclude()

    def _entry(self, fault: Fault) -> Process:
        if fault.target in self._processes:
            return self._processes[fault.target]
        close = difflib.get_close_matches(fault.target, self._processes, n=1)
        hint = f'did you mean "{close[0]}"?' if close else f"it has {', '.join(self._processes) or 'none'}"
        raise InputError(f"{fault.kind} on {fault.target}: target.processes has no such process; {hint}")


@contextlib.asynccontextmanager
async def open_local_injector(processes: Mapping[str, Process]) -> AsyncIterator[LocalInjector]:
    """Run the processes' proxies for the length of a block."""
    proxies = {name: process.proxy for name, process in processes.items() if process.proxy}
    async with open_proxies(proxies) if proxies else contextlib.nullcontext() as control:
        yield LocalInjector(processes, control)


async def remove(injection: PreparedFault) -> None:
    """Remove whatever is left of a fault, from any process and any number of times."""
    try:
        plan = plan_of(injection)
    except msgspec.ValidationError as error:
        raise NotRemoved(
            f"{injection.kind} on {injection.target}: its record cannot be read ({error}); "
            "check the process yourself"
        ) from error
    if isinstance(plan, ProxyPlan):
        await withdraw(plan)
    else:
        await asyncio.to_thread(undo, plan)


def _open_holder(plan: WatchedPlan | ProxyPlan) -> contextlib.AbstractAsyncContextManager[HolderPipes]:
    if isinstance(plan, ProxyPlan):
        return open_control(plan.control)
    return open_child("watchdog", "--mark", plan.mark)
