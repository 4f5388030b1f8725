"""RCAEval's cases: `<service>_<fault>/<n>/data.csv` beside `inject_time.txt`."""

import re
from dataclasses import replace
from pathlib import Path

from faultstream.errors import InputError
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, read_whole
from faultstream.offline.readers.folder import with_side_files
from faultstream.offline.readers.metrics_csv import read_metrics_csv
from faultstream.offline.readers.times import TimeReader
from faultstream.series import format_series

CASE_TABLES = ("data.csv", "simple_metrics.csv", "metrics.csv", "simple_data.csv")
"""In order of preference. The second and third suites have no data.csv."""
INJECT_TIME = "inject_time.txt"

_COLUMN = re.compile(r"([^_{}]+)_([^{}]+)")
_USUAL_COLUMN = re.compile(
    r"[^_{}]+_(cpu|mem|diskio|socket|load|lod|workload|error|err|(latency|lat)([-_]\d\d)?)", re.IGNORECASE
)


def read_case(table: Path) -> Dataset:
    folder = FolderListing(table.parent)
    dataset = _with_services(read_metrics_csv(table))
    if path := folder.find(INJECT_TIME):
        try:
            start = TimeReader().read(read_whole(path).strip().partition("\n")[0])
        except ValueError as error:
            raise InputError(f"{path}: line 1: {error}") from error
        target, kind = _target_and_kind(folder.path) or ("unknown", "unknown")
        fault = Fault(start, max(start, float(dataset.times[-1])), target, kind)
        note = f"the fault was taken to last from {path.name} to the end of the data"
        dataset = replace(dataset, faults=(fault,), notes=(*dataset.notes, note))
    return with_side_files(dataset, folder)


def is_numbered_case(folder: Path) -> bool:
    return folder.resolve().name.isdigit() and _target_and_kind(folder) is not None


def with_services_if_usual(dataset: Dataset) -> Dataset:
    """Find the services in a table that was taken out of its case folder."""
    usual = len(dataset.series) > 1 and all(map(_USUAL_COLUMN.fullmatch, dataset.series))
    return _with_services(dataset) if usual else dataset


def _with_services(dataset: Dataset) -> Dataset:
    series = tuple(map(_series_name, dataset.series))
    if series == dataset.series or len(set(series)) < len(series):
        return dataset
    return replace(dataset, series=series, notes=(*dataset.notes, "columns were read as <service>_<metric>"))


def _series_name(column: str) -> str:
    """Name a column as in PromQL. Kubernetes allows no underscore in a service's name.

    >>> _series_name("ts-auth-service_latency-50"), _series_name("carts_lat_90")
    ('latency_50{service="ts-auth-service"}', 'lat_90{service="carts"}')
    """
    match = _COLUMN.fullmatch(column)
    return format_series(match[2].replace("-", "_"), {"service": match[1]}) if match else column


def _target_and_kind(case: Path) -> tuple[str, str] | None:
    case = case.resolve()
    match = _COLUMN.fullmatch(case.parent.name if case.name.isdigit() else case.name)
    return (match[1], match[2]) if match else None
