"""Injecting a fault from a test, and waiting for what it does."""

import asyncio
import contextlib
from dataclasses import dataclass, field

import psutil

from faultstream.injectors.base import PreparedFault
from faultstream.injectors.local.injector import LocalInjector, open_local_context
from faultstream.injectors.local.tree import is_alive

PATIENCE_S = 30
LONG_S = 120
"""A duration that no test waits out, so a fault that is gone was removed."""


@dataclass
class Trial:
    injection: PreparedFault
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    reports: list = field(default_factory=list)
    task: asyncio.Task = None

    @property
    def states(self):
        return [state for state, _, _ in self.reports]

    @property
    def detail(self):
        return self.reports[-1][2]

    async def landed(self):
        await until(lambda: self.reports)
        assert self.states[0] == "active", self.reports

    async def ended(self):
        async with asyncio.timeout(PATIENCE_S):
            await self.task


@contextlib.asynccontextmanager
async def open_local_injector(processes):
    async with open_local_context("local", processes) as context:
        yield LocalInjector().bind(context)


@contextlib.asynccontextmanager
async def injecting(injector, fault, prepared=None):
    """Inject a fault, and stop it at the end of the block."""
    trial = Trial(prepared or await injector.prepare(fault, "trial"))
    trial.task = asyncio.create_task(
        injector.inject(trial.injection, trial.stop, lambda *report: trial.reports.append(report))
    )
    try:
        yield trial
    finally:
        trial.stop.set()
        if not trial.task.cancelled():
            await trial.ended()


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.01)


def holders(injection, parent=None):
    """The watchdog of a fault, then its workers."""
    found = []
    for child in (parent or psutil.Process()).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if injection.details["mark"] in child.cmdline():
                found.append(child)
    return found


def all_gone(processes):
    return not any(map(is_alive, processes))
