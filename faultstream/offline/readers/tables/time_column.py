"""Chooses the column of a table that holds the time, and reads it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.csv_table import is_clearly_time
from faultstream.offline.readers.cells.numbers import is_missing, is_number
from faultstream.offline.readers.cells.table import Cells, Table, column_key
from faultstream.offline.readers.cells.times import is_time
from faultstream.offline.readers.options import ReadOptions

_NAME = re.compile(
    r"(?:unix_?)?(?:time|time_?stamp|date_?time|date|epoch|ts)(?:_(?P<unit>s|ms|us|ns)|_utc|_unix|_seconds|_\d)?"
)
_UNITS = ("s", "ms", "us", "ns")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


def is_named_like_time(name: str) -> bool:
    return len(name) < 40 and '="' not in name and _NAME.fullmatch(column_key(name)) is not None


@dataclass(frozen=True)
class TimeColumn:
    """Where a table's times come from."""

    column: int | None
    """None if the rows have no times, and are a step apart."""
    date: int | None = None
    """The column of dates, if `column` holds only times of day."""
    unit: str | None = None
    others: tuple[int, ...] = ()
    """The other columns that hold times, and so are not series."""

    @classmethod
    def of(cls, table: Table, opening: Sequence[Sequence[str]], options: ReadOptions) -> "TimeColumn":
        """Choose from the names, and from `opening`, which has each column's first cells."""
        firsts = [next((cell for cell in cells if not is_missing(cell)), "") for cells in opening]
        named = [column for column, name in enumerate(table.header) if is_named_like_time(name)]
        # A large number may be an amount of memory, but not if it is the first cell and keeps its order.
        clear = [
            column
            for column, cell in enumerate(firsts)
            if (":" in cell or column in named or (column == 0 and not named and _is_ordered(opening[0])))
            and is_clearly_time(cell)
        ]
        dates = [column for column in named if column_key(table.header[column]) == "date"]
        if options.time_column and options.time_column.lower() != "none":
            choices = [table.column_named(options.time_column, "--time-column")]
        else:
            timely = sorted({*named} - {*dates}, key=lambda column: (column not in clear, column))
            choices = [] if options.time_column else [*timely, *clear, *dates]
        if not choices:
            if not options.step_s:
                advice = "name it with --time-column, or give the time between rows with --step"
                raise InputError(f"{table.origin}: has no column that is recognized as the time; {advice}")
            return cls(None, others=tuple(sorted({*named, *clear})))
        time, key = choices[0], column_key(table.header[choices[0]])
        date = next((column for column in dates if column != time and _TIME_OF_DAY.match(firsts[time])), None)
        # RCAEval repeats its time column, but a time_ms beside the time may well be a latency.
        repeats = [column for column in named if re.sub(r"_\d$", "", column_key(table.header[column])) == key]
        _refuse_side_by_side(table, opening, time, repeats, options)
        others = {*clear, *repeats, *(column for column in dates if is_time(firsts[column]))} - {time, date}
        return cls(time, date, _unit_of(table, time), tuple(sorted(others)))

    @property
    def columns(self) -> list[int]:
        return [column for column in (self.date, self.column) if column is not None]

    def prepare(self, cells: Cells) -> None:
        """Drop the rows that have no time, and put each date in front of its time of day."""
        if self.column is None:
            return
        missing = {
            cell for cell in set(cells.texts[self.column]) if not cell[:1].isdigit() and is_missing(cell)
        }
        if missing:
            is_timeless = np.array([cell in missing for cell in cells.texts[self.column]])
            rows, line = counted(int(is_timeless.sum()), "row"), cells.lines[int(is_timeless.argmax())]
            cells.table.notes.append(f"passed over {rows} with no time, from {cells.table.row_word} {line}")
            cells.keep_rows(np.flatnonzero(~is_timeless))
        if self.date is not None:
            pairs = zip(cells.texts[self.date], cells.texts[self.column], strict=True)
            cells.texts[self.column] = [f"{date} {time}" for date, time in pairs]

    def read(self, cells: Cells, groups: Indices | None) -> Floats:
        """Return each row's time. `groups` numbers the series of a long table's rows."""
        if self.column is not None:
            return cells.times(self.column, self.unit, groups)
        groups = np.zeros(len(cells.lines), np.intp) if groups is None else groups
        order = np.argsort(groups, kind="stable")
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return ranks * (cells.options.step_s or 1)


def _is_ordered(cells: Sequence[str]) -> bool:
    """Whether nine in ten numbers follow each other in one direction."""
    if not all(cell.replace(".", "", 1).isdecimal() for cell in cells):
        return not all(map(is_number, cells))
    steps = np.diff(np.array(cells, float))
    return bool(max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps))


def _unit_of(table: Table, column: int) -> str | None:
    """Return the unit that the column's name, or the row of units, gives."""
    stated = (*table.units[column : column + 1], column_key(table.header[column]).rpartition("_")[2])
    return next((unit for unit in stated if unit in _UNITS), None)


def _refuse_side_by_side(
    table: Table, opening: Sequence[Sequence[str]], time: int, repeats: Sequence[int], options: ReadOptions
) -> None:
    """Refuse tables that stand side by side with different times, as all would get the first's."""
    for column in repeats if not options.time_column else ():
        differs = any(
            one and other and one != other for one, other in zip(opening[time], opening[column], strict=True)
        )
        if (
            differs
            and table.header[column] == table.header[time]
            and column + 1 not in (*repeats, len(opening))
        ):
            raise InputError(
                f"{table.origin}: columns {time + 1} and {column + 1} are both {quoted(table.header[time])}, "
                "with different times; export the series joined by time, or take the first with --time-column"
            )
