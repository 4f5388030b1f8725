"""Groups the sources' rows into time windows."""

import math
from typing import Self

from msgspec import Struct

from faultstream.streams.stages.intake import Cursor, Row

# Further empty windows are skipped, so that one wrong timestamp cannot produce millions of them.
MAX_EMPTY_WINDOWS = 10_000


# The names of these two classes are stored in checkpoints.
class RowWindows(Struct, tag=True):
    """Makes one window for each timestamp that any source reports."""

    def next_end(self, cursors: list[Cursor], watermark: float) -> float | None:
        """The end of the next window, if every source has passed it."""
        end = _first_time(cursors)
        return end if end <= watermark else None

    def take(self, cursors: list[Cursor], end: float) -> list[Row]:
        return [row for cursor in cursors if cursor.rows for row in cursor.take(end, end)]


class GridWindows(Struct, tag=True):
    """Makes windows over `end - length_s < time <= end`, where `end` is a multiple of `hop_s`."""

    length_s: float
    hop_s: float
    index: int
    empty: int = 0

    @classmethod
    def starting(cls, start: float, length_s: float, hop_s: float) -> Self:
        return cls(float(length_s), float(hop_s), _index_at(start, hop_s))

    def next_end(self, cursors: list[Cursor], watermark: float) -> float | None:
        index = self.index
        if self.empty >= MAX_EMPTY_WINDOWS:
            if (next_row_time := _first_time(cursors)) == math.inf:
                return None
            index = max(index, _index_at(next_row_time, self.hop_s))
        end = round(index * self.hop_s, 6)
        return end if end <= watermark else None

    def take(self, cursors: list[Cursor], end: float) -> list[Row]:
        start, next_start = round(end - self.length_s, 6), round(end + self.hop_s - self.length_s, 6)
        rows = [row for cursor in cursors for row in cursor.take(end, next_start) if row.time > start]
        self.index = round(end / self.hop_s) + 1
        self.empty = 0 if rows else self.empty + 1
        return rows


def _first_time(cursors: list[Cursor]) -> float:
    first = math.inf
    for cursor in cursors:
        if cursor.rows and cursor.rows[0].time < first:
            first = cursor.rows[0].time
    return first


def _index_at(time: float, hop_s: float) -> int:
    index = round(time / hop_s)
    return index if round(index * hop_s, 6) >= time else index + 1
