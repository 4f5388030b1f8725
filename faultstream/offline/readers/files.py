"""Lets readers open text files, gzipped or not, and find a folder's files regardless of letter case."""

import gzip
import re
import zlib
from pathlib import Path

from faultstream.documents import decode_text
from faultstream.errors import InputError, reading

MAX_BYTES = 512 * 2**20
"""The limit on one file, once it is unpacked."""

_GZIP = b"\x1f\x8b"
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$")
_OPENING_BYTES = 2**20
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"PAR1": "a Parquet file; save it as CSV",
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
    data = _read(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 2**20} MiB unpacked; split it by time")
    return _decode(data, path)


def read_opening(path: Path) -> str:
    """Return the start of a file's text, which is enough to recognize its format."""
    return _decode(_read(path, _OPENING_BYTES), path)


def opening_or_empty(path: Path) -> str:
    """Like `read_opening`, but return "" for an unreadable file, so that a search can skip it."""
    try:
        return read_opening(path)
    except InputError:
        return ""


def _read(path: Path, size: int) -> bytes:
    with reading(path), path.open("rb") as file:
        try:
            return (gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file).read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            cause = "the gzip data is damaged or cut short; copy the file again"
            raise InputError(f"{path}: {cause}") from error


def _decode(data: bytes, path: Path) -> str:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{path}: is {what}")
    text = decode_text(data)
    if "\0" in text[:4096]:
        raise InputError(f"{path}: is not text; give a CSV or JSON file")
    return text.lstrip("\ufeff").removesuffix("\x1a")
