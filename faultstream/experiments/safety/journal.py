"""Faults and load Jobs that may be in place: a file each, written before they start and deleted after.

A run holds a lock on its entry, which the kernel lets go however the run ends. An entry that can be
locked has been left behind.
"""

import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from faultstream.errors import InputError
from faultstream.experiments.safety import load_job
from faultstream.injectors.base import NotRemoved, PreparedFault
from faultstream.redaction import without_secrets

JOURNAL_VERSION = 1

_USERS_OWN = ("resource", "path")


class _Versioned(msgspec.Struct):
    version: int


class _Entry(_Versioned):
    injection: PreparedFault


@dataclass(frozen=True)
class Removal:
    what: str
    problem: str | None = None


def journal_folder() -> Path:
    if chosen := os.environ.get("FAULTSTREAM_JOURNAL"):
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "faultstream/journal"


@contextlib.contextmanager
def journalled(injection: PreparedFault) -> Iterator[None]:
    """Keep an entry for the length of a block, and beyond it if the block raises."""
    # A user's manifest or rule may hold a secret, and no removal needs one.
    given = {key: without_secrets(value) for key, value in injection.details.items() if key in _USERS_OWN}
    injection = msgspec.structs.replace(injection, details=injection.details | given)
    folder = journal_folder()
    path, draft = folder / f"{injection.id}.json", folder / f"{injection.id}.part"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            file = stack.enter_context(draft.open("xb"))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(_Entry(JOURNAL_VERSION, injection)))
            file.flush()
            os.fsync(file.fileno())
            draft.rename(path)
        except OSError as error:
            raise InputError(
                f"{folder}: cannot journal {injection.kind} on {injection.target}, so it is not started: "
                f"{error.strerror}; set FAULTSTREAM_JOURNAL to another folder"
            ) from error
        yield
        path.unlink(missing_ok=True)


def read_entry(data: bytes) -> PreparedFault:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > JOURNAL_VERSION:
            raise InputError(f"has format version {version}; upgrade faultstream")
        return msgspec.json.decode(data, type=_Entry).injection
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"cannot be read: {error}") from error


async def remove_left_behind() -> AsyncIterator[Removal]:
    for path in sorted(journal_folder().glob("*.json")):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                injection = read_entry(file.read())
            except InputError as error:
                yield Removal(str(path), str(error))
                continue
            removal = await remove(injection)
            if removal.problem is None:
                path.unlink()
            yield removal


async def remove(injection: PreparedFault) -> Removal:
    what = f"{injection.kind} on {injection.target} ({injection.injector}, {injection.id})"
    try:
        if injection.injector == "local":
            from faultstream.injectors.local import injector as local

            await local.remove(injection)
        elif injection.injector == load_job.INJECTOR:
            await load_job.remove(injection)
        elif injection.injector != "agent":  # An agent's fault ended with the process that held it.
            from faultstream.injectors.kubernetes import injector as chaos

            await chaos.remove(injection)
    except (NotRemoved, InputError) as error:
        return Removal(what, str(error))
    return Removal(what)
