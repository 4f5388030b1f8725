"""The child process that applies a local pause, cpu or memory fault, and undoes it even if its parent dies.

It reads a plan from standard input and writes status messages to standard output. It ends the fault at the
plan's deadline, on SIGTERM or SIGHUP, or when standard input becomes readable again, as it does on closing.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time

import msgspec
import psutil

from faultstream.injectors.base import STOPPED_EARLY
from faultstream.injectors.local import plans, pressure
from faultstream.injectors.local.headroom import MB, spare_mb
from faultstream.injectors.local.tree import Tree, is_alive

LANDING_POLL_S = 0.005
HOLDING_POLL_S = 0.1


class FaultLost(Exception):
    """The fault cannot be put or kept in place. The message says why."""


class HeldPause:
    """Keeps a process tree stopped."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def apply(self) -> None:
        self._tree.stop_more()

    def has_landed(self) -> bool:
        return self._tree.stop_more()

    def check(self) -> None:
        if resumed := self._tree.resumed():
            raise FaultLost(f"something else resumed process {resumed[0].pid}")


class HeldPressure:
    """Keeps CPU or memory workers running. Each worker prints a line once it has started its work."""

    def __init__(self, plan: plans.CpuPlan | plans.MemoryPlan, tree: Tree) -> None:
        self._plan = plan
        self._tree = tree
        self._workers: list[subprocess.Popen[bytes]] = []

    def apply(self) -> None:
        plan = self._plan
        if isinstance(plan, plans.MemoryPlan):
            if plan.size_mb > (spare := spare_mb()):
                raise FaultLost(f"only {spare} MB can be spared by now")
            self._start_worker("memory", plan.size_mb)
            return
        for _ in range(plan.workers):
            self._start_worker("cpu", plan.percent)
        if plan.pinning:
            plan.pinning.apply(self._tree)
            plan.pinning.apply(Tree(psutil.Process(worker.pid) for worker in self._workers))

    def has_landed(self) -> bool:
        pipes = [worker.stdout for worker in self._workers if worker.stdout]
        ready, _, _ = select.select(pipes, [], [], 0)
        self.check()
        if len(ready) < len(self._workers):
            return False
        if isinstance(self._plan, plans.MemoryPlan):
            return psutil.Process(self._workers[0].pid).memory_info().rss >= self._plan.size_mb * MB
        return True

    def check(self) -> None:
        for worker in self._workers:
            if worker.poll() is not None:
                raise FaultLost(f"worker {worker.pid} ended with status {worker.returncode}")
        if isinstance(self._plan, plans.CpuPlan):
            # Remember new children now: they inherit the pinning, and cannot be found once orphaned.
            self._tree.members()

    def end_workers(self) -> None:
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.communicate()

    def _start_worker(self, resource: str, amount: float) -> None:
        plan = self._plan
        arguments = map(str, (resource, amount, plan.group or 0, plan.longest_s, "--mark", plan.mark))
        command = [sys.executable, "-I", "-S", pressure.__file__, *arguments]
        self._workers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))


class InterruptibleSleep:
    """A sleep that ends early on SIGTERM, on SIGHUP, or when standard input becomes readable."""

    def __init__(self) -> None:
        self._signalled, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def interrupted(self, within_s: float) -> bool:
        readable, _, _ = select.select([sys.stdin, self._signalled], [], [], within_s)
        return bool(readable)


def hold_fault(plan: plans.WatchedPlan, sleep: InterruptibleSleep) -> plans.StatusMessage:
    """Apply a plan, keep it in place for its duration, undo it, and return the final status."""
    target = plan.process.find()
    if target is None:
        return plans.StatusMessage("failed", time.time(), f"process {plan.process.pid} had ended")
    tree = plan.tree()
    fault = HeldPause(tree) if isinstance(plan, plans.PausePlan) else HeldPressure(plan, tree)
    landed, detail = False, ""
    try:
        _apply_and_confirm(fault, sleep)
        landed = True
        _send_status(plans.StatusMessage("active", time.time()))
        end = time.monotonic() + plan.duration_s
        while (left_s := end - time.monotonic()) > 0 and not sleep.interrupted(min(left_s, HOLDING_POLL_S)):
            if not is_alive(target):
                raise psutil.NoSuchProcess(target.pid)
            fault.check()
    except (FaultLost, psutil.Error, OSError) as error:
        detail = str(error) if is_alive(target) else f"process {target.pid} ended"
    finally:  # This undoes as much as `apply` got done.
        if isinstance(fault, HeldPressure):
            fault.end_workers()
        plan.restore(tree)
    return plans.StatusMessage("cleared" if landed else "failed", time.time(), detail)


def _apply_and_confirm(fault: HeldPause | HeldPressure, sleep: InterruptibleSleep) -> None:
    deadline = time.monotonic() + plans.LANDING_S
    if not sleep.interrupted(0):
        fault.apply()
    while not sleep.interrupted(LANDING_POLL_S):
        if fault.has_landed():
            return
        if time.monotonic() > deadline:
            raise FaultLost(f"it showed no effect within {plans.LANDING_S:g} s")
    raise FaultLost(STOPPED_EARLY)


def _send_status(status: plans.StatusMessage) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), plans.as_line(status))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sleep = InterruptibleSleep()
    if line := sys.stdin.buffer.readline():
        _send_status(hold_fault(msgspec.json.decode(line, type=plans.WatchedPlan), sleep))


if __name__ == "__main__":
    main()
