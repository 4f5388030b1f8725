"""Reads a file of the published study's data set from disk, a zip or S3, limiting its unpacked size."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from faultstream.clients.s3 import SCHEME, as_os_error, new_client

MAX_FILE_BYTES = 64 * 2**20
"""The limit for one unpacked file. The archive's own files come to a megabyte or two."""

READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged file raises. RuntimeError is for a zip's password, or for deeply nested JSON."""

_GZIP = b"\x1f\x8b"
# One S3 request takes as long as reading this many bytes, and adjacent zip members are often read together.
_READ_AHEAD_BYTES = 256 * 2**10


@dataclass(frozen=True)
class StoredFile:
    """A file and a function that opens it. `path` uses forward slashes and treats a zip as a folder."""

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


class Bucket:
    """An S3 bucket, reached with boto3's own settings. Every failure is raised as an `OSError`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._client = new_client()

    def close(self) -> None:
        self._client.close()

    def file(self, key: str) -> StoredFile | None:
        """Return the object with exactly this key, if any. This needs no permission to list the bucket."""
        if not key or key.endswith("/"):
            return None
        with as_os_error():
            try:
                head = self._client.head_object(Bucket=self._name, Key=key)
            except self._client.exceptions.ClientError as error:
                # S3 answers 403 for a missing key if the caller may list only some prefixes.
                if error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404):
                    return None
                raise
        return self._stored_file(key, head["ContentLength"], head["ETag"])

    def files_under(self, folder: str) -> Iterator[StoredFile]:
        prefix = folder.rstrip("/") + "/" if folder else ""
        with as_os_error():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            for page in pages:
                for item in page.get("Contents", ()):
                    yield self._stored_file(item["Key"], item["Size"], item["ETag"])

    def read(self, key: str, etag: str, first: int, last: int) -> bytes:
        with as_os_error():
            # If the object is replaced meanwhile, IfMatch keeps its new bytes from mixing with the old.
            span = f"bytes={first}-{last}"
            reply = self._client.get_object(Bucket=self._name, Key=key, IfMatch=etag, Range=span)
            with closing(reply["Body"]) as body:
                return bytes(body.read())

    def _stored_file(self, key: str, size: int, etag: str) -> StoredFile:
        read = partial(self.read, key, etag)
        path = f"{SCHEME}{self._name}/{key}"
        return StoredFile(path, lambda: io.BufferedReader(_RangeReader(read, size), _READ_AHEAD_BYTES))


class _RangeReader(io.RawIOBase):
    """An S3 object as a seekable file, so that a zip can be read without being downloaded."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        end = min(self._position + len(view), self._size)
        if end <= self._position:
            return 0
        data = self._read(self._position, end - 1)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
