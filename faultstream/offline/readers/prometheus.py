"""Reads a saved JSON response of Prometheus' HTTP API, such as a range query's, as a recording to replay."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from faultstream.documents import parse_json
from faultstream.errors import InputError, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import Dataset, Samples, check_shape
from faultstream.offline.readers.files import opening_or_empty, plain_name, read_opening, read_whole
from faultstream.offline.readers.headers import UNNAMED
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.samples import dataset_of, with_series_listed
from faultstream.producers.base import MAX_NAME, NAME_TOO_LONG
from faultstream.series import format_series

_Sample = tuple[Annotated[float, msgspec.Meta(ge=0, lt=1e10)], float | str | None]
_MATRIX = re.compile(r'"resultType"\s*:\s*"matrix"|"values"\s*:\s*\[\s*\[\s*[\d.]+\s*,\s*"')
_ADVICE = "save the answer of /api/v1/query_range"


class _MatrixEntry(msgspec.Struct):
    metric: dict[str, str]
    values: list[_Sample] = []
    value: _Sample | None = None


class PrometheusReader(Reader):
    """Reads a range query's response, or raw scrapes. It tries any JSON file that the user names."""

    kind = "prometheus"
    description = "answer from Prometheus"
    needs = "Prometheus range-query JSON"
    suffixes = (".json",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        return read_prometheus(recording.path, options)

    def recognizes(self, file: Path) -> bool:
        is_ours = plain_name(file) in ("recording.json", "summary.json", "verdict.json")
        return not is_ours and looks_like_matrix(opening_or_empty(file))

    def find_named(self, file: Path) -> RecordingRef | None:
        is_json = super().recognizes(file) or looks_like_json(read_opening(file))
        return RecordingRef(self, file) if is_json else None


def looks_like_json(text: str) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', text) is not None


def looks_like_matrix(text: str) -> bool:
    return looks_like_json(text) and _MATRIX.search(text) is not None


def read_prometheus(path: Path, options: ReadOptions) -> Dataset:
    """Read a matrix, with its series aligned to one step and its counters turned into rates."""
    origin = str(path)
    notes: list[str] = []
    result = _result(parse_json(read_whole(path), origin), origin, notes)
    check_shape(origin, 1, len(result))
    series, empty = _samples_by_series(result, origin)
    dataset = dataset_of(origin, series, options, notes)
    return with_series_listed(dataset, {"no samples, or native histograms only": empty})


def _result(document: Any, origin: str, notes: list[str]) -> list[Any]:
    """Unwrap the list of series. Clients and jq often save it without some of its envelope."""
    if isinstance(document, dict):
        if document.get("status") == "error":
            message = quoted(str(document.get("error")))
            raise InputError(f"{origin}: holds an error from Prometheus: {message}")
        if warnings := document.get("warnings"):
            notes.append(f"Prometheus warned: {quoted(str(warnings))}")
        document = document.get("data", document)
    if isinstance(document, dict):
        if (kind := document.get("resultType", "matrix")) != "matrix":
            raise InputError(f"{origin}: holds a result of type {quoted(str(kind))}, not a matrix; {_ADVICE}")
        document = document.get("result")
    if not isinstance(document, list):
        raise InputError(f"{origin}: is JSON, but not an answer from Prometheus; {_ADVICE}")
    if not document:
        raise InputError(f"{origin}: the result is empty; check the query and its time range")
    return document


def _samples_by_series(result: list[Any], origin: str) -> tuple[dict[str, Samples], tuple[str, ...]]:
    """Return the samples of each series, and the names of the series that have none."""
    # A series appears more than once if the responses for several time ranges were concatenated.
    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for index, entry in enumerate(result):
        try:
            series = msgspec.convert(entry, _MatrixEntry, strict=False)
            labels = dict(series.metric)
            name = format_series(labels.pop("__name__", UNNAMED), labels)
            if len(name) > MAX_NAME:
                raise InputError(f"{origin}: result[{index}]: {NAME_TOO_LONG}; drop the long label")
            if series.value is not None:
                raise ValueError("holds the value of one instant")
            pairs[name] += [(time, _number(time, value)) for time, value in series.values]
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"{origin}: result[{index}]: {error}; {_ADVICE}") from error
    empty = tuple(name for name in pairs if not pairs[name])
    return {name: tuple(np.array(pairs[name]).T) for name in sorted(pairs) if pairs[name]}, empty


def _number(time: float, value: float | str | None) -> float:
    try:
        return np.nan if value is None else float(value)
    except ValueError:
        raise ValueError(f"{quoted(str(value))} at {time} is not a number") from None
