"""Parses the numbers in users' tables, with decimal commas, digit groups, units and missing values."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.errors import quoted
from faultstream.offline.readers.cells.units import Unit, parse_unit, seconds_in

SEPARATOR = "\x1f"
"""Stands between the cells of a row once a file's own quoting is undone."""

NO_NUMBER = "is not a number; correct it, leave it empty, or name a column of labels with --labels"

_MISSING = re.compile(
    r"|[+-]?(nan|inf|infinity|∞)|null|none|nil|undefined|n/?a|n\.a\.|<na>|nat|\\N|no data|--?|\u2013|\u2014"
    r"|#n/a|#div/0!|#num!|#value!|#ref!|#name\?",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"'?(?P<sign>[+\-\u2212]?)[$€£]?(?P<digits>[.,]?\d(?:[\d.,]|[\s'\u2019](?=\d{3}(?!\d)))*+)"
    r"(?:[eE](?P<exponent>[+-]?\d{1,4}))?(?P<space>\s*)(?P<unit>\D{0,20})"
)
_SPACING = re.compile(r"[\s'\u2019]")
_WELL_FORMED = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
# What proves a decimal mark: other than three digits after it, a longer number or only a zero before it, or
# the other mark twice in a number. Each pattern begins with a literal, for speed.
_PROOFS = {
    mark: (
        re.compile(rf"[{mark}](?=\d++(?![.,]))(?:(?!\d{{3}}(?![\deE]))|(?<=\d{{4}}.))"),
        re.compile(rf"[{mark}](?<=\d[{other} \xa0\u202f'\u2019]\d{{3}}.)\d"),
        re.compile(rf"[{mark}](?<![1-9].)(?<!\d\d.)\d"),
        re.compile(rf"[{other}]\d{{2,3}}[{other}]\d{{3}}(?!\d)"),
    )
    for mark, other in _OTHER_MARK.items()
}
_HUNDREDS = re.compile(r"^-?[1-9]\d\d(?![\d.,])", re.MULTILINE)
_TELLING_BLOCKS = 4
_NO_UNIT = Unit("", "")


@dataclass
class Numbers:
    """Some columns of numbers, each number in the unit that it was written in."""

    values: Floats
    """NaN where missing or not a number."""
    refused: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For each column with a cell that is not a number, the first such line and the cause."""
    units: dict[Unit, int] = field(default_factory=lambda: {_NO_UNIT: 0})
    unit_codes: NDArray[np.uint32] | None = None
    """Each cell's code in `units`, if any cell has a unit."""

    def widened(self, values: Floats, at: Sequence[int]) -> "Numbers":
        """Copy these numbers into some columns of a wider table, and return that one."""
        values[:, at], codes = self.values, None
        if self.unit_codes is not None:
            codes = np.zeros(values.shape, np.uint32)
            codes[:, at] = self.unit_codes
        return Numbers(values, {at[index]: each for index, each in self.refused.items()}, self.units, codes)


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, even if its unit or its decimal mark is in doubt.

    >>> [is_number(cell) for cell in ("1,234", "250m", "3 sockets", "10.0.0.1", "5xx", "1st try", "3f2a")]
    [True, True, True, False, False, False, False]
    """
    if cell.replace(".", "", 1).isdecimal() or seconds_in(cell) is not None:
        return True
    match = _match(cell)
    return match is not None and bool(_possible_marks(match)) and (match["unit"] == "m" or _has_unit(match))


def evident_marks(blocks: Sequence[str]) -> set[str]:
    """Return the decimal marks that some number proves. 1,234 proves none.

    >>> evident_marks(["1,234"]), evident_marks(["1,234", "0.125"]), evident_marks(["1.234.567"])
    (set(), {'.'}, {','})
    """
    telling = _telling(blocks)
    return {
        mark
        for mark, proofs in _PROOFS.items()
        if any(proof.search(block) for block in telling for proof in proofs)
    }


def grouping_marks(blocks: Sequence[str], width: int) -> set[str]:
    r"""Return the marks that stand in a column with whole hundreds. With no decimal in sight, they group.

    >>> grouping_marks(["950\n1,155"], 1), grouping_marks([f"950{SEPARATOR}1,155"], 2)
    ({','}, set())
    """
    marks: set[str] = set()
    for block in _telling(blocks):
        cells = block.replace("\n", SEPARATOR).split(SEPARATOR)
        for column in ("\n".join(cells[index::width]) for index in range(width)):
            marks.update(mark for mark in _OTHER_MARK if mark in column and _HUNDREDS.search(column))
    return marks


def _telling(blocks: Sequence[str]) -> list[str]:
    """Return the first blocks that have each mark. A later number that contradicts them is refused."""
    having = (islice((block for block in blocks if mark in block), _TELLING_BLOCKS) for mark in _OTHER_MARK)
    return list(dict.fromkeys(chain.from_iterable(having)))


def parse_numbers(blocks: list[str], lines: Sequence[int], width: int, mark: str | None) -> Numbers:
    """Parse blocks of rows, with a line for each row, and empty the list on the way to free its memory.

    `lines` numbers the rows for errors. Without a decimal mark, each number must show its own.
    """
    numbers, row = Numbers(np.empty((len(lines), width))), 0
    blocks.reverse()
    while blocks and numbers.values.size:
        block = blocks.pop()
        rows = numbers.values[row : row + block.count("\n") + 1]
        try:
            rows[:] = _plain_numbers(block, mark).reshape(rows.shape)
        except ValueError:
            _parse_each(block, mark, numbers, row, lines)
        rows[np.isinf(rows)] = np.nan
        row += len(rows)
    return numbers


def _plain_numbers(block: str, mark: str | None) -> Floats:
    """Parse a block in one call, or raise `ValueError` if a cell needs more."""
    if mark is None or _OTHER_MARK[mark] in block:
        raise ValueError("some number has digit groups, or its mark is in doubt")
    # numpy converts with the same function as `float`, but makes no object for each cell.
    filled = _with_nan_for_empty(block.replace("\n", SEPARATOR).replace(",", "."), SEPARATOR)
    return np.loadtxt([filled], delimiter=SEPARATOR, comments=None)


def _with_nan_for_empty(text: str, separator: str) -> str:
    """Write "nan" into every empty cell, with one pass over a text that has few of them.

    >>> _with_nan_for_empty(",1,,2,,,3,", ",")
    'nan,1,nan,2,nan,nan,3,nan'
    """
    runs = (f"nan{run}" if run[:1] in ("", separator) else run for run in text.split(separator * 2))
    filled = f"{separator}nan{separator}".join(runs)
    return f"{filled}nan" if filled.endswith(separator) else filled


def _parse_each(block: str, mark: str | None, numbers: Numbers, first_row: int, lines: Sequence[int]) -> None:
    """Parse each distinct cell of a block by itself."""
    cells = block.replace("\n", SEPARATOR).split(SEPARATOR)
    values, codes, causes = dict.fromkeys(cells, math.nan), {}, {}
    for cell in values:
        try:
            values[cell], unit = _parse(cell, mark)
        except ValueError as error:
            causes[cell] = str(error)
            continue
        if unit.name:
            codes[cell] = numbers.units.setdefault(unit, len(numbers.units))
    width = numbers.values.shape[1]
    rows = slice(first_row, first_row + len(cells) // width)
    numbers.values[rows] = np.reshape(list(map(values.__getitem__, cells)), (-1, width))
    if codes:
        if numbers.unit_codes is None:
            numbers.unit_codes = np.zeros(numbers.values.shape, np.uint32)
        numbers.unit_codes[rows] = np.reshape([codes.get(cell, 0) for cell in cells], (-1, width))
    for index, cell in enumerate(cells if causes else ()):
        if cell in causes:
            numbers.refused.setdefault(index % width, (lines[first_row + index // width], causes[cell]))


def _parse(cell: str, mark: str | None) -> tuple[float, Unit]:
    if mark == "." and "_" not in cell:
        with suppress(ValueError):
            return float(cell), _NO_UNIT
    if is_missing(cell):
        return math.nan, _NO_UNIT
    if (seconds := seconds_in(cell.strip())) is not None:
        return seconds, parse_unit("s")[1]
    match = _match(cell)
    if not match or not (marks := _possible_marks(match)):
        raise ValueError(f"{quoted(cell)} {NO_NUMBER}")
    if not _has_unit(match):
        unknown = quoted(match["unit"])
        raise ValueError(f"{quoted(cell)} is not a number in a known unit; export it without {unknown}")
    digits = _SPACING.sub("", match["digits"])
    if mark not in marks and (mark or (len(marks) > 1 and not digits.isdecimal())):
        raise ValueError(
            f"{quoted(cell)} is ambiguous, as its mark may set off decimals or thousands; "
            "give --decimal point or --decimal comma"
        )
    digits = digits.replace(_OTHER_MARK[mark or marks[0]], "").replace(",", ".")
    power, unit = parse_unit(match["unit"])
    return float(f"{'' if match['sign'] in '+' else '-'}{digits}e{int(match['exponent'] or 0) + power}"), unit


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip())  # East Asian digits are full-width.


def _possible_marks(match: re.Match[str]) -> list[str]:
    digits = _SPACING.sub("", match["digits"])
    return [mark for mark, pattern in _WELL_FORMED.items() if pattern.fullmatch(digits)]


def _has_unit(match: re.Match[str]) -> bool:
    """Whether what follows the digits is a known unit, or one word after a space that is no prefix."""
    _, unit = parse_unit(match["unit"])
    is_set_apart = bool(match["space"]) or unit.name != match["unit"]
    return unit.is_known or (
        is_set_apart and unit.name[0].isalpha() and unit.name not in "mnμ" and " " not in unit.name
    )
