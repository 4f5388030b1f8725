"""S3 objects as seekable files, so that a zip can be read without being downloaded."""

import io
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import IO, TYPE_CHECKING

from faultstream.clients.s3 import SCHEME, as_os_error, new_client
from faultstream.offline.study.archive.stored import StoredFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A round trip costs as much as this many bytes, and neighbours in a zip tend to be read together.
_READ_AHEAD_BYTES = 256 * 2**10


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
        return self._stored(key, head["ContentLength"], head["ETag"])

    def files_under(self, folder: str) -> Iterator[StoredFile]:
        prefix = folder.rstrip("/") + "/" if folder else ""
        with as_os_error():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            for page in pages:
                for item in page.get("Contents", ()):
                    yield self._stored(item["Key"], item["Size"], item["ETag"])

    def read(self, key: str, etag: str, first: int, last: int) -> bytes:
        with as_os_error():
            # If the object is replaced meanwhile, IfMatch keeps its new bytes from mixing with the old.
            reply = self._client.get_object(
                Bucket=self._name, Key=key, IfMatch=etag, Range=f"bytes={first}-{last}"
            )
            with closing(reply["Body"]) as body:
                return bytes(body.read())

    def _stored(self, key: str, size: int, etag: str) -> StoredFile:
        return StoredFile(f"{SCHEME}{self._name}/{key}", partial(self._open, key, size, etag))

    def _open(self, key: str, size: int, etag: str) -> IO[bytes]:
        return io.BufferedReader(_RangeReader(self, key, size, etag), _READ_AHEAD_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str, size: int, etag: str) -> None:
        self._read = partial(bucket.read, key, etag)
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

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        end = min(self._position + len(view), self._size)
        if end <= self._position:
            return 0
        data = self._read(self._position, end - 1)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
