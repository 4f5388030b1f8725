"""Averages a window's rows by service, into the vector that detectors score."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask, Window
from faultstream.series import metric_of
from faultstream.streams.stages.catalogue import Catalogue
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.layouts import places_in

_NO_COLUMN = -1
_ALIASES_A_SERVICE = 10


@dataclass(frozen=True)
class _Plan:
    """How to fold any row in which the same series have a value."""

    present: bytes
    """The mask of those series."""
    positions: Indices | slice
    columns: Indices
    """Where the values to average are in the row, and the column of each."""
    replicas: Floats
    """How many values each column has, or NaN for none."""
    is_missing: Mask
    has_sums: bool
    count_columns: Indices
    counts: Floats
    absent_errors: Indices
    """The error series that are missing, although their service reports."""


@dataclass
class _Layout:
    """The series of a source's latest row and their columns, so that names are not read for every row."""

    series: tuple[str, ...]
    columns: Indices
    plan: _Plan | None = None

    def changed_to(self, series: tuple[str, ...]) -> "_Layout":
        columns = np.append(self.columns, _NO_COLUMN)  # The place of a new name is the last.
        return _Layout(series, columns[places_in(self.series, series)])

    def has_plan_for(self, present: Mask) -> bool:
        return self.plan is not None and self.plan.present == present.tobytes()


class Fold(Catalogue, dict=True):
    """Averages each series over a window and over a service's replicas. `instances{...}` counts replicas.

    When a source reports but omits a service, that count is zero, which shows a fault. When it omits only
    an error series, there were no errors. When the source itself is silent, all its series are missing.
    """

    def window(self, end: float, rows: list[Row]) -> Window | None:
        """Return None for a window without a single value."""
        if not (plans := self._plans(rows)) or not self.series:
            return None
        folded = [self._replica_means(row, plan) for row, plan in plans]
        self.unreported = reduce(np.logical_and, [plan.is_missing for _, plan in plans])
        ranges_s = {metric: range_s for row, _ in plans for metric, range_s in row.ranges_s.items()}
        return Window(end, folded[0] if len(folded) == 1 else _mean(np.array(folded)), self.columns, ranges_s)

    @cached_property
    def unreported(self) -> Mask:
        """The columns to which no series gave a value in the latest window. It is not stored."""
        return np.empty(0, np.bool_)

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        renumbered = np.full(len(self.series), _NO_COLUMN, np.intp)
        renumbered[kept] = np.arange(len(kept))
        for layout in self._layouts.values():
            has_column = layout.columns >= 0
            layout.columns[has_column], layout.plan = renumbered[layout.columns[has_column]], None
        self._reported.clear()
        super().keep(kept, kept_services)

    def renew_aliases(self) -> None:
        """If services have collected many other names, as their Jobs give them, keep only those in use."""
        if len(self.aliases) > _ALIASES_A_SERVICE * len(self.services):
            self.aliases = {}
            self._layouts.clear()  # The next rows are read afresh.

    @cached_property
    def _layouts(self) -> dict[str, _Layout]:
        return {}

    @cached_property
    def _reported(self) -> dict[str, tuple[Indices, Indices, Indices]]:
        return {}

    def _plans(self, rows: list[Row]) -> list[tuple[Row, _Plan]]:
        """Pair each row that has a value with its plan, which is nearly always that of the row before."""
        read, unplanned = [], []
        for row in rows:
            present = np.isfinite(row.values)
            if np.count_nonzero(present):
                read.append((row, layout := self._layout_of(row), present))
                if not layout.has_plan_for(present):
                    unplanned.append(read[-1])
        if unplanned and self._add_columns(unplanned):
            self._reported.clear()
            for layout in (*self._layouts.values(), *(layout for _, layout, _ in read)):
                layout.plan = None
        plans = []
        for row, layout, present in read:
            if layout.plan is None or (unplanned and not layout.has_plan_for(present)):
                layout.plan = self._plan(row.source, layout.columns, present)
            plans.append((row, layout.plan))
        return plans

    def _layout_of(self, row: Row) -> _Layout:
        layout = self._layouts.get(row.source) or _Layout((), np.empty(0, np.intp))
        if layout.series is not row.series and layout.series != row.series:
            layout = self._layouts[row.source] = layout.changed_to(row.series)
        layout.series = row.series  # The next row is likely to have this very object.
        return layout

    def _add_columns(self, rows: list[tuple[Row, _Layout, Mask]]) -> bool:
        """A series gets a column only once it has a value, so later rows cannot affect earlier scores."""
        names, places = [], []
        for row, layout, present in rows:
            if (new := np.flatnonzero((layout.columns == _NO_COLUMN) & present)).size:
                layout.columns[new] = 0  # The window's other rows need not enter these names again.
                names.append((row.source, [row.series[position] for position in new.tolist()]))
                places.append((layout, new))
        for (layout, new), columns in zip(places, self.enter(names) if names else (), strict=True):
            layout.columns[new] = columns
        return bool(names)

    def _plan(self, source: str, columns: Indices, present: Mask) -> _Plan:
        is_used = present & (columns >= 0)
        positions = slice(None) if is_used.all() else np.flatnonzero(is_used)
        replicas = np.bincount(columns[positions], minlength=len(self.series)).astype(np.float64)
        reports = instances = self._most_by_reporter(replicas)
        if self.indirect:
            direct = replicas.copy()
            direct[list(self.indirect)] = 0
            instances = self._most_by_reporter(direct)
        services, count_columns, errors = self._reported_by(source)
        is_missing = replicas == 0
        return _Plan(
            present=present.tobytes(),
            positions=positions,
            columns=columns[positions],
            replicas=np.where(is_missing, np.nan, replicas),
            is_missing=is_missing,
            has_sums=bool(replicas.max(initial=0) > 1),
            count_columns=count_columns,
            counts=instances[services],
            absent_errors=errors[is_missing[errors] & (reports[self.columns.reporter_index[errors]] > 0)],
        )

    def _reported_by(self, source: str) -> tuple[Indices, Indices, Indices]:
        """Return a source's services, the columns that count their replicas, and its error columns."""
        if source not in self._reported:
            services = np.fromiter(self.services_of_source.get(source, ()), np.intp)
            errors = np.fromiter(self.errors_of_source.get(source, ()), np.intp)
            self._reported[source] = services, np.array(self.instances_column, np.intp)[services], errors
        return self._reported[source]

    def _replica_means(self, row: Row, plan: _Plan) -> Floats:
        values = np.bincount(plan.columns, row.values[plan.positions], len(plan.replicas)) / plan.replicas
        if plan.has_sums:
            values[np.isinf(values)] = np.nan
        values[plan.count_columns] = plan.counts
        if (absent := plan.absent_errors).size:
            if unanswered := self._unanswered(row):
                absent = absent[[metric_of(self.series[column]) not in unanswered for column in absent]]
            values[absent] = 0.0
        return values

    def _most_by_reporter(self, replicas: Floats) -> Floats:
        most = np.zeros(len(self.services) + 1)  # The last slot is for series of no service.
        np.maximum.at(most, self.columns.reporter_index, replicas)
        return most

    def _unanswered(self, row: Row) -> set[str]:
        """The queries that left no trace in a row. They failed, which is not to find no errors."""
        unanswered = self.glossary.queries - {*row.optional, *row.ranges_s}
        return unanswered and unanswered - {metric_of(name) for name in row.series}


@np.errstate(invalid="ignore")  # With nothing to average, 0 / 0 gives the NaN that is wanted.
def _mean(rows: Floats) -> Floats:
    present = np.isfinite(rows)
    mean: Floats = rows.sum(axis=0, where=present) / present.sum(axis=0)
    return mean
