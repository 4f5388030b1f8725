"""Keeps scores.csv, alerts.jsonl and verdict.json current, in memory and time that do not grow with the run.

The files hold no run id and no wall-clock time, so two replays of one recording give the same bytes.
"""

import contextlib
import itertools
import math
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct, structs

from faultstream.events import Alert, FaultVerdict, Output, Paging, RunStarted, Score, Verdict
from faultstream.runs.own_files import ALERTS, SCORES, VERDICT
from faultstream.runs.record_log import RecordLog, open_to_extend
from faultstream.runs.score_file import ScoreFile
from faultstream.runs.written import Written
from faultstream.streams.stages.limits import MAX_LISTED
from faultstream.writing import json_bytes, replace_file, sync

RESULTS_VERSION = 1
"""The format version of the result files and summary.json. Adding a field does not raise it."""

ENVELOPE = ("type", "run", "v", "id")
"""The bookkeeping fields of an event, which the result files leave out."""

UNFINISHED = "/unfinished"
"""How the id ends of a verdict that stands in for one that never came."""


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
