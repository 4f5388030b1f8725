"""What a window says of the series that a check or an abort condition names."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

from msgspec import Struct

from faultstream.series import fold_series, parse_series, selects
from faultstream.streams.conventions import measure_of
from faultstream.streams.intake import Row

Reading = dict[str, float]
"""The values of the series that one selector matches. They keep every label, so each pod is judged."""


class Marks(Struct, frozen=True):
    """What a window's sources said about their values. See `Frame`."""

    at_least: tuple[str, ...] = ()
    """Without the `pending` ones, since a later window has the rest of their story."""
    pending: tuple[str, ...] = ()
    waiting_since: float = math.inf
    ranges_s: dict[str, float] = {}
    reporting: dict[str, tuple[str, ...]] = {}
    """For each optional metric that was answered, the services that have other series in the window."""

    @classmethod
    def of(cls, rows: Sequence[Row], service_label: str | None, optional: Sequence[str] = ()) -> Self:
        """`optional` names the metrics of interest, since finding the services is slow."""
        ranges_s: dict[str, float] = {}
        for metric, range_s in (pair for row in rows for pair in row.ranges_s.items()):
            ranges_s[metric] = max(range_s, ranges_s.get(metric, 0))
        answered = [metric for metric in optional if any(metric in row.optional for row in rows)]
        return cls(
            tuple(name for row in rows for name in row.at_least if name not in row.pending),
            tuple(name for row in rows for name in row.pending),
            min((row.waiting_since for row in rows if row.waiting_since), default=math.inf),
            ranges_s,
            {metric: _reporting(rows, metric, service_label) for metric in answered},
        )


class Selector:
    def __init__(self, text: str, service_label: str | None) -> None:
        self.text = text
        self.metric = parse_series(text)[0]
        self.service = fold_series(text, service_label)[1]
        self._service_label = service_label
        self._matches: dict[str, bool] = {}

    def matches(self, name: str) -> bool:
        if name not in self._matches:
            self._matches[name] = selects(self.text, name, self._service_label)
        return self._matches[name]

    def read(self, rows: Sequence[Row]) -> Reading:
        found = defaultdict(list)
        for name, value in _values(rows):
            if self.matches(name) and not math.isnan(value):
                found[name].append(value)
        return {name: sum(values) / len(values) for name, values in found.items()}

    def absence_is_zero(self, marks: Marks, usual_services: Sequence[str] = ()) -> bool:
        """A service with no errors has no series of errors, but neither has one that is dead."""
        reporting = marks.reporting.get(self.metric, ())
        return bool(reporting) and set([self.service] if self.service else usual_services) <= set(reporting)


def _values(rows: Sequence[Row]) -> Iterator[tuple[str, float]]:
    return (pair for row in rows for pair in zip(row.series, row.values.tolist(), strict=True))


def _reporting(rows: Sequence[Row], metric: str, service_label: str | None) -> tuple[str, ...]:
    services = set()
    for name, value in _values(rows):
        if math.isnan(value):
            if name.partition("{")[0] == metric:  # It exists, and has no value: that is no zero.
                return ()
        elif value or measure_of(name) != "up":
            services.add(fold_series(name, service_label)[1] or "")
    return tuple(sorted(services))
