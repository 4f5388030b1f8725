"""Writes output files atomically, reports failures as `InputError`, and escapes text for spreadsheets."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from faultstream.errors import InputError

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and turn an `OSError` in the block into an `InputError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def replace_file(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write a file atomically, so that no reader sees half of it. With `durable`, it survives a power cut."""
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


def make_folder(path: Path) -> None:
    """Make a folder and any missing parents, so that their names survive a power cut."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


def draft_of(path: Path) -> Path:
    """Return the temporary path at which a file is written before it is renamed."""
    return path.with_name(f".{path.name}.part")


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        if not path.is_dir():  # A folder may be unreadable, and some file systems cannot sync one.
            raise


def json_bytes(document: object) -> bytes:
    """Encode a document as indented JSON, for a file that people read too."""
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def from_spreadsheet_text(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_SIGNS) else text


def spreadsheet_text(text: str) -> str:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_SIGNS) else text
