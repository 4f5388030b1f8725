"""Turns the bytes of users' files into text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from faultstream.errors import InputError, reading

MAX_BYTES = 4 * 2**20
GZIP = b"\x1f\x8b"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    stray = cast(UnicodeDecodeError, error)
    return stray.object[stray.start : stray.end].decode("cp1252", "replace"), stray.end


codecs.register_error(_STRAY_BYTES := "faultstream.cp1252", _as_windows_1252)


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, drop a byte-order mark, and end every line in a line feed."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), _STRAY_BYTES).read()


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
    """Open a large file, gzipped or not, to be decoded as by `decode_text`."""
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), _STRAY_BYTES)
