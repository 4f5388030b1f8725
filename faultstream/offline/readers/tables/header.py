"""Finds the table of metrics in a CSV file: under a header, with no header, or with times across the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from faultstream.errors import InputError
from faultstream.offline.readers.cells.csv_header import MAX_TITLE_LINES, HeaderTest, find_table, no_header
from faultstream.offline.readers.cells.csv_table import CsvTable, is_clearly_time
from faultstream.offline.readers.cells.numbers import SEPARATOR, is_missing, is_number
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.cells.times import is_time
from faultstream.offline.readers.dataset import MAX_CELLS, check_shape
from faultstream.offline.readers.files import may_be_longer, outline_of_text, read_whole
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.offline.readers.tables.labels import is_plain_value, names_series
from faultstream.offline.readers.tables.time_column import is_named_like_time
from faultstream.offline.readers.truth import may_be_truth

_COLUMNS_LOOKED_AT = 100


def open_csv(path: Path, options: ReadOptions) -> CsvTable:
    """Return a file's table. One that is over the size limits is refused before it is read."""
    if may_be_longer(path, MAX_CELLS):  # A cell takes at least one byte.
        opening, more_rows = outline_of_text(path)
        if table := _find(opening, str(path), options):
            rows = more_rows + opening.count("\n") - table.header_line
            check_shape(str(path), rows, len(table.header) - 1)
    text = read_whole(path)
    if table := _find(text, str(path), options):
        return table
    if not text.strip():
        raise InputError(f"{path}: is empty")
    raise no_header(
        text, str(path), f'"time" and a column a series, under at most {MAX_TITLE_LINES} title lines'
    )


def looks_like_metrics(text: str) -> bool:
    """Whether a text has a header, and below it a time with mostly numbers, or with labels and a number."""

    def is_header(header: Sequence[str], below: Sequence[str]) -> bool:
        if not (_is_over_time(header, below) or _is_over_named_time(header, below)):
            return _has_times_across(header, below)
        pairs = zip(header[:_COLUMNS_LOOKED_AT], below, strict=False)
        cells = [cell for name, cell in pairs if _may_be_value(name, cell)]
        numbers, present = sum(map(is_number, cells)), len(cells) - sum(map(is_missing, cells))
        is_long = any(names_series(name) or is_plain_value(name) for name in header[:_COLUMNS_LOOKED_AT])
        return bool(cells) and (2 * numbers >= present or (is_long and numbers > 0))

    return find_table(text, "", is_header) is not None


def _may_be_value(name: str, cell: str) -> bool:
    return not (is_named_like_time(name) or is_clearly_time(cell) or may_be_truth(name, NO_OPTIONS))


def _find(text: str, origin: str, options: ReadOptions) -> CsvTable | None:
    chosen = column_key(options.time_column or "")
    tests: list[HeaderTest] = [
        lambda header, _: bool(chosen) and chosen in map(column_key, header),
        _is_over_named_time,
        _names_time,  # This finds a header over a bad first row, so that the error can name that row.
        lambda header, below: _has_times_across(header, below) or _is_over_time(header, below),
        _is_over_numbers,
        _has_numbers_across,
    ]
    for test in tests[not chosen :]:
        if table := find_table(text, origin, test):
            is_across = test is _has_numbers_across or _has_times_across(table.header, table.header)
            return _Transposed.of(table) if is_across else table
    return (
        _without_header(text, origin, 2) or _of_one_column(text, origin) or _without_header(text, origin, 1)
    )


def _names_time(header: Sequence[str], below: Sequence[str]) -> bool:
    # A line such as "Time,2024-02-01 12:00" is a title and not a header.
    return any(map(is_named_like_time, header)) and not is_clearly_time(header[1])


def _is_over_named_time(header: Sequence[str], below: Sequence[str]) -> bool:
    if len(below) < len(header) or not _names_time(header, below):
        return False
    return any(is_named_like_time(name) and is_time(cell) for name, cell in zip(header, below, strict=False))


def _is_over_time(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether some column is recognizable as the time by its value. pandas leaves it unnamed."""
    if (
        len(below) < len(header)
        or any(map(is_clearly_time, header[:_COLUMNS_LOOKED_AT]))
        or is_number(header[0])
    ):
        return False
    return any(map(is_clearly_time, below[:_COLUMNS_LOOKED_AT]))


def _is_over_numbers(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row of names stands over numbers. pandas calls unnamed columns 0, 1, 2 and so on."""
    names = header[:_COLUMNS_LOOKED_AT]
    counted = [name for name in names if is_number(name) or is_clearly_time(name)]
    first = 1 if counted[:1] == ["1"] and len(counted) < len(names) else 0
    is_names = counted == [str(first + number) for number in range(len(counted))] and names != ["0"]
    is_as_wide = len(below) >= len(header) and not any(below[len(header) :])
    return is_names and is_as_wide and any(map(is_number, below[:_COLUMNS_LOOKED_AT]))


def _has_times_across(header: Sequence[str], below: Sequence[str]) -> bool:
    return (
        len(below) >= len(header) and sum(map(is_clearly_time, header[-5:])) >= 3 and not is_time(header[0])
    )


def _has_numbers_across(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether rising numbers, such as elapsed seconds or a spreadsheet's days, head rows that have names."""
    if not (len(below) >= len(header) > 3) or is_number(header[0]) or is_number(below[0]):
        return False
    digits = [cell.replace(",", ".") for cell in header[1:]]
    is_plain = all(cell.replace(".", "", 1).isdecimal() for cell in digits)
    return is_plain and all(earlier < later for earlier, later in pairwise(map(float, digits)))


def _of_one_column(text: str, origin: str) -> CsvTable | None:
    table = find_table(text, origin, _is_over_numbers, min_columns=1)
    if table and table.header_line > 1:  # A mistyped first number looks like a header under a title.
        table.notes.append(f"line {table.header_line} was taken for the header")
    return table


def _without_header(text: str, origin: str, min_columns: int) -> CsvTable | None:
    """Return a table of nothing but numbers and times, with names for its columns."""
    table = find_table(text, origin, lambda row, _: all(map(_is_data, row)), min_columns)
    if not table or table.header_line > 1:
        return None
    names = [f"column_{number}" for number in range(1, len(table.header) + 1)]
    return replace(table, header=names, header_line=0)


def _is_data(cell: str) -> bool:
    return is_number(cell) or is_clearly_time(cell)


@dataclass
class _Transposed(CsvTable):
    """A table with a row for each series and a column for each time, seen as a row for each sample."""

    source: CsvTable = field(kw_only=True)

    @classmethod
    def of(cls, table: CsvTable) -> "_Transposed":
        labels = table.header[: next(i for i, name in enumerate(table.header) if i and is_time(name))]
        if not names_series(labels[0]):
            labels[0] = "series"
        header = [*labels, "time", "value"]
        return cls(table.origin, table.text, table.delimiter, header, table.header_line, source=table)

    def rows(self, notes: list[str]) -> Iterator[tuple[int, str]]:
        width = len(self.header) - 2
        for line, row in self.source.rows(notes):
            cells = row.split(SEPARATOR)
            for time, value in zip(self.source.header[width:], cells[width:], strict=True):
                if time[:1].isdigit() or is_time(time):  # A pivot table ends in a column of totals.
                    yield line, SEPARATOR.join([*cells[:width], time, value])
