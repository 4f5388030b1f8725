"""Killing a process tree. This fault needs no holder process, since there is nothing to undo."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import psutil

from faultstream.injectors.base import Report
from faultstream.injectors.local.plans import LANDING_S, KillPlan
from faultstream.injectors.local.undo import restore
from faultstream.tasks import first_of

STOPPING_S = 1.0
"""How long the tree gets to stop before it is killed, so that no member can start another meanwhile."""


async def kill(plan: KillPlan, stop: asyncio.Event, report: Report) -> None:
    """Kill the tree, and report the fault as active for its duration, in which the service may restart."""
    if problem := await _end_tree(plan):
        report("failed", time.time(), problem)
        return
    report("active", time.time(), "")
    try:
        await first_of(stop.wait(), asyncio.sleep(plan.duration_s))
    finally:
        report("cleared", time.time(), "")


async def _end_tree(plan: KillPlan) -> str | None:
    """Return the reason if the tree could not be killed."""
    if plan.process.find() is None:
        return f"process {plan.process.pid} had ended"
    tree = plan.tree()
    try:
        await _until(tree.stop_more, STOPPING_S)
        for member in tree.members():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    except psutil.AccessDenied as error:
        return f"process {error.pid} may not be signalled"
    finally:
        with contextlib.suppress(psutil.AccessDenied):
            restore(plan, tree)
    # Not psutil's wait(), which would reap a child of ours behind its supervisor's back.
    await _until(lambda: not tree.members(), LANDING_S)
    if left := tree.members():
        return f"process {left[0].pid} is still there {LANDING_S:g} s after SIGKILL"
    return None


async def _until(condition: Callable[[], bool], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
