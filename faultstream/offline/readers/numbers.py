"""Cells as numbers: decimal commas, grouped digits, units, and the many ways to say "missing"."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from faultstream.errors import InputError
from faultstream.offline.readers.table import CsvTable
from faultstream.offline.readers.units import Unit, parse_unit
from faultstream.quoting import counted, quoted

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
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WELL_FORMED = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return _match_number(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def why_no_number(cell: str) -> str:
    match = _NUMBER.fullmatch(cell.strip())
    if match and match["unit"][:1].isalpha() and _possible_marks(match):
        return f"{quoted(cell)} is not a number in a known unit; export it without {quoted(match['unit'])}"
    return f"{quoted(cell)} is not a number; correct it or leave it empty"


class NumberReader:
    """Reads the values of a table from the top down.

    Whether 1,234 is about one or about a thousand is decided by the decimal marks seen up to its
    row. Later rows can get a file refused, but never change a value.
    """

    def __init__(self, table: CsvTable, columns: Sequence[int]) -> None:
        self._table = table
        self._columns = columns
        self._marks: set[str] = set()
        self._assumed: dict[str, tuple[int, int, str]] = {}
        self._units: dict[int, Unit] = {}
        self.text: dict[int, tuple[int, str]] = {}
        """For each column with a cell that is no number, the first such line and cell."""

    def read(self, line: int, row: Sequence[str]) -> list[float]:
        cells = [row[column] for column in self._columns]
        with suppress(ValueError):
            return [float(cell) if cell else math.nan for cell in self._with_points(cells)]
        matches = [_match_number(cell) for cell in cells]
        self._learn_marks(matches)
        values = []
        for column, cell, match in zip(self._columns, cells, matches, strict=True):
            if match is None and not is_missing(cell):
                self.text.setdefault(column, (line, cell))
            values.append(self._value(line, column, match) if match else math.nan)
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

    def _with_points(self, cells: list[str]) -> list[str]:
        """The short cut for a row that leaves nothing to decide. Raises ValueError for any other."""
        if self._marks == {"."}:
            return cells
        joined = "".join(cells)
        if "." in joined or ("," in joined and self._marks != {","}):
            raise ValueError("the decimal mark is in question")
        return [cell.replace(",", ".") for cell in cells]

    def _learn_marks(self, matches: Sequence[re.Match[str] | None]) -> None:
        self._marks.update(mark for match in matches if match and (mark := _evident_mark(match)))
        for mark, place in self._assumed.items():
            if self._marks == {_OTHER_MARK[mark]}:
                raise self._ambiguous(*place)

    def _value(self, line: int, column: int, match: re.Match[str]) -> float:
        mark = _evident_mark(match) or self._likely_mark(line, column, match)
        digits = _SPACING.sub("", match["digits"]).replace(_OTHER_MARK[mark], "").replace(",", ".")
        number = ("" if match["sign"] in "+" else "-") + digits + (match["exponent"] or "")
        if not match["unit"]:
            return float(number)
        # In decimal, so that 1.1 s among milliseconds is exactly what 1100 would have been.
        multiple, unit = parse_unit(match["unit"])
        value = Decimal(number) * multiple
        if unit:
            first = self._units.setdefault(column, unit)
            if first.measures != unit.measures:
                cause = f"{quoted(match[0])} cannot be converted to {first.name}; use one unit in a column"
                raise self._table.error(line, column, cause)
            value = value * unit.size / first.size
        return float(value)

    def _likely_mark(self, line: int, column: int, match: re.Match[str]) -> str:
        if not _EITHER.fullmatch(match["digits"]):
            return "."
        if len(self._marks) == 1:
            return next(iter(self._marks))
        mark = match["digits"][-4]
        # Semicolons are what spreadsheets turn to when the comma is taken as the decimal mark.
        if self._marks or (mark == "," and self._table.delimiter != ";"):
            raise self._ambiguous(line, column, match[0])
        self._assumed.setdefault(mark, (line, column, match[0]))
        return mark

    def _ambiguous(self, line: int, column: int, cell: str) -> InputError:
        cause = (
            f"{quoted(cell)} is ambiguous, as its mark may set off decimals or thousands; "
            "save the file with decimal points and no thousands separators"
        )
        return self._table.error(line, column, cause)


def _match_number(cell: str) -> re.Match[str] | None:
    match = _NUMBER.fullmatch(cell.strip().removeprefix("'"))
    if not match or not _possible_marks(match):
        return None
    try:
        if match["unit"]:
            parse_unit(match["unit"])
    except LookupError:
        return None
    return match


def _possible_marks(match: re.Match[str]) -> list[str]:
    digits = _SPACING.sub("", match["digits"])
    return [mark for mark, pattern in _WELL_FORMED.items() if pattern.fullmatch(digits)]


def _evident_mark(match: re.Match[str]) -> str | None:
    """Return the decimal mark if this number allows only one."""
    if match["exponent"] and _EITHER.fullmatch(match["digits"]):
        return match["digits"][-4]
    marks = _possible_marks(match)
    return marks[0] if len(marks) == 1 else None
