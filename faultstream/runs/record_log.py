"""Files of lines that only grow, and are read from their end, so that their length costs a reader nothing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from faultstream.codec import decode, encode
from faultstream.events import Event

E = TypeVar("E", bound=Event)

_CHUNK_BYTES = 2**16


def lines_backward(file: BinaryIO, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield the whole lines among a file's first `size` bytes, last first, each with the offset past it.

    It does not move the file's position, so another thread may append meanwhile.
    """
    end, rest, is_whole = size, b"", False
    for stop in range(size, 0, -_CHUNK_BYTES):
        start = max(0, stop - _CHUNK_BYTES)
        lines = (os.pread(file.fileno(), stop - start, start) + rest).split(b"\n")
        rest = lines.pop(0) if start else b""
        for line in reversed(lines):
            if is_whole:
                yield end, line
            end, is_whole = end - len(line) - is_whole, True


def open_to_extend(path: Path, size: int) -> BinaryIO:
    """Open a file, or make it, and cut it after the last whole line among its first `size` bytes."""
    path.parent.mkdir(exist_ok=True)
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
    end, _ = next(lines_backward(file, min(size, path.stat().st_size)), (0, b""))
    file.truncate(file.seek(end))
    return file


class RecordLog(Generic[E]):
    """Events of some kinds, one on each line of a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.tell()

    def add(self, record: E) -> None:
        written = self._file.write(encode(record) + b"\n")
        self._file.flush()
        self.size += written

    def newest_first(self) -> Iterator[E]:
        for _, line in lines_backward(self._file, self.size):
            yield decode(line)  # type: ignore[misc]

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Every record was flushed, or its error was raised.
            self._file.close()
