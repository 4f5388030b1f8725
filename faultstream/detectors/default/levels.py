"""The default detector's model of normal: each series' level and spread (log scale), and response to load."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats, Mask
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.scales import quantile

_POWER_ITERATIONS = 8
_LARGEST = 1e305
_TAIL, _TAIL_Z = 0.95, 1.96  # In normal data, 95% of values lie within 1.96 standard deviations.


@dataclass(frozen=True)
class LoadFactor:
    """A linear model of how series move with the load, which is inferred from their common movement."""

    followers: NDArray[np.intp]
    slopes: Floats
    """How far each follower (a series that correlates with the load) moves per unit of load."""
    limit: float
    """The inferred load is clipped to plus or minus this value."""
    tuning: DefaultTuning

    @classmethod
    def fit(cls, offsets: Floats, tuning: DefaultTuning) -> Self:
        """Take the first principal component of these distances from the level, which hold no NaN."""
        offsets = offsets - offsets.mean(axis=0)
        length = np.linalg.norm(offsets, axis=0)
        moving = np.flatnonzero(length > 1e-9)
        normalised = offsets[:, moving] / length[moving]
        load = normalised.sum(axis=1)
        for _ in range(_POWER_ITERATIONS):
            load = normalised @ (load @ normalised)
            load /= np.linalg.norm(load) or 1.0
        correlation = load @ normalised
        following = np.abs(correlation) >= tuning.min_load_correlation
        following &= following.sum() >= max(tuning.min_followers, tuning.min_follower_share * len(moving))
        slopes = (correlation * length[moving])[following]
        return cls(moving[following], slopes, tuning.max_load_swing * float(np.abs(load).max()), tuning)

    def explained(self, offsets: Floats) -> Floats:
        """Return the part of each offset that load explains. A median keeps faulty series from skewing it."""
        part = np.zeros(len(offsets))
        readings = offsets[self.followers] / self.slopes
        if (readings := readings[np.isfinite(readings)]).size >= self.tuning.min_followers:
            part[self.followers] = self.slopes * np.median(readings).clip(-self.limit, self.limit)
        return part


@dataclass
class Levels:
    """Each series' level and spread, which follow slow change. Its arrays are replaced, not changed."""

    unit: Floats
    """Below this magnitude the scale is linear, so that it can represent zero and negative values."""
    level: Floats
    variance: Floats
    seen: Floats
    """How many independent values the level and variance rest on. A repeated value counts for little."""
    last: Floats
    tuning: DefaultTuning

    @classmethod
    def fit(cls, values: Floats, tuning: DefaultTuning) -> tuple[Self, LoadFactor]:
        known = np.isfinite(values)
        count = known.sum(axis=0)
        shares = np.abs(values).clip(max=_LARGEST) / np.maximum(count, 1)
        unit = tuning.linear_below * shares.sum(axis=0, where=known)
        scaled = _to_log_scale(values, unit)
        offsets = scaled - quantile(scaled, 0.5)
        load = LoadFactor.fit(np.nan_to_num(offsets), tuning)
        scaled -= [load.explained(row) for row in offsets]

        level = quantile(scaled, 0.5)
        spread = quantile(np.abs(scaled - level), _TAIL) / _TAIL_Z
        # A slow or repeating series has shown less of its range than its length suggests.
        limit = tuning.clip_z * spread
        rho = _autocorrelation(np.nan_to_num(scaled - level).clip(-limit, limit))
        seen = np.minimum(count, np.maximum(tuning.min_values, count * (1 - rho) / (1 + rho)))
        last = values[len(values) - 1 - known[::-1].argmax(axis=0), np.arange(len(unit))]
        return cls(unit, level, spread**2, seen, last, tuning), load

    def widen(self, width: int) -> None:
        """Add columns for new series. They are not scored until `min_values` values have been learned."""
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                setattr(self, name, np.pad(values, (0, width - len(values))))

    @property
    def usual(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(self.seen > 0, np.sinh(self.level) * self.unit, np.nan)

    @property
    def exact(self) -> Mask:
        """Which series have stayed at one whole number, such as a count of instances or of errors."""
        exact: Mask = (self.variance == 0) & (self.last == np.rint(self.last))
        return exact

    @property
    def spread(self) -> Floats:
        """The expected deviation of a new value, which is wider the fewer values have been seen."""
        penalty = 1 + self.tuning.small_sample_penalty / np.sqrt(np.maximum(self.seen, 1))
        flat_floor = np.where(self.exact, self.tuning.min_spread_exact, self.tuning.min_spread_coarse)
        floor = np.where(self.variance > 0, self.tuning.min_spread, flat_floor)
        spread: Floats = np.sqrt(self.variance * penalty + floor**2)
        return spread

    def deviation(self, values: Floats, load: LoadFactor) -> Floats:
        """Return each signed distance from the level, in spreads; NaN if the series is missing or too new."""
        offset = _to_log_scale(values, self.unit) - self.level
        explained = load.explained(offset)
        spread = np.sqrt(self.spread**2 + (self.tuning.load_error * explained) ** 2)
        return np.where(self.seen >= self.tuning.min_values, (offset - explained) / spread, np.nan)

    def learn(self, values: Floats, load: LoadFactor, frozen: Mask) -> None:
        """Move the levels and variances towards these values, but not for the `frozen` series."""
        learnable, tuning = np.isfinite(values) & ~frozen, self.tuning
        first_unit = tuning.linear_below * np.abs(values).clip(max=_LARGEST)
        self.unit = np.where(learnable & (self.unit == 0), first_unit, self.unit)
        offset = _to_log_scale(values, self.unit) - self.level
        limit = np.where(self.seen >= tuning.min_values, tuning.clip_z * self.spread, np.inf)
        offset = np.where(learnable, offset - load.explained(offset), 0.0).clip(-limit, limit)

        changed = learnable & ((values != self.last) | (self.seen < tuning.min_values))
        self.seen = self.seen + changed
        count = np.maximum(self.seen, 1)
        change = (offset**2 - self.variance) / np.minimum(count, 5 * tuning.memory_windows)
        self.variance = self.variance + change * (changed & (self.seen > 1))
        self.level = self.level + offset / np.minimum(count, tuning.memory_windows)
        self.last = np.where(learnable, values, self.last)


def _to_log_scale(values: Floats, unit: Floats) -> Floats:
    # A series that has only been zero has no unit, and any other value is far from it.
    with np.errstate(over="ignore"):
        units = (values / np.where(unit > 0, unit, 1e-6)).clip(-_LARGEST, _LARGEST)
    return np.where(np.isfinite(values), np.arcsinh(units), np.nan)


def _autocorrelation(offsets: Floats) -> Floats:
    """Return each column's correlation with its own value a row earlier."""
    power = (offsets**2).sum(axis=0)
    lagged_product = (offsets[1:] * offsets[:-1]).sum(axis=0)
    rho: Floats = np.divide(lagged_product, power, out=np.zeros(len(power)), where=power > 0).clip(0, 0.95)
    return rho
