"""Reads side files: the optional faults.csv, calls.csv and recording.json next to a recording's metrics."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from faultstream.documents import parse_json
from faultstream.durations import parse_duration
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.csv_table import CsvTable, column_key, find_table, no_header
from faultstream.offline.readers.cells.times import TimeReader
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, read_whole
from faultstream.series import Calls, Spellings, mismatch_of, services_of
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import unused_notes
from faultstream.streams.roles import roles_of

SIDE_FILES = ("faults.csv", "calls.csv", "recording.json")

# Maps each column's name to the other names that are accepted for it.
_Columns = Mapping[str, tuple[str, ...]]
_FAULT_COLUMNS: _Columns = {
    "start": ("start_time", "starttime"),
    "end": ("end_time", "endtime"),
    "target": ("service",),
}
_KIND_COLUMN: _Columns = {"kind": ("type", "fault", "fault_type")}
_CALL_COLUMNS: _Columns = {"caller": (), "callee": ()}


def with_side_files(dataset: Dataset, folder: FolderListing) -> Dataset:
    """Add what a folder's side files say to a dataset, with notes where they do not fit its metrics."""
    notes = list(dataset.notes)
    faults = read_faults(path, notes) if (path := folder.find("faults.csv")) else dataset.faults
    calls = parse_calls(read_whole(path), path, notes) if (path := folder.find("calls.csv")) else ()
    metadata = read_metadata(path, notes) if (path := folder.find("recording.json")) else {}

    services = services_of(dataset.series)
    spellings = Spellings(services)
    faults = tuple(replace(fault, target=spellings.of(fault.target)) for fault in faults)
    if unknown := sorted({fault.target for fault in faults}.difference(services)):
        notes.append(f"no series belongs to the target {', '.join(map(quoted, unknown))}")
    if outside := sum(fault.end < dataset.times[0] or fault.start > dataset.times[-1] for fault in faults):
        notes.append(f"the metrics do not cover {counted(outside, 'fault')}; check the times and their zone")
    calls = spellings.of_calls(calls)
    if mismatch := mismatch_of(calls, services):
        notes.append(mismatch)
    roles = metadata.get("roles", ())
    notes += (f"recording.json: {note}" for note in unused_notes(Glossary(roles), dataset.series))
    return replace(
        dataset,
        step_s=metadata.get("step_s", dataset.step_s),
        baseline_until=metadata.get("baseline_until"),
        faults=faults,
        calls=calls,
        roles=roles,
        notes=tuple(notes),
    )


def note_unread_side_files(dataset: Dataset, file: Path) -> Dataset:
    """Add a note if a faults.csv next to a standalone file was ignored, which the user may not expect."""
    if not file.with_name("faults.csv").exists():
        return dataset
    note = "the faults.csv beside it was not read, as it belongs only to a metrics.csv"
    return replace(dataset, notes=(*dataset.notes, note))


def looks_like_faults(text: str) -> bool:
    return _find(text, "", _FAULT_COLUMNS) is not None


def looks_like_calls(text: str) -> bool:
    return _find(text, "", _CALL_COLUMNS) is not None


def read_faults(path: Path, notes: list[str]) -> tuple[Fault, ...]:
    table = _open(read_whole(path), path, _FAULT_COLUMNS)
    indexes = _column_indexes(table.header, {**_FAULT_COLUMNS, **_KIND_COLUMN})
    clock = TimeReader()
    faults = set()
    for line, cells in _records(table, indexes):
        start, end = (table.parse(line, indexes[name], clock.read, cells[name]) for name in ("start", "end"))
        if end < start:
            cause = f"{quoted(cells['end'])} is before the start; give the time at which the fault ended"
            raise table.error(line, indexes["end"], cause)
        faults.add(Fault(start, end, cells["target"], cells.get("kind") or "unknown"))
    notes += [f"{path.name}: {note}" for note in table.notes + clock.notes()]
    return tuple(sorted(faults))


def parse_calls(text: str, path: Path, notes: list[str]) -> Calls:
    table = _open(text, path, _CALL_COLUMNS)
    records = _records(table, _column_indexes(table.header, _CALL_COLUMNS))
    calls = {(cells["caller"], cells["callee"]) for _, cells in records}
    notes += [f"{path.name}: {note}" for note in table.notes]
    return tuple(sorted(calls))


def read_metadata(path: Path, notes: list[str]) -> dict[str, Any]:
    """Return those of `step_s`, `baseline_until` and `roles` that a recording.json gives."""
    document = parse_json(read_whole(path), str(path))
    if not isinstance(document, dict):
        raise InputError(f'{path}: is not an object; write it like {{"step_s": 15}}')
    clock = TimeReader()
    parsers = {"step_s": _parse_step, "baseline_until": clock.read}
    metadata: dict[str, Any] = {}
    for key, value in document.items():
        if (name := column_key(key)) == "roles":
            metadata[name] = roles_of({} if value is None else value, f"{path}: roles")
        elif name not in parsers:
            notes.append(f"{path.name}: the unknown key {quoted(key)} was passed over")
        elif value is not None:
            try:
                metadata[name] = parsers[name](str(value))
            except ValueError as error:
                raise InputError(f"{path}: {name}: {error}") from error
    notes += [f"{path.name}: {note}" for note in clock.notes()]
    return metadata


def _parse_step(cell: str) -> float:
    with suppress(ValueError):
        if 0 < (step_s := parse_duration(cell)) < math.inf:
            return step_s
    raise ValueError(f"{quoted(cell)} is not a step; write the seconds between rows, like 15")


def _column_indexes(header: Sequence[str], columns: _Columns) -> dict[str, int]:
    keys = [column_key(name) for name in header]
    found = {name: [key for key in (name, *others) if key in keys] for name, others in columns.items()}
    return {name: keys.index(present[0]) for name, present in found.items() if present}


def _find(text: str, origin: str, columns: _Columns) -> CsvTable | None:
    return find_table(text, origin, lambda header, _: len(_column_indexes(header, columns)) == len(columns))


def _open(text: str, path: Path, columns: _Columns) -> CsvTable:
    if not text.strip():
        return CsvTable(str(path), "", ",", list(columns), 1, notes=["is empty"])
    if table := _find(text, str(path), columns):
        return table
    raise no_header(text, str(path), f"the columns {', '.join(columns)}")


def _records(table: CsvTable, indexes: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, row in table.rows():
        cells = {name: row.cell(column).strip() for name, column in indexes.items()}
        for name in ("target", *_CALL_COLUMNS):
            if cells.get(name) == "":
                raise table.error(line, indexes[name], "is empty; name the service")
        yield line, cells
