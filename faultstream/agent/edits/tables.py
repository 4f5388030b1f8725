"""Finds the cells of the Markdown, CSV, HTML and aligned tables in a text, each with its heading."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]+")
_CELLS = {
    delimiter: re.compile(rf'(?:^|(?<=[{delimiter}]))(?: *+"(?:[^"]|"")*+")?[^{delimiter}]*')
    for delimiter in "|\t;,"
}
_ALIGNED = "  "
_CELLS[_ALIGNED] = re.compile(r"\S+(?: \S+)*")
_HEADING = re.compile(r"(?:[^\W\d]|[#%$€£*_(])[^:={}<>\[\]]{0,60}|\d{4}|")
_RULE = re.compile(r"[\s|:+-]+")
_HTML_TABLE = re.compile(r"(?i)<t[hd]\b")
_HTML_CELL = re.compile(r"(?i)<(tr|th|td|/table)\b[^<>]*>((?:[^<]|<(?!/?t(?:r|h|d|able)\b))*+)")
_KEY_HEADINGS = ("", "field", "key", "metric", "property", "attribute", "parameter")

Span = tuple[int, int]


class Cell(NamedTuple):
    start: int
    end: int
    column: str
    is_heading: bool = False
    row: str = ""
    """The text of the row's first cell."""


def find_cells(text: str) -> Iterator[Cell]:
    """Yield the cells in the order in which they are written.

    >>> [(cell.column, cell.start) for cell in find_cells("id,qty\\n7,120") if not cell.is_heading]
    [('id', 7), ('qty', 9)]
    """
    if "<" in text and _HTML_TABLE.search(text):
        tables: Iterable[list[list[Span]]] = _html_tables(text)
    else:
        tables = _delimited_tables(text) if "\n" in text else ()
    for header, *rows in tables:
        names = [_label(text, span) for span in header]
        yield from (Cell(*span, name, True) for span, name in zip(header, names, strict=True))
        is_of_pairs = len(names) == 2 and (names[0].lower() in _KEY_HEADINGS or names[1].lower() == "value")
        for row in rows:
            first = _label(text, row[0])
            for span, name in zip(row, [names[0], first] if is_of_pairs else names, strict=False):
                yield Cell(*span, name or "#", row=first)


def _label(text: str, span: Span) -> str:
    start, end = span
    return re.sub(r"<[^<>]*>", "", text[start : min(end, start + 200)]).strip(' \t\r\n"*`\ufeff')


def _delimited_tables(text: str) -> Iterator[list[list[Span]]]:
    table: list[list[Span]] = []
    delimiter = ""
    for line in _LINE.finditer(text):
        if table and _RULE.fullmatch(line[0]):
            continue
        if table and delimiter in line[0]:
            row = _split(line, delimiter)
            if delimiter == _ALIGNED and len(table) == 1 and len(row) == len(table[0]) + 1:
                table[0].insert(0, (table[0][0][0],) * 2)  # The index of a printed frame has no heading.
            if len(row) == len(table[0]):
                table.append(row)
                continue
        if len(table) > 1:
            yield table
        delimiter = next((each for each in _CELLS if each in line[0]), "")
        header = _split(line, delimiter) if delimiter else []
        table = [header] if _is_header([_label(text, span) for span in header], line[0], delimiter) else []
    if len(table) > 1:
        yield table


def _is_header(names: list[str], line: str, delimiter: str) -> bool:
    if len(names) < 2 and delimiter != "|":
        return False
    if not any(name[:1].isalpha() for name in names) or not all(map(_HEADING.fullmatch, names)):
        return False
    is_sentence = line.rstrip().endswith((".", "!", "?")) or any(re.search(r"\W\d", name) for name in names)
    return delimiter in "|\t" or not is_sentence


def _split(line: re.Match[str], delimiter: str) -> list[Span]:
    offset = line.start()
    spans = [(offset + cell.start(), offset + cell.end()) for cell in _CELLS[delimiter].finditer(line[0])]
    is_framed = delimiter == "|" and line[0].strip().startswith("|") and line[0].strip().endswith("|")
    return spans[1:-1] if is_framed else spans


def _html_tables(text: str) -> Iterator[list[list[Span]]]:
    rows: list[list[re.Match[str]]] = [[]]
    for tag in itertools.chain(_HTML_CELL.finditer(text), [None]):
        if tag and tag[1].lower() in ("th", "td"):
            rows[-1].append(tag)
        elif tag and tag[1].lower() == "tr":
            rows.append([])
        else:
            rows = [row for row in rows if row]
            if rows and all(cell[1].lower() == "th" for cell in rows[0]):
                yield [[cell.span(2) for cell in row] for row in rows]
            rows = [[]]
