"""Finds the header of a metrics table, and the columns that hold its time and its series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from faultstream.errors import InputError
from faultstream.offline.readers.numbers import is_missing, is_number
from faultstream.offline.readers.table import MAX_TITLE_LINES, CsvTable, column_key, find_table
from faultstream.offline.readers.times import is_time
from faultstream.quoting import quoted

_TIME = re.compile(
    r"(?:unix_?)?(?:time|time_?stamp|date_?time|epoch|ts)(?:_(?P<unit>s|ms|us|ns)|_utc|_unix|_seconds|_\d)?"
)
_INDEX = re.compile(r"|unnamed_\d+|index|level_0")
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_CLEARLY_TIME = re.compile(r"\d:\d\d|^1\d{9}(\d{3})*\b")


@dataclass(frozen=True)
class Layout:
    """Which columns of a metrics table hold the time and the series, by index."""

    time: int
    date: int | None
    """The column that completes a bare time of day."""
    unit: str | None
    """The unit of the times, if their column's name gives one."""
    series: list[int]

    @classmethod
    def of(cls, header: Sequence[str], first_row: Sequence[str]) -> Self:
        """Work out the layout. If no column is named like a time, the first column is the time."""
        keys = [column_key(name) for name in header]
        date = keys.index("date") if "date" in keys else None
        time, *later = [column for column, key in enumerate(keys) if _TIME.fullmatch(key)] or [date or 0]
        # RCAEval repeats its time column, but a time_ms beside the time may well be a latency.
        repeats = [
            column
            for column in later
            if keys[column].removesuffix("_1") == keys[time] or _is_clearly_time(first_row[column])
        ]
        indexes = [column for column in range(time) if _INDEX.fullmatch(keys[column])]
        others = {time, date, *repeats, *indexes}
        named = _TIME.fullmatch(keys[time])
        series = [column for column in range(len(header)) if column not in others]
        return cls(time, date, named["unit"] if named else None, series)

    def time_of(self, row: Sequence[str]) -> str:
        if self.date not in (None, self.time) and _TIME_OF_DAY.match(row[self.time]):
            return f"{row[self.date]} {row[self.time]}"
        return row[self.time]


def find_metrics(text: str, origin: str) -> CsvTable:
    """Find the header of a metrics table under any title lines, or raise `InputError`."""
    # The second test finds a header over a bad first row, so that the error can name that row.
    for is_header in (_has_named_time_column, _header_names_time, _has_unnamed_time_column):
        if table := find_table(text, origin, is_header):
            return table
    if not text.strip():
        raise InputError(f"{origin}: is empty")
    first = text.lstrip()[:1000].partition("\n")[0]
    raise InputError(
        f'{origin}: begins {quoted(first)}; it needs a header with "time" and a column a series, '
        f"under at most {MAX_TITLE_LINES} title lines"
    )


def looks_like_metrics(text: str) -> bool:
    """Whether a file's opening has a header, and under it a time with mostly numbers beside it."""
    return find_table(text, "", _is_header_of_metrics) is not None


def _is_header_of_metrics(header: Sequence[str], below: Sequence[str]) -> bool:
    if not (_has_named_time_column(header, below) or _has_unnamed_time_column(header, below)):
        return False
    cells = [below[column] for column in Layout.of(header, below).series[:100]]
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(cells) and 2 * sum(map(is_number, present)) >= len(present)


def _header_names_time(header: Sequence[str], below: Sequence[str]) -> bool:
    # "Time,2024-02-01 12:00" is a title.
    return any(_TIME.fullmatch(column_key(name)) for name in header) and not _is_clearly_time(header[1])


def _has_named_time_column(header: Sequence[str], below: Sequence[str]) -> bool:
    if len(below) < len(header) or not _header_names_time(header, below):
        return False
    return is_time(Layout.of(header, below).time_of(below))


def _has_unnamed_time_column(header: Sequence[str], below: Sequence[str]) -> bool:
    """A column of values that are clearly times may have any name, or none, as pandas writes its index."""
    if len(below) < len(header) or is_time(header[0]) or is_number(header[1]):
        return False
    return _is_clearly_time(Layout.of(header, below).time_of(below))


def _is_clearly_time(cell: str) -> bool:
    return _CLEARLY_TIME.search(cell) is not None and is_time(cell)
