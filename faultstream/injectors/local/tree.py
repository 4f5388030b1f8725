"""A process with its descendants. A server's master often only supervises, and its workers serve."""

import contextlib
import os
from collections.abc import Collection, Iterable

import psutil

from faultstream.injectors.local.identity import is_alive


class Tree:
    """It remembers its members, since a child whose parent dies can no longer be found from above."""

    def __init__(self, known: Iterable[psutil.Process]) -> None:
        self._members = dict.fromkeys(known)

    def members(self) -> list[psutil.Process]:
        """Look for new ones, and return all that live, parents before their children."""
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
        # Asked before looking for children, as only a process that has stopped starts no more.
        stopped = {member for member in self._members if is_stopped(member)}
        running = {member.pid: member for member in self.members() if member not in stopped}
        for member in running.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                if member.ppid() not in running:
                    member.suspend()
        return not running

    def resumed(self) -> list[psutil.Process]:
        return [member for member in self._members if not is_stopped(member) and is_alive(member)]

    def resume(self, but: Collection[psutil.Process] = ()) -> None:
        """Children go first, so that their parent does not find them stopped and replace them."""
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
