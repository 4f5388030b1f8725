"""Finds the delimiter and the header of a CSV file in any dialect, under titles and above a row of units."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from faultstream.errors import InputError, quoted
from faultstream.offline.readers.cells.csv_table import (
    TOO_LONG,
    CsvTable,
    is_blank,
    is_comment,
    is_too_long,
    lines_of,
)
from faultstream.offline.readers.cells.numbers import is_missing, is_number
from faultstream.offline.readers.cells.units import parse_unit

MAX_TITLE_LINES = 100

HeaderTest = Callable[[Sequence[str], Sequence[str]], bool]
"""Tells from a row and the next one (empty at the file's end) whether the row is the header."""

_DELIMITERS = ("\t", ";", ",", "|")
_SEP = re.compile(r'\s*"?sep=(.)', re.IGNORECASE)
_OPEN_LABELS = re.compile(r'[^{}]*\{\s*\w+\s*=\s*"[^{}]*')


def find_table(text: str, origin: str, is_header: HeaderTest, min_columns: int = 2) -> CsvTable | None:
    """Return the table under the first line that passes for a header with some delimiter."""
    stated = _SEP.match(text)
    for number, start in _candidates(text):
        for delimiter in stated[1] if stated else _DELIMITERS:
            records = _records(text, number, start, delimiter)
            header_line, cells = next(records)
            if len(header := _header_of(cells, delimiter)) < min_columns:
                continue
            line, below = next(records, (0, []))
            if _are_units(below, len(header)) and any(
                map(_begins_with_digit, further := next(records, (0, []))[1])
            ):
                if is_header(header, further):
                    units = [cell.strip("[()]") for cell in below]
                    return CsvTable(origin, text, delimiter, header, line, units)
            elif is_header(header, below):
                return CsvTable(origin, text, delimiter, header, header_line)
    return None


def no_header(text: str, origin: str, wanted: str) -> InputError:
    for number, line in enumerate(itertools.islice(lines_of(text), MAX_TITLE_LINES), 1):
        try:
            next(csv.reader([line], delimiter=max(_DELIMITERS, key=line.count)), None)
        except csv.Error as error:
            if is_too_long(error):
                return InputError(f"{origin}: line {number}: a name or a cell {TOO_LONG}; shorten it")
    first = text.lstrip()[:1000].partition("\n")[0]
    return InputError(f"{origin}: begins {quoted(first)}; it needs a header with {wanted}")


def _candidates(text: str) -> Iterator[tuple[int, int]]:
    """Yield the number and the offset of each line that may be the header."""
    comments, start, filled = [], 0, 0
    for number, line in enumerate(lines_of(text), 1):
        if is_comment(line):
            comments.append((number, start))
        elif not (is_blank(line) or _SEP.match(line)):
            yield number, start
        start, filled = start + len(line), filled + (not is_blank(line))
        if filled > MAX_TITLE_LINES:
            break
    yield from comments  # They are tried last, since numpy writes its header as a comment.


def _records(text: str, number: int, start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the row at an offset and those below it, each with the number of its last line."""
    first = start
    while start < len(text):
        cells, count = _record(text, start, delimiter)
        lines = list(itertools.islice(lines_of(text, start), count))
        if start == first or not (is_blank(lines[0]) or is_comment(lines[0])):
            yield number + count - 1, [cell.strip() for cell in cells]
        number, start = number + count, start + sum(map(len, lines))


def _record(text: str, start: int, delimiter: str) -> tuple[list[str], int]:
    """Return a row's cells and how many lines it takes. A title may have a stray quotation mark."""
    whole = csv.reader(lines_of(text, start), delimiter=delimiter, skipinitialspace=True, strict=True)
    one_line = csv.reader([next(lines_of(text, start))], delimiter=delimiter, skipinitialspace=True)
    for reader in (whole, one_line):
        with suppress(csv.Error):
            return next(reader), reader.line_num
    return [], 1


def _header_of(row: list[str], delimiter: str) -> list[str]:
    """Rejoin unquoted series names that were split at their commas, and put each name on one line."""
    cells: list[str] = []
    for cell in row:
        if delimiter == "," and cells and "=" in cell and _OPEN_LABELS.fullmatch(cells[-1], endpos=4096):
            cells[-1] += "," + cell
        else:
            cells.append(re.sub(r"\s*\n\s*", " ", cell) if "\n" in cell else cell)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _are_units(row: Sequence[str], width: int) -> bool:
    """Whether a row has no number, and has a unit, a word in brackets, or nothing under the first name."""
    if not row or any(map(_begins_with_digit, row)) or any(row[width:]):
        return False
    words = [cell for cell in row if not is_missing(cell)]
    is_headed = is_missing(row[0]) or row[0].lower().startswith("unit")
    return is_headed or any(word[0] in "[(" or parse_unit(word)[1].is_known for word in words)


def _begins_with_digit(cell: str) -> bool:
    return not re.fullmatch(r"1/[a-z]+", cell) and (cell[:1].isdigit() or is_number(cell))
