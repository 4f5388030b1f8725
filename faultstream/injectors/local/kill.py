"""Kills a target and its descendants for a `kill` fault, and kills another fault's workers to undo it.

Unlike other local faults, a kill needs no child process to undo it.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator

import psutil

from faultstream.injectors.base import NotRemoved, Report
from faultstream.injectors.local.plans import LANDING_S, KillPlan, ProcessPlan
from faultstream.injectors.local.tree import is_alive
from faultstream.tasks import first_of

KILL_TIMEOUT_S = 10.0
_STOP_TIMEOUT_S = 1.0
"""The wait for SIGSTOP to take effect before the kill, so that no process can start another meanwhile."""


async def kill(plan: KillPlan, stop: asyncio.Event, report: Report) -> None:
    """Kill the tree, and report the fault as active for its duration, in which the service may restart."""
    if problem := await _kill_tree(plan):
        report("failed", time.time(), problem)
        return
    report("active", time.time(), "")
    try:
        await first_of(stop.wait(), asyncio.sleep(plan.duration_s))
    finally:
        report("cleared", time.time(), "")


async def _kill_tree(plan: KillPlan) -> str | None:
    """Kill the process and its descendants. Return the reason if that fails."""
    if plan.process.find() is None:
        return f"process {plan.process.pid} had ended"
    tree = plan.tree()
    try:
        await _until(tree.stop_more, _STOP_TIMEOUT_S)
        for member in tree.members():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    except psutil.AccessDenied as error:
        return f"process {error.pid} may not be signalled"
    finally:
        with contextlib.suppress(psutil.AccessDenied):
            plan.restore(tree)
    # psutil's wait() is avoided: it would reap a child of ours that other code is waiting for.
    await _until(lambda: not tree.members(), LANDING_S)
    if left := tree.members():
        return f"process {left[0].pid} is still there {LANDING_S:g} s after SIGKILL"
    return None


async def _until(condition: Callable[[], bool], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


def undo(plan: ProcessPlan) -> None:
    """Kill the fault's own processes and then restore the target, so that they cannot harm it again."""
    try:
        _kill_marked(plan.mark)
        plan.restore(plan.tree())
    except (psutil.Error, OSError) as error:
        raise NotRemoved(
            f"process {plan.process.pid} may still be paused or under pressure ({error}); "
            "run faultstream cleanup as the user who ran the experiment"
        ) from error


def _kill_marked(mark: str) -> None:
    deadline = time.monotonic() + KILL_TIMEOUT_S
    left = set(_processes_with_mark(mark))
    while left:
        if time.monotonic() > deadline:
            pids = ", ".join(str(process.pid) for process in left)
            raise NotRemoved(f"the fault's processes ({pids}) outlive SIGKILL; run faultstream cleanup later")
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.01)
        # Look again, as a watchdog may have started a worker just before it died.
        left = {*filter(is_alive, left), *_processes_with_mark(mark)}


def _processes_with_mark(mark: str) -> Iterator[psutil.Process]:
    """Yield the watchdog and the workers of a fault, found by the mark on their command lines."""
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if pid != os.getpid() and process.cmdline()[-2:] == ["--mark", mark]:
                yield process
