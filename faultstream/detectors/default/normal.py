"""Each series' normal: a level and a spread on a logarithmic scale, which follow slow change."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.detectors.default.load import LoadFactor

MEMORY = 60
"""Roughly how many windows the level remembers. The spread remembers five times as many."""
FLOOR, EXACT_FLOOR, COARSE_FLOOR = 0.03, 0.005, 0.15
"""The least spread, as a share of the level: of a series that moves, of one that has stood at a whole
number, and of one that has stood elsewhere, as a quantile does within a histogram's bucket."""
DOUBT = 6.0
"""How much the variance is widened for resting on few values."""

_KNEE = 0.1  # Of a series' mean size.
_PULL = 3.0  # In spreads: an outlier pulls no harder than a value this far out.
_LOAD_ERROR = 0.15  # Of what the load explains.
_KNOWN_AFTER = 5
_LARGEST = 1e305
_TAIL, _TAIL_Z = 0.95, 1.96


@dataclass
class Normal:
    """Every array holds one value a series. None is changed in place."""

    unit: Floats
    """Below this the scale is linear, so that zero and negative values have a place on it."""
    level: Floats
    variance: Floats
    seen: Floats
    """How many independent values the two rest on. A repeated value counts for little."""
    last: Floats

    @classmethod
    def fit(cls, values: Floats) -> tuple[Self, LoadFactor]:
        known = np.isfinite(values)
        count = known.sum(axis=0)
        shares = np.abs(values).clip(max=_LARGEST) / np.maximum(count, 1)
        unit = _KNEE * shares.sum(axis=0, where=known)
        scaled = _scale(values, unit)
        offsets = scaled - _quantile(scaled, count, 0.5)
        load = LoadFactor.fit(np.nan_to_num(offsets))
        scaled -= [load.part_of(row) for row in offsets]

        level = _quantile(scaled, count, 0.5)
        spread = _quantile(np.abs(scaled - level), count, _TAIL) / _TAIL_Z
        # A slow or repeating series has shown less of its range than its length suggests.
        inertia = _inertia(np.nan_to_num(scaled - level).clip(-_PULL * spread, _PULL * spread))
        seen = np.minimum(count, np.maximum(_KNOWN_AFTER, count * (1 - inertia) / (1 + inertia)))
        last = values[len(values) - 1 - known[::-1].argmax(axis=0), np.arange(len(unit))]
        return cls(unit, level, spread**2, seen, last), load

    def widen(self, width: int) -> None:
        """Make room for series that have appeared, which are learned before they are judged."""
        for field in fields(self):
            values = getattr(self, field.name)
            setattr(self, field.name, np.pad(values, (0, width - len(values))))

    @property
    def usual(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(self.seen > 0, np.sinh(self.level) * self.unit, np.nan)

    @property
    def exact(self) -> NDArray[np.bool_]:
        """Which series have stood at one whole number, such as a count of instances or of errors."""
        exact: NDArray[np.bool_] = (self.variance == 0) & (self.last == np.rint(self.last))
        return exact

    @property
    def spread(self) -> Floats:
        """As wide as a new value should be expected to stray, which is wider the less has been seen."""
        doubt = 1 + DOUBT / np.sqrt(np.maximum(self.seen, 1))
        floor = np.where(self.variance > 0, FLOOR, np.where(self.exact, EXACT_FLOOR, COARSE_FLOOR))
        spread: Floats = np.sqrt(self.variance * doubt + floor**2)
        return spread

    def deviation(self, values: Floats, load: LoadFactor) -> Floats:
        """Return signed spreads from the level; NaN for a value that is missing or cannot be judged yet."""
        offset = _scale(values, self.unit) - self.level
        explained = load.part_of(offset)
        spread = np.sqrt(self.spread**2 + (_LOAD_ERROR * explained) ** 2)
        return np.where(self.seen >= _KNOWN_AFTER, (offset - explained) / spread, np.nan)

    def learn(self, values: Floats, load: LoadFactor, spared: NDArray[np.bool_]) -> None:
        """Move a little towards these values, but not for the `spared` series."""
        taken = np.isfinite(values) & ~spared
        self.unit = np.where(taken & (self.unit == 0), _KNEE * np.abs(values).clip(max=_LARGEST), self.unit)
        offset = _scale(values, self.unit) - self.level
        reach = np.where(self.seen >= _KNOWN_AFTER, _PULL * self.spread, np.inf)
        offset = np.where(taken, offset - load.part_of(offset), 0.0).clip(-reach, reach)

        news = taken & ((values != self.last) | (self.seen < _KNOWN_AFTER))
        self.seen = self.seen + news
        count = np.maximum(self.seen, 1)
        change = (offset**2 - self.variance) / np.minimum(count, 5 * MEMORY)
        self.variance = self.variance + change * (news & (self.seen > 1))
        self.level = self.level + offset / np.minimum(count, MEMORY)
        self.last = np.where(taken, values, self.last)


def _scale(values: Floats, unit: Floats) -> Floats:
    # A series that has only been zero has no unit, and any other value is far from it.
    with np.errstate(over="ignore"):
        units = (values / np.where(unit > 0, unit, 1e-6)).clip(-_LARGEST, _LARGEST)
    return np.where(np.isfinite(values), np.arcsinh(units), np.nan)


def _quantile(values: Floats, count: NDArray[np.intp], share: float) -> Floats:
    """As `np.nanquantile` over the rows, which goes column by column and is far slower. 0 with no value."""
    place = share * np.maximum(count - 1, 0)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    below, above = ordered[np.floor(place).astype(int), columns], ordered[np.ceil(place).astype(int), columns]
    quantile: Floats = np.nan_to_num(below + (above - below) * (place % 1))
    return quantile


def _inertia(offsets: Floats) -> Floats:
    """Return each column's correlation with its own value a row earlier."""
    power = (offsets**2).sum(axis=0)
    carried = (offsets[1:] * offsets[:-1]).sum(axis=0)
    inertia: Floats = np.divide(carried, power, out=np.zeros(len(power)), where=power > 0).clip(0, 0.95)
    return inertia
