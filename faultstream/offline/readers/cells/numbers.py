"""Parses the numbers in users' CSV files, with decimal commas, digit groups, units and missing values."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.table import Table

_MISSING = re.compile(
    r"|[+-]?(nan|inf|infinity|∞)|null|none|nil|undefined|n/?a|n\.a\.|<na>|\\N|no data|--?|\u2013|\u2014"
    r"|#n/a|#div/0!|#num!|#value!",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?P<sign>[+\-\u2212]?)(?P<digits>[.,]?\d(?:[\d.,]|[\s'\u2019](?=\d{3}(?!\d)))*+)"
    r"(?P<exponent>[eE][+-]?\d{1,4})?\s*(?P<unit>.*)"
)
_SPACING = re.compile(r"[\s'\u2019]")
_AMBIGUOUS_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SIMPLE = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?")
"""Matches most numbers, which `float` reads whatever marks the other cells have."""
_WELL_FORMED = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_SECONDS = {
    "ns": "1e-9", "us": "1e-6", "µs": "1e-6", "μs": "1e-6", "ms": "1e-3", "s": "1", "sec": "1",
    "second": "1", "min": "60", "minute": "60", "h": "3600", "hour": "3600", "day": "86400",
    "week": "604800", "year": "31536000",
}  # fmt: skip
_CORES = {"core": "1", "cores": "1", "CPU": "1", "mCPU": "1e-3", "millicores": "1e-3"}
_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "Mil": 10**6, "G": 10**9, "Bil": 10**9, "Tri": 10**12}
_DATA = re.compile(r"(?:([kKMGTP])(i?))?(B|b|bit)(/s|ps)?|([KMGTP])(i)")
_COUNT = re.compile(
    rf"({'|'.join(_MULTIPLES)})?\s*?"
    r"(|%|[a-z]*/(?:s|m|min|h)|[a-z]{1,2}p[sm]|ops|reqs?|cores?|bytes|°[CF]|W|Hz)"
)


def is_number(cell: str) -> bool:
    return _match_number(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def why_no_number(cell: str) -> str:
    """Explain to the user why a cell is not a number."""
    match = _NUMBER.fullmatch(cell.strip())
    if match and match["unit"][:1].isalpha() and _possible_marks(match):
        return f"{quoted(cell)} is not a number in a known unit; export it without {quoted(match['unit'])}"
    return f"{quoted(cell)} is not a number; correct it or leave it empty"


class Row(NamedTuple):
    """A row's cells. Those of a line without quotation marks are split only when they are asked for."""

    content: str | list[str]
    delimiter: str

    def cell(self, column: int) -> str:
        if isinstance(self.content, list):
            return self.content[column]
        return self.content.split(self.delimiter, column + 1)[column].lstrip(" ")

    def cells(self) -> list[str]:
        if isinstance(self.content, list):
            return self.content
        return [cell.lstrip(" ") for cell in self.content.split(self.delimiter)]

    def joined(self, columns: Sequence[int], width: int) -> tuple[str, str]:
        """Return the cells of some columns, in ascending order, as one text, and what separates them."""
        if isinstance(self.content, str) and len(columns) == width - columns[0]:
            tail = self.content.split(self.delimiter, columns[0])[-1]
            if " " not in tail:
                return tail, self.delimiter
        return "\t".join(map(self.cells().__getitem__, columns)), "\t"


class NumberReader:
    """Reads the values of a table, row by row.

    Whether 1,234 means 1.234 or 1234 is decided by the decimal marks (point or comma) seen up to its
    row. A later row can cause the file to be refused, but never changes an earlier value.
    """

    def __init__(self, table: Table, columns: Sequence[int], delimiter: str) -> None:
        self._delimiter = delimiter
        self._table = table
        self._columns = columns
        self._marks: set[str] = set()
        self._assumed: dict[str, tuple[int, int, str]] = {}
        self._units: dict[int, Unit] = {}
        self.text: dict[int, tuple[int, str]] = {}
        """For each column with a cell that is not a number, the first such line and cell."""

    def read(self, line: int, row: Row) -> Floats:
        with suppress(ValueError):
            return self._plain_numbers(row)
        cells = list(map(row.cells().__getitem__, self._columns))
        simple = list(map(_SIMPLE.fullmatch, cells))
        values = np.array([float(match[0]) if match else math.nan for match in simple])
        if any(match and match[1] for match in simple):
            self._marks.add(".")
        others = {index: _match_number(cells[index]) for index, match in enumerate(simple) if not match}
        self._learn_marks(others.values())
        for index, match in others.items():
            if match:
                values[index] = self._value(line, self._columns[index], match)
            elif not is_missing(cells[index]):
                self.text.setdefault(self._columns[index], (line, cells[index]))
        return values

    def notes(self) -> list[str]:
        notes = []
        if "," in self._marks or "," in self._assumed:
            notes.append("commas in numbers were read as decimal marks")
        if self._units:
            names = ", ".join(sorted({unit.name for unit in self._units.values()}))
            notes.append(
                f"{counted(len(self._units), 'series')} with units: each is in its first unit ({names})"
            )
        return notes

    def _plain_numbers(self, row: Row) -> Floats:
        """Parse a row in one call, or raise `ValueError` if a cell needs more, or its mark is in doubt."""
        if not self._columns:
            return np.empty(0)
        text, separator = row.joined(self._columns, len(self._table.header))
        if self._marks != {"."}:
            has_commas = separator != "," and "," in text
            if "." in text or (has_commas and self._marks != {","}):
                raise ValueError("the decimal mark is in question")
            text = text.replace(",", ".") if has_commas else text
        # numpy converts with the same function as `float`, but makes no object for each cell.
        filled = _with_nan_for_empty(text, separator)
        return np.loadtxt([filled], delimiter=separator, comments=None).reshape(len(self._columns))

    def _learn_marks(self, matches: Iterable[re.Match[str] | None]) -> None:
        self._marks.update(mark for match in matches if match and (mark := _evident_mark(match)))
        for mark, first_use in self._assumed.items():
            if self._marks == {_OTHER_MARK[mark]}:
                raise self._ambiguous(*first_use)

    def _value(self, line: int, column: int, match: re.Match[str]) -> float:
        mark = _evident_mark(match) or self._likely_mark(line, column, match)
        digits = _SPACING.sub("", match["digits"]).replace(_OTHER_MARK[mark], "").replace(",", ".")
        number = ("" if match["sign"] in "+" else "-") + digits + (match["exponent"] or "")
        if not match["unit"]:
            return float(number)
        # Decimal arithmetic makes "1.1 s" in a column of milliseconds exactly 1100.
        unit = parse_unit(match["unit"])
        assert unit
        value = Decimal(number) * unit.multiple
        if unit.name:
            first = self._units.setdefault(column, unit)
            if first.dimension != unit.dimension:
                cause = f"{quoted(match[0])} cannot be converted to {first.name}; use one unit in a column"
                raise self._table.error(line, column, cause)
            value = value * unit.size / first.size
        return float(value)

    def _likely_mark(self, line: int, column: int, match: re.Match[str]) -> str:
        if not _AMBIGUOUS_MARK.fullmatch(match["digits"]):
            return "."
        if len(self._marks) == 1:
            return next(iter(self._marks))
        mark = match["digits"][-4]
        # Spreadsheets use the semicolon as the delimiter where the comma is the decimal mark.
        if self._marks or (mark == "," and self._delimiter != ";"):
            raise self._ambiguous(line, column, match[0])
        self._assumed.setdefault(mark, (line, column, match[0]))
        return mark

    def _ambiguous(self, line: int, column: int, cell: str) -> InputError:
        cause = (
            f"{quoted(cell)} is ambiguous, as its mark may set off decimals or thousands; "
            "save the file with decimal points and no thousands separators"
        )
        return self._table.error(line, column, cause)


def _with_nan_for_empty(text: str, separator: str) -> str:
    """Write "nan" into every empty cell, with one pass over a row that has few of them.

    >>> _with_nan_for_empty(",1,,2,,,3,", ",")
    'nan,1,nan,2,nan,nan,3,nan'
    """
    runs = (f"nan{run}" if run[:1] in ("", separator) else run for run in text.split(separator * 2))
    filled = f"{separator}nan{separator}".join(runs)
    return f"{filled}nan" if filled.endswith(separator) else filled


def _match_number(cell: str) -> re.Match[str] | None:
    match = _NUMBER.fullmatch(cell.strip().removeprefix("'"))
    return match if match and _possible_marks(match) and parse_unit(match["unit"]) else None


def _possible_marks(match: re.Match[str]) -> list[str]:
    digits = _SPACING.sub("", match["digits"])
    return [mark for mark, pattern in _WELL_FORMED.items() if pattern.fullmatch(digits)]


def _evident_mark(match: re.Match[str]) -> str | None:
    """Return the decimal mark if this number allows only one."""
    if match["exponent"] and _AMBIGUOUS_MARK.fullmatch(match["digits"]):
        return match["digits"][-4]
    marks = _possible_marks(match)
    return marks[0] if len(marks) == 1 else None


class Unit(NamedTuple):
    """A unit as Grafana and people write it after a number."""

    name: str
    dimension: str
    size: Decimal
    """The unit's size relative to the other units of its dimension."""
    multiple: int = 1
    """The factor that scales the number itself, such as 1000 for the K in "5 K req/s"."""


@lru_cache
def parse_unit(name: str) -> Unit | None:
    """Return None if the text after a number is not a known unit.

    >>> parse_unit("K").multiple, parse_unit("K req/s").name, parse_unit("KiB").size
    (1000, 'req/s', Decimal('1024'))
    """
    if seconds := _SECONDS.get(name) or (len(name) > 3 and _SECONDS.get(name.removesuffix("s"))):
        return Unit(name, "time", Decimal(seconds))
    if cores := _CORES.get(name):
        return Unit(name, "core", Decimal(cores))
    if data := _DATA.fullmatch(name):
        power = " KMGTP".index((data[1] or data[5] or " ").upper())
        size = Decimal(1024 if data[2] or data[6] else 1000) ** power / (8 if data[3] in ("b", "bit") else 1)
        return Unit(name, "bytes a second" if data[4] else "bytes", size)
    if count := _COUNT.fullmatch(name):
        return Unit(count[2], count[2].removesuffix("s"), Decimal(1), _MULTIPLES.get(count[1], 1))
    return None
