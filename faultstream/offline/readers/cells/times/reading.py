"""Sends each cell of a column to the reader for numbers or to the one for dates and clocks."""

from collections.abc import Sequence

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.offline.readers.cells.times import calendar, numbers
from faultstream.offline.readers.cells.times.column import Column
from faultstream.offline.readers.cells.times.stamps import parse_stamp
from faultstream.offline.readers.options import ReadOptions


def read_times(
    cells: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    unit: str | None = None,
    groups: Indices | None = None,
    values: Floats | None = None,
) -> Floats:
    """Parse a column as Unix seconds, or raise `CellError`. Numbers are in `unit`, if it is known.

    In a long table, `groups` numbers the series of each row. `values` holds each row's numbers, which tell
    rows that were exported twice from an hour that the clocks repeated.

    >>> cells = ["1700000000.5", "1700000000500", "2023-11-14T23:13:20.5+01:00", "11/14/23 5:13:20.5 PM EST"]
    >>> set(read_times(cells, ReadOptions(), []).tolist())
    {1700000000.5}
    """
    if not len(cells):
        return np.empty(0)
    groups = np.zeros(len(cells), np.intp) if groups is None else groups
    values = values if values is None or values.size else None
    column = Column(options, notes, np.arange(len(cells)), groups, values)
    if (plain := numbers.parse_plain(cells)) is not None:
        return numbers.to_seconds(plain, cells, unit, column)
    if (iso := calendar.read_iso(cells, column)) is not None:
        return iso
    texts = [cell.strip().removeprefix("'") for cell in cells]  # A spreadsheet marks text with an apostrophe.
    is_number = np.fromiter(map(numbers.is_number, texts), bool, len(texts))
    times = np.empty(len(texts))
    if len(rows := np.flatnonzero(~is_number)):
        times[rows] = calendar.read([texts[row] for row in rows.tolist()], column.only(rows))
    if len(rows := np.flatnonzero(is_number)):
        written = [texts[row] for row in rows.tolist()]
        times[rows] = numbers.to_seconds(numbers.parse(written, options), written, unit, column.only(rows))
    return times


def is_time(cell: str) -> bool:
    """Whether a cell is a time, even an ambiguous one."""
    text = cell.strip().removeprefix("'")
    return numbers.is_number(text) or parse_stamp(text) is not None
