"""Parses the two forms of JMeter's log, CSV and XML, into the same samples."""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.parsers import expat

from faultstream.errors import InputError
from faultstream.offline.readers.cells.csv_header import MAX_TITLE_LINES, find_table, no_header
from faultstream.offline.readers.cells.csv_table import CsvTable, lines_of
from faultstream.offline.readers.cells.numbers import SEPARATOR
from faultstream.offline.readers.cells.table import Cells, Table
from faultstream.offline.readers.cells.times import is_time
from faultstream.offline.readers.load.base import places_of
from faultstream.offline.readers.options import ReadOptions

TRANSACTION = "Number of samples in transaction"
"""How the message of a transaction controller's sample begins, in every language."""
NO_URL = "null"

# Every version writes these columns first, unless it is told to leave some out.
_FIRST_COLUMNS = (
    *("timeStamp", "elapsed", "label", "responseCode"),
    *("responseMessage", "threadName", "dataType", "success"),
)
# Since version 5, these follow by default.
_LATER_COLUMNS = (
    *("failureMessage", "bytes", "sentBytes", "grpThreads", "allThreads"),
    *("URL", "Latency", "IdleTime", "Connect"),
)
_ATTRIBUTES = dict(
    zip(
        ("ts", "t", "lb", "rc", "rm", "tn", "dt", "s", "it", "sc", "ec", "hn", "na", "url"),
        (*_FIRST_COLUMNS, "IdleTime", "SampleCount", "ErrorCount", "Hostname", "allThreads", "URL"),
        strict=True,
    )
)
_XML = re.compile(r"\s*(<[?!][^>]*>\s*)*<testResults\b")
_SAMPLE_TAGS = ("httpSample", "sample")
# JMeter writes any byte of a response as a reference, though XML forbids most control characters.
_CONTROL = re.compile(r"&#(x(1?[0-9a-fA-F]|[fF]{3}[eEfF]|[dD][89a-fA-F]\w\w)|[12]?\d|3[01]);")
_DELIMITED = re.compile(r"\s*timeStamp([^\w\s])elapsed\1.*")
_BARE_ROW = re.compile(r'"?\d[^\n]{7,40}?([,;|\t]) *"?\d+"? *\1')


def looks_like_samples(opening: str) -> bool:
    return bool(_XML.match(opening) or _csv_table(opening, ""))


def parse_samples(text: str, origin: str) -> Table:
    """Return the log as a table with the columns of the CSV form."""
    if _XML.match(text):
        return _XmlTable.of(text, origin)
    if table := _csv_table(text, origin):
        return table
    raise no_header(text, origin, "timeStamp, elapsed and success")


def _is_header(header: Sequence[str], _: Sequence[str]) -> bool:
    names = places_of(header).keys()
    marks = names & {"label", "responsecode", "threadname", "success"}
    return {"timestamp", "elapsed"} <= names and len(marks) > 1


def _csv_table(text: str, origin: str) -> CsvTable | None:
    if re.search("(?i)elapsed", text[: 2**14]) and (table := find_table(text, origin, _is_header)):
        return table
    if (found := _DELIMITED.match(text)) and _is_header(header := found[0].strip().split(found[1]), ()):
        return CsvTable(origin, text, found[1], header, found[0].count("\n") + 1)
    return _without_header(text, origin)


def _without_header(text: str, origin: str) -> CsvTable | None:
    """Return the table if the first line with enough cells is a sample in JMeter's default order."""
    start, width = 0, len(_FIRST_COLUMNS)
    for number, line in enumerate(itertools.islice(lines_of(text), MAX_TITLE_LINES)):
        if max(map(line.count, ",;|\t")) < width - 1:
            start += len(line)
            continue
        if not (found := _BARE_ROW.match(line)):
            break
        try:
            row = [
                *map(
                    str.strip,
                    next(csv.reader(lines_of(text, start), delimiter=found[1], skipinitialspace=True)),
                )
            ]
        except csv.Error:
            break
        if len(row) < width or row[6] not in ("text", "bin", "") or row[7].lower() not in ("true", "false"):
            break
        header = [*_FIRST_COLUMNS, *_LATER_COLUMNS]
        if len(row) != len(header) or not (row[13] == NO_URL or "://" in row[13]):
            header[width:] = (f"column {place + 1}" for place in range(width, len(row)))
        note = "it has no header, so its columns were taken to be in JMeter's default order"
        return CsvTable(origin, text, found[1], header, number, notes=[note]) if is_time(row[0]) else None
    return None


@dataclass
class _XmlTable(Table):
    """The samples of an XML log, without the sub-results of any but a transaction."""

    origin: str
    header: list[str]
    notes: list[str]
    lines: list[int]
    columns: list[list[str]]

    @classmethod
    def of(cls, text: str, origin: str) -> "_XmlTable":
        parser, lines = expat.ParserCreate("utf-8"), []
        columns: dict[str, list[str]] = {attribute: [] for attribute in _ATTRIBUTES}
        are_transactions: list[bool] = []
        shared: dict[str, str] = {}

        def enter(tag: str, attributes: dict[str, str]) -> None:
            if tag in _SAMPLE_TAGS:
                if all(are_transactions):
                    lines.append(parser.CurrentLineNumber)
                    attributes["url"] = "http" if tag == "httpSample" else NO_URL
                    for attribute, cells in columns.items():
                        cells.append(shared.setdefault(cell := attributes.get(attribute, ""), cell))
                are_transactions.append(attributes.get("rm", "").startswith(TRANSACTION))

        def leave(tag: str) -> None:
            if tag in _SAMPLE_TAGS:
                are_transactions.pop()

        def refuse_entities(*_: object) -> None:
            raise InputError(f"{origin}: line {parser.CurrentLineNumber}: JMeter declares no entities")

        parser.StartElementHandler, parser.EndElementHandler = enter, leave
        parser.EntityDeclHandler = refuse_entities
        try:
            # The data is not final, since the log of a test that was stopped lacks its closing tag.
            parser.Parse(_CONTROL.sub(" ", text), False)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise InputError(f"{origin}: line {error.lineno}: is not valid XML: {cause}") from error
        kept = {_ATTRIBUTES[name]: cells for name, cells in columns.items() if any(cells)}
        return cls(origin, list(kept), [], lines, list(kept.values()))

    def opening(self, rows: int) -> list[list[str]]:
        return [list(row) for row in zip(*(cells[:rows] for cells in self.columns), strict=True)]

    def scan(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        rows = zip(*(self.columns[column] for column in numbers), strict=True)
        block = "\n".join(SEPARATOR.join(row).replace("\n", " ") for row in rows)
        parsed = self._parse_numbers([block], self.lines, len(numbers), options)
        return Cells(self, options, self.lines, numbers, parsed, {each: self.columns[each] for each in texts})
