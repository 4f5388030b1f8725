"""Reads the Numenta Anomaly Benchmark: data/<group>/<name>.csv, labels/combined_windows.json and results."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from faultstream.documents import parse_json
from faultstream.errors import InputError, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Extent
from faultstream.offline.readers.files import plain_name, read_whole
from faultstream.offline.readers.labelled.headers import columns_with
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables import read_table
from faultstream.offline.readers.truth import faults_of

_WINDOWS = "combined_windows.json"
_PROBATION_PERCENT, _MAX_PROBATION_ROWS = 15, 750


class NabReader(Reader):
    """Reads a data file with its windows, or a detector's results, which repeat the data with a `label`."""

    kind = "nab"
    description = "NAB file"
    suffixes = (".csv",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        file = recording.path
        # NAB compares times as they are written, and some of its files repeat an hour in January.
        options = structs.replace(options, timezone=options.timezone or "UTC")
        dataset = read_table(file, options)
        if _is_result(file):
            dataset = _without_scores(dataset)
        elif not options.truth and (windows := _windows_near(file)):
            dataset = _with_windows(dataset, file, windows, options)
        if rows := min(len(dataset.times) * _PROBATION_PERCENT // 100, _MAX_PROBATION_ROWS):
            note = f"the baseline is NAB's probationary period, the first {rows:,} rows"
            until = float(dataset.times[rows - 1])
            dataset = replace(dataset, baseline_until=until, notes=(*dataset.notes, note))
        return dataset

    def recognizes(self, file: Path) -> bool:
        if not super().recognizes(file):
            return False
        is_data = _windows_near(file) and columns_with(file, "timestamp", "value")
        return bool(is_data) or _is_result(file)

    def find_named(self, file: Path) -> RecordingRef | None:
        if plain_name(file) == _WINDOWS:
            raise InputError(f"{file}: holds NAB's labels; give its data folder, and they are read with it")
        return super().find_named(file)

    def passes_over(self, file: Path, searched: Path) -> bool:
        """Results repeat the data for each detector, so a search that also covers the data skips them."""
        folders = (searched / folder for folder in file.relative_to(searched).parents[:-1])
        results = (folder for folder in folders if folder.name == "results")
        has_data = any(folder.with_name("data").is_dir() and _windows_near(folder) for folder in results)
        return has_data and _is_result(file)


def _windows_near(file: Path) -> Path | None:
    """Find the windows in NAB's own layout, or in a copy that has fewer folders."""
    places = (folder / under / _WINDOWS for folder in file.resolve().parents[:3] for under in ("labels", ""))
    return next(filter(Path.is_file, places), None)


def _is_result(file: Path) -> bool:
    """Whether a file has NAB's scores, or lies where unscored results do: <detector>/<group>/<detector>_*."""
    columns = columns_with(file, "timestamp", "value", "anomaly_score", "label")
    is_in_place = file.name.startswith(f"{file.resolve().parent.parent.name}_")
    return bool(columns) and (is_in_place or any(key.startswith("s_t_") for key in columns))


def _without_scores(dataset: Dataset) -> Dataset:
    """Keep only `value`. The other columns are a detector's output, and some are computed from the label."""
    kept = [index for index, name in enumerate(dataset.series) if name.lower() == "value"]
    if not kept:
        return dataset
    series, values = (dataset.series[kept[0]],), dataset.values[:, kept]
    uses = [use for use in dataset.columns if use.taken_for not in ("value", "counter")]
    scores = tuple(name for name in dataset.series if name not in series)
    uses += [ColumnUse("value", series), ColumnUse("left out", scores, "a NAB detector's results")]
    written = Extent.of([(dataset.times, values)])
    return replace(dataset, series=series, values=values, columns=tuple(uses), written=written)


def _with_windows(dataset: Dataset, file: Path, path: Path, options: ReadOptions) -> Dataset:
    """Add a fault for each window of the file. A window includes the rows at both of its ends."""
    try:
        listed = msgspec.convert(parse_json(read_whole(path), str(path)), dict[str, list[tuple[str, str]]])
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: needs a list of [start, end] for each file: {error}") from error
    keys = [key for key in listed if plain_name(Path(key)) == plain_name(file)]
    keys = [key for key in keys if Path(key).parent.name == file.resolve().parent.name] or keys
    if len(keys) != 1:
        return replace(dataset, notes=(*dataset.notes, f"has no windows, as {path} does not list it"))
    cells = [cell for window in listed[keys[0]] for cell in window]
    try:
        edges = read_times(cells, options, [], groups=np.arange(len(cells)))
    except CellError as error:
        raise InputError(f"{path}: {quoted(keys[0])}: {error}") from error
    times, marked = dataset.times, np.zeros(len(dataset.times), np.bool_)
    notes = [*dataset.notes, f"the faults are its windows in {path}"]
    for start, end, written in zip(edges[::2], edges[1::2], cells[::2], strict=True):
        rows = slice(np.searchsorted(times, start), np.searchsorted(times, end, side="right"))
        marked[rows] = True
        if rows.start >= rows.stop:
            notes.append(f"no row lies in the window that starts at {quoted(written)}")
    truth = ColumnUse("truth", (path.name,), "NAB's windows")
    faults = faults_of(times, marked, dataset.step_s)
    return replace(dataset, faults=faults, notes=tuple(notes), columns=(*dataset.columns, truth))
