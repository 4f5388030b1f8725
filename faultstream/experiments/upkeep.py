"""Does the slow work on a watch's folder beside the run: checkpoints, pruning and reports."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

from faultstream.errors import InputError
from faultstream.experiments import checkpoint
from faultstream.experiments.live_results import LiveResults
from faultstream.reports.summary import write_summary
from faultstream.runs.own_files import CHECKPOINT
from faultstream.runs.recording import Recorder, state_path
from faultstream.runs.retention import Cut
from faultstream.runs.stored_state import Heading, compressed, read_state
from faultstream.writing import replace_file

log = logging.getLogger(__name__)


class Upkeep:
    """Runs one job at a time, in threads, and to its end even if the caller is cancelled. None raises."""

    def __init__(self, out: Path, recorder: Recorder, results: LiveResults) -> None:
        self._out = out
        self._recorder = recorder
        self._results = results
        self._job: asyncio.Task[None] | None = None
        self.may_delete: Callable[[Path], bool] = lambda segment: True
        """Whether a segment that is old enough may age out. One that is yet to be uploaded may not."""

    async def store(self, packed: bytes, before_segment: int | None) -> None:
        """Write a checkpoint. With `before_segment`, the recording keeps it too, as the state there."""
        await self._run(asyncio.to_thread(self._write, packed, before_segment), "no checkpoint was stored")

    async def prune(self, scored: float, run: str, delivered: set[str]) -> None:
        """Let what is old enough age out, and drop its outputs' ids from `delivered`."""

        async def job() -> None:
            if first := await self._results.prune(min(scored, time.time()), self.may_delete):
                path = state_path(self._out / "recording", first.segment)
                aged = await asyncio.to_thread(read_state, path, Heading)
                delivered.difference_update(f"{run}/{each.partition('/')[2]}" for each in aged.bookmark.seen)

        await self._run(job(), "nothing aged out")

    async def write_reports(self, end: Cut) -> None:
        async def job() -> None:
            read = self._results.reader(end, is_final=False)
            await asyncio.to_thread(lambda: write_summary(self._out, [read()]))

        await self._run(job(), "the reports are not current")

    async def wait(self) -> None:
        if self._job:
            await asyncio.shield(self._job)

    def remove_checkpoint(self) -> None:
        """Delete our files, and their folder only if the user has put nothing else there."""
        with contextlib.suppress(OSError):
            for name in CHECKPOINT:
                (self._out / name).unlink(missing_ok=True)
            checkpoint.state_path(self._out).parent.rmdir()

    def _write(self, packed: bytes, before_segment: int | None) -> None:
        """Sync the files that the checkpoint points into, and only then write it."""
        self._recorder.sync()
        self._results.sync()
        content = compressed(packed)
        if before_segment:
            replace_file(state_path(self._out / "recording", before_segment), content, durable=True)
        replace_file(checkpoint.state_path(self._out), content, durable=True)

    async def _run(self, job: Coroutine[None, None, None], consequence: str) -> None:
        async def guarded() -> None:
            try:
                await job
            except Exception as error:  # The alerts matter more, and the next turn tries again.
                is_bug = not isinstance(error, OSError | InputError)
                log.warning("%s: %s: %s", self._out, consequence, error, exc_info=is_bug)

        self._job = asyncio.create_task(guarded())
        await self.wait()
