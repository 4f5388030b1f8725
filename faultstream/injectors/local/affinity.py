"""Pinning a process tree to one core, and setting it free again. Only Linux can."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Self

import psutil
from msgspec import Struct

from faultstream.injectors.local.tree import Tree

_PASSES = 2
"""The second finds the threads and children that were born during the first."""


class Pinning(Struct, frozen=True):
    core: int
    before: dict[int, list[int]]
    """The cores of every thread of the process and its descendants: affinity belongs to threads."""

    @classmethod
    def plan(cls, process: psutil.Process) -> Self | None:
        before = dict(_affinities(*Tree([process]).members()))
        # The last core, as the first tends to serve the interrupts.
        return cls(max(before[process.pid]), before) if process.pid in before else None

    def apply(self, tree: Tree) -> None:
        for _ in range(_PASSES):
            for thread, _cores in _affinities(*tree.members()):
                _set_affinity(thread, [self.core])

    def restore(self, tree: Tree, main_thread: int) -> None:
        """Threads and children born meanwhile inherited the pin, and get the main thread's cores."""
        for _ in range(_PASSES):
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
