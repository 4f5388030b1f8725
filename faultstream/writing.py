"""Writing a file, with a failure told as the user's to fix."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from faultstream.errors import InputError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and turn an `OSError` in the block into an `InputError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def replace_file(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write a file in one step, so that no reader sees half of it. A durable one survives a power cut."""
    draft = draft_of(path)
    try:
        draft.write_bytes(content)
        if durable:
            sync(draft)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
    if durable:
        sync(path.parent)


def draft_of(path: Path) -> Path:
    """Where a file is written until it is whole."""
    return path.with_name(f".{path.name}.part")


def sync(path: Path) -> None:
    """Wait until the disk holds a file, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
