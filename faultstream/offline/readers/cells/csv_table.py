"""Reads the rows of a CSV file whose delimiter and header are known. `csv_header.find_table` finds those."""

import csv
import itertools
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from faultstream.errors import InputError, counted
from faultstream.offline.readers.cells.numbers import SEPARATOR, is_number
from faultstream.offline.readers.cells.table import Cells, Table
from faultstream.offline.readers.cells.times import is_time
from faultstream.offline.readers.options import ReadOptions

TOO_LONG = f"is over the limit of {csv.field_size_limit():,} characters"

_BLOCK_CELLS = 2**15
_FOOTER_LINES = 10
_BLANK = re.compile(r'[\s,;|"]*$')
# A comment begins with #, but is neither a column named "#" nor a spreadsheet's error such as #N/A.
_COMMENT = re.compile(r"\s*(#(?![,;\t]|###|N/A|[A-Z/0]+[!?])|```)")
_TOTAL = re.compile(
    r"(?i)\W*((grand |sub-?)?totals?|sum(me|mary)?|gesamt\w*|average|avg|mean|median|m(in|ax)(imum)?|count"
    r"|st(an)?d\w*|合計|合计|总计|итого)\b"
)
_CLEARLY_TIME = re.compile(r"\d:\d\d|^1\d{9}(\d{3})*\b")


@dataclass
class CsvTable(Table):
    """The text of a CSV file, with its delimiter and header."""

    origin: str
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    """The number of the header's last line, or of the row of units below it."""
    units: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.expects_commas = self.delimiter == ";"  # Spreadsheets use it where the comma is the mark.

    def opening(self, rows: int) -> list[list[str]]:
        return [row.split(SEPARATOR) for _, row in itertools.islice(self.rows([]), rows)]

    def scan(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        width, lines, blocks = len(self.header), array("q"), []
        columns: dict[int, list[str]] = {column: [] for column in texts}
        number_cells, rows = _picker(numbers, width), self.rows(self.notes)
        while block := list(itertools.islice(rows, max(1, _BLOCK_CELLS // width))):
            lines.extend(line for line, _ in block)
            blocks.append("\n".join([number_cells(row).replace("\n", " ") for _, row in block]))
            split = [row.split(SEPARATOR, max(texts) + 1) for _, row in block] if texts else []
            for column, cells in columns.items():
                stripped, shared = [row[column].strip() for row in split], dict[str, str]()
                cells += map(shared.setdefault, stripped, stripped)  # Equal cells share one string.
        parsed = self._parse_numbers(blocks, lines, len(numbers), options)
        return Cells(self, options, lines, numbers, parsed, columns)

    def rows(self, notes: list[str]) -> Iterator[tuple[int, str]]:
        """Yield each row's line number, and as many cells as the header has, joined by `SEPARATOR`."""
        width, totals = len(self.header), list[int]()
        lines = itertools.islice(enumerate(lines_of(self.text), 1), self.header_line, None)
        for line, text in lines:
            if self._is_plain_row(text):
                yield line, text.removesuffix("\n").replace(self.delimiter, SEPARATOR)
            elif not self._holds_data(cells := self._record(line, text, lines)):
                continue
            elif self._is_total(line, cells):
                totals.append(line)
            elif len(cells) < width and line == self._last_line:
                notes.append(f"line {line} is cut short and was passed over")
            else:
                yield line, _joined(cells if len(cells) == width else self._trimmed(line, cells))
        if totals:
            notes.append(
                f"passed over {counted(len(totals), 'row')} of totals or remarks, from line {totals[0]}"
            )

    @cached_property
    def _last_line(self) -> int:
        return self.text.count("\n") + 1

    def _is_plain_row(self, text: str) -> bool:
        """Whether a line is one whole row of data, which its delimiters alone divide into cells."""
        return (
            (text[0].isdigit() or (text[0].isalpha() and self._anchor != 0 and not _TOTAL.match(text)))
            and not text.startswith(self.header[0] or self.delimiter)
            and '"' not in text
            and SEPARATOR not in text
            and text.count(self.delimiter) == len(self.header) - 1
            and (len(text) < csv.field_size_limit() or self._has_short_cells(text))
        )

    def _has_short_cells(self, text: str) -> bool:
        """A cell over the limit would hold one of these stretches whole. The csv module then refuses it."""
        half = csv.field_size_limit() // 2
        return all(self.delimiter in text[at : at + half] for at in range(0, len(text) - half, half))

    def _record(self, line: int, text: str, later: Iterator[tuple[int, str]]) -> list[str]:
        """Return the cells that begin on a line. A quoted cell may take some of the later lines."""
        if self._is_remark(text.split(self.delimiter)):
            return []
        lines = itertools.chain([text], (each for _, each in later))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            return next(reader)
        except csv.Error as error:
            if reader.line_num == 1 and is_too_long(error):
                raise InputError(f"{self.origin}: line {line}: a cell {TOO_LONG}; shorten it") from error
            cause = "a quoted cell is not closed where it should be; check its quotation marks"
            raise InputError(f"{self.origin}: line {line}: {cause}") from error

    def _holds_data(self, cells: list[str]) -> bool:
        if not any(map(str.strip, cells)) or self._is_remark(cells):
            return False
        # Files joined with cat repeat their header.
        return cells[0].lstrip("\ufeff") != self.header[0] or cells[1:] != self.header[1:]

    def _is_total(self, line: int, cells: list[str]) -> bool:
        """Whether a row has no time, and either begins with a word like Total or is a long table's footer."""
        if self._anchor is None or self._has_time(cells):
            return False
        is_footer = line - self.header_line > _FOOTER_LINES > self._last_line - line
        has_word = any(map(str.strip, cells[self._anchor : self._anchor + 1])) or len(cells) < len(
            self.header
        )
        return bool(_TOTAL.match(next(filter(str.strip, cells)))) or (is_footer and has_word)

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a row is a comment. A label in front of the time may begin with #, as a channel's does."""
        return is_comment(self.delimiter.join(cells[:2])) and not self._has_time(cells)

    def _has_time(self, cells: list[str]) -> bool:
        """Whether a row has a time or a number where the first row has."""
        if self._anchor is None or self._anchor >= len(cells):
            return False
        cell = cells[self._anchor].strip(' "\n')
        return cell[:1].isdigit() or is_number(cell) or is_time(cell)

    @cached_property
    def _anchor(self) -> int | None:
        """The column in which the first row has a time, or else its first number."""
        lines = itertools.islice(lines_of(self.text), self.header_line, None)
        row = next(
            (line for line in lines if not (is_blank(line) or is_comment(line) or _TOTAL.match(line))), ""
        )
        first = [cell.strip(' "\n') for cell in row.split(self.delimiter)]
        tests = (is_clearly_time, is_number)
        return next((column for test in tests for column, cell in enumerate(first) if test(cell)), None)

    def _trimmed(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if len(cells) > width and not any(map(str.strip, cells[width:])):
            return cells[:width]
        advice = "quote values that hold the delimiter" if len(cells) > width else "keep empty cells in place"
        raise InputError(
            f"{self.origin}: line {line}: has {counted(len(cells), 'cell')} where the header on line "
            f"{self.header_line} has {width:,}; {advice}"
        )


def is_clearly_time(cell: str) -> bool:
    return _CLEARLY_TIME.search(cell) is not None and is_time(cell)


def is_too_long(error: csv.Error) -> bool:
    return "field limit" in str(error)


def _joined(cells: list[str]) -> str:
    row = SEPARATOR.join(cells)
    if row.count(SEPARATOR) < len(cells):
        return row
    return SEPARATOR.join(cell.replace(SEPARATOR, " ") for cell in cells)


def _picker(columns: Sequence[int], width: int) -> Callable[[str], str]:
    """Return a function that cuts a row down to some columns. Neighbours are not split from each other."""
    if not columns:
        return lambda row: ""
    first, after = columns[0], width - 1 - columns[-1]
    if list(columns) == list(range(first, columns[-1] + 1)):
        return lambda row: row.split(SEPARATOR, first)[-1].rsplit(SEPARATOR, after)[0]
    pick = itemgetter(*columns)
    return lambda row: SEPARATOR.join(pick(row.split(SEPARATOR)))


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    # Unlike StringIO, this makes no second copy of the text.
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def is_blank(line: str) -> bool:
    return _BLANK.match(line) is not None


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None
