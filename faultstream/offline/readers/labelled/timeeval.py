"""Reads TimeEval's and GutenTAG's sets: a test file that ends in `is_anomaly`, and its training file."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from faultstream.errors import InputError, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.clean_baseline import with_clean_baseline
from faultstream.offline.readers.dataset import Dataset, check_shape
from faultstream.offline.readers.files import plain_name, read_whole
from faultstream.offline.readers.labelled.headers import columns_with
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables import read_table

_TEST, _INDEX = "test.csv", "datasets.csv"
_TRAINING = ("train_no_anomaly.csv", "train.csv", "train_anomaly.csv")
"""How the names of training files end, in order of preference."""


class TimeEvalReader(Reader):
    """Reads <name>.test.csv or <name>/test.csv, with the training data in front as the baseline."""

    kind = "timeeval"
    description = "TimeEval set"
    suffixes = (".csv",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        file = recording.path
        dataset = read_table(file, options)
        if training := _renamed(file, _TEST, *_TRAINING) or _listed_training(file):
            dataset = _after_training(dataset, read_table(training, options), training)
        return dataset

    def recognizes(self, file: Path) -> bool:
        return _ending_of(file, _TEST) is not None and bool(columns_with(file, "timestamp", "is_anomaly"))

    def find_named(self, file: Path) -> RecordingRef | None:
        if _is_index(file):
            raise InputError(f"{file}: is TimeEval's list of sets; give its folder, or their test files")
        # The shell pattern `*.csv` also lists the training files, so one is taken to mean its set.
        return super().find_named(_test_beside(file) or file)

    def passes_over(self, file: Path, searched: Path) -> bool:
        if not _ending_of(file, *_TRAINING):
            return _is_index(file)
        test = _test_beside(file)
        return self.recognizes(test) if test else _index_above(file) is not None

    def named_after(self, path: Path) -> Path:
        name = path.name[: plain_name(path).rindex(_TEST)].strip(".")
        return path.with_name(name) if name else path.parent


def _ending_of(file: Path, *endings: str) -> str | None:
    return next((ending for ending in endings if f".{plain_name(file)}".endswith(f".{ending}")), None)


def _renamed(file: Path, old: str, *new: str) -> Path | None:
    """Return the first file beside this one whose name has one of the new endings for the old."""
    stem = file.name[: plain_name(file).rindex(old)]
    files = (file.with_name(stem + ending + packed) for ending in new for packed in ("", ".gz"))
    return next(filter(Path.is_file, files), None)


def _test_beside(file: Path) -> Path | None:
    return _renamed(file, ending, _TEST) if (ending := _ending_of(file, *_TRAINING)) else None


def _is_index(file: Path) -> bool:
    return file.name == _INDEX and bool(columns_with(file, "train_path", "test_path"))


def _index_above(file: Path) -> Path | None:
    return next(filter(_is_index, (folder / _INDEX for folder in file.resolve().parents[:3])), None)


def _listed_training(file: Path) -> Path | None:
    """Return the training file that datasets.csv gives a test file, and prefer one without anomalies."""
    if not (index := _index_above(file)):
        return None
    own = file.resolve().relative_to(index.parent).as_posix()
    try:
        rows = [row for row in csv.DictReader(read_whole(index).splitlines()) if row.get("test_path") == own]
    except csv.Error as error:
        raise InputError(f"{index}: {error}; check its quotation marks") from error
    rows.sort(key=lambda row: row.get("train_is_normal") != "True")
    return next(filter(Path.is_file, (index.parent / (row.get("train_path") or "") for row in rows)), None)


def _after_training(test: Dataset, training: Dataset, file: Path) -> Dataset:
    """Put the training rows in front of the test's, which keep their times, and make them the baseline."""
    places = {name.lower(): place for place, name in enumerate(training.series)}
    if unshared := places.keys() ^ map(str.lower, test.series):
        raise InputError(f"{file}: differs from its test file in the column {quoted(min(unshared))}")
    order, rows = [places[name.lower()] for name in test.series], len(training.times)
    if np.array_equal(test.values[:rows], training.values[:, order], equal_nan=True):
        if rows == len(test.times):
            return replace(test, notes=(*test.notes, f"{file.name} was passed over, as it has the same rows"))
        note = f"the baseline is the first {rows:,} rows, which {file.name} repeats"
        return replace(test, baseline_until=float(test.times[rows - 1]), notes=(*test.notes, note))

    check_shape(str(file), rows + len(test.times), len(order))
    times, note = training.times, f"the baseline is the {rows:,} rows of {file.name}"
    if times[-1] >= test.times[0]:
        times = times - times[-1] + test.times[0] - test.step_s
        note += ", moved in front of the first row"
    if training.faults:
        training = with_clean_baseline(replace(training, baseline_until=float(training.times[-1])))
        note += ", without those that it marks as faulty"
    return replace(
        test,
        times=np.concatenate([times, test.times]),
        values=np.concatenate([training.values[:, order], test.values]),
        baseline_until=float(times[-1]),
        notes=(*test.notes, note),
    )
