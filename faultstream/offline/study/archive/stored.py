"""One interface to a file on disk, in a zip or in a bucket, with a limit on its unpacked size."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

MAX_FILE_BYTES = 64 * 2**20
"""The limit for one unpacked file. The archive's own files come to a megabyte or two."""

READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged file raises. RuntimeError is for a zip's password, or for deeply nested JSON."""

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class StoredFile:
    """A file's path, with forward slashes and with a zip counted as a folder, and a way to open it."""

    path: str
    open: Callable[[], IO[bytes]]

    def read(self) -> bytes:
        """Return the contents, unpacked if they are gzipped."""
        with self.open() as stream:
            data = _read_bounded(stream)
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(_GZIP) else data


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "it ends too soon"


def _read_bounded(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return data
