"""How a watchdog puts a pause or pressure in place, and sees that it is."""

import select
import subprocess
import sys
from typing import Protocol

import psutil

from faultstream.injectors.local import pressure
from faultstream.injectors.local.headroom import MB, spare_mb
from faultstream.injectors.local.plans import LANDING_S, CpuPlan, MemoryPlan, PausePlan
from faultstream.injectors.local.tree import Tree
from faultstream.injectors.local.undo import restore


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
