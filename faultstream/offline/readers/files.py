"""Lets readers open text files, gzipped or not, and find a folder's files regardless of letter case."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from faultstream.documents import GZIP, decode_text, open_bytes
from faultstream.errors import InputError, reading

MAX_BYTES = 512 * 2**20
"""The limit on one file, once it is unpacked."""

_BEST_PACKING = 1032
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$")
_OPENING_BYTES = 2**20
_LINE_BYTES = 2**26
_BLANK_BYTES = 4
"""The longest line that may be blank: a Windows line end in UTF-16."""
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"PAR1": "a Parquet file, where text is needed; if it is gzipped, unpack it",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it",
    b"\xfd7zXZ": "packed with xz; unpack it",
    b"BZh9": "packed with bzip2; unpack it",
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}


class FolderListing:
    """A folder's entries, listed once. Hidden entries, Office's lock files and __MACOSX are left out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            entries = sorted(entry for entry in path.iterdir() if not _HIDDEN.match(entry.name))
            self.files = [entry for entry in entries if entry.is_file()]
            self.folders = [entry for entry in entries if entry.is_dir()]

    def find(self, *names: str) -> Path | None:
        """Return the file that has the first of these names, and prefer a plain file to a gzipped one."""
        return next((file for name in names for file in self.files if plain_name(file) == name), None)


def plain_name(path: Path) -> str:
    """Normalize a file's name for comparison: in lower case, without .gz, and with .csv for .tsv.

    >>> plain_name(Path("run/Metrics.TSV.gz"))
    'metrics.csv'
    """
    name = path.name.lower().removesuffix(".gz")
    return name.removesuffix(".tsv") + ".csv" if name.endswith(".tsv") else name


def read_whole(path: Path) -> str:
    """Return a file's text. A binary file is refused, with an error that names its format if known."""
    with open_bytes(path) as file:
        is_too_large = path.stat().st_size > MAX_BYTES or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES
    if is_too_large:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 2**20} MiB unpacked; split it by time")
    return _decode(data, path)


def read_opening(path: Path) -> str:
    """Return the start of a file's text, which is enough to recognize its format."""
    with open_bytes(path) as file:
        return _decode_opening(file.read(_OPENING_BYTES), path)


@lru_cache(maxsize=1)
def _decode_opening(data: bytes, path: Path) -> str:
    """A search shows one file's opening to each reader in turn."""
    return _decode(data, path)


def may_be_longer(path: Path, size: int) -> bool:
    """Whether a file may have more bytes than this, once it is unpacked."""
    with reading(path):
        return path.stat().st_size * (_BEST_PACKING if first_bytes(path).startswith(GZIP) else 1) > size


def outline_of_text(path: Path) -> tuple[str, int]:
    """Return a file's opening, extended by two whole lines, and how many lines with content follow it.

    This takes little time and memory, so a table's size can be checked before it is read.
    """
    lines, size = 0, 0
    with open_bytes(path) as file:
        opening = file.read(_OPENING_BYTES) + file.readline(_LINE_BYTES) + file.readline(_LINE_BYTES)
        while size <= MAX_BYTES and (chunk := file.read(_OPENING_BYTES)):
            ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))
            lengths = np.diff(ends, prepend=-_BLANK_BYTES - 1)  # The first line began in the last chunk.
            lines, size = lines + int(np.count_nonzero(lengths > _BLANK_BYTES)), size + len(chunk)
    return _decode(opening, path), lines


def first_bytes(path: Path) -> bytes:
    """Return enough of a file, as it is stored, to recognize a binary format. An unreadable one has none."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(8)
    return b""


def opening_or_empty(path: Path) -> str:
    """Like `read_opening`, but return "" for an unreadable file, so that a search can skip it."""
    try:
        return read_opening(path)
    except InputError:
        return ""


def _decode(data: bytes, path: Path) -> str:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{path}: is {what}")
    text = decode_text(data)
    if "\0" in text[:4096]:
        raise InputError(f"{path}: is not text; give a CSV or JSON file")
    return text.lstrip("\ufeff").removesuffix("\x1a")
