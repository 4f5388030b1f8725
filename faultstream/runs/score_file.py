"""Writes scores.csv, reads its latest rows back, and takes out those that have aged."""

import bisect
import contextlib
import csv
import io
import itertools
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Score
from faultstream.runs.record_log import lines_backward, open_to_extend
from faultstream.runs.written import Written
from faultstream.writing import draft_of, spreadsheet_text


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
