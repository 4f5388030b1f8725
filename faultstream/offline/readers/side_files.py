"""What lies beside a recording's metrics: faults.csv, calls.csv and recording.json."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from faultstream.documents import parse_json
from faultstream.durations import parse_duration
from faultstream.errors import InputError
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.files import read_whole
from faultstream.offline.readers.table import CsvTable, column_key, find_table
from faultstream.offline.readers.times import TimeReader
from faultstream.quoting import quoted
from faultstream.services import Calls

# Each column's own name, and the others it may go by.
_Columns = Mapping[str, tuple[str, ...]]
_FAULT_COLUMNS: _Columns = {
    "start": ("start_time", "starttime"),
    "end": ("end_time", "endtime"),
    "target": ("service",),
}
_KIND_COLUMN: _Columns = {"kind": ("type", "fault", "fault_type")}
_CALL_COLUMNS: _Columns = {"caller": (), "callee": ()}


class RecordingMetadata(NamedTuple):
    """What a recording.json says."""

    step_s: float | None = None
    baseline_until: float | None = None


def looks_like_faults(text: str) -> bool:
    return _find(text, "", _FAULT_COLUMNS) is not None


def looks_like_calls(text: str) -> bool:
    return _find(text, "", _CALL_COLUMNS) is not None


def read_faults(path: Path, notes: list[str]) -> tuple[Fault, ...]:
    table = _open(read_whole(path), path, _FAULT_COLUMNS)
    places = _places(table.header, {**_FAULT_COLUMNS, **_KIND_COLUMN})
    clock = TimeReader()
    faults = set()
    for line, cells in _records(table, places):
        times = []
        for name in ("start", "end"):
            try:
                times.append(clock.read(cells[name]))
            except ValueError as error:
                raise table.error(line, places[name], error) from error
        start, end = times
        if end < start:
            cause = f"{quoted(cells['end'])} is before the start; give the time at which the fault ended"
            raise table.error(line, places["end"], cause)
        faults.add(Fault(start, end, cells["target"], cells.get("kind") or "unknown"))
    notes += [f"{path.name}: {note}" for note in table.notes + clock.notes()]
    return tuple(sorted(faults))


def read_calls(path: Path, notes: list[str]) -> Calls:
    return parse_calls(read_whole(path), path, notes)


def parse_calls(text: str, path: Path, notes: list[str]) -> Calls:
    table = _open(text, path, _CALL_COLUMNS)
    records = _records(table, _places(table.header, _CALL_COLUMNS))
    calls = {(cells["caller"], cells["callee"]) for _, cells in records}
    notes += [f"{path.name}: {note}" for note in table.notes]
    return tuple(sorted(calls))


def read_stated(path: Path, notes: list[str]) -> RecordingMetadata:
    document = parse_json(read_whole(path), str(path))
    if not isinstance(document, dict):
        raise InputError(f'{path}: is not an object; write it like {{"step_s": 15}}')
    clock = TimeReader()
    parsers = {"step_s": _parse_step, "baseline_until": clock.read}
    stated = {}
    for key, value in document.items():
        if (name := column_key(key)) not in parsers:
            notes.append(f"{path.name}: the unknown key {quoted(key)} was passed over")
        elif value is not None:
            try:
                stated[name] = parsers[name](str(value))
            except ValueError as error:
                raise InputError(f"{path}: {name}: {error}") from error
    notes += [f"{path.name}: {note}" for note in clock.notes()]
    return RecordingMetadata(**stated)


def _parse_step(cell: str) -> float:
    with suppress(ValueError):
        if 0 < (step_s := parse_duration(cell)) < math.inf:
            return step_s
    raise ValueError(f"{quoted(cell)} is not a step; write the seconds between rows, like 15")


def _places(header: Sequence[str], columns: _Columns) -> dict[str, int]:
    keys = [column_key(name) for name in header]
    found = {name: [key for key in (name, *others) if key in keys] for name, others in columns.items()}
    return {name: keys.index(present[0]) for name, present in found.items() if present}


def _find(text: str, origin: str, columns: _Columns) -> CsvTable | None:
    return find_table(text, origin, lambda header, _: len(_places(header, columns)) == len(columns))


def _open(text: str, path: Path, columns: _Columns) -> CsvTable:
    if not text.strip():
        return CsvTable(str(path), "", ",", list(columns), 1, notes=["is empty"])
    if table := _find(text, str(path), columns):
        return table
    first = text.lstrip()[:1000].partition("\n")[0]
    raise InputError(
        f"{path}: begins {quoted(first)}; it needs a header with the columns {', '.join(columns)}"
    )


def _records(table: CsvTable, places: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, row in table.rows():
        cells = {name: row[column].strip() for name, column in places.items()}
        for name in ("target", *_CALL_COLUMNS):
            if cells.get(name) == "":
                raise table.error(line, places[name], "is empty; name the service")
        yield line, cells
