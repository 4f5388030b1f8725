"""`Table`, a file with named columns, and `Cells`, the columns that were read from one."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.numbers import Numbers, evident_marks, grouping_marks, parse_numbers
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.options import ReadOptions

_MARKS = {"point": ".", "comma": ","}


def column_key(name: str) -> str:
    """Normalize a column's name for comparison.

    >>> column_key(" Start Time (UTC)"), column_key("@timestamp")
    ('start_time_utc', 'timestamp')
    """
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


class Table(ABC):
    """A file with named columns. `origin` names it in errors, and `notes` gathers what was assumed."""

    origin: str
    header: list[str]
    notes: list[str]
    units: Sequence[str] = ()
    """The row of units below the header, if there is one."""
    row_word = "line"
    """What errors count the file's rows in."""
    expects_commas = False
    """Whether the format suggests decimal commas, where no number shows its mark."""

    @abstractmethod
    def opening(self, rows: int) -> list[list[str]]:
        """Return up to this many of the first rows, as text."""

    @abstractmethod
    def scan(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        """Read some columns as numbers and some as text, and leave it to the caller to `settle` them."""

    def read(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        """As `scan`, but refuse a number that is none, and put each column into its first unit."""
        cells = self.scan(numbers, texts, options)
        cells.settle(range(len(numbers)))
        return cells

    def column_named(self, name: str, flag: str) -> int:
        """Return the column that a flag names, in any letter case."""
        for same in (str, column_key):
            if same(name) in (names := list(map(same, self.header))):
                return names.index(same(name))
        columns = ", ".join(map(quoted, self.header[:10]))
        raise InputError(f"{self.origin}: has no column {quoted(name)}, which {flag} names; it has {columns}")

    def error(self, line: int, column: int, cause: object) -> InputError:
        name = quoted(self.header[column]) if self.header[column] else column + 1
        return InputError(f"{self.origin}: {self.row_word} {line}, column {name}: {cause}")

    def _parse_numbers(
        self, blocks: list[str], lines: Sequence[int], width: int, options: ReadOptions
    ) -> Numbers:
        """Parse all numbers by one decimal mark: the user's, or else the one that they show."""
        if options.decimal:
            return parse_numbers(blocks, lines, width, _MARKS[options.decimal])
        has_commas = any("," in block for block in blocks)
        if not (has_commas or self.expects_commas):
            return parse_numbers(blocks, lines, width, ".")
        marks = evident_marks(blocks)
        if not marks and (grouping := grouping_marks(blocks, width)):
            marks = {".", ","} - grouping
            self.notes.append(
                f"{quoted(min(grouping))} was read as setting off thousands; if not, give --decimal"
            )
        elif not marks and not has_commas:
            marks = {"."}
        elif marks == {","} or (
            not marks and self.expects_commas and not any("." in each for each in blocks)
        ):
            marks = {","}
            self.notes.append("commas were read as decimal marks; if they are not, give --decimal point")
        return parse_numbers(blocks, lines, width, marks.pop() if len(marks) == 1 else None)


@dataclass
class Cells:
    """Columns of a table, with the rows in the file's order."""

    table: Table
    options: ReadOptions
    lines: Sequence[int]
    """Where each row is in the file."""
    number_columns: Sequence[int]
    numbers: Numbers
    texts: dict[int, list[str]]
    """The cells of each column that was read as text, without surrounding spaces."""

    @property
    def values(self) -> Floats:
        """A column for each that was read as numbers, in the order asked for; NaN where missing."""
        return self.numbers.values

    def times(self, column: int, unit: str | None = None, groups: Indices | None = None) -> Floats:
        """Parse a column of text as Unix seconds."""
        try:
            return read_times(self.texts[column], self.options, self.table.notes, unit, groups, self.values)
        except CellError as error:
            raise self.error(error.row, column, error) from error

    def error(self, row: int, column: int, cause: object) -> InputError:
        return self.table.error(self.lines[row], column, cause)

    def keep_rows(self, rows: Indices) -> None:
        kept, numbers = rows.tolist(), self.numbers
        self.texts = {column: [cells[row] for row in kept] for column, cells in self.texts.items()}
        self.lines = [self.lines[row] for row in kept]
        numbers.values = numbers.values[rows]
        numbers.unit_codes = None if numbers.unit_codes is None else numbers.unit_codes[rows]

    def settle(self, indexes: Sequence[int], groups: Indices | None = None) -> None:
        """Refuse what is no number in these columns of `values`, and put each series into its first unit."""
        for index in filter(self.numbers.refused.__contains__, indexes):
            line, cause = self.numbers.refused[index]
            raise self.table.error(line, self.number_columns[index], cause)
        if (codes := self.numbers.unit_codes) is not None:
            groups = np.zeros(len(codes), np.intp) if groups is None else groups
            firsts = [name for index in indexes for name in self._convert(index, codes[:, index], groups)]
            if firsts:
                series, names = counted(len(firsts), "series"), ", ".join(sorted(set(firsts))[:10])
                self.table.notes.append(f"{series} with units: each is in its first unit ({names})")

    def _convert(self, index: int, codes: NDArray[np.uint32], groups: Indices) -> list[str]:
        """Convert one column of `values`, and return the first unit of each of its series that has one."""
        units, rows = list(self.numbers.units), np.flatnonzero(codes)
        _, firsts, series = np.unique(groups[rows], return_index=True, return_inverse=True)
        first_codes = codes[rows[firsts]]
        wanted = first_codes[series]
        differs = codes[rows] != wanted
        for row, code in zip(rows[differs].tolist(), wanted[differs].tolist(), strict=True):
            unit, first = units[codes[row]], units[code]
            if unit.dimension != first.dimension:
                cause = f"{quoted(unit.name)} cannot be converted to {first.name}; use one unit in a series"
                raise self.error(row, self.number_columns[index], cause)
            # Rounding makes "1.1 s" in a series of milliseconds exactly 1100.
            self.values[row, index] = float(f"{self.values[row, index] * unit.size / first.size:.15g}")
        return [units[code].name for code in first_codes]
