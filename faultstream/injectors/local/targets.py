"""Finding the process that a file names, and refusing those that we must not or cannot harm."""

import os
from pathlib import Path

import psutil

from faultstream.documents import read_text
from faultstream.errors import InputError
from faultstream.injectors.local.identity import is_alive
from faultstream.injectors.local.process import Process
from faultstream.injectors.local.tree import Tree

_MAX_PID = 2**31 - 1


def find_process(entry: Process, place: str) -> psutil.Process:
    pid = _pid(entry, place)
    if pid == os.getpid() or pid in (parent.pid for parent in psutil.Process().parents()):
        raise InputError(f"{place}: process {pid} is faultstream itself or one that started it; name another")
    try:
        process = psutil.Process(pid)
        if not is_alive(process):
            raise psutil.NoSuchProcess(pid)
        os.kill(pid, 0)
    except (psutil.NoSuchProcess, ProcessLookupError):
        raise InputError(f"{place}: process {pid} is not running; start it, or correct its id") from None
    except (psutil.AccessDenied, PermissionError):
        raise InputError(f"{place}: may not signal process {pid}; run as the user who owns it") from None
    return process


def find_descendants(process: psutil.Process, place: str) -> list[psutil.Process]:
    descendants = Tree([process]).members()[1:]
    for descendant in descendants:
        try:
            os.kill(descendant.pid, 0)
        except ProcessLookupError:
            pass
        except PermissionError:
            raise InputError(
                f"{place}: may not signal process {descendant.pid}, which process {process.pid} started; "
                "run as the user who owns it"
            ) from None
    return descendants


def joinable_group(process: psutil.Process) -> int | None:
    """The process's group, if it leads one. The kernel lets nobody join a group in another session."""
    leads = os.getpgid(process.pid) == process.pid
    return process.pid if leads and os.getsid(process.pid) == os.getsid(0) else None


def _pid(entry: Process, place: str) -> int:
    if entry.pid is not None and entry.pid_file is not None:
        raise InputError(f"{place}: has both pid and pid_file; keep one")
    if entry.pid_file is not None:
        # Some servers, as PostgreSQL, write more lines after the id.
        written = read_text(Path(entry.pid_file)).strip().partition("\n")[0].strip()
        place = entry.pid_file
    elif entry.pid is not None:
        written = str(entry.pid)
    else:
        raise InputError(f"{place}: this fault needs the process's id; add pid or pid_file")
    # To kill(), 0 and negative numbers mean whole groups of processes.
    if not (written.isdecimal() and len(written) <= 10 and 2 <= int(written) <= _MAX_PID):
        raise InputError(f"{place}: {written[:20]!r} is not the id of a process that may be harmed")
    return int(written)
