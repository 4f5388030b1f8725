"""Reads cases of the RCAEval root-cause benchmark: a folder with metrics and an inject_time.txt."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from faultstream.documents import parse_json
from faultstream.errors import InputError, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Fault, Samples
from faultstream.offline.readers.files import FolderListing, plain_name, read_whole
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prefixed import with_service_labels
from faultstream.offline.readers.samples import dataset_of, with_series_listed
from faultstream.offline.readers.side_files import SIDE_FILES, with_side_files
from faultstream.offline.readers.tables import read_table
from faultstream.series import Spellings, services_of

_COMMON_NAMES = ("metrics.parquet", "metrics.json", "metrics.csv")
# The names of a case's metrics, in order of preference. Beside a simple_ file, a CSV file is the raw export.
_TABLES = ("simple_data.csv", "simple_metrics.csv", "data.csv", *_COMMON_NAMES)
_INJECT_TIME = "inject_time.txt"
_DEMO = "multi-source-data"
_LOGS_AND_TRACES = re.compile(r"(logs|traces|logts|tracets_err|tracets_lat)\.(csv|parquet)")
_CASE = re.compile(r"(?i)(?P<suite>re\d-?(?:ob|ss|tt)_)?(?P<service>[^_]+)_(?P<kind>.+?)(?:_\d+)?")
_KINDS = re.compile(r"(?i)cpu|mem|disk|delay|loss|socket|f\d")


class RcaEvalReader(Reader):
    """Reads a case, whose fault has its start in inject_time.txt and its target in the folder's name."""

    kind = "rcaeval"
    description = "RCAEval case"

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        assert recording.table
        folder, table = FolderListing(recording.path), recording.table
        read = _read_json if plain_name(table).endswith(".json") else read_table
        dataset = _with_other_files(with_service_labels(read(table, options)), table, folder)
        if (path := folder.find(_INJECT_TIME)) and not folder.find("faults.csv"):
            dataset = _with_fault(dataset, path, options)
        return with_side_files(dataset, folder, options)

    def passes_over(self, file: Path, searched: Path) -> bool:
        """The Parquet copy has an index of its cases beside their folders."""
        return file.name == "cases.parquet" and any(file.parent.glob("re[0-9]*_*"))

    def find_named(self, file: Path) -> RecordingRef | None:
        name = plain_name(file)
        if name in _TABLES:
            return self._case(FolderListing(file.parent), file)
        is_part = name in (*SIDE_FILES, _INJECT_TIME) or _LOGS_AND_TRACES.fullmatch(name)
        found = is_part and self.find_in_folder(FolderListing(file.parent))
        if name == _INJECT_TIME and not found:
            raise InputError(f"{file}: describes a recording, but no data.csv or metrics.csv lies beside it")
        return found or None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        return self._case(folder, table) if (table := folder.find(*_TABLES)) else None

    def named_after(self, path: Path) -> Path:
        return path.parent.parent / f"{path.parent.name}-{path.name}" if _is_repetition(path) else path

    def _case(self, folder: FolderListing, table: Path) -> RecordingRef | None:
        path = folder.path.resolve()
        named = _name_of(path)
        # Without inject_time.txt or a suite's name, a file called metrics marks an ordinary recording.
        is_plain = folder.find(*_COMMON_NAMES) and not plain_name(table).startswith("simple_")
        is_named = named and (named["suite"] or (_is_repetition(path) and not is_plain))
        is_case = folder.find(_INJECT_TIME) or is_named
        return RecordingRef(self, folder.path, table, owns="files") if is_case else None


def _is_repetition(case: Path) -> bool:
    """Whether a case's folder is one of several under the folder that names the fault."""
    if case.name != _DEMO:
        return case.name.isdigit()
    return (named := _CASE.fullmatch(case.parent.name)) is not None and bool(_KINDS.fullmatch(named["kind"]))


def _name_of(case: Path) -> re.Match[str] | None:
    return _CASE.fullmatch(case.parent.name if _is_repetition(case) else case.name)


def _read_json(path: Path, options: ReadOptions) -> Dataset:
    """Read a metrics.json, which has a list of [time, value] for each series."""
    document = parse_json(read_whole(path), str(path))
    wanted = 'write it like {"carts_cpu": [[1700000000, 0.5], [1700000001, 0.6]]}'
    if not isinstance(document, dict):
        raise InputError(f"{path}: is not an object; {wanted}")
    series: dict[str, Samples] = {}
    for name, pairs in document.items():
        if not pairs or name in ("time", "time.1"):
            continue
        try:
            times, values = np.array(pairs, np.float64).reshape(len(pairs), 2).T
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"{path}: {quoted(name)} is not a list of samples; {wanted}") from error
        if (np.abs(times) >= 1e10).any():
            raise InputError(f"{path}: {quoted(name)} has a time that is not in Unix seconds; {wanted}")
        if (timed := ~np.isnan(times)).any():
            series[name] = times[timed], values[timed]
    dataset = dataset_of(str(path), series, options, [])
    return with_series_listed(dataset, {"no samples": [name for name in document if name not in series]})


def _with_other_files(dataset: Dataset, table: Path, folder: FolderListing) -> Dataset:
    """Say which of a case's files were not read."""
    notes, uses = list(dataset.notes), list(dataset.columns)
    if others := tuple(file.name for file in folder.files if plain_name(file) in _TABLES and file != table):
        is_simple = plain_name(table).startswith("simple_")
        why = ", as it has the metrics by which RCAEval names root causes" if is_simple else ""
        notes.append(f"{table.name} was read, and not {' or '.join(others)}{why}")
    if unread := tuple(file.name for file in folder.files if _LOGS_AND_TRACES.fullmatch(plain_name(file))):
        uses.append(ColumnUse("left out", unread, "logs, traces and the series made from them are not read"))
    if (case := folder.path.resolve()).name == _DEMO and case.with_name("1").is_dir():
        notes.append("this is RCAEval's demo, a copy of case 1 that the benchmark does not count")
    return replace(dataset, notes=tuple(notes), columns=tuple(uses))


def _with_fault(dataset: Dataset, path: Path, options: ReadOptions) -> Dataset:
    notes = list(dataset.notes)
    start, end = _injected_at(path, dataset, options, notes), float(dataset.times[-1])
    notes.append(f"the fault was taken to last from {path.name} to the end of the data")
    named, services = _name_of(path.parent.resolve()), services_of(dataset.series)
    if named and (_KINDS.fullmatch(named["kind"]) or Spellings(services).of(named["service"]) in services):
        target, kind = named["service"], named["kind"]
    else:
        target, kind = "", "unknown"
        notes.append("the fault has no target, as the folder is not named like carts_cpu; add a faults.csv")
    return replace(dataset, faults=(Fault(start, max(start, end), target, kind),), notes=tuple(notes))


def _injected_at(path: Path, dataset: Dataset, options: ReadOptions, notes: list[str]) -> float:
    """Read the first line. One case was published with 16933142 for 1693314223, the middle of its rows."""
    cell = read_whole(path).strip().partition("\n")[0].strip()
    try:
        [start] = read_times([cell], options, [])
        problem = f"{quoted(cell)} is before the first row, at {dataset.times[0]:.0f}"
    except CellError as error:
        start, problem = -np.inf, str(error)
    if start >= dataset.times[0]:
        return float(start)
    middle = f"{(dataset.times[0] + dataset.times[-1]) // 2:.0f}"
    if not cell.isdigit() or len(cell) >= len(middle):
        raise InputError(f"{path}: line 1: {problem}")
    lacks = f"{quoted(cell)} has {len(cell)} digits where the rows' times have {len(middle)}"
    # The digits that are left must narrow the time down, or any middle would agree with them.
    if middle.startswith(cell) and 4 * 10 ** (len(middle) - len(cell)) <= np.ptp(dataset.times):
        why = "the middle of the data, which begins with those digits and is where RCAEval injects"
        notes.append(f"{path.name}: {lacks}; the fault was put at {middle}, {why}")
        return float(middle)
    raise InputError(f"{path}: line 1: {lacks}; write the whole Unix time, or add a faults.csv")
