"""Pinning a process tree to one core, and undoing that. It does nothing except on Linux."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Self

import psutil
from msgspec import Struct

from faultstream.injectors.local.tree import Tree

_PASSES = 2
"""The second pass finds the threads and children that were created during the first."""


class Pinning(Struct, frozen=True):
    """The core to pin a tree to, and the affinities to restore afterwards."""

    core: int
    before: dict[int, list[int]]
    """The earlier cores of each thread in the tree, by thread id. Affinity belongs to threads."""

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
        """Threads and children created since the plan inherited the pin, and get the main thread's cores."""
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
