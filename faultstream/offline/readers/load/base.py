"""What the readers of load tools share: finding a log by its content, and choosing the step."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.dataset import ROUND_STEPS_S, ColumnUse, Dataset
from faultstream.offline.readers.files import FolderListing, opening_or_empty, read_whole
from faultstream.offline.readers.folder import FolderReader
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.side_files import with_side_files

_OPENING_CHARS = 2**14
_REQUESTS_PER_STEP = 20
_MIN_STEPS = 60


class LoadLogReader(Reader):
    """A load tool writes to whatever file it is told to, so its log is recognized by its content alone."""

    @abstractmethod
    def is_log(self, opening: str) -> bool:
        """Whether a file that begins with this text is the tool's log."""

    @abstractmethod
    def read_log(self, text: str, origin: str, options: ReadOptions) -> Dataset:
        """Return the load's series, or raise an `InputError` that names `origin` and the cause."""

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        log = recording.table or recording.path
        dataset = self.read_log(read_whole(log), str(log), options)
        return (
            with_side_files(dataset, FolderListing(recording.path), options) if recording.table else dataset
        )

    def recognizes(self, file: Path) -> bool:
        return self.is_log(opening_of(file))

    def find_named(self, file: Path) -> RecordingRef | None:
        return self._claim(FolderReader().find_named(file)) or super().find_named(file)

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        return self._claim(FolderReader().find_in_folder(folder))

    def _claim(self, found: RecordingRef | None) -> RecordingRef | None:
        """Take over a recording folder whose metrics.csv is a log, and not a plain table."""
        return replace(found, reader=self) if found and found.table and self.recognizes(found.table) else None


def opening_of(file: Path) -> str:
    return opening_or_empty(file)[:_OPENING_CHARS]


def places_of(header: Sequence[str]) -> dict[str, int]:
    """Return each column's place by its name, in lower case and with nothing between the words."""
    return {column_key(name).replace("_", ""): place for place, name in enumerate(header)}


def left_out(names: Iterable[str], why: str) -> list[ColumnUse]:
    return [ColumnUse("left out", listed, why)] if (listed := tuple(names)) else []


def choose_step(options: ReadOptions, duration_s: float, requests: float, resolution_s: float) -> float:
    """Return the user's step, or a round one with enough requests for percentiles, if enough steps remain.

    The step is a multiple of `resolution_s`, since steps would otherwise hold unequal shares of the log.

    >>> [choose_step(ReadOptions(), 3600, requests, 0) for requests in (360_000, 18_000, 100)]
    [1.0, 5.0, 60.0]
    """
    if not (step_s := options.step_s or options.window_s):
        enough_s = _REQUESTS_PER_STEP * duration_s / max(requests, 1)
        allowed = [each for each in ROUND_STEPS_S if 1 <= each <= max(1, duration_s / _MIN_STEPS)]
        step_s = next((each for each in allowed if each >= enough_s), allowed[-1])
    return float(math.ceil(step_s / resolution_s) * resolution_s if resolution_s else step_s)
