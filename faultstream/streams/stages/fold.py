"""Folds a window's rows into one value for each column, merging a service's pods into the service."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Floats, Window
from faultstream.series import fold_series, format_series
from faultstream.streams.stages.intake import Row

_UNSEEN = -1


@dataclass
class _Layout:
    """A cache of the column of each of a source's series, so that names are not parsed for every row."""

    series: tuple[str, ...] = ()
    column: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))


class Fold(Struct, dict=True):
    """Averages over replicas and over the window, and counts replicas in `instances{service=...}`.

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
        placed = [self._place(row) for row in rows]
        folded = np.array([self._fold(row, column) for row, column in zip(rows, placed, strict=True)])
        present = np.isfinite(folded)
        return Window(end, _mean(folded.sum(axis=0, where=present), present.sum(axis=0)), self.columns)

    @cached_property
    def columns(self) -> Columns:
        return Columns(tuple(self.series), tuple(self.services), np.array(self.service_index, np.intp))

    @cached_property
    def _layouts(self) -> dict[str, _Layout]:
        return {}

    def _place(self, row: Row) -> NDArray[np.intp]:
        layout = self._layouts.setdefault(row.source, _Layout())
        if layout.series != row.series:
            known = dict(zip(layout.series, layout.column.tolist(), strict=True))
            layout.column = np.array([known.get(name, _UNSEEN) for name in row.series], np.intp)
            layout.series = row.series
        # A series gets its column with its first value, so a file's later rows shape no earlier score.
        for position in np.flatnonzero((layout.column == _UNSEEN) & np.isfinite(row.values)):
            layout.column[position] = self._column(row.source, row.series[position])
        return layout.column

    def _column(self, source: str, name: str) -> int:
        folded, service = fold_series(name, self.service_label)
        index = -1
        if service is not None:
            if service not in self.services:
                self.services[service] = len(self.services)
                count = format_series("instances", {"service": service})
                self.instances_column.append(self._append(count, self.services[service]))
            index = self.services[service]
            self.services_of_source.setdefault(source, {})[index] = None
        if folded not in self.column_of:
            self.column_of[folded] = self._append(folded, index)
        return self.column_of[folded]

    def _append(self, series: str, service_index: int) -> int:
        self.series.append(series)
        self.service_index.append(service_index)
        vars(self).pop("columns", None)
        return len(self.series) - 1

    def _fold(self, row: Row, column: NDArray[np.intp]) -> Floats:
        present = np.isfinite(row.values)
        column, known = (column, row.values) if present.all() else (column[present], row.values[present])
        replicas = np.bincount(column, minlength=len(self.series)).astype(np.float64)
        values = _mean(np.bincount(column, known, len(self.series)), replicas)
        instances = self.columns.highest_by_service(replicas)
        own = np.fromiter(self.services_of_source.get(row.source, ()), np.intp)
        values[np.array(self.instances_column, np.intp)[own]] = instances[own]
        return values


def _mean(total: NDArray[np.number], count: NDArray[np.number]) -> Floats:
    with np.errstate(invalid="ignore"):  # With nothing to average, 0 / 0 gives the NaN that is wanted.
        mean: Floats = np.divide(total, count)
    return mean
