"""Keeps scores.csv, alerts.jsonl and verdict.json current, in memory and time that do not grow with the run.

The files hold no run id and no wall-clock time, so two replays of one recording give the same bytes.
"""

import bisect
import contextlib
import csv
import io
import itertools
import math
import os
import shutil
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from msgspec import Struct, field, structs

from faultstream.detectors.base import Floats
from faultstream.events import Alert, FaultVerdict, Output, Paging, RunStarted, Score, Verdict
from faultstream.runs.own_files import ALERTS, SCORES, VERDICT
from faultstream.runs.record_log import RecordLog, lines_backward, open_to_extend
from faultstream.streams.stages.limits import MAX_LISTED
from faultstream.writing import draft_of, json_bytes, replace_file, spreadsheet_text, sync

RESULTS_VERSION = 1
"""The format version of the result files and summary.json. Adding a field does not raise it."""

ENVELOPE = ("type", "run", "v", "id")
"""The bookkeeping fields of an event, which the result files leave out."""

UNFINISHED = "/unfinished"
"""How the id ends of a verdict that stands in for one that never came."""

ThresholdChanges = dict[str, list[tuple[float, float]]]
"""Maps each detector to (window end, new threshold) pairs, one for each change of its threshold."""


class Written(Struct):
    """How far a run's result files have got. With it, another process can go on writing them."""

    last_row: float = -math.inf
    """The time of the last row of scores.csv."""
    row_time: float = -math.inf
    row: dict[str, float | None] = {}
    """The scores of the window at `row_time`, until every detector's has come."""
    thresholds: ThresholdChanges = {}
    settled_bytes: int = 0
    """The length of the part of alerts.jsonl that no longer changes."""
    is_sorted: bool = True
    """Whether every settled alert opened before every other."""
    unsettled: list[Alert] = field(default_factory=list)
    """The open alerts, and the closed ones that an open one will come before."""
    alert_log_bytes: int = 0
    fault_log_bytes: int = 0


class ResultFiles:
    """Writes a run's three files. Two logs hold its closed alerts and its faults, which are not in memory."""

    def __init__(
        self,
        folder: Path,
        started: RunStarted,
        detectors: Sequence[str],
        logs: tuple[BinaryIO, BinaryIO],
        written: Written | None = None,
    ) -> None:
        """Begin the files with a column for each of `detectors`, or cut them back to `written`."""
        self._started = started
        self._verdict_path = folder / VERDICT
        self._written = written or Written()
        self._verdict: Verdict | None = None
        self._so_far: tuple[Verdict, float] | None = None
        self._latest: dict[type, deque[FaultVerdict | Paging]] = defaultdict(lambda: deque(maxlen=MAX_LISTED))
        """The latest faults and the latest pagings, newest first."""
        with contextlib.ExitStack() as files:
            self._closed = files.enter_context(contextlib.closing(RecordLog[Alert](logs[0])))
            self._faults = files.enter_context(contextlib.closing(RecordLog[FaultVerdict | Paging](logs[1])))
            for record in reversed(list(itertools.islice(self._faults.newest_first(), 2 * MAX_LISTED))):
                self._latest[type(record)].appendleft(record)
            self._write_latest()  # This comes first, so that a crash cannot leave an older run's verdict.
            self.scores = files.enter_context(
                contextlib.closing(ScoreFile(folder / SCORES, detectors, self._written))
            )
            self._alerts = files.enter_context(
                contextlib.closing(_AlertFile(folder / ALERTS, detectors, self._written))
            )
            self._files = files.pop_all()

    def add(self, event: Output) -> None:
        """Write an output. Scores are buffered until `scores.flush`, or an output of another kind."""
        if not isinstance(event, Score):
            self.scores.flush()
        match event:
            case Score():
                self.scores.add(event)
                self._note_threshold(event)
            case Alert():
                if event.closed is not None:
                    self._closed.add(event)
                self._alerts.add(event)
            case FaultVerdict() | Paging():
                self._faults.add(event)
                self._latest[type(event)].appendleft(event)
                self._write_latest()
            case Verdict():
                self._verdict = event
                self._write_verdict(self._faults.newest_first())

    def show(self, verdict: Verdict, as_of: float) -> None:
        """Write the verdict so far of a run that goes on."""
        self._so_far = structs.replace(verdict, faults=()), as_of  # The log's faults stay current.
        self._write_latest()

    @property
    def written(self) -> Written:
        """The position that the files have reached. It changes with the next event, so pack it before."""
        self._written.alert_log_bytes, self._written.fault_log_bytes = self._closed.size, self._faults.size
        return self._written

    def sync(self) -> None:
        """Wait until the disk holds all that has been flushed. Another thread may call `add` meanwhile."""
        for file in self._closed, self._faults, self.scores, self._alerts:
            file.sync()
        with contextlib.suppress(FileNotFoundError):  # A user may have moved it.
            sync(self._verdict_path)
        sync(self._verdict_path.parent)

    def alerts_since(self, since: float) -> list[Alert]:
        """Return the alerts that are open or that closed after a time, each in its latest state."""
        still_open = [alert for alert in self._written.unsettled if alert.closed is None]
        closed = itertools.takewhile(lambda alert: (alert.closed or 0) > since, self._closed.newest_first())
        return list({(alert.detector, alert.opened): alert for alert in (*still_open, *closed)}.values())

    def verdict_since(self, since: float) -> tuple[Verdict, dict[str, Paging]]:
        """Return the latest verdict with the faults that ended after a time, and those faults' pagings."""

        def is_recent(record: FaultVerdict | Paging) -> bool:
            return isinstance(record, Paging) or record.end is None or record.end > since

        verdict, pagings = self._verdict_with(itertools.takewhile(is_recent, self._faults.newest_first()))
        if since == -math.inf:
            return verdict, pagings
        faults = tuple(filter(is_recent, verdict.faults))
        gaps = tuple(gap for gap in verdict.gaps if gap.end > since)
        pagings = {fault.fault: pagings[fault.fault] for fault in faults if fault.fault in pagings}
        return structs.replace(verdict, faults=faults, gaps=gaps), pagings

    def finish(self, *, resumable: bool = False) -> None:
        """Write what was held back. Unless the run may be resumed, put every alert in order of opening."""
        self.scores.finish()
        self._alerts.finish(None if self._written.is_sorted or resumable else self.alerts_since(-math.inf))
        if self._verdict is None:
            self._so_far = None
            self._write_verdict(self._faults.newest_first())

    def close(self) -> None:
        self._files.close()

    def _note_threshold(self, score: Score) -> None:
        if score.threshold is None:
            return
        changes = self._written.thresholds.setdefault(score.detector, [])
        if not changes or changes[-1][1] != score.threshold:
            changes.append((score.time, score.threshold))
            self._write_latest()

    def _verdict_with(
        self, newest_first: Iterable[FaultVerdict | Paging]
    ) -> tuple[Verdict, dict[str, Paging]]:
        verdict = self._verdict or (self._so_far[0] if self._so_far else self._unfinished())
        records = list(newest_first)[::-1]
        # A `Verdict` must fit in a Kafka message, so it lists only the latest faults. Add the others.
        listed = {fault.fault for fault in verdict.faults}
        faults = [each for each in records if isinstance(each, FaultVerdict) and each.fault not in listed]
        faults.sort(key=lambda fault: math.inf if fault.start is None else fault.start)
        pagings = {each.fault: each for each in records if isinstance(each, Paging)}
        return structs.replace(verdict, faults=(*faults, *verdict.faults)), pagings

    def _unfinished(self) -> Verdict:
        run, reason = self._started.run, "the run did not reach its end"
        return Verdict(run=run, id=run + UNFINISHED, outcome="inconclusive", reasons=(reason,))

    def _write_latest(self) -> None:
        self._write_verdict((*self._latest[FaultVerdict], *self._latest[Paging]))

    def _write_verdict(self, newest_first: Iterable[FaultVerdict | Paging]) -> None:
        verdict, pagings = self._verdict_with(newest_first)
        by_fault = {fault: _stored(paging, "fault") for fault, paging in pagings.items()}
        document = {
            "version": RESULTS_VERSION,
            **_stored(verdict),
            "faults": [_stored(fault) | {"paging": by_fault.get(fault.fault)} for fault in verdict.faults],
            "gaps": [_stored(gap) for gap in verdict.gaps],
            "phases": [_stored(phase) for phase in verdict.phases],
            "labels": self._started.labels,
            "thresholds": self._written.thresholds,
        }
        if self._so_far and not self._verdict:
            document["as_of"] = self._so_far[1]
        replace_file(self._verdict_path, json_bytes(document))


class ScoreFile:
    """Writes scores.csv. Its rows are found by their time, so that old ones can be taken out."""

    def __init__(self, path: Path, detectors: Sequence[str], written: Written) -> None:
        self.path = path
        self._detectors = detectors
        self._written = written
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerow(["time", *map(spreadsheet_text, detectors)])
        self.header = text.getvalue().encode()
        self._file = open_to_extend(path, last_row_until(path, written.last_row)[0])
        if not self._file.tell():
            self._file.write(self.header)
            self.flush()

    def add(self, score: Score) -> None:
        written = self._written
        if score.time != written.row_time:
            self._write_row()
            written.row_time = score.time
        written.row[score.detector] = score.value
        if len(written.row) == len(self._detectors):
            self._write_row()

    def flush(self) -> None:
        self._file.flush()

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._write_row()
        self.flush()

    def close(self) -> None:
        self._file.close()

    def since(self, time: float) -> tuple[Floats, dict[str, Floats]]:
        """Read the times and each detector's scores of the flushed rows after a time."""
        with self.path.open("rb") as file:
            rows = itertools.takewhile(lambda row: row[0] > time, _rows_backward(file))
            cells = (float(cell or "nan") for _, _, line in rows for cell in line.split(b","))
            times, *scores = np.fromiter(cells, float).reshape(-1, 1 + len(self._detectors))[::-1].T
        return times, dict(zip(self._detectors, scores, strict=True))

    def between(self, start: float, end: float) -> bytes:
        """Return a file with only the rows for `start <= time <= end`."""
        with self.path.open("rb") as file:
            file.seek(self._offset_of(start, file))
            rows = itertools.takewhile(lambda row: (_time_of(row) or 0) <= end, file)
            return self.header + b"".join(rows)

    def draft_without(self, start: float, end: float) -> int:
        """Write a draft that lacks the rows for `start < time < end`, and return how far it has read.

        Rows may be added meanwhile, so this slow step can run in a thread. Pass the result to `adopt_draft`.
        """
        with self.path.open("rb") as file, draft_of(self.path).open("wb") as draft:
            read = draft.write(file.read(len(self.header)))
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                read += len(line)
                if not start < (_time_of(line) or 0) < end:
                    draft.write(line)
            draft.flush()
            os.fsync(draft.fileno())
        return read

    def adopt_draft(self, read: int) -> None:
        """Add the newest rows to the draft, and let it take the file's place."""
        self.flush()
        with contextlib.ExitStack() as files:
            draft = files.enter_context(draft_of(self.path).open("ab"))
            with self.path.open("rb") as file:
                file.seek(read)
                shutil.copyfileobj(file, draft)
            draft.flush()
            draft_of(self.path).replace(self.path)
            files.pop_all()
        self._file, replaced = draft, self._file
        replaced.close()

    def _offset_of(self, time: float, file: BinaryIO) -> int:
        """Find by bisection where the first row at or after a time begins."""

        def next_row(offset: int) -> int:
            file.seek(offset - 1)
            return offset - 1 + len(file.readline())

        def is_reached(offset: int) -> bool:
            next_row(offset)
            return not (row := file.readline()).endswith(b"\n") or (_time_of(row) or 0) >= time

        size = os.fstat(file.fileno()).st_size
        return next_row(bisect.bisect_left(range(size), True, len(self.header), key=is_reached))

    def _write_row(self) -> None:
        written = self._written
        if written.row:
            cells = map(_cell, (written.row_time, *map(written.row.get, self._detectors)))
            self._file.write(f"{','.join(cells)}\n".encode())
            written.last_row, written.row = written.row_time, {}


def last_row_until(path: Path, time: float) -> tuple[int, float]:
    """Return the offset past the last row of a scores.csv up to a time, and that row's time."""
    if time > -math.inf and path.exists():
        with path.open("rb") as file:
            return next(((end, at) for at, end, _ in _rows_backward(file) if at <= time), (0, -math.inf))
    return 0, -math.inf


def _rows_backward(file: BinaryIO) -> Iterator[tuple[float, int, bytes]]:
    """Yield each row's time, the offset past it, and its text."""
    for end, line in lines_backward(file, os.fstat(file.fileno()).st_size):
        if (time := _time_of(line)) is not None:
            yield time, end, line


def _time_of(line: bytes) -> float | None:
    """Return None for the header, and for what a power cut may leave at the file's end."""
    try:
        return float(line.partition(b",")[0])
    except ValueError:
        return None


def _cell(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else repr(float(value))


class _AlertFile:
    """Writes alerts.jsonl. An alert is settled once its place is final, and only the others are rewritten."""

    def __init__(self, path: Path, detectors: Sequence[str], written: Written) -> None:
        self._path = path
        self._detectors = detectors
        self._written = written
        self._file = open_to_extend(path, written.settled_bytes)
        written.settled_bytes = self._file.tell()
        self._write_end([], written.unsettled)

    def add(self, alert: Alert) -> None:
        written = self._written
        others = (other for other in written.unsettled if self._order(other) != self._order(alert))
        alerts = sorted((*others, alert), key=self._order)
        closed = [each for each in alerts if each.closed is not None]
        count = sum(1 for _ in itertools.takewhile(lambda each: each.closed is not None, alerts))
        if len(closed) - count > MAX_LISTED:  # An alert that never closes must not hold all others in memory.
            count, written.is_sorted = len(closed) - MAX_LISTED, False
        written.unsettled = closed[count:] + [each for each in alerts if each.closed is None]
        self._write_end(closed[:count], written.unsettled)

    def finish(self, every: Iterable[Alert] | None) -> None:
        """Put the unsettled alerts in order, or write the file anew from `every` alert."""
        if every is None:
            self._write_end([], sorted(self._written.unsettled, key=self._order))
        else:
            replace_file(self._path, _lines(sorted(every, key=self._order)), durable=True)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _order(self, alert: Alert) -> tuple[float, int]:
        return alert.opened, self._detectors.index(alert.detector)

    def _write_end(self, settled: Iterable[Alert], unsettled: Iterable[Alert]) -> None:
        self._file.seek(self._written.settled_bytes)
        self._written.settled_bytes += self._file.write(_lines(settled))
        self._file.write(_lines(unsettled))
        self._file.truncate()
        self._file.flush()


def _lines(alerts: Iterable[Alert]) -> bytes:
    return msgspec.json.Encoder().encode_lines(list(map(_stored, alerts)))


def _stored(record: Struct, *omitted: str) -> dict[str, object]:
    """Return a record's fields without those that differ between two replays."""
    fields = msgspec.to_builtins(record)
    if isinstance(record, Alert | FaultVerdict):
        fields["culprit"] = record.culprit
    return {key: value for key, value in fields.items() if key not in (*ENVELOPE, *omitted)}
