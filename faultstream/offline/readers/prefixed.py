"""Reads the service out of names like carts_cpu, which the RCAEval benchmark gives its columns."""

import re
from dataclasses import replace

from faultstream.offline.readers.dataset import Dataset
from faultstream.series import format_series

SERVICE_PREFIXED = re.compile(r"([^_{}]+)_([^{}]+)")
"""Matches names like carts_cpu, as in the RCAEval benchmark. Kubernetes service names have no "_"."""

_RCAEVAL_COLUMN = re.compile(
    r"[^_{}]+_(cpu|mem|diskio|socket|load|lod|workload|error|err|(latency|lat)([-_]\d\d)?)", re.IGNORECASE
)


def is_copied_from_rcaeval(dataset: Dataset) -> bool:
    return len(dataset.series) > 1 and all(map(_RCAEVAL_COLUMN.fullmatch, dataset.series))


def with_service_labels(dataset: Dataset) -> Dataset:
    """Rename series like carts_latency-50 to latency_50{service="carts"}, unless two would then collide."""
    series = tuple(
        format_series(
            match[2].replace("-", "_"), {"node" if match[2][:5] == "node-" else "service": match[1]}
        )
        if (match := SERVICE_PREFIXED.fullmatch(name))
        else name
        for name in dataset.series
    )
    if series == dataset.series or len(set(series)) < len(series):
        return dataset
    return replace(dataset, series=series, notes=(*dataset.notes, "columns were read as <service>_<metric>"))
