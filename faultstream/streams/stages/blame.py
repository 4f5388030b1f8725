"""Ranks the services suspected of causing an alert or fault, and picks the series that are the evidence."""

import math

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Condition, Floats, Indices, Mask, narrowed
from faultstream.events import Evidence

MAX_SUSPECTS = MAX_SERIES = 10
_EXPLAINED_SUSPECTS = 3
_SERIES_PER_SUSPECT = 3
_LEAD = 1.25  # A suspect stands out with this many times the blame of the next.
_REASON_SHARE = 0.08  # It also needs this share of the strongest evidence, or it merely has the most noise.
_KEPT_SHARE = 0.75
_NOTABLE_SHARE = 0.05  # A series is evidence if it has this share of the strongest one's.


class Finding(Struct, frozen=True):
    """A detector's `Assessment` with its defaults filled in. `by_service` is its blame."""

    score: float
    values: Floats
    usual: Floats
    evidence: Floats
    by_service: Floats
    shares: Floats | None = None
    conditions: NDArray[np.int8] = field(default_factory=lambda: np.empty(0, np.int8))
    unread_symptoms: tuple[int, ...] = ()
    """The columns of the symptoms that could not be read in the window."""

    def at_least(self, condition: Condition) -> Mask:
        return self._conditions >= int(condition)  # numpy is slow to convert an enum.

    def exactly(self, condition: Condition) -> Mask:
        mask: Mask = self._conditions == int(condition)
        return mask

    @property
    def _conditions(self) -> NDArray[np.int8]:
        missing = len(self.values) - len(self.conditions)
        return np.pad(self.conditions, (0, missing)) if missing else self.conditions

    def evidence_for(self, chosen: Mask, columns: Columns) -> tuple[Evidence, ...]:
        """These series as they are in this window, the furthest out first."""
        return tuple(
            describe(column, self.usual[column], self.values[column], self.evidence[column], columns)
            for column in _top_indices(np.where(chosen, self.evidence + 1e-9, 0.0), MAX_SERIES)
        )


def no_columns() -> Floats:
    return np.empty(0)


class Blame(Struct):
    """Accumulates the findings of many windows, and keeps each series' value from its most abnormal one."""

    windows: int = 0
    by_service: Floats = field(default_factory=no_columns)
    total: Floats = field(default_factory=no_columns)
    peak: Floats = field(default_factory=no_columns)
    value: Floats = field(default_factory=no_columns)
    usual: Floats = field(default_factory=no_columns)
    harm: Floats = field(default_factory=no_columns)
    """Like `total`, over the windows in which a series was harmful."""

    def add(self, finding: Finding) -> None:
        width = len(finding.values)
        higher = finding.evidence > widen(self.peak, width)
        self.windows += 1
        self.by_service = widen(self.by_service, len(finding.by_service)) + finding.by_service
        self.total = widen(self.total, width) + finding.evidence
        self.harm = widen(self.harm, width) + finding.evidence * finding.at_least(Condition.HARMFUL)
        if len(self.peak) < width or has_any(higher):
            self.peak = np.where(higher, finding.evidence, widen(self.peak, width))
            self.value = np.where(higher, finding.values, widen(self.value, width))
            self.usual = np.where(higher, finding.usual, widen(self.usual, width))

    def needs(self, columns: Columns) -> Mask:
        """Return the columns that its evidence may name, and the counts of its suspects' replicas."""
        total, harm = widen(self.total, len(columns.series)), widen(self.harm, len(columns.series))
        is_suspect = np.isin(columns.service_index, _top_indices(self.by_service, MAX_SUSPECTS))
        is_notable = (total > 0) & (total >= _NOTABLE_SHARE * total.max(initial=0.0))
        needed: Mask = is_notable | (harm > 0) | (is_suspect & columns.roles.counts_replicas)
        return needed

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        self.by_service = narrowed(self.by_service, kept_services)
        self.total, self.peak, self.value, self.usual, self.harm = (
            narrowed(each, kept) for each in (self.total, self.peak, self.value, self.usual, self.harm)
        )

    def suspects(self, columns: Columns) -> tuple[str, ...]:
        return tuple(columns.services[index] for index in _top_indices(self.by_service, MAX_SUSPECTS))

    @property
    def stands_out(self) -> bool:
        second, first = np.sort(np.append(self.by_service, [0.0, 0.0]))[-2:]
        return bool(first > max(_LEAD * second, _REASON_SHARE * self.total.max(initial=0.0)))

    def worst_symptom(self, columns: Columns) -> list[int]:
        """The series that did most harm, if any did. Traffic that collapsed is an effect of the others."""
        return _top_indices(self.harm * ~columns.roles.traffic[: len(self.harm)], 1) or _top_indices(
            self.harm, 1
        )

    def still_out(self, finding: Finding, columns: Columns) -> tuple[Evidence, ...]:
        """The leading series, if it has kept most of its widest move."""
        for column in self.worst_symptom(columns) or _top_indices(self.total, 1):
            usual, widest, now = map(float, (self.usual[column], self.value[column], finding.values[column]))
            if (now - usual) / (widest - usual or math.inf) > _KEPT_SHARE:
                return (describe(column, usual, now, self.total[column] / self.windows, columns),)
        return ()

    def evidence(self, columns: Columns) -> tuple[Evidence, ...]:
        """The worst symptom, the series that moved most for each leading suspect, and those of no service."""
        owners = columns.service_index[: len(self.total)]
        is_notable = self.total >= _NOTABLE_SHARE * self.total.max(initial=0.0)
        notable = self.total * (is_notable & ~np.isclose(self.value, self.usual, rtol=1e-3, atol=0))
        chosen = self.worst_symptom(columns) + [
            column
            for service in (*_top_indices(self.by_service, _EXPLAINED_SUSPECTS), -1)
            for column in _top_indices(np.where(owners == service, notable, 0), _SERIES_PER_SUSPECT)
        ]
        return tuple(
            describe(
                column, self.usual[column], self.value[column], self.total[column] / self.windows, columns
            )
            for column in dict.fromkeys(chosen)
        )


def describe(column: int, usual: float, value: float, strength: float, columns: Columns) -> Evidence:
    service, roles = columns.service_index[column], columns.roles
    return Evidence(
        series=columns.series[column],
        service=columns.services[service] if service >= 0 else None,
        usual=_finite_or_none(usual),
        value=_finite_or_none(value),
        strength=float(strength),
        role="symptom" if roles.symptom[column] else "traffic" if roles.traffic[column] else "resource",
    )


def has_any(values: Floats | Mask) -> bool:
    """As `values.any()`, in a quarter of the time for a small run, which asks this many times a window."""
    return bool(np.count_nonzero(values))


def widen(values: Floats, width: int, fill: float = 0.0) -> Floats:
    """Pad an array for the columns that have appeared since it was made."""
    if len(values) == width:
        return values
    return np.concatenate([values, np.full(width - len(values), fill)])


def _top_indices(strength: Floats, count: int) -> list[int]:
    candidates = np.flatnonzero(strength > 0)
    return [int(index) for index in candidates[np.argsort(-strength[candidates], kind="stable")[:count]]]


def _finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
