"""Writes a live run's results and marks, lets a watch's age out, and reads back those that remain."""

import asyncio
import contextlib
import copy
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from faultstream.codec import DecodeError, decode
from faultstream.detectors.base import Floats
from faultstream.errors import InputError
from faultstream.events import Alert, Deploy, FaultEvent, Output, Rebaseline, RunStarted, Verdict
from faultstream.runs import retention as retaining
from faultstream.runs.own_files import ALERT_LOG, ALERTS, FAULT_LOG, MARKS, OUTPUT_LOG, SCORES
from faultstream.runs.plot_series import with_plot_series
from faultstream.runs.recent_plots import with_recent_plots
from faultstream.runs.record_log import RecordLog, open_to_extend
from faultstream.runs.recording import Recording, segment_path, state_path
from faultstream.runs.result_files import ResultFiles
from faultstream.runs.results import RunResult, sorted_alerts
from faultstream.runs.retention import Cut, Retention
from faultstream.runs.score_file import last_row_until
from faultstream.runs.stored_state import from_time
from faultstream.runs.written import Written
from faultstream.writing import sync, writing

MarkEvent = Deploy | FaultEvent | Rebaseline

log = logging.getLogger(__name__)


def has_reached(out: Path, written: Written, marks_bytes: int) -> bool:
    """Whether a folder's files hold all that had been written. A user may have removed one."""
    sizes = {
        ALERTS: written.settled_bytes,
        ALERT_LOG: written.alert_log_bytes,
        FAULT_LOG: written.fault_log_bytes,
        MARKS: marks_bytes,
    }
    return last_row_until(out / SCORES, written.last_row)[1] == written.last_row and all(
        (out / name).is_file() and (out / name).stat().st_size >= size for name, size in sizes.items() if size
    )


class LiveResults:
    """A live run's result files, and what it must keep. A full disk stops the writing, not the run."""

    def __init__(
        self,
        out: Path,
        started: RunStarted,
        written: Written | None,
        marks_bytes: int,
        retention: Retention | None,
    ) -> None:
        """Begin the files, or cut them back to what a checkpoint says of them."""
        self._out = out
        self._started = started
        self.retention = retention or Retention(started.window_step_s, [Cut(1, started.start)])
        self.failure: str | None = None
        written = written or Written()
        with writing(out / ALERT_LOG):
            alerts = open_to_extend(out / ALERT_LOG, written.alert_log_bytes)
            faults = open_to_extend(out / FAULT_LOG, written.fault_log_bytes)
            self.files = ResultFiles(out, started, started.settings.detectors, (alerts, faults), written)
            self._marks = self._open_marks(marks_bytes) if (out / MARKS).exists() else None

    @property
    def marks_bytes(self) -> int:
        return self._marks.size if self._marks else 0

    def add(self, output: Output) -> None:
        if isinstance(output, Alert) and output.detector == self._started.settings.detectors[0]:
            self.retention.note(output)
        if not self.failure:
            try:
                self.files.add(output)
                self.files.scores.flush()
            except OSError as error:  # Alerts and the removal of faults matter more than files.
                self._fail(error)

    def add_mark(self, mark: MarkEvent) -> None:
        with self._writing():
            self._marks = self._marks or self._open_marks(0)
            self._marks.add(mark)

    def show(self, verdict: Verdict, as_of: float) -> None:
        with self._writing():
            self.files.show(verdict, as_of)

    async def add_logged(self, logged_bytes: int) -> None:
        """Write the results again from version 1's log of outputs, which was their only durable copy."""
        with self._writing(), (self._out / OUTPUT_LOG).open("rb") as lines:
            while lines.tell() < logged_bytes and (line := lines.readline()):
                if isinstance(output := decode(line), Output):
                    self.add(output)
                await asyncio.sleep(0)

    def sync(self) -> None:
        """Wait until the disk has all that was added. Another thread may add more meanwhile."""
        self.files.sync()
        sync((self._out / ALERT_LOG).parent)
        if self._marks:
            self._marks.sync()
            sync((self._out / MARKS).parent)

    async def prune(self, now: float, may_delete: Callable[[Path], bool]) -> Cut | None:
        """Take out what has aged, and return the cut at which the recording then begins, if it has moved.

        Each step is on the disk before the next begins, and can be done again after a crash:
        1. The incidents are put in folders of their own.
        2. scores.csv is replaced by a copy without the old rows.
        3. The segments are deleted, and then their states.
        """
        recording, retention = Recording(self._out / "recording"), copy.deepcopy(self.retention)
        spans = await asyncio.to_thread(self._keep_incidents, recording, retention, now, may_delete)
        if not spans:
            return None
        scores, first = self.files.scores, spans[-1].end
        scores.adopt_draft(
            await asyncio.to_thread(scores.draft_without, retention.inherited_until, first.time)
        )
        await asyncio.to_thread(retaining.delete, recording, spans)
        self.retention.forget_before(first)
        return first

    def reader(self, end: Cut, *, is_final: bool) -> Callable[[], RunResult]:
        """Return a function that makes a result of what has not aged out. It may run in another thread."""
        recording, retention = Recording(self._out / "recording"), copy.deepcopy(self.retention)
        since = -math.inf
        if recording.first_state:
            since = max(cut.time for cut in retention.cuts if cut.segment <= recording.first_segment)
        verdict, pagings = self.files.verdict_since(since)
        alerts = sorted_alerts(self.files.alerts_since(since), self._started.settings.detectors)
        marks = itertools.takewhile(
            lambda m: m.time > since, self._marks.newest_first() if self._marks else ()
        )
        deploys = tuple(mark for mark in marks if isinstance(mark, Deploy))
        changes = copy.deepcopy(self.files.written.thresholds)

        def read() -> RunResult:
            times, scores = self.files.scores.since(since)
            result = RunResult(
                name=self._started.name,
                started=from_time(self._started, since),
                times=times,
                scores=scores,
                thresholds={name: _in_force(changes.get(name, []), times, scores[name]) for name in scores},
                alerts=alerts,
                verdict=verdict,
                deploys=deploys,
                pagings=pagings,
                aged_out_before=since if recording.first_state else None,
            )
            if is_final and len(retention.cuts) == 1 and not recording.first_state:
                return with_plot_series(result, recording.events())
            return with_recent_plots(result, recording, retention, end, at_least=4 * is_final)

        return read

    def finish(self, *, resumable: bool) -> None:
        """Complete the files and sync them, or raise `InputError` if they are not whole."""
        if not self.failure:
            try:
                self.files.finish(resumable=resumable)
                self.sync()
                return
            except OSError as error:
                self.failure = error.strerror
        raise InputError(
            f"{self._out}: the results are not whole: {self.failure}; "
            "make room, and `faultstream replay` gets them as far as the recording goes"
        )

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.files.close()
        if self._marks:
            self._marks.close()

    def _keep_incidents(
        self, recording: Recording, retention: Retention, now: float, may_delete: Callable[[Path], bool]
    ) -> list[retaining.Span]:
        for spare in list(retention.spare_states(recording.states(), recording.first_segment, now)):
            state_path(recording.folder, spare).unlink()

        def is_free(span: retaining.Span) -> bool:
            files = (segment_path(recording.folder, number) for number in span.segments)
            return all(map(may_delete, filter(Path.exists, files)))

        spans = list(itertools.takewhile(is_free, retention.aged(recording.states(), now)))
        for kept in filter(None, map(retention.kept_of, spans)):
            retaining.keep_incident(recording, kept, self.files.scores)
        return spans

    def _open_marks(self, size: int) -> RecordLog[MarkEvent]:
        return RecordLog(open_to_extend(self._out / MARKS, size))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, DecodeError) as error:
            self._fail(error)

    def _fail(self, error: OSError | DecodeError) -> None:
        if not self.failure:
            self.failure = getattr(error, "strerror", None) or str(error)
            log.error("%s: %s; the result files end here and the run goes on", self._out, self.failure)


def _in_force(changes: list[tuple[float, float]], times: Floats, scores: Floats) -> Floats:
    """Return the threshold at each time that has a score."""
    since, thresholds = np.array([(-math.inf, math.nan), *changes]).T
    return np.where(np.isnan(scores), np.nan, thresholds[np.searchsorted(since, times, side="right") - 1])
