"""Ranks the services suspected of causing an alert or fault, and picks the series that are the evidence."""

import math

import numpy as np
from msgspec import Struct, field

from faultstream.detectors.base import Columns, Floats
from faultstream.events import Evidence
from faultstream.streams.conventions import lower_is_better

MAX_SUSPECTS = 10
_EXPLAINED_SUSPECTS = 3
_SERIES_PER_SUSPECT = 3
_MIN_SHARE = 0.01


class Finding(Struct, frozen=True):
    """A detector's `Assessment` with its defaults filled in. `by_service` is its blame."""

    score: float
    values: Floats
    usual: Floats
    evidence: Floats
    by_service: Floats
    shares: Floats | None = None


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

    def add(self, finding: Finding) -> None:
        width = len(finding.values)
        higher = finding.evidence > widen(self.peak, width)
        self.windows += 1
        self.by_service = widen(self.by_service, len(finding.by_service)) + finding.by_service
        self.total = widen(self.total, width) + finding.evidence
        self.peak = np.where(higher, finding.evidence, widen(self.peak, width))
        self.value = np.where(higher, finding.values, widen(self.value, width))
        self.usual = np.where(higher, finding.usual, widen(self.usual, width))

    def suspects(self, columns: Columns) -> tuple[str, ...]:
        return tuple(columns.services[index] for index in _top_indices(self.by_service, MAX_SUSPECTS))

    def evidence(self, columns: Columns) -> tuple[Evidence, ...]:
        """The series that moved most for each leading suspect, then those that belong to no service."""
        owners = columns.service_index[: len(self.total)]
        return tuple(
            Evidence(
                series=columns.series[column],
                service=columns.services[service] if service >= 0 else None,
                usual=_finite_or_none(self.usual[column]),
                value=_finite_or_none(self.value[column]),
                strength=float(self.total[column] / self.windows),
            )
            for service in (*_top_indices(self.by_service, _EXPLAINED_SUSPECTS), -1)
            for column in _top_indices(np.where(owners == service, self.total, 0), _SERIES_PER_SUSPECT)
        )


def only_improved(finding: Finding, threshold: float, columns: Columns) -> bool:
    """Whether a score would be under its threshold but for series that changed for the better."""
    if finding.shares is None:
        return False
    width = len(finding.shares)
    fallen = np.flatnonzero((finding.values[:width] < finding.usual[:width]) & (finding.shares > _MIN_SHARE))
    better = [column for column in fallen if lower_is_better(columns.series[column])]
    return bool(better and finding.shares.sum() - finding.shares[better].sum() <= threshold)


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
