"""Parses the two forms of k6's output, CSV and JSON lines, into the same points."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from sys import intern

import msgspec
import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import InputError, counted
from faultstream.offline.readers.cells.csv_header import find_table, no_header
from faultstream.offline.readers.cells.csv_table import lines_of
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.dataset import ColumnUse
from faultstream.offline.readers.load.base import left_out, places_of
from faultstream.offline.readers.options import ReadOptions

_COLUMNS = ("metric_name", "timestamp", "metric_value")
_HEADER = re.compile(r"(?i)metric.?name")
_OWN_METRIC = re.compile(r"\b(http_reqs|(http|grpc)_req_duration|vus_max)\b")
_KEYS = r'(?=.*"type" *: *"(Metric|Point)")(?=.*"metric" *: *")(?=.*"data" *: *\{)'
_JSON_LINE = re.compile(rf"(?m)^\s*\{{{_KEYS}")
# `jq -s` puts the lines into an array, and `jq .` spreads each over several.
_REFORMATTED = re.compile(rf'(?s)\s*(\[\s*\{{|\{{(?= *\r?\n))(?=\s*"(type|metric|data)"){_KEYS}')
_ALL_TOGETHER = "all requests are counted together"


@dataclass(frozen=True)
class Points:
    """The samples of all metrics, in the file's order."""

    origin: str
    lines: Sequence[int]
    metrics: Sequence[str]
    stamps: Sequence[str]
    values: Floats
    statuses: Sequence[str]
    """Each point's tag `status`, or "" if it has none."""
    notes: list[str]
    columns: list[ColumnUse]
    unit: str = "line"
    """What `lines` counts."""

    def times(self, rows: Indices, options: ReadOptions) -> Floats:
        try:
            return read_times([self.stamps[row] for row in rows.tolist()], options, self.notes)
        except CellError as error:
            raise self.error(int(rows[error.row]), error) from error

    def error(self, row: int, cause: object) -> InputError:
        return InputError(f"{self.origin}: {self.unit} {self.lines[row]}: {cause}")


def looks_like_points(opening: str) -> bool:
    if _HEADER.search(opening) and (table := find_table(opening, "", _is_header)):
        # Other long tables use these three names too, but have neither k6's last tag nor its metrics.
        return "extratags" in places_of(table.header) or _OWN_METRIC.search(opening) is not None
    return _is_json(opening)


def parse_points(text: str, origin: str, options: ReadOptions) -> Points:
    return _of_json(text, origin) if _is_json(text[: 2**14]) else _of_csv(text, origin, options)


def _is_json(opening: str) -> bool:
    return bool(_REFORMATTED.match(opening) or _JSON_LINE.search(opening))


def _is_header(header: Sequence[str], _: Sequence[str]) -> bool:
    return places_of(_COLUMNS).keys() <= places_of(header).keys()


def _of_csv(text: str, origin: str, options: ReadOptions) -> Points:
    if not (table := find_table(text, origin, _is_header)):
        raise no_header(text, origin, ", ".join(_COLUMNS))
    places = places_of(table.header)
    metric, stamp, value = (places[name] for name in places_of(_COLUMNS))
    tags = [places["status"]] if "status" in places else []
    cells = table.read([value], [metric, stamp, *tags], options)
    others = (name for place, name in enumerate(table.header) if place not in (metric, stamp, value, *tags))
    columns = [
        ColumnUse("time", (table.header[stamp],), "when a request ended"),
        ColumnUse("label", tuple(table.header[place] for place in (metric, *tags))),
        *left_out(others, _ALL_TOGETHER),
    ]
    # pandas saves a column of whole numbers that has gaps as 200.0.
    statuses = (
        [intern(cell.removesuffix(".0")) for cell in cells.texts[tags[0]]]
        if tags
        else [""] * len(cells.lines)
    )
    names, stamps = cells.texts[metric], cells.texts[stamp]
    return Points(origin, cells.lines, names, stamps, cells.values[:, 0], statuses, table.notes, columns)


class _Tags(msgspec.Struct):
    status: str | int | None = None


class _Data(msgspec.Struct):
    time: str | float = ""
    value: float | None = None
    tags: _Tags | None = None


class _Line(msgspec.Struct):
    type: str
    metric: str
    data: _Data


def _json_lines(text: str, origin: str, notes: list[str]) -> Iterator[tuple[int, _Line]]:
    decode, foreign = msgspec.json.Decoder(_Line, strict=False).decode, []
    for number, written in enumerate(lines_of(text), 1):
        if not (content := written.strip("\ufeff \t\r\n")).startswith("{"):
            foreign += [number] * bool(content)  # With `--out json=-`, k6's own messages come in between.
            continue
        try:
            yield number, decode(content)
        except (msgspec.DecodeError, RecursionError) as error:
            if written.endswith("\n"):
                raise InputError(f"{origin}: line {number}: is not a line of k6's output: {error}") from error
            notes.append(f"line {number} is cut short and was passed over")
    if foreign:
        notes.append(f"passed over {counted(len(foreign), 'line')} without JSON, from line {foreign[0]}")


def _json_objects(text: str, origin: str) -> list[_Line]:
    try:
        if text.lstrip().startswith("["):
            return msgspec.json.decode(text, type=list[_Line], strict=False)
        return msgspec.json.Decoder(_Line, strict=False).decode_lines(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{origin}: is not k6's output: {error}; give the file as k6 wrote it") from error


def _of_json(text: str, origin: str) -> Points:
    notes: list[str] = []
    lines, metrics, stamps, values, statuses = [], [], [], [], []
    unit = "object" if _REFORMATTED.match(text[: 2**14]) else "line"
    numbered = (
        _json_lines(text, origin, notes) if unit == "line" else enumerate(_json_objects(text, origin), 1)
    )
    for number, line in numbered:
        if line.type == "Point":
            status = line.data.tags.status if line.data.tags else None
            lines.append(number)
            metrics.append(intern(line.metric))
            stamps.append(str(line.data.time))
            values.append(line.data.value)
            statuses.append("" if status is None else intern(str(status)))
    columns = [
        ColumnUse("time", ("data.time",), "when a request ended"),
        ColumnUse("label", ("metric", "data.tags.status")),
        *left_out(["the other tags"], _ALL_TOGETHER),
    ]
    return Points(origin, lines, metrics, stamps, np.array(values, float), statuses, notes, columns, unit)
