"""Telling a process from a later one that was given the same id."""

import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import psutil
from msgspec import Struct


class ProcessIdentity(Struct, frozen=True):
    pid: int
    created: str

    @classmethod
    def of(cls, process: psutil.Process) -> Self:
        return cls(process.pid, _created(process))

    def find(self) -> psutil.Process | None:
        """Return the process while it lives. psutil checks again for a reused id before each signal."""
        try:
            process = psutil.Process(self.pid)
            return process if _created(process) == self.created and is_alive(process) else None
        except psutil.NoSuchProcess:
            return None


def find_all(identities: Iterable[ProcessIdentity]) -> list[psutil.Process]:
    return [process for identity in identities if (process := identity.find())]


def identify_all(processes: Iterable[psutil.Process]) -> tuple[ProcessIdentity, ...]:
    identities = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            identities.append(ProcessIdentity.of(process))
    return tuple(identities)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False


def _created(process: psutil.Process) -> str:
    if sys.platform != "linux":
        return f"{process.create_time():.2f}"
    # Linux derives the date from the boot time, which moves whenever the clock is set.
    booted = psutil.boot_time()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{psutil.Process(process.pid).create_time() - booted:.2f} s into boot {boot}"
