"""Objects in S3 as files that can be sought in, so that a zip is read without being downloaded."""

import io
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import IO, TYPE_CHECKING

from faultstream.clients.s3 import SCHEME, as_os_error, new_client
from faultstream.offline.study.archive.stored import Stored

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A round trip costs as much as this many bytes, and neighbours in a zip tend to be read together.
_READ_AHEAD_BYTES = 256 * 2**10


class Bucket:
    """Credentials, region and endpoint are boto3's own settings. Every failure is an `OSError`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._client = new_client()

    def close(self) -> None:
        self._client.close()

    def file(self, key: str) -> Stored | None:
        """Return the object with just this key. Unlike a listing, it takes only the right to read."""
        if not key or key.endswith("/"):
            return None
        with as_os_error():
            try:
                head = self._client.head_object(Bucket=self._name, Key=key)
            except self._client.exceptions.ClientError as error:
                # One who may list only some prefixes is told "forbidden" of a key that does not exist.
                if error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404):
                    return None
                raise
        return self._stored(key, head["ContentLength"], head["ETag"])

    def files_under(self, folder: str) -> Iterator[Stored]:
        prefix = folder.rstrip("/") + "/" if folder else ""
        with as_os_error():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            for page in pages:
                for item in page.get("Contents", ()):
                    yield self._stored(item["Key"], item["Size"], item["ETag"])

    def read(self, key: str, etag: str, first: int, last: int) -> bytes:
        with as_os_error():
            # The tag keeps the bytes of an object that is replaced meanwhile from mixing with the old.
            reply = self._client.get_object(
                Bucket=self._name, Key=key, IfMatch=etag, Range=f"bytes={first}-{last}"
            )
            with closing(reply["Body"]) as body:
                return bytes(body.read())

    def _stored(self, key: str, size: int, etag: str) -> Stored:
        return Stored(f"{SCHEME}{self._name}/{key}", partial(self._open, key, size, etag))

    def _open(self, key: str, size: int, etag: str) -> IO[bytes]:
        return io.BufferedReader(_Ranges(self, key, size, etag), _READ_AHEAD_BYTES)


class _Ranges(io.RawIOBase):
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
