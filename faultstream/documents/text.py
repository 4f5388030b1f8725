"""Turns the bytes of users' files into text."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet

from faultstream.errors import InputError, reading

MAX_BYTES = 4 * 2**20
GZIP = b"\x1f\x8b"

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, drop a byte-order mark, and end every line in a line feed."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="cp1252"
    )
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", errors="replace").read()


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 2**20} MiB; is it the right file?")
    return decode_text(data)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open a file, and unpack it as it is read if it is gzipped."""
    with reading(path), path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP) else file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            cause = "the gzip data is damaged or cut short; copy the file again"
            raise InputError(f"{path}: {cause}") from error


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a large file of JSON lines, gzipped or not."""
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
