"""Turns the bytes of users' files into text."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import chardet

from faultstream.errors import InputError, reading

MAX_BYTES = 4 * 2**20

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, drop a byte-order mark, and end every line in a line feed."""
    return io.TextIOWrapper(io.BytesIO(data), _encoding_of(data, "cp1252"), errors="replace").read()


def _encoding_of(data: bytes, otherwise: str) -> str:
    if data.isascii() and b"\0" not in data:  # chardet needs half a second to say so of a large export.
        return "utf-8"
    found = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=(*_UNICODE, otherwise), no_match_encoding=otherwise
    )
    if found["mime_type"] == "application/octet-stream":  # Non-UTF-8 text with control codes looks binary.
        return otherwise
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 2**20} MiB; is it the right file?")
    return decode_text(data)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a large file as UTF-8 or UTF-16. Only its start is sampled, too little to detect Windows-1252."""
    with reading(path), path.open("rb") as file:
        yield io.TextIOWrapper(file, _encoding_of(file.peek(), "utf-8"), errors="replace")
