"""`--upload`: the flag, what is said of an upload, and the exit code after one that failed."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from faultstream.cli.options import bundle, option

if TYPE_CHECKING:
    from faultstream.events import RunStarted
    from faultstream.runs.upload import Destination, Upload

SEGMENTS_EVERY_S = 30.0

log = logging.getLogger(__name__)


def _destination(upload: str | None) -> Destination | None:
    from faultstream.runs.upload import Destination

    if not upload:
        return None
    destination = Destination(upload)
    destination.check()
    return destination


upload_option = bundle(
    "destination",
    _destination,
    option("--upload", metavar="s3://BUCKET/PREFIX", help="Copy recordings and results there."),
)


@dataclass
class Sending:
    """What became of an upload, once its block has ended."""

    failed: bool = False

    def exit_code(self, code: int) -> int:
        """The results may go with the machine, so their loss is no success. A fail or a doubt stands."""
        return code or (2 if self.failed else 0)


@contextlib.contextmanager
def uploaded(
    destination: Destination | None, out: Path, name: str, runs: Iterable[Path]
) -> Iterator[Sending]:
    """Upload what a block leaves in `out` and in the folders of its runs, however it ends."""
    from faultstream.runs.upload import Upload
    from faultstream.streams.runner import new_run_id

    start, sending = time.time(), Sending()
    try:
        yield sending
    finally:
        if destination:
            sending.failed = not _finish(Upload(destination, out, new_run_id(name), start), runs)


@contextlib.asynccontextmanager
async def uploaded_as_it_goes(
    destination: Destination | None, out: Path, started: RunStarted
) -> AsyncIterator[Sending]:
    """As `uploaded`, for one long run. If it is resumed, it goes on in the same folder of the bucket."""
    import asyncio

    from faultstream.runs.upload import Upload

    sending = Sending()
    if not destination:
        yield sending
        return
    upload = Upload(destination, out, started.run, started.start)
    segments = asyncio.create_task(_send_segments(upload))
    try:
        yield sending
    finally:
        segments.cancel()
        sending.failed = not await asyncio.to_thread(_finish, upload, ())


async def _send_segments(upload: Upload) -> None:
    import asyncio

    failing = False
    while True:
        await asyncio.sleep(SEGMENTS_EVERY_S)
        try:
            await asyncio.to_thread(upload.send_finished_segments)
            failing = False
        except OSError as error:
            if not failing:
                log.warning(
                    "%s: %s; the recording is safe in %s, and is sent later", upload, error, upload.out
                )
            failing = True


def _finish(upload: Upload, runs: Iterable[Path]) -> bool:
    """Return whether the bucket now has everything."""
    from faultstream.cli.terminal import out, plain

    try:
        if upload.send_results(runs):
            out.print(plain(f"Uploaded: {upload}"), soft_wrap=True)
    except OSError as error:
        log.error("%s: the upload is not whole: %s; everything is still in %s", upload, error, upload.out)
        return False
    return True
