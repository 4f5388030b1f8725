"""Parses users' CSV files in any dialect: finds the delimiter and the header, and yields the data rows."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.numbers import NumberReader, Row, why_no_number
from faultstream.offline.readers.cells.table import Cells, Table
from faultstream.offline.readers.options import ReadOptions

MAX_TITLE_LINES = 100

HeaderTest = Callable[[Sequence[str], Sequence[str]], bool]
"""Tells from a row and the next one (empty at the file's end) whether the row is the header."""

_DELIMITERS = ("\t", ";", ",", "|")
_SEP = re.compile(r'\s*"?sep=(.)', re.IGNORECASE)
_BLANK = re.compile(r'[\s,;|"]*$')
# A comment begins with #, but is neither a column named "#" nor a spreadsheet's error such as #N/A.
_COMMENT = re.compile(r"\s*#(?![,;\t]|###|N/A|[A-Z/0]+[!?])")
_OPEN_LABELS = re.compile(r'[^{}]*\{\s*\w+\s*=\s*"[^{}]*')


@dataclass
class CsvTable(Table):
    """The text of a CSV file, with its delimiter and header. `origin` names the file in errors."""

    origin: str
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    notes: list[str] = field(default_factory=list)

    def read(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        reader, rows = NumberReader(self, numbers, self.delimiter), list(self.rows())
        values = [reader.read(line, Row(row.cells(), self.delimiter)) for line, row in rows]
        for column, (line, cell) in reader.text.items():
            raise self.error(line, column, why_no_number(cell))
        self.notes += reader.notes()
        columns = {column: [row.cell(column).strip() for _, row in rows] for column in texts}
        table = np.reshape(values, (len(rows), len(numbers)))
        return Cells(self, options, [line for line, _ in rows], table, columns)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yield each row's line number, and the row, which has as many cells as the header."""
        width = len(self.header)
        lines = itertools.islice(enumerate(_lines(self.text), 1), self.header_line, None)
        for line, text in lines:
            if self._is_plain_row(text):
                yield line, Row(text.removesuffix("\n"), self.delimiter)
            elif self._holds_data(cells := self._record(line, text, lines)):
                if len(cells) < width and line == self.text.count("\n") + 1:  # The last line is partial.
                    self.notes.append(f"line {line} is cut short and was passed over")
                else:
                    yield (
                        line,
                        Row(cells if len(cells) == width else self._trimmed(line, cells), self.delimiter),
                    )

    def parse(self, line: int, column: int, parser: Callable[[str], float], cell: str) -> float:
        try:
            return parser(cell)
        except ValueError as error:
            raise self.error(line, column, error) from error

    def _is_plain_row(self, text: str) -> bool:
        """Whether a line is one whole row of data, which its delimiters alone divide into cells."""
        return (
            text[0].isdigit()
            and text[0] != self.header[0][:1]
            and '"' not in text
            and self.delimiter in _DELIMITERS
            and text.count(self.delimiter) == len(self.header) - 1
            and self._has_short_cells(text)
        )

    def _has_short_cells(self, text: str) -> bool:
        """A cell over the limit would hold one of these stretches whole. The csv module then refuses it."""
        half = csv.field_size_limit() // 2
        return all(self.delimiter in text[at : at + half] for at in range(0, len(text) - half, half))

    def _record(self, line: int, text: str, later: Iterator[tuple[int, str]]) -> list[str]:
        """Return the cells that begin on a line. A quoted cell may take some of the later lines."""
        lines = itertools.chain([text], (each for _, each in later))
        try:
            return next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(f"{self.origin}: line {line}: {error}; check its quotation marks") from error

    def _holds_data(self, cells: list[str]) -> bool:
        if not any(map(str.strip, cells)) or _COMMENT.match(cells[0]):
            return False
        # Files joined with cat repeat their header.
        return cells[0].lstrip("\ufeff") != self.header[0] or cells[1:] != self.header[1:]

    def _trimmed(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if len(cells) > width and not any(map(str.strip, cells[width:])):
            return cells[:width]
        advice = "quote values that hold the delimiter" if len(cells) > width else "keep empty cells in place"
        raise InputError(
            f"{self.origin}: line {line}: has {counted(len(cells), 'cell')} where the header on line "
            f"{self.header_line} has {width:,}; {advice}"
        )


def find_table(text: str, origin: str, is_header: HeaderTest) -> CsvTable | None:
    """Return the table under the first line that passes for a header with some delimiter."""
    stated = _SEP.match(text)
    for number, line, below in _candidates(text):
        for delimiter in stated[1] if stated else _DELIMITERS:
            header = _header_cells(line, delimiter)
            if len(header) > 1 and is_header(header, _split(below, delimiter)):
                return CsvTable(origin, text, delimiter, header, number)
    return None


def no_header(text: str, origin: str, wanted: str) -> InputError:
    first = text.lstrip()[:1000].partition("\n")[0]
    return InputError(f"{origin}: begins {quoted(first)}; it needs a header with {wanted}")


def column_key(name: str) -> str:
    """Normalize a column's name for comparison.

    >>> column_key(" Start Time (UTC)"), column_key("@timestamp")
    ('start_time_utc', 'timestamp')
    """
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _lines(text: str) -> Iterator[str]:
    # Unlike StringIO, this makes no second copy of the text.
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _candidates(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield each line that may be the header, with its number and the row below it."""
    filled = ((number, line) for number, line in enumerate(_lines(text), 1) if not _BLANK.match(line))
    opening = list(itertools.islice(filled, MAX_TITLE_LINES + 2))
    uncommented = [(number, line) for number, line in opening if not _COMMENT.match(line)]
    # Comments are tried last, since numpy writes its header as a comment.
    for lines in (uncommented, opening):
        for (number, line), (_, below) in itertools.pairwise([*lines, (0, "")]):
            yield number, line, below


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _header_cells(line: str, delimiter: str) -> list[str]:
    """Split a header, and rejoin unquoted series names that were split at their commas."""
    cells: list[str] = []
    for cell in _split(line, delimiter):
        if delimiter == "," and cells and _OPEN_LABELS.fullmatch(cells[-1], endpos=4096) and "=" in cell:
            cells[-1] += "," + cell
        else:
            cells.append(cell)
    while cells and not cells[-1]:
        cells.pop()
    return cells
