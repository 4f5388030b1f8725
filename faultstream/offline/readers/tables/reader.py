"""Reads a CSV file with a time column and one column for each series, as a recording to replay."""

import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.csv_table import (
    MAX_TITLE_LINES,
    CsvTable,
    column_key,
    find_table,
    no_header,
)
from faultstream.offline.readers.cells.numbers import NumberReader, is_missing, is_number, why_no_number
from faultstream.offline.readers.cells.times import TimeReader, is_time
from faultstream.offline.readers.counters import convert_counters
from faultstream.offline.readers.dataset import Dataset, Extent, check_shape
from faultstream.offline.readers.files import plain_name, read_opening, read_whole
from faultstream.offline.readers.headers import series_name
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prefixed import is_copied_from_rcaeval, with_service_labels
from faultstream.offline.readers.side_files import SIDE_FILES, note_unread_side_files

_TIME = re.compile(
    r"(?:unix_?)?(?:time|time_?stamp|date_?time|epoch|ts)(?:_(?P<unit>s|ms|us|ns)|_utc|_unix|_seconds|_\d)?"
)
_INDEX = re.compile(r"|unnamed_\d+|index|level_0")
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_CLEARLY_TIME = re.compile(r"\d:\d\d|^1\d{9}(\d{3})*\b")
# These files belong to a recording folder, a run's results or an RCAEval case, so a search skips them.
_NOT_RECORDINGS = ("metrics.csv", *SIDE_FILES, "scores.csv", "logs.csv", "traces.csv", "simple_data.csv")


class CsvReader(Reader):
    """Reads one CSV file. It accepts any file that the user names, so that an error can say what is wrong."""

    kind = "csv"
    description = "CSV file"
    needs = "a CSV file with a time column"
    suffixes = (".csv",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        dataset = read_table(recording.path, options)
        if is_copied_from_rcaeval(dataset):
            dataset = with_service_labels(dataset)
        return note_unread_side_files(dataset, recording.path)

    def recognizes(self, file: Path) -> bool:
        if not super().recognizes(file) or plain_name(file) in _NOT_RECORDINGS:
            return False
        try:
            return find_table(read_opening(file), "", _is_header_of_metrics) is not None
        except InputError:  # A table that cannot be opened may be a recording; reading it names the cause.
            return True

    def find_named(self, file: Path) -> RecordingRef:
        return RecordingRef(self, file)


def read_table(path: Path, options: ReadOptions) -> Dataset:
    """Read a table, with its rows sorted by time and its counters turned into rates."""
    table = _find_header(read_whole(path), str(path))
    times, columns, values = _read_cells(table)
    times, values = _order_rows(table, times, values)
    series, values = _name_columns(table, columns, values)
    written = Extent.of([(times, values)])
    convert_counters({name: (times, values[:, i]) for i, name in enumerate(series)}, options, table.notes)
    # A float holds a current Unix time to about a quarter of a microsecond, so finer digits are noise.
    step_s = round(float(np.median(np.diff(times))), 6)
    if not step_s:
        raise InputError(f"{path}: its rows are under a microsecond apart; check the time column")
    return Dataset(times, series, values, step_s, notes=tuple(table.notes), written=written)


@dataclass(frozen=True)
class _Layout:
    """Which columns of a metrics table hold the time and the series, by index."""

    time: int
    date: int | None
    """The date column, which is used when the time column holds only a time of day."""
    unit: str | None
    """The unit of the times, if their column's name gives one."""
    series: list[int]

    @classmethod
    def of(cls, header: Sequence[str], first_row: Sequence[str]) -> Self:
        """Work out the layout. If no column is named like a time, the first column is the time."""
        keys = [name if '="' in name else column_key(name) for name in header]  # Labels mark a series.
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

    def time_of(self, cell_at: Callable[[int], str]) -> str:
        time = cell_at(self.time)
        if self.date not in (None, self.time) and _TIME_OF_DAY.match(time):
            return f"{cell_at(self.date)} {time}"
        return time


def _find_header(text: str, origin: str) -> CsvTable:
    """Find the header of a metrics table under any title lines, or raise `InputError`."""
    # The second test finds a header over a bad first row, so that the error can name that row.
    for is_header in (_has_named_time_column, _header_names_time, _has_unnamed_time_column):
        if table := find_table(text, origin, is_header):
            return table
    if not text.strip():
        raise InputError(f"{origin}: is empty")
    wanted = f'"time" and a column a series, under at most {MAX_TITLE_LINES} title lines'
    raise no_header(text, origin, wanted)


def _is_header_of_metrics(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether the row below holds a time, with mostly numbers beside it."""
    if not (_has_named_time_column(header, below) or _has_unnamed_time_column(header, below)):
        return False
    cells = [below[column] for column in _Layout.of(header, below).series[:100]]
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(cells) and 2 * sum(map(is_number, present)) >= len(present)


def _header_names_time(header: Sequence[str], below: Sequence[str]) -> bool:
    # A line such as "Time,2024-02-01 12:00" is a title and not a header.
    return any(_TIME.fullmatch(column_key(name)) for name in header) and not _is_clearly_time(header[1])


def _has_named_time_column(header: Sequence[str], below: Sequence[str]) -> bool:
    if len(below) < len(header) or not _header_names_time(header, below):
        return False
    return is_time(_Layout.of(header, below).time_of(below.__getitem__))


def _has_unnamed_time_column(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether the time column is recognizable by its value, whatever its name. pandas leaves it unnamed."""
    if len(below) < len(header) or is_time(header[0]) or is_number(header[1]):
        return False
    return _is_clearly_time(_Layout.of(header, below).time_of(below.__getitem__))


def _is_clearly_time(cell: str) -> bool:
    return _CLEARLY_TIME.search(cell) is not None and is_time(cell)


def _read_cells(table: CsvTable) -> tuple[Floats, list[int], Floats]:
    """Return the times, the columns that hold series, and their values, all in the file's order."""
    check_shape(table.origin, 1, len(table.header) - 1)
    first_row = next((row.cells() for _, row in table.rows()), table.header)
    layout = _Layout.of(table.header, first_row)
    columns = layout.series
    clock, numbers = TimeReader(layout.unit), NumberReader(table, columns, table.delimiter)
    times, cells = array("d"), array("d")
    for line, row in table.rows():
        times.append(table.parse(line, layout.time, clock.read, layout.time_of(row.cell)))
        cells.frombytes(numbers.read(line, row).tobytes())
        check_shape(table.origin, len(times), len(columns))
    if len(times) < 2:
        raise InputError(f"{table.origin}: has {counted(len(times), 'row')} of data; it needs at least 2")
    table.notes += clock.notes() + numbers.notes()
    values = np.frombuffer(cells).reshape(len(times), len(columns))
    values[np.isinf(values)] = np.nan
    kept = _numeric_columns(table, columns, values, numbers.text)
    return np.frombuffer(times), [columns[index] for index in kept], _only(kept, values)


def _numeric_columns(
    table: CsvTable, columns: list[int], values: Floats, text: dict[int, tuple[int, str]]
) -> list[int]:
    """Return the indexes to keep. Columns of only words are dropped; a word among numbers is an error."""
    filled = {columns[index] for index in np.flatnonzero(~np.isnan(values).all(axis=0))}
    kept = [i for i, c in enumerate(columns) if c in filled or (table.header[c] and c not in text)]
    for column, (line, cell) in text.items():
        if column in filled or not kept or re.match(r"\W*\d", cell):
            raise table.error(line, column, why_no_number(cell))
        table.notes.append(f"the column {quoted(table.header[column])} holds text and was passed over")
    if not filled:
        raise InputError(f"{table.origin}: has times but no values; check what was exported")
    return kept


def _order_rows(table: CsvTable, times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Sort the rows by time, and keep the first of those that share one."""
    steps = np.diff(times)
    if (steps > 0).all():
        return times, values
    if (steps < 0).any():
        table.notes.append("the rows were sorted by time")
    unique, first, group = np.unique(times, return_index=True, return_inverse=True)
    repeats = np.setdiff1d(np.arange(len(times)), first)
    differing = [row for row in repeats if not _same(values[row], values[first[group[row]]])]
    if len(unique) < 2 or len(differing) >= max(3, len(unique) / 2):
        line = next(line for row, (line, _) in enumerate(table.rows()) if row == (differing or repeats)[0])
        raise InputError(
            f"{table.origin}: line {line}: repeats an earlier time, as {len(repeats):,} of {len(times):,} "
            "rows do; give one row a time and a column a series, and check that the times were not rounded"
        )
    if len(repeats):
        note = f"passed over {counted(len(repeats), 'row')} with the time of an earlier one"
        table.notes.append(note + (f", {len(differing):,} with other values" if differing else ""))
    return unique, values[first]


def _name_columns(table: CsvTable, columns: list[int], values: Floats) -> tuple[tuple[str, ...], Floats]:
    kept: dict[str, int] = {}
    for index, column in enumerate(columns):
        if not table.header[column]:
            raise table.error(table.header_line, column, "has values but no name; name it")
        first = kept.setdefault(series_name(table.header[column]), index)
        if first != index and not _same(values[:, first], values[:, index]):
            cause = f"columns {columns[first] + 1} and {column + 1} share this name; rename one"
            raise table.error(table.header_line, column, cause)
    return tuple(kept), _only(list(kept.values()), values)


def _only(kept: list[int], values: Floats) -> Floats:
    return values if len(kept) == values.shape[1] else values.take(kept, axis=1)


def _same(one: Floats, other: Floats) -> bool:
    return np.array_equal(one, other, equal_nan=True)
