"""Implements `--upload`: copies recordings and results to S3. The local files are never changed."""

import asyncio
import contextlib
import logging
import mimetypes
import re
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any

from faultstream.claim import Claim
from faultstream.clients.s3 import SCHEME, as_os_error, new_client
from faultstream.errors import InputError
from faultstream.events import RunStarted
from faultstream.runs.own_files import CHECKPOINT, RECORDING, STATES, is_ours, run_files
from faultstream.runs.recording import Recording
from faultstream.streams.runner import new_run_id

SEGMENTS_EVERY_S = 30.0

_ADDRESS = re.compile(rf"{SCHEME}(?P<bucket>[\w.-]{{3,255}})(?:/(?P<prefix>.*))?", re.ASCII)
_PROBE = ".faultstream"

log = logging.getLogger(__name__)


class Destination:
    """An S3 bucket and prefix, and whether the upload to it succeeded.

    >>> print(Destination("s3://chaos//nightly/"))
    s3://chaos/nightly
    """

    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address.strip())):
            raise InputError("--upload: is not an S3 address; write it like s3://bucket/prefix")
        self._bucket = match["bucket"]
        self._prefix = [part for part in (match["prefix"] or "").split("/") if part]
        self._client: Any = None
        self.uploaded: str | None = None
        """The address of the results, once the bucket has all of them."""
        self.failed = False

    def __str__(self) -> str:
        return SCHEME + "/".join([self._bucket, *self._prefix])

    def check(self) -> None:
        """Check for write permission by writing an empty object, which is the only reliable test."""
        try:
            self.put(_PROBE, b"")
        except (OSError, ValueError) as error:  # boto3 raises ValueError for a malformed endpoint.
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
    """Copies one command's output folder to an S3 folder that no other run uses."""

    def __init__(self, destination: Destination, out: Path, run: str, start: float) -> None:
        self.out = out
        self._destination = destination
        self._name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start))}-{run}"
        self._sent: dict[Path, tuple[int, int]] = {}
        self._sending = threading.Lock()

    def __str__(self) -> str:
        return f"{self._destination}/{self._name}/"

    def send_finished_segments(self) -> None:
        """Send the recording's event files (segments) except the last, which is still being written."""
        self._send([*Claim(self.out, is_ours).ours(RECORDING)[:-1], *self._first_state()])

    def has_sent(self, file: Path) -> bool:
        """Whether the bucket has a file as it is now, so that it may age out here."""
        return self._sent.get(file) == _version_of(file)

    async def keep_sending_segments(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(SEGMENTS_EVERY_S)
            try:
                await asyncio.to_thread(self.send_finished_segments)
                failing = False
            except OSError as error:
                if not failing:
                    log.warning(
                        "%s: %s; the recording is safe in %s, and is sent later", self, error, self.out
                    )
                failing = True

    def finish(self, runs: Iterable[Path] = ()) -> None:
        """Send faultstream's files in `out` and the run folders, and note the result on the destination."""
        try:
            files = list(dict.fromkeys(file for folder in (*runs, self.out) for file in _files_in(folder)))
            self._send([*files, *self._first_state()])
            self._destination.uploaded = str(self) if files else None
        except OSError as error:
            log.error("%s: the upload is not whole: %s; everything is still in %s", self, error, self.out)
            self._destination.failed = True

    def _send(self, files: Iterable[Path]) -> None:
        """Send each new or changed file. A failure raises `OSError`, and the next call sends the rest."""
        with self._sending:
            self._sent = {file: version for file, version in self._sent.items() if file.exists()}
            for file in files:
                with contextlib.suppress(FileNotFoundError):  # It has aged out since it was listed.
                    if self._sent.get(file) != (version := _version_of(file)):
                        with file.open("rb") as body:
                            name = file.relative_to(self.out).as_posix()
                            self._destination.put(f"{self._name}/{name}", body)
                        self._sent[file] = version

    def _first_state(self) -> list[Path]:
        """The bucket needs the state at which the recording begins, if it was never sent what came before."""
        with contextlib.suppress(InputError):
            return list(filter(None, [Recording(self.out / "recording").first_state]))
        return []


@contextlib.contextmanager
def uploading(destination: Destination | None, out: Path, name: str, runs: Iterable[Path]) -> Iterator[None]:
    """Upload what a block leaves in `out` and in the folders of its runs, however the block ends."""
    start = time.time()
    try:
        yield
    finally:
        if destination:
            Upload(destination, out, new_run_id(name), start).finish(runs)


@contextlib.asynccontextmanager
async def uploading_live(
    destination: Destination | None, out: Path, started: RunStarted
) -> AsyncIterator[Upload | None]:
    """Upload one long run as it goes. A resumed run continues in the same folder of the bucket."""
    if not destination:
        yield None
        return
    upload = Upload(destination, out, started.run, started.start)
    sending = asyncio.create_task(upload.keep_sending_segments())
    try:
        yield upload
    finally:
        sending.cancel()
        await asyncio.to_thread(upload.finish)


def _files_in(folder: Path) -> list[Path]:
    """Return the run's files. A user's file that merely has one of their names is left out."""
    return Claim(folder, is_ours).ours(
        name for name in run_files(folder) if name not in (*CHECKPOINT, STATES)
    )


def _version_of(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
