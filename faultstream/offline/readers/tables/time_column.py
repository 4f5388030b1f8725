"""Chooses the columns of a table that hold the time, and reads them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import InputError, counted
from faultstream.offline.readers.cells.csv_table import is_clearly_time
from faultstream.offline.readers.cells.numbers import is_missing, is_number
from faultstream.offline.readers.cells.table import Cells, Table, column_key
from faultstream.offline.readers.cells.times import is_time
from faultstream.offline.readers.cells.units import parse_unit
from faultstream.offline.readers.options import ReadOptions

Opening = Sequence[Sequence[str]]
"""Each column's first cells."""

_NAME = re.compile(r"(unix_?)?(time|time_?stamp|date_?time|epoch|ts)(_([mun]?s|utc|unix|seconds|\d))?")
_EXPONENT_UNITS = ("s", "ms", "us", "ns")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_FRACTION = re.compile(r"0([.,]\d+)?")
_ZONE_IN_NAME = re.compile(r"(?<=[\s(\[])([A-Z]{3,4}([+-][\d:]+)?|\w+/\w+)(?=[)\]]?$)")
_ZONE_COLUMNS = ("tz", "zone", "timezone", "time_zone")


def is_named_like_time(name: str) -> bool:
    return len(name) < 40 and '="' not in name and _NAME.fullmatch(column_key(name)) is not None


@dataclass(frozen=True)
class TimeColumn:
    """Where a table's times come from."""

    column: int | None
    """None if the rows have no times, and are a step apart."""
    columns: tuple[int, ...] = ()
    """All columns that make up a time, in the order of date, clock and zone."""
    remark: str = ""
    """The unit or the zone that the header or the row of units gives."""
    others: tuple[int, ...] = ()
    """The other columns that hold times, and so are not series."""

    @classmethod
    def of(cls, table: Table, opening: Opening, options: ReadOptions) -> "TimeColumn":
        header = table.header
        firsts = [next((cell for cell in cells if not is_missing(cell)), "") for cells in opening]
        named = [column for column, name in enumerate(header) if is_named_like_time(name)]
        dates = [column for column, cell in enumerate(firsts) if _is_date(header[column], cell)]
        clear = [
            c for c, cell in enumerate(firsts) if _holds_times(header[c], cell, opening[c], is_first=not c)
        ]
        if options.time_column and options.time_column.lower() != "none":
            choices = [table.column_named(options.time_column, "--time-column")]
        else:
            # A column named like a time, with small numbers in no order, is a latency.
            likely = [
                column
                for column in named
                if column in clear or column in dates or _is_ordered(opening[column])
            ]
            choices = [*sorted(likely, key=lambda column: column not in clear), *clear, *dates, *named]
        if not choices or (options.time_column or "").lower() == "none":
            if not options.step_s:
                advice = "name it with --time-column, or give the time between rows with --step"
                raise InputError(f"{table.origin}: has no column that is recognized as the time; {advice}")
            return cls(None, others=tuple(sorted({*named, *clear, *dates})))
        time = choices[0]
        # RCAEval repeats its time column, but a time_ms beside the time may well be a latency.
        repeats = [
            column for column in named if column != time and _stem(header[column]) == _stem(header[time])
        ]
        if not options.time_column:
            _refuse_side_by_side(table, opening, time, repeats)
        parts = _parts_of(time, header, firsts, dates)
        numbered = (column for column in dates if is_number(firsts[column]))  # Other dates may be labels.
        others = {*clear, *numbered, *repeats}.difference(parts)
        return cls(time, parts, _remark_on(table, time), tuple(sorted(others)))

    def prepare(self, cells: Cells) -> None:
        """Deal with the rows that have no time, and join the parts of each row's time."""
        if self.column is None:
            return
        _mend_timeless(cells, self.column, is_long=len(cells.texts) > len(self.columns))
        parts = [cells.texts[column] for column in self.columns]
        if cells.lines and _may_follow(self.remark, " ".join(part[0] for part in parts)):
            parts.append([self.remark] * len(cells.lines))
        cells.texts[self.column] = reduce(lambda one, other: list(map(_joined, one, other)), parts)

    def read(self, cells: Cells, groups: Indices | None) -> Floats:
        """Return each row's time. `groups` numbers the series of a long table's rows."""
        if self.column is None:
            return _ranks(np.zeros(len(cells.lines), np.intp) if groups is None else groups) * (
                cells.options.step_s or 1
            )
        _, unit = parse_unit(self.remark)
        if unit.dimension != "time" or not is_number(cells.texts[self.column][0]):
            return cells.times(self.column, None, groups)
        if self.remark in _EXPONENT_UNITS:
            return cells.times(self.column, self.remark, groups)
        return cells.times(self.column, "s", groups) * unit.size


def _mend_timeless(cells: Cells, column: int, *, is_long: bool) -> None:
    """Drop the rows with no time, unless a long table writes each time once, as merged cells are saved."""
    written, notes = cells.texts[column], cells.table.notes
    if not (missing := {cell for cell in set(written) if not cell[:1].isdigit() and is_missing(cell)}):
        return
    is_timed = np.array([cell not in missing for cell in written])
    rows, line = counted(int((~is_timed).sum()), "row"), cells.lines[int(is_timed.argmin())]
    if is_long and is_timed[0] and 2 * np.count_nonzero(is_timed[:-1] & ~is_timed[1:]) > is_timed.sum() > 1:
        notes.append(f"gave {rows} with no time that of the row above, from {cells.table.row_word} {line}")
        latest = np.maximum.accumulate(np.arange(len(written)) * is_timed)
        cells.texts[column] = [written[row] for row in latest.tolist()]
    else:
        notes.append(f"passed over {rows} with no time, from {cells.table.row_word} {line}")
        cells.keep_rows(np.flatnonzero(is_timed))


def _is_date(name: str, cell: str) -> bool:
    return (
        len(cell) > 4
        and ":" not in cell
        and (name.lower() == "date" or not is_number(cell))
        and is_time(cell)
    )


def _joined(date: str, rest: str) -> str:
    """Join a date and a clock, an hour or a zone. A spreadsheet's are days and a fraction of one."""
    if date.isdecimal() and _FRACTION.fullmatch(rest):
        return date + rest[1:]
    return f"{date} {rest}:00" if rest.isdecimal() else f"{date} {rest}"


def _holds_times(name: str, first: str, cells: Sequence[str], *, is_first: bool) -> bool:
    """Whether a column has clocks or Unix times. A large number may also be an amount of memory."""
    if ":" in first or is_named_like_time(name):
        return is_clearly_time(first)
    may_be = is_first or ("time" in name.lower() and "{" not in name and len(set(cells)) > 1)
    return may_be and is_clearly_time(first) and _is_ordered(cells)


def _is_ordered(cells: Sequence[str]) -> bool:
    """Whether nine in ten numbers follow each other in one direction. What is not a number may."""
    if not all(cell.replace(".", "", 1).isdecimal() for cell in cells):
        return True
    steps = np.diff(np.array(cells, float))
    return bool(max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps))


def _stem(name: str) -> str:
    return re.sub(r"_\d$", "", column_key(name))


def _parts_of(
    time: int, header: Sequence[str], firsts: Sequence[str], dates: Sequence[int]
) -> tuple[int, ...]:
    keys = {column_key(name): column for column, name in enumerate(header) if len(name) < 10}
    parts = [time]
    is_clock = _TIME_OF_DAY.match(firsts[time]) or (
        dates and firsts[dates[0]].isdecimal() and _FRACTION.fullmatch(firsts[time])
    )
    if dates and is_clock:
        parts = [dates[0], time]
    elif time in dates and "hour" in keys:
        parts = [time, keys["hour"]]
    moment = " ".join(firsts[column] for column in parts)
    zones = (keys[key] for key in _ZONE_COLUMNS if key in keys)
    return (*parts, *(column for column in zones if _may_follow(firsts[column], moment)))


def _may_follow(zone: str, moment: str) -> bool:
    """Whether a text is a zone, and a date and clock have none of their own. `eu-1a` is a label."""
    return ":" in moment and not zone.islower() and len(zone) > 2 and is_time(f"{moment} {zone}")


def _remark_on(table: Table, column: int) -> str:
    stated, name = "".join(table.units[column : column + 1]), table.header[column]
    if zone := _ZONE_IN_NAME.search(name):
        return zone[0]
    return column_key(name).partition("_")[2].rpartition("_")[2] if is_missing(stated) else stated


def _ranks(groups: Indices) -> Floats:
    """Count each row within its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _refuse_side_by_side(table: Table, opening: Opening, time: int, repeats: Sequence[int]) -> None:
    """Refuse tables that stand side by side with different times, as all would get the first's."""
    for column in repeats:
        pairs = zip(opening[time], opening[column], strict=True)
        has_values = column + 1 not in (*repeats, len(opening))
        if has_values and 2 * sum(bool(one and other and one != other) for one, other in pairs) > len(
            opening[time]
        ):
            raise InputError(
                f"{table.origin}: columns {time + 1} and {column + 1} hold different times; export the "
                "series joined by time, or use the first for all with --time-column"
            )
