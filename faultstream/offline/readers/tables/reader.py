"""The readers of a lone table of metrics, and `read_table`, which other readers build on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from faultstream.errors import InputError
from faultstream.offline.readers import truth
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.table import Table
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, first_bytes, plain_name, read_opening
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prefixed import is_copied_from_rcaeval, with_service_labels
from faultstream.offline.readers.side_files import SIDE_FILES
from faultstream.offline.readers.tables.columns import Columns
from faultstream.offline.readers.tables.header import looks_like_metrics, open_csv
from faultstream.offline.readers.tables.labels import series_of
from faultstream.offline.readers.tables.pivot import pivot
from faultstream.offline.readers.tables.time_column import is_named_like_time
from faultstream.series import fold_series

_PARQUET, _FEATHER = b"PAR1", (b"ARROW1", b"FEA1")
# These files belong to a recording folder, a run's results or an RCAEval case, so a search skips them.
_NOT_RECORDINGS = (*SIDE_FILES, "scores.csv", "logs.csv", "traces.csv", "simple_data.csv")


class _TableReader(Reader):
    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        dataset = read_table(recording.path, options)
        return with_service_labels(dataset) if is_copied_from_rcaeval(dataset) else dataset


class CsvReader(_TableReader):
    """Reads one CSV file. It accepts any file that the user names, so that an error can say what is wrong."""

    kind = "csv"
    description = "CSV file"
    needs = "a CSV file with a time column"
    suffixes = (".csv",)

    def recognizes(self, file: Path) -> bool:
        if not super().recognizes(file) or plain_name(file) in ("metrics.csv", *_NOT_RECORDINGS):
            return False
        try:
            return looks_like_metrics(read_opening(file))
        except InputError:  # A table that cannot be opened may be a recording; reading it names the cause.
            return True

    def find_named(self, file: Path) -> RecordingRef:
        return RecordingRef(self, file)


class ArrowReader(_TableReader):
    """Reads one Parquet or Feather file. A file that the user names is recognized by its first bytes."""

    kind = "arrow"
    description = "Parquet or Feather file"
    suffixes = (".parquet", ".pq", ".feather", ".arrow")

    def recognizes(self, file: Path) -> bool:
        if not super().recognizes(file) or f"{file.stem.lower()}.csv" in (*_NOT_RECORDINGS, "spans.csv"):
            return False
        from faultstream.offline.readers.cells.arrow_table import columns_in  # pyarrow loads slowly.

        columns = columns_in(file)  # A damaged file may be a recording; reading it names the cause.
        return columns is None or any(
            is_time or is_named_like_time(name) for name, is_time in columns.items()
        )

    def find_named(self, file: Path) -> RecordingRef | None:
        return RecordingRef(self, file) if first_bytes(file).startswith((_PARQUET, *_FEATHER)) else None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        """Spark and pandas write one table as a folder of parts, which they name like a file."""
        is_table = folder.path.suffix.lower() == ".parquet" or folder.find("_success")
        has_parts = is_table and any(folder.path.rglob("*.parquet"))
        return RecordingRef(self, folder.path, owns="tree") if has_parts else None


def read_table(path: Path, options: ReadOptions) -> Dataset:
    """Read a table in any layout, with its rows sorted by time and its counters turned into rates."""
    columns = Columns(_open(path, options), options)
    dataset = pivot(columns, options)
    return replace(
        dataset,
        faults=_marked_faults(columns, dataset),
        columns=columns.uses(dataset.columns),
        notes=tuple(dict.fromkeys(dataset.notes)),
    )


def _open(path: Path, options: ReadOptions) -> Table:
    start = _PARQUET if path.is_dir() else first_bytes(path)
    if start.startswith((_PARQUET, *_FEATHER)):
        from faultstream.offline.readers.cells.arrow_table import ArrowTable  # pyarrow loads slowly.

        return ArrowTable(path, is_parquet=start.startswith(_PARQUET))
    return open_csv(path, options)


def _marked_faults(columns: Columns, dataset: Dataset) -> tuple[Fault, ...]:
    """Turn marked rows into faults. In a long table, a fault whose marks are all one service's targets it."""
    if columns.flags is None:
        return ()
    marked = np.flatnonzero(columns.flags)
    marked = marked[np.argsort(columns.times[marked], kind="stable")]
    at = np.searchsorted(dataset.times, columns.times[marked]).clip(max=len(dataset.times) - 1)
    faults = truth.faults_of(dataset.times, np.isin(np.arange(len(dataset.times)), at), dataset.step_s)
    series = (series_of(labels, ["value"])[0] for labels in columns.labels_of_groups())
    services = np.array([fold_series(name)[1] or "" for name in series])
    if columns.groups is None or len(set(services)) < 2:
        return faults
    hit = np.split(services[columns.groups[marked]], np.flatnonzero(np.diff(at) > 1) + 1)
    return tuple(
        replace(fault, target=str(names[0]) if len(set(names)) == 1 else "")
        for fault, names in zip(faults, hit, strict=False)
    )
