"""The `local` injector, which applies an experiment's faults to processes on this machine."""

import asyncio
import contextlib
import difflib
import time
from collections.abc import AsyncIterator, Mapping
from typing import get_args

import msgspec
import psutil
import yaml

from faultstream.errors import InputError
from faultstream.injectors.base import (
    STOPPED_EARLY,
    Injector,
    NotRemoved,
    PreparedFault,
    Process,
    Report,
    RunContext,
)
from faultstream.injectors.faults import Fault
from faultstream.injectors.local.holder import hold, open_proxies, withdraw
from faultstream.injectors.local.kill import kill, undo
from faultstream.injectors.local.planning import make_plan
from faultstream.injectors.local.plans import KillPlan, Plan, ProxyPlan, plan_of, steps


class LocalInjector(Injector[Fault]):
    """Injects faults by signals, competing workers and proxies. A child process applies and undoes each."""

    FAULTS = get_args(Fault)
    TARGET = "processes"

    async def details(self, fault: Fault) -> Plan:
        """Plan the fault for the target's current process. The plan fails if that process is replaced."""
        processes = self.run_context.processes
        if fault.target not in processes:
            close = difflib.get_close_matches(fault.target, processes, n=1)
            hint = f'did you mean "{close[0]}"?' if close else f"it has {', '.join(processes) or 'none'}"
            raise InputError(f"{fault.kind} on {fault.target}: target.processes has no such process; {hint}")
        return await make_plan(fault, processes[fault.target], self.run_context.proxy_control)

    def describe(self, injection: PreparedFault) -> str:
        description = {"kind": injection.kind, "target": injection.target, "steps": steps(plan_of(injection))}
        return yaml.safe_dump(description, sort_keys=False, width=120)

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        plan = plan_of(injection)
        if stop.is_set():
            report("failed", time.time(), STOPPED_EARLY)
        elif isinstance(plan, KillPlan):
            await kill(plan, stop, report)
        else:
            await hold(plan, stop, report, lambda: self.remove(injection))

    @classmethod
    async def remove(cls, injection: PreparedFault) -> None:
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

    def acts_on_requests(self, injection: PreparedFault) -> bool:
        return isinstance(plan_of(injection), ProxyPlan)

    def listening_ports(self, injection: PreparedFault) -> set[int]:
        plan, ports = plan_of(injection), set()
        with contextlib.suppress(psutil.Error):
            for each in () if isinstance(plan, ProxyPlan) else plan.tree().members():
                ports |= {c.laddr.port for c in each.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
        return ports


@contextlib.asynccontextmanager
async def open_local_context(injector: str, processes: Mapping[str, Process]) -> AsyncIterator[RunContext]:
    """Run the processes' proxies during a block. Every injector needs them, as clients connect there."""
    proxies = {name: process.proxy for name, process in processes.items() if process.proxy}
    async with open_proxies(proxies) if proxies else contextlib.nullcontext() as control:
        yield RunContext(injector, processes=processes, proxy_control=control)
