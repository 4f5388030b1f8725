"""Extracts from a window's rows the values that a check or an abort condition refers to."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

from msgspec import Struct

from faultstream.series import fold_series, metric_of, parse_series, selects
from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.intake import Row

Reading = dict[str, float]
"""The values of the series that one selector matches, by full name, so that each pod is judged alone."""


class AbsenceContext(Struct, frozen=True):
    """Decides whether a missing series counts as zero, for a metric in `Frame.optional` such as errors."""

    running: tuple[str, ...] = ()
    """The services that the same source shows to be running. "" stands for series with no service."""
    labels: tuple[str, ...] | None = None
    """The label names of the metric's series, if it has any."""


class Marks(Struct, frozen=True):
    """Metadata of a window's values, such as which are only lower bounds. `Frame` documents the fields."""

    at_least: tuple[str, ...] = ()
    """The series that are lower bounds, except the `pending` ones, which a later window will count."""
    pending: tuple[str, ...] = ()
    waiting_since: float = math.inf
    ranges_s: dict[str, float] = {}
    optional: dict[str, AbsenceContext] = {}
    """The context of each optional metric whose query was answered."""

    @classmethod
    def of(cls, rows: Sequence[Row], service_label: str | None, optional: Sequence[str] = ()) -> Self:
        """Merge the rows' metadata. Only the metrics in `optional` get a context, which is slow to build."""
        if not any(
            row.at_least or row.pending or row.waiting_since or row.ranges_s or row.optional for row in rows
        ):
            return cls()
        ranges_s: dict[str, float] = {}
        for metric, range_s in (pair for row in rows for pair in row.ranges_s.items()):
            ranges_s[metric] = max(range_s, ranges_s.get(metric, 0))
        answered = {metric: row for metric in optional for row in rows if metric in row.optional}
        return cls(
            tuple(name for row in rows for name in row.at_least if name not in row.pending),
            tuple(name for row in rows for name in row.pending),
            min((row.waiting_since for row in rows if row.waiting_since), default=math.inf),
            ranges_s,
            {metric: _absence_context(row, metric, service_label) for metric, row in answered.items()},
        )


class Selector:
    """Matches series by a metric name and labels, as in `latency{service="carts"}`."""

    def __init__(self, text: str, service_label: str | None) -> None:
        self.text = text
        self.metric, self._labels = parse_series(text)
        self.service = fold_series(text, service_label)[1]
        self._selects = lru_cache(maxsize=2**16)(lambda name: selects(text, name, service_label))
        self._positions: dict[str, tuple[tuple[str, ...], list[int]]] = {}

    def matches(self, name: str) -> bool:
        return metric_of(name) == self.metric and self._selects(name)

    def read(self, rows: Sequence[Row]) -> Reading:
        found = defaultdict(list)
        for row in rows:
            positions = self._positions_in(row)
            for position, value in zip(positions, row.values[positions].tolist(), strict=True):
                if not math.isnan(value):
                    found[row.series[position]].append(value)
        return {name: sum(values) / len(values) for name, values in found.items()}

    def _positions_in(self, row: Row) -> list[int]:
        """Find the matching series. A source's names seldom change, so its last ones are remembered."""
        series, positions = self._positions.get(row.source, ((), []))
        if series is not row.series and series != row.series:
            positions = [position for position, name in enumerate(row.series) if self.matches(name)]
        self._positions[row.source] = row.series, positions
        return positions

    def running_services(self, marks: Marks) -> tuple[str, ...]:
        return marks.optional.get(self.metric, AbsenceContext()).running

    def absence_is_zero(self, marks: Marks, usual_services: Sequence[str] = ()) -> bool:
        """Whether a missing series means zero. Its service must be running, as a dead one has none either."""
        running = self.running_services(marks)
        needed = [self.service] if self.service else usual_services
        return bool(running) and set(needed) <= set(running) and not self.is_misspelt(marks)

    def is_misspelt(self, marks: Marks) -> bool:
        """Whether an optional metric has series, and they lack a label that this selector asks for."""
        labels = marks.optional.get(self.metric, AbsenceContext()).labels
        return labels is not None and not self._labels.keys() <= set(labels)


def _absence_context(row: Row, metric: str, service_label: str | None) -> AbsenceContext:
    """Find the running services in the row of the optional metric's own source. No other source counts."""
    services, labels = set(), None
    is_up: dict[str, bool] = {}
    for name, value in zip(row.series, row.values.tolist(), strict=True):
        folded, service = fold_series(name, service_label)
        if metric_of(name) == metric:
            if math.isnan(value):  # A series that exists without a value is unknown, not zero.
                return AbsenceContext()
            keys = parse_series(name)[1].keys() | parse_series(folded)[1].keys()
            labels = keys | (labels or set())
        if not math.isnan(value):
            services.add(service or "")
            if measure_of(name) == "up":
                is_up[service or ""] = bool(value) or is_up.get(service or "", False)
    running = sorted(service for service in services if is_up.get(service, True))
    return AbsenceContext(tuple(running), None if labels is None else tuple(sorted(labels)))
