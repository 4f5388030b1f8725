"""Groups the sources' rows into time windows, and averages each window into the vector that is scored."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Floats, Window
from faultstream.series import fold_series, format_series
from faultstream.streams.conventions import latency_unit_s
from faultstream.streams.stages.intake import Cursor, Row

# Further empty windows are skipped, so that one wrong timestamp cannot produce millions of them.
MAX_EMPTY_WINDOWS = 10_000
_NO_COLUMN = -1


# The names of these two classes are stored in checkpoints.
class RowWindows(Struct, tag=True):
    """Makes one window for each timestamp that any source reports."""

    def next_end(self, cursors: list[Cursor], watermark: float) -> float | None:
        """The end of the next window, if every source has passed it."""
        end = min(_first_times(cursors), default=math.inf)
        return end if end <= watermark else None

    def take(self, cursors: list[Cursor], end: float) -> list[Row]:
        return [cursor.rows.pop(0) for cursor in cursors if cursor.rows and cursor.rows[0].time == end]


class GridWindows(Struct, tag=True):
    """Makes windows over `end - length_s < time <= end`, where `end` is a multiple of `hop_s`."""

    length_s: float
    hop_s: float
    index: int
    empty: int = 0

    @classmethod
    def starting(cls, start: float, length_s: float, hop_s: float) -> Self:
        return cls(float(length_s), float(hop_s), _index_at(start, hop_s))

    def next_end(self, cursors: list[Cursor], watermark: float) -> float | None:
        index = self.index
        if self.empty >= MAX_EMPTY_WINDOWS:
            if (next_row_time := min(_first_times(cursors), default=None)) is None:
                return None
            index = max(index, _index_at(next_row_time, self.hop_s))
        end = round(index * self.hop_s, 6)
        return end if end <= watermark else None

    def take(self, cursors: list[Cursor], end: float) -> list[Row]:
        start, next_start = round(end - self.length_s, 6), round(end + self.hop_s - self.length_s, 6)
        rows = []
        for cursor in cursors:
            passed = list(takewhile(lambda row: row.time <= end, cursor.rows))
            rows += [row for row in passed if row.time > start]
            del cursor.rows[: sum(row.time <= next_start for row in passed)]
        self.index = round(end / self.hop_s) + 1
        self.empty = 0 if rows else self.empty + 1
        return rows


def _first_times(cursors: list[Cursor]) -> Iterator[float]:
    return (cursor.rows[0].time for cursor in cursors if cursor.rows)


def _index_at(time: float, hop_s: float) -> int:
    index = round(time / hop_s)
    return index if round(index * hop_s, 6) >= time else index + 1


class Fold(Struct, dict=True):
    """Averages each series over a window and over a service's replicas. `instances{...}` counts replicas.

    That count is zero when a source reports but omits the service, which shows a fault. When the
    source itself is silent the count is missing, like the rest of its series.
    """

    service_label: str | None
    series: list[str] = []
    service_index: list[int] = []
    services: dict[str, int] = {}
    column_of: dict[str, int] = {}
    instances_column: list[int] = []
    services_of_source: dict[str, dict[int, None]] = {}

    def window(self, end: float, rows: list[Row]) -> Window | None:
        """Return None for a window without a single value."""
        rows = [row for row in rows if np.isfinite(row.values).any()]
        if not rows:
            return None
        indices = [self._column_indices(row) for row in rows]
        folded = np.array([self._replica_means(row, each) for row, each in zip(rows, indices, strict=True)])
        present = np.isfinite(folded)
        return Window(end, _mean(folded.sum(axis=0, where=present), present.sum(axis=0)), self.columns)

    @cached_property
    def columns(self) -> Columns:
        self._latency_units_s.extend(map(latency_unit_s, self.series[len(self._latency_units_s) :]))
        return Columns(
            tuple(self.series),
            tuple(self.services),
            np.array(self.service_index, np.intp),
            np.array(self._latency_units_s),
        )

    @cached_property
    def _latency_units_s(self) -> list[float]:
        """The units found so far, so that a new series does not make every name be read again."""
        return []

    @cached_property
    def _layouts(self) -> dict[str, tuple[tuple[str, ...], NDArray[np.intp]]]:
        """Each source's latest series and their columns, so that names are not parsed for every row."""
        return {}

    def _column_indices(self, row: Row) -> NDArray[np.intp]:
        series, column = self._layouts.get(row.source) or ((), np.empty(0, np.intp))
        if series != row.series:
            known = dict(zip(series, column.tolist(), strict=True))
            column = np.array([known.get(name, _NO_COLUMN) for name in row.series], np.intp)
            self._layouts[row.source] = row.series, column
        # A series gets a column only once it has a value, so later rows cannot affect earlier scores.
        for position in np.flatnonzero((column == _NO_COLUMN) & np.isfinite(row.values)):
            column[position] = self._ensure_column(row.source, row.series[position])
        return column

    def _ensure_column(self, source: str, name: str) -> int:
        folded, service = fold_series(name, self.service_label)
        index = -1
        if service is not None:
            if service not in self.services:
                self.services[service] = len(self.services)
                count = format_series("instances", {"service": service})
                self.instances_column.append(self._append_column(count, self.services[service]))
            index = self.services[service]
            self.services_of_source.setdefault(source, {})[index] = None
        if folded not in self.column_of:
            self.column_of[folded] = self._append_column(folded, index)
        return self.column_of[folded]

    def _append_column(self, series: str, service_index: int) -> int:
        self.series.append(series)
        self.service_index.append(service_index)
        vars(self).pop("columns", None)
        return len(self.series) - 1

    def _replica_means(self, row: Row, column: NDArray[np.intp]) -> Floats:
        present = np.isfinite(row.values)
        column, known = (column, row.values) if present.all() else (column[present], row.values[present])
        replicas = np.bincount(column, minlength=len(self.series)).astype(np.float64)
        values = _mean(np.bincount(column, known, len(self.series)), replicas)
        instances = self.columns.highest_by_service(replicas)
        source_services = np.fromiter(self.services_of_source.get(row.source, ()), np.intp)
        values[np.array(self.instances_column, np.intp)[source_services]] = instances[source_services]
        return values


def _mean(total: NDArray[np.number], count: NDArray[np.number]) -> Floats:
    with np.errstate(invalid="ignore"):  # With nothing to average, 0 / 0 gives the NaN that is wanted.
        mean: Floats = np.divide(total, count)
    return mean
