"""Copies of recordings and results in S3. The local files are only ever read."""

import mimetypes
import re
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from faultstream.claim import Claim
from faultstream.clients.s3 import SCHEME, as_os_error, new_client
from faultstream.errors import InputError
from faultstream.runs.own_files import CHECKPOINT, RECORDING, is_ours, run_files

_ADDRESS = re.compile(rf"{SCHEME}(?P<bucket>[\w.-]{{3,255}})(?:/(?P<prefix>.*))?", re.ASCII)
_PROBE = ".faultstream"


class Destination:
    """A prefix in a bucket.

    >>> print(Destination("s3://chaos//nightly/"))
    s3://chaos/nightly
    """

    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address.strip())):
            raise InputError("--upload: is not an S3 address; write it like s3://bucket/prefix")
        self._bucket = match["bucket"]
        self._prefix = [part for part in (match["prefix"] or "").split("/") if part]
        self._client: Any = None

    def __str__(self) -> str:
        return SCHEME + "/".join([self._bucket, *self._prefix])

    def check(self) -> None:
        """Write an empty object, since nothing less shows that writing is allowed."""
        try:
            self.put(_PROBE, b"")
        except (OSError, ValueError) as error:  # boto3 raises the second for a malformed endpoint.
            raise InputError(f"{self}: cannot be written: {error}") from error

    def put(self, name: str, body: object) -> None:
        self._client = self._client or new_client(connect_timeout=5, read_timeout=30)
        kind, compression = mimetypes.guess_type(name)
        with as_os_error():
            self._client.put_object(
                Bucket=self._bucket,
                Key="/".join([*self._prefix, name]),
                Body=body,
                ContentType=kind if kind and not compression else "application/octet-stream",
            )


class Upload:
    """One command's folder of results, mirrored in a folder that no other run shares."""

    def __init__(self, destination: Destination, out: Path, run: str, start: float) -> None:
        self.out = out
        self._destination = destination
        self._name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start))}-{run}"
        self._sent: dict[Path, tuple[int, int]] = {}
        self._sending = threading.Lock()

    def __str__(self) -> str:
        return f"{self._destination}/{self._name}/"

    def send_finished_segments(self) -> None:
        """The last segment is still being written."""
        self._send(Claim(self.out, is_ours).ours(RECORDING)[:-1])

    def send_results(self, runs: Iterable[Path] = ()) -> bool:
        """Send all that is ours in `out` and in the folders of its runs. Return whether it was sent."""
        files = [file for folder in runs for file in _files_in(folder)]
        files = list(dict.fromkeys([*files, *_files_in(self.out)]))
        self._send(files)
        return bool(files)

    def _send(self, files: Iterable[Path]) -> None:
        """Raise `OSError` at the first failure. The next call goes on from there."""
        with self._sending:
            for file in files:
                status = file.stat()
                if self._sent.get(file) != (version := (status.st_size, status.st_mtime_ns)):
                    with file.open("rb") as body:
                        self._destination.put(f"{self._name}/{file.relative_to(self.out).as_posix()}", body)
                    self._sent[file] = version


def _files_in(folder: Path) -> list[Path]:
    """A folder may hold the user's files too, even under our names."""
    return Claim(folder, is_ours).ours(name for name in run_files(folder) if name not in CHECKPOINT)
