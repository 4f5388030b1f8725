"""Undoing a fault on a process tree from its plan alone, whatever is left of it."""

import contextlib
import os
import time
from collections.abc import Iterator

import psutil

from faultstream.injectors.base import NotRemoved
from faultstream.injectors.local.plans import CpuPlan, ProcessPlan, SignalPlan
from faultstream.injectors.local.tree import Tree, find_all, is_alive

KILL_TIMEOUT_S = 10.0


def undo(plan: ProcessPlan) -> None:
    """Kill the fault's own processes and then restore the target, so that they cannot harm it again."""
    try:
        _kill_marked(plan.mark)
        restore(plan, plan.tree())
    except (psutil.Error, OSError) as error:
        raise NotRemoved(
            f"process {plan.process.pid} may still be paused or under pressure ({error}); "
            "run faultstream cleanup as the user who ran the experiment"
        ) from error


def restore(plan: ProcessPlan, tree: Tree) -> None:
    """Resume or unpin the tree. A kill needs this too, since it stops the tree first and may then fail."""
    if isinstance(plan, SignalPlan):
        tree.resume(but=find_all(plan.stopped))
    elif isinstance(plan, CpuPlan) and plan.pinning:
        plan.pinning.restore(tree, plan.process.pid)


def _kill_marked(mark: str) -> None:
    deadline = time.monotonic() + KILL_TIMEOUT_S
    left = set(_marked(mark))
    while left:
        if time.monotonic() > deadline:
            pids = ", ".join(str(process.pid) for process in left)
            raise NotRemoved(f"the fault's processes ({pids}) outlive SIGKILL; run faultstream cleanup later")
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.01)
        # Look again, as a watchdog may have started a worker just before it died.
        left = {*filter(is_alive, left), *_marked(mark)}


def _marked(mark: str) -> Iterator[psutil.Process]:
    """Yield the watchdog and the workers of a fault, found by the mark on their command lines."""
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if pid != os.getpid() and process.cmdline()[-2:] == ["--mark", mark]:
                yield process
