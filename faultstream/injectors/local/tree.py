"""Finds, stops, resumes and pins to a core a process and its descendants (a tree), for local faults.

Faults act on the whole tree, because a server's master often only supervises while its workers serve.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

import psutil
from msgspec import Struct

_PINNING_PASSES = 2
"""The second pass finds the threads and children that were created during the first."""


class ProcessIdentity(Struct, frozen=True):
    """A process id with its start time, which tells the process from a later one with the same id."""

    pid: int
    created: str

    def find(self) -> psutil.Process | None:
        """Return the process while it lives. psutil checks again for a reused id before each signal."""
        try:
            process = psutil.Process(self.pid)
            return process if identify(process) == self and is_alive(process) else None
        except psutil.NoSuchProcess:
            return None


def find_all(identities: Iterable[ProcessIdentity]) -> list[psutil.Process]:
    return [process for identity in identities if (process := identity.find())]


def identify(process: psutil.Process) -> ProcessIdentity:
    if sys.platform != "linux":
        return ProcessIdentity(process.pid, f"{process.create_time():.2f}")
    # Linux derives the date from the boot time, which moves whenever the clock is set.
    booted = psutil.boot_time()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    since_boot_s = psutil.Process(process.pid).create_time() - booted
    return ProcessIdentity(process.pid, f"{since_boot_s:.2f} s into boot {boot}")


def identify_all(processes: Iterable[psutil.Process]) -> tuple[ProcessIdentity, ...]:
    identities = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            identities.append(identify(process))
    return tuple(identities)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False


class Tree:
    """Processes with their descendants. Members are remembered, so that orphans are still found."""

    def __init__(self, known: Iterable[psutil.Process]) -> None:
        self._members = dict.fromkeys(known)

    def members(self) -> list[psutil.Process]:
        """Look for new descendants, and return all living members, parents before their children."""
        found: dict[psutil.Process, None] = {}
        for member in self._members:
            if member not in found and is_alive(member):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found |= dict.fromkeys([member, *member.children(recursive=True)])
        self._members = {member: None for member in found if member.pid != os.getpid() and is_alive(member)}
        return list(self._members)

    def stop_more(self) -> bool:
        """Send SIGSTOP to the next generation, and return whether all have stopped. Call it until they have.

        A parent stops before its children do, so it can neither replace them nor start one that is missed.
        """
        # This is checked before looking for children, since only a stopped process starts no more.
        stopped = {member for member in self._members if is_stopped(member)}
        running = {member.pid: member for member in self.members() if member not in stopped}
        for member in running.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                if member.ppid() not in running:
                    member.suspend()
        return not running

    def resumed(self) -> list[psutil.Process]:
        """Return the known members that are running."""
        return [member for member in self._members if not is_stopped(member) and is_alive(member)]

    def resume(self, but: Collection[psutil.Process] = ()) -> None:
        """Send SIGCONT, children first, so that a parent does not find them stopped and replace them."""
        refusal = None
        for member in reversed(self.members()):
            try:
                if member not in but:
                    member.resume()
            except psutil.NoSuchProcess:
                pass
            except psutil.AccessDenied as error:
                refusal = error
        if refusal:
            raise refusal


def is_stopped(process: psutil.Process) -> bool:
    try:
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.NoSuchProcess:
        return False


class Pinning(Struct, frozen=True):
    """The core to pin a tree to, and the affinities to restore afterwards. Only Linux can pin."""

    core: int
    before: dict[int, list[int]]
    """The earlier cores of each thread in the tree, by thread id. Affinity belongs to threads."""

    @classmethod
    def plan(cls, process: psutil.Process) -> Self | None:
        before = dict(_affinities(*Tree([process]).members()))
        # Choose the last core, since the first tends to serve the interrupts.
        return cls(max(before[process.pid]), before) if process.pid in before else None

    def apply(self, tree: Tree) -> None:
        for _ in range(_PINNING_PASSES):
            for thread, _cores in _affinities(*tree.members()):
                _set_affinity(thread, [self.core])

    def restore(self, tree: Tree, main_thread: int) -> None:
        """Restore each thread's cores. Threads newer than the plan get the main thread's earlier cores."""
        for _ in range(_PINNING_PASSES):
            for thread, cores in _affinities(*tree.members()):
                if cores == [self.core]:
                    _set_affinity(thread, self.before.get(thread, self.before[main_thread]))


def _affinities(*processes: psutil.Process) -> Iterator[tuple[int, list[int]]]:
    if sys.platform == "linux":
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                for thread in process.threads():
                    with contextlib.suppress(ProcessLookupError):
                        yield thread.id, sorted(os.sched_getaffinity(thread.id))


def _set_affinity(thread: int, cores: list[int]) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cores)
