"""The process that holds a pause or pressure, and undoes it whatever becomes of its parent.

It reads its plan from standard input and writes news to standard output. It lets go at its own
deadline, on SIGTERM or SIGHUP, or when there is anything more to read, as when the pipe closes.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from typing import Protocol

import msgspec
import psutil

from faultstream.injectors.local import pressure
from faultstream.injectors.local.headroom import MB, spare_mb
from faultstream.injectors.local.plans import (
    LANDING_S,
    CpuPlan,
    MemoryPlan,
    PausePlan,
    StatusMessage,
    WatchedPlan,
    as_line,
)
from faultstream.injectors.local.tree import Tree, is_alive
from faultstream.injectors.local.undo import restore

LANDING_POLL_S = 0.005
HOLDING_POLL_S = 0.1


class Lost(Exception):
    """The fault cannot be put or kept in place. The message says why."""


class Hold(Protocol):
    def apply(self) -> None: ...

    def has_landed(self) -> bool: ...

    def check(self) -> None:
        """Raise `Lost` if a fault that had landed is gone."""

    def release(self) -> None:
        """Undo as much as `apply` got done."""


class PauseHold:
    def __init__(self, plan: PausePlan) -> None:
        self._plan = plan
        self._tree = plan.tree()

    def apply(self) -> None:
        self._tree.stop_more()

    def has_landed(self) -> bool:
        return self._tree.stop_more()

    def check(self) -> None:
        if resumed := self._tree.resumed():
            raise Lost(f"something else resumed process {resumed[0].pid}")

    def release(self) -> None:
        restore(self._plan, self._tree)


class PressureHold:
    def __init__(self, plan: CpuPlan | MemoryPlan) -> None:
        self._plan = plan
        self._tree = plan.tree()
        self._workers: list[subprocess.Popen[bytes]] = []

    def apply(self) -> None:
        plan = self._plan
        if isinstance(plan, MemoryPlan):
            if plan.size_mb > (spare := spare_mb()):
                raise Lost(f"only {spare} MB can be spared by now")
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
        if isinstance(self._plan, MemoryPlan):
            return psutil.Process(self._workers[0].pid).memory_info().rss >= self._plan.size_mb * MB
        return True

    def check(self) -> None:
        for worker in self._workers:
            if worker.poll() is not None:
                raise Lost(f"worker {worker.pid} ended with status {worker.returncode}")
        if isinstance(self._plan, CpuPlan):
            self._tree.members()  # A new child inherits the pin, and must be known before its parent dies.

    def release(self) -> None:
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.communicate()
        restore(self._plan, self._tree)

    def _start_worker(self, resource: str, amount: float) -> None:
        lifetime_s = LANDING_S + self._plan.duration_s
        arguments = map(str, (resource, amount, self._plan.group or 0, lifetime_s, "--mark", self._plan.mark))
        worker = subprocess.Popen(
            [sys.executable, "-I", "-S", pressure.__file__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._workers.append(worker)


class InterruptibleSleep:
    """Sleep that ends when we are told to let go."""

    def __init__(self) -> None:
        self._signalled, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def is_pulled(self, within_s: float) -> bool:
        readable, _, _ = select.select([sys.stdin, self._signalled], [], [], within_s)
        return bool(readable)


def watch(plan: WatchedPlan, leash: InterruptibleSleep) -> StatusMessage:
    target = plan.process.find()
    if target is None:
        return StatusMessage("failed", time.time(), f"process {plan.process.pid} had ended")
    hold = PauseHold(plan) if isinstance(plan, PausePlan) else PressureHold(plan)
    landed, detail = False, ""
    try:
        _land(hold, leash)
        landed = True
        _tell(StatusMessage("active", time.time()))
        _keep(hold, target, plan.duration_s, leash)
    except (Lost, psutil.Error, OSError) as error:
        detail = str(error) if is_alive(target) else f"process {target.pid} ended"
    finally:
        hold.release()
    return StatusMessage("cleared" if landed else "failed", time.time(), detail)


def _land(hold: Hold, leash: InterruptibleSleep) -> None:
    deadline = time.monotonic() + LANDING_S
    if not leash.is_pulled(0):
        hold.apply()
    while not leash.is_pulled(LANDING_POLL_S):
        if hold.has_landed():
            return
        if time.monotonic() > deadline:
            raise Lost(f"it showed no effect within {LANDING_S:g} s")
    raise Lost("it was stopped before it took effect")


def _keep(hold: Hold, target: psutil.Process, duration_s: float, leash: InterruptibleSleep) -> None:
    deadline = time.monotonic() + duration_s
    while (left_s := deadline - time.monotonic()) > 0 and not leash.is_pulled(min(left_s, HOLDING_POLL_S)):
        if not is_alive(target):
            raise psutil.NoSuchProcess(target.pid)
        hold.check()


def _tell(news: StatusMessage) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), as_line(news))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leash = InterruptibleSleep()
    if order := sys.stdin.buffer.readline():
        _tell(watch(msgspec.json.decode(order, type=WatchedPlan), leash))


if __name__ == "__main__":
    main()
