"""Reads side files: the optional faults.csv, calls.csv and recording.json next to a recording's metrics."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from faultstream.documents import convert, parse_json, respelled
from faultstream.durations import parse_duration
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.csv_header import find_table, no_header
from faultstream.offline.readers.cells.csv_table import CsvTable
from faultstream.offline.readers.cells.numbers import is_missing
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.clean_baseline import with_clean_baseline
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, read_whole
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.series import Calls, Spellings, mismatch_of, services_of
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import unused_notes
from faultstream.streams.roles import roles_of

SIDE_FILES = ("faults.csv", "calls.csv", "recording.json")

# Maps each column's name to the other names that are accepted for it.
_Columns = Mapping[str, tuple[str, ...]]
_TIME_COLUMNS: _Columns = {"start": ("start_time", "starttime"), "end": ("end_time", "endtime")}
_FAULT_COLUMNS: _Columns = {**_TIME_COLUMNS, "target": ("service",), "kind": ("type", "fault", "fault_type")}
_CALL_COLUMNS: _Columns = {"caller": (), "callee": ()}


class _RecordingFile(ReadOptions, frozen=True, kw_only=True):
    """The keys of recording.json."""

    baseline_until: Any = None
    roles: Any = None


def with_side_files(dataset: Dataset, folder: FolderListing, options: ReadOptions = NO_OPTIONS) -> Dataset:
    """Add what a folder's side files say to a dataset, with notes where they do not fit its metrics."""
    notes = list(dataset.notes)
    if path := folder.find("faults.csv"):
        dataset = _with_listed_faults(dataset, read_faults(path, notes, options))
    calls = parse_calls(read_whole(path), path, notes) if (path := folder.find("calls.csv")) else ()
    metadata = read_metadata(path, notes, options) if (path := folder.find("recording.json")) else {}

    services = services_of(dataset.series)
    spellings = Spellings(services)
    faults = tuple(replace(fault, target=spellings.of(fault.target)) for fault in dataset.faults)
    if unknown := sorted({fault.target for fault in faults if fault.target}.difference(services)):
        notes.append(f"no series belongs to the target {', '.join(map(quoted, unknown))}")
    if outside := sum(fault.end < dataset.times[0] or fault.start > dataset.times[-1] for fault in faults):
        notes.append(f"the metrics do not cover {counted(outside, 'fault')}; check the times and their zone")
    calls = spellings.of_calls(calls)
    if mismatch := mismatch_of(calls, services):
        notes.append(mismatch)
    roles = metadata.get("roles", ())
    notes += (f"recording.json: {note}" for note in unused_notes(Glossary(roles), dataset.series))
    dataset = replace(
        dataset,
        step_s=metadata.get("step_s", dataset.step_s),
        baseline_until=metadata.get("baseline_until", dataset.baseline_until),
        faults=faults,
        calls=calls or dataset.calls,
        roles=(*dataset.roles, *roles),
        notes=tuple(notes),
    )
    return _with_marks_unlearned(dataset)


def _with_listed_faults(dataset: Dataset, faults: tuple[Fault, ...]) -> Dataset:
    """Put the faults of a faults.csv in the place of those that a column marks."""
    columns = tuple(
        replace(use, taken_for="left out", why="faults.csv gives the faults")
        if use.taken_for == "truth"
        else use
        for use in dataset.columns
    )
    return replace(dataset, faults=faults, columns=columns)


def _with_marks_unlearned(dataset: Dataset) -> Dataset:
    is_labelled = any(use.taken_for == "truth" for use in dataset.columns)
    return with_clean_baseline(dataset) if is_labelled else dataset


def without_side_files(dataset: Dataset, file: Path) -> Dataset:
    """Finish a recording that has no side files. Note a faults.csv next to it, which may be meant for it."""
    dataset = _with_marks_unlearned(dataset)
    if not file.with_name("faults.csv").exists():
        return dataset
    note = "the faults.csv beside it was not read, as the folder holds other recordings too"
    return replace(dataset, notes=(*dataset.notes, note))


def with_recorded_options(options: ReadOptions, folder: FolderListing) -> ReadOptions:
    """Take from the folder's recording.json the options that the user did not give."""
    if not (path := folder.find("recording.json")):
        return options
    known = {*ReadOptions.__struct_fields__} - {"step_s", "window_s"}
    said = {key: value for key, value in _document_of(path).items() if key in known}
    recorded = convert(said | msgspec.to_builtins(options), ReadOptions, str(path))
    step_s = options.step_s or read_metadata(path, [], recorded).get("step_s")
    return msgspec.structs.replace(recorded, step_s=step_s)


def looks_like_faults(text: str) -> bool:
    """Whether a table has a start and an end, and either a target or no column that could be a metric."""
    if not (table := _find(text, "", _TIME_COLUMNS)):
        return False
    known = _column_indexes(table.header, _FAULT_COLUMNS)
    return "target" in known or len(known) == len(table.header)


def looks_like_calls(text: str) -> bool:
    return _find(text, "", _CALL_COLUMNS) is not None


def read_faults(path: Path, notes: list[str], options: ReadOptions = NO_OPTIONS) -> tuple[Fault, ...]:
    """Read a table of faults. One without a target gets "", and is left out of the measures of blame."""
    table = _open(read_whole(path), path, _TIME_COLUMNS)
    indexes = _column_indexes(table.header, _FAULT_COLUMNS)
    cells = table.read([], list(indexes.values()), options)
    rows, edges = len(cells.lines), (indexes["start"], indexes["end"])
    starts, ends, targets, kinds = (
        cells.texts[indexes[name]] if name in indexes else [""] * rows for name in _FAULT_COLUMNS
    )
    # Both columns are read as one, so that a date in either settles the order of day and month.
    written = [cell for pair in zip(starts, ends, strict=True) for cell in pair]
    try:
        times = read_times(written, options, table.notes, groups=np.arange(rows).repeat(2))
    except CellError as error:
        raise cells.error(error.row // 2, edges[error.row % 2], error) from error
    faults = set()
    for row, (start, end) in enumerate(times.reshape(rows, 2).tolist()):
        if end < start:
            cause = f"{quoted(ends[row])} is before the start; give the time at which the fault ended"
            raise cells.error(row, indexes["end"], cause)
        faults.add(
            Fault(start, end, "" if is_missing(targets[row]) else targets[row], kinds[row] or "unknown")
        )
    others = [name for column, name in enumerate(table.header) if name and column not in indexes.values()]
    if others and "target" not in indexes:
        table.notes.append(f'has no column "target"; if {quoted(others[0])} names the service, rename it')
    notes += [f"{path.name}: {note}" for note in table.notes]
    return tuple(sorted(faults))


def parse_calls(text: str, path: Path, notes: list[str]) -> Calls:
    table = _open(text, path, _CALL_COLUMNS)
    columns = list(_column_indexes(table.header, _CALL_COLUMNS).values())
    cells = table.read([], columns, NO_OPTIONS)
    for column in columns:
        if "" in cells.texts[column]:
            raise cells.error(cells.texts[column].index(""), column, "is empty; name the service")
    notes += [f"{path.name}: {note}" for note in table.notes]
    callers, callees = (cells.texts[column] for column in columns)
    return tuple(sorted(set(zip(callers, callees, strict=True))))


def read_metadata(path: Path, notes: list[str], options: ReadOptions = NO_OPTIONS) -> dict[str, Any]:
    """Return those of `step_s`, `baseline_until` and `roles` that a recording.json gives."""
    assumed: list[str] = []
    parsers: dict[str, Callable[[str], float]] = {
        "step_s": _parse_step,
        "baseline_until": lambda cell: float(read_times([cell], options, assumed)[0]),
    }
    metadata: dict[str, Any] = {}
    for name, value in _document_of(path).items():
        if name == "roles":
            metadata[name] = roles_of({} if value is None else value, f"{path}: roles")
        elif name not in parsers:
            if name not in ReadOptions.__struct_fields__:
                notes.append(f"{path.name}: the unknown key {quoted(name)} was passed over")
        elif value is not None:
            try:
                metadata[name] = parsers[name](str(value))
            except ValueError as error:
                raise InputError(f"{path}: {name}: {error}") from error
    notes += [f"{path.name}: {note}" for note in assumed]
    return metadata


def _document_of(path: Path) -> dict[str, Any]:
    document = parse_json(read_whole(path), str(path))
    if not isinstance(document, dict):
        raise InputError(f'{path}: is not an object; write it like {{"step_s": 15}}')
    return dict(respelled(document, _RecordingFile, str(path)))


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
