"""Reads a saved JSON response of Prometheus' HTTP API, such as a range query's, as a recording to replay."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.documents import parse_json
from faultstream.durations import format_duration
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import ROUND_STEPS_S, Dataset, Extent, check_shape, convert_counters
from faultstream.offline.readers.files import opening_or_empty, plain_name, read_opening, read_whole
from faultstream.offline.readers.side_files import note_unread_side_files
from faultstream.producers.base import MAX_NAME, NAME_TOO_LONG
from faultstream.series import format_series

_Sample = tuple[Annotated[float, msgspec.Meta(ge=0, lt=1e10)], float | str | None]
_MATRIX = re.compile(r'"resultType"\s*:\s*"matrix"|"values"\s*:\s*\[\s*\[\s*[\d.]+\s*,\s*"')
_ADVICE = "save the answer of /api/v1/query_range"
Milliseconds = NDArray[np.int64]
"""Whole milliseconds, as Prometheus stores times, so that they compare exactly."""

_SAMPLES_FOR_STEP = 4
_STALE_AFTER_STEPS = 3


class _MatrixEntry(msgspec.Struct):
    metric: dict[str, str]
    values: list[_Sample] = []


class PrometheusReader(Reader):
    """Reads a range query's response, or raw scrapes. It tries any JSON file that the user names."""

    kind = "prometheus"
    description = "answer from Prometheus"
    needs = "Prometheus range-query JSON"
    suffixes = (".json",)

    def read(self, recording: RecordingRef, step_s: float | None) -> Dataset:
        return note_unread_side_files(read_prometheus(recording.path), recording.path)

    def recognizes(self, file: Path) -> bool:
        is_ours = plain_name(file) in ("recording.json", "summary.json", "verdict.json")
        return super().recognizes(file) and not is_ours and looks_like_matrix(opening_or_empty(file))

    def find_named(self, file: Path) -> RecordingRef | None:
        is_json = super().recognizes(file) or looks_like_json(read_opening(file))
        return RecordingRef(self, file) if is_json else None


def looks_like_json(text: str) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', text) is not None


def looks_like_matrix(text: str) -> bool:
    return looks_like_json(text) and _MATRIX.search(text) is not None


def read_prometheus(path: Path) -> Dataset:
    """Read a matrix, with its series aligned to one step and its counters turned into rates."""
    origin = str(path)
    notes: list[str] = []
    result = _result(parse_json(read_whole(path), origin), origin, notes)
    check_shape(origin, 1, len(result))
    samples = _samples_by_series(result, origin, notes)
    if all(len(times) < 2 for times, _ in samples.values()):
        raise InputError(f"{origin}: no series has two samples; check the query and its time range")
    grid = AlignedTimes.fit([times for times, _ in samples.values()])
    check_shape(origin, len(grid.times), len(samples))
    if not grid.times:
        raise InputError(f"{origin}: covers less than one step; ask for a longer range")
    step_s = grid.times.step / 1000
    if not grid.native:
        notes.append(f"raw scrapes were put onto a step of {format_duration(step_s)}")

    in_seconds = {name: (times / 1000, values) for name, (times, values) in samples.items()}
    written = Extent.of(in_seconds.values())
    notes += convert_counters(in_seconds)
    table = np.column_stack([grid.resample(times, values) for times, values in samples.values()])
    return Dataset(grid.rows() / 1000, tuple(samples), table, step_s, notes=tuple(notes), written=written)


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


def _samples_by_series(
    result: list[Any], origin: str, notes: list[str]
) -> dict[str, tuple[Milliseconds, Floats]]:
    # A series appears more than once if the responses for several time ranges were concatenated.
    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    empty = 0
    for index, entry in enumerate(result):
        try:
            series = msgspec.convert(entry, _MatrixEntry, strict=False)
            labels = dict(series.metric)
            name = format_series(labels.pop("__name__", "value"), labels)
            if len(name) > MAX_NAME:
                raise InputError(f"{origin}: result[{index}]: {NAME_TOO_LONG}; drop the long label")
            if series.values:
                pairs[name] += [(time, _number(time, value)) for time, value in series.values]
            else:
                empty += 1
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"{origin}: result[{index}]: {error}; {_ADVICE}") from error
    if empty:
        notes.append(f"passed over {counted(empty, 'series')} with no samples, or native histograms only")
    return {name: _sorted_samples(np.array(pairs[name])) for name in sorted(pairs)}


def _number(time: float, value: float | str | None) -> float:
    try:
        return np.nan if value is None else float(value)
    except ValueError:
        raise ValueError(f"{quoted(str(value))} at {time} is not a number") from None


def _sorted_samples(pairs: Floats) -> tuple[Milliseconds, Floats]:
    times, first = np.unique(np.rint(pairs[:, 0] * 1000).astype(np.int64), return_index=True)
    values = pairs[first, 1]
    return times, np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class AlignedTimes:
    """Evenly spaced row times, to which series are resampled without using any later sample."""

    times: range
    native: bool
    """Whether the samples were already on this step, as those of a range query are."""

    @classmethod
    def fit(cls, series: Sequence[Milliseconds]) -> Self:
        """Choose the step from only the first samples, so that truncating the file cannot change the step.

        At least one series must have two samples.
        """
        first, last = min(int(times[0]) for times in series), max(int(times[-1]) for times in series)
        until = min((t[_SAMPLES_FOR_STEP - 1] for t in series if len(t) >= _SAMPLES_FOR_STEP), default=last)
        opening = [times[times <= until] for times in series]
        gap = int(np.quantile(np.concatenate([np.diff(times) for times in opening]), 0.5, method="lower"))
        if not ((np.concatenate(opening) - first) % gap).any():
            return cls(range(first, last + 1, gap), native=True)
        step = round(1000 * min(ROUND_STEPS_S, key=lambda step_s: abs(math.log(1000 * step_s / gap))))
        return cls(range(first + -first % step, last + 1, step), native=False)

    def rows(self) -> Milliseconds:
        return np.arange(self.times.start, self.times.stop, self.times.step, dtype=np.int64)

    def resample(self, times: Milliseconds, values: Floats) -> Floats:
        """Give each row the latest sample at or before it, unless that one has gone stale."""
        rows, step = self.rows(), self.times.step
        # The value of a series scraped less often than the rest must stay valid until its next scrape.
        own_gap = np.concatenate([[0], np.minimum.accumulate(np.diff(times))])
        max_age = np.maximum(_STALE_AFTER_STEPS * step, 1.5 * own_gap)
        if self.native:
            # Prometheus has already dropped stale samples, so a gap in its response is not filled.
            max_age[(times - self.times.start) % step == 0] = 0
        latest = np.searchsorted(times, rows, side="right") - 1
        return np.where((latest >= 0) & (rows - times[latest] <= max_age[latest]), values[latest], np.nan)
