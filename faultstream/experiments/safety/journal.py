"""Keeps a file for each fault or load Job that may be active, so that a killed run's can be removed.

A run holds a lock on its entry, which the kernel releases however the run ends. So an entry that can be
locked was left by a run that ended. The entry itself is locked, before it is renamed to its final path,
which the filelock library cannot do.
"""

import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import msgspec

from faultstream.clients.kubernetes.cluster import JOB
from faultstream.errors import InputError
from faultstream.injectors import INJECTORS, NotRemoved, PreparedFault
from faultstream.injectors.kubernetes.injector import cluster_of
from faultstream.producers.load.wrk.job import PlacedJob
from faultstream.redaction import Secrets, secrets_in_environment, without_secrets
from faultstream.versioned import read_record
from faultstream.writing import draft_of, replace_file

JOURNAL_VERSION = 1
LOAD_JOB = "wrk-job"
"""A load Job's entry has this value where a fault's entry has its injector's name."""

_USER_WRITTEN_DETAILS = ("resource", "path")


class _Entry(msgspec.Struct):
    version: int
    injection: PreparedFault


class Removal(msgspec.Struct, frozen=True):
    """An attempt to remove something. `problem` is None if it worked."""

    what: str
    problem: str | None = None


def journal_folder() -> Path:
    if chosen := os.environ.get("FAULTSTREAM_JOURNAL"):
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "faultstream/journal"


@contextlib.contextmanager
def journalled(injection: PreparedFault) -> Iterator[None]:
    """Write a fault's entry before a block, and delete it afterwards unless the block raises."""
    # A user's manifest or rule may hold a secret, and no built-in removal needs one.
    is_built_in = injection.injector in INJECTORS.built_in
    details = {
        key: without_secrets(value) if is_built_in and key in _USER_WRITTEN_DETAILS else value
        for key, value in injection.details.items()
    }
    entry = _Entry(JOURNAL_VERSION, msgspec.structs.replace(injection, details=details))
    folder = journal_folder()
    path = folder / f"{injection.id}.json"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            fcntl.flock(stack.enter_context(draft_of(path).open("xb")), fcntl.LOCK_EX)
            replace_file(path, msgspec.json.encode(entry), durable=True)
        except OSError as error:
            raise InputError(
                f"{folder}: cannot journal {injection.kind} on {injection.target}, so it is not started: "
                f"{error.strerror}; set FAULTSTREAM_JOURNAL to another folder"
            ) from error
        yield
        path.unlink(missing_ok=True)


def job_entry(job: PlacedJob) -> PreparedFault:
    return PreparedFault(
        id=job.name,
        injector=LOAD_JOB,
        kind="load",
        target=job.namespace,
        duration_s=job.duration_s,
        details=job.cluster._asdict(),
    )


def read_entry(path: Path) -> PreparedFault | None:
    """Read a journal entry, or return None if its file no longer exists."""
    return entry.injection if (entry := read_record(path, _Entry, JOURNAL_VERSION)) else None


async def remove_left_behind() -> AsyncIterator[Removal]:
    """Remove the faults that ended runs left in the journal. An entry stays if its removal fails."""
    for path in sorted(journal_folder().glob("*.json")):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                injection = read_entry(path)
            except InputError as error:
                yield Removal(str(path), str(error).removeprefix(f"{path}: "))
                continue
            if injection:
                if (removal := await remove(injection)).problem is None:
                    path.unlink()
                yield removal


async def remove(injection: PreparedFault) -> Removal:
    """Remove a fault through the injector that made it, or delete a load Job."""
    name = injection.injector
    what = f"{injection.kind} on {injection.target} ({name}, {injection.id})"
    if name not in (LOAD_JOB, *INJECTORS.names()):
        problem = f"the injector {name} is not installed; install it and run `faultstream cleanup`"
        return Removal(what, problem)
    try:
        await (_delete_job if name == LOAD_JOB else INJECTORS.load(name).remove)(injection)
    except (NotRemoved, InputError) as error:
        return Removal(what, str(error))
    except Exception as error:  # A plug-in may raise anything, and the other entries must still be tried.
        return Removal(what, Secrets(secrets_in_environment()).hide(f"{type(error).__name__}: {error}"))
    return Removal(what)


async def _delete_job(entry: PreparedFault) -> None:
    """Delete a Job with its pod, ConfigMap and Secret. A Job that is already gone is no error."""
    cluster = await cluster_of(entry, "the Job may still be running")
    await cluster.delete(JOB, entry.target, entry.id)
