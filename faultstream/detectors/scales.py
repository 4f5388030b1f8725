"""Converts series of any unit to z-scores, so that detectors can compare them with each other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats, Indices, State, narrowed

# Clipping keeps sums of values, and squares of z-scores, finite.
_LARGEST_VALUE = 1e300
_LARGEST_Z = 1e12

# The median and the 90th percentile of a standard normal variable's absolute value.
_QUANTILES = np.array([[0.5], [0.9]])
_NORMAL_QUANTILES = np.array([[0.6745], [1.6449]])
_MIN_SPREAD_SHARE = 0.01  # The least spread, as a share of the level.
_VALUES_PER_BLOCK, _MIN_BLOCK_WIDTH = 2**16, 16


@dataclass(frozen=True)
class RobustScale:
    """Each column's usual level and spread, which a few outliers do not move.

    >>> scale = RobustScale.fit(np.array([[9.0, 3.0], [10.0, 3.0], [11.0, 3.0]]))
    >>> scale.z(np.array([16.0, 2.0])).round(1).tolist()
    [4.0, 33.3]
    """

    median: Floats
    """Each column's median, or NaN for a column that never had a value."""
    spread: Floats
    """Each column's spread, which is positive. For normal data it is close to the standard deviation."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Measure a baseline that has one row for each window."""
        median, spread = np.full(values.shape[1], np.nan), np.ones(values.shape[1])
        for columns in column_blocks(values):
            block = columns.start + np.flatnonzero(~np.isnan(values[:, columns]).all(axis=0))
            known = values[:, block].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
            median[block] = quantile(known, 0.5)
            spread[block] = _spread(np.abs(known - median[block]), np.abs(median[block]))
        return cls(median, spread)

    def keep(self, kept: Indices) -> Self:
        return type(self)(narrowed(self.median, kept), narrowed(self.spread, kept))

    def z(self, values: Floats) -> Floats:
        """Return how many spreads each of the baseline's columns is from its median; 0 if missing."""
        return np.fmax(np.abs(self.standardise(values)), 0.0)

    @np.errstate(over="ignore")
    def standardise(self, values: Floats) -> Floats:
        """Return signed z-scores over the baseline's columns, for one row or many; NaN if missing."""
        known = values[..., : len(self.median)].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        z: Floats = (known - self.median) / self.spread
        return z.clip(-_LARGEST_Z, _LARGEST_Z)


def column_blocks(values: Floats) -> Iterator[slice]:
    """Divide a baseline's columns evenly. A fit makes several copies, and those of a block fit in a cache."""
    width = values.shape[1]
    count = max(1, min(values.size // _VALUES_PER_BLOCK, width // _MIN_BLOCK_WIDTH))
    for start, end in pairwise(width * block // count for block in range(count + 1)):
        yield slice(start, end)


def quantile(values: Floats, share: float | Floats) -> Floats:
    """Return a quantile of each column's known values, or 0 if it has none. Shares in rows give rows.

    `np.nanquantile` goes column by column, and holds the interpreter's lock for seconds.
    """
    rank = share * np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    below, above = ordered[np.floor(rank).astype(int), columns], ordered[np.ceil(rank).astype(int), columns]
    interpolated: Floats = np.nan_to_num(below + (above - below) * (rank % 1))
    return interpolated


def _spread(deviations: Floats, level: Floats) -> Floats:
    # The median deviation alone is almost zero where half of the values repeat.
    spread = (quantile(deviations, _QUANTILES) / _NORMAL_QUANTILES).max(axis=0)
    # Where nearly all values repeat, only the rare changes show a scale.
    spread = np.where(spread > 0, spread, np.nanmax(deviations, axis=0) / 2)
    spread = np.maximum(spread, _MIN_SPREAD_SHARE * level)
    # A column that was always zero has no unit, and is treated as one that was always 1.
    return np.where(spread > 0, spread, _MIN_SPREAD_SHARE)


@dataclass(frozen=True)
class StandardScale:
    """Centres each column on its baseline mean and divides it by its standard deviation.

    Both are measured on robust z-scores, which cannot overflow. The deviation is at least one robust
    spread, so a flat column has a unit too.
    """

    robust: RobustScale
    mean: Floats
    deviation: Floats
    places: Indices
    """Where each column stood in the baseline. A model keeps its inputs when columns are freed."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        robust = RobustScale.fit(values)
        z = np.where(np.isnan(robust.median), 0.0, robust.standardise(values))
        mean, deviation = np.nanmean(z, axis=0), np.maximum(np.nanstd(z, axis=0), 1.0)
        return cls(robust, mean, deviation, np.arange(len(mean)))

    def keep(self, kept: Indices) -> Self:
        return replace(self, places=narrowed(self.places, kept))

    def as_in_baseline(self, values: Floats) -> Floats:
        """Return the baseline's columns of one row or many, with NaN for those that were freed."""
        if len(self.places) == len(self.mean):
            return values[..., : len(self.mean)]
        rows = np.full((*values.shape[:-1], len(self.mean)), np.nan)
        rows[..., self.places] = values[..., : len(self.places)]
        return rows

    def apply(self, values: Floats) -> Floats:
        """Scale the baseline's columns of one row or many. A missing value becomes the mean, 0."""
        scaled = (self.robust.standardise(self.as_in_baseline(values)) - self.mean) / self.deviation
        return np.where(np.isnan(scaled), 0.0, scaled)

    @classmethod
    def restore(cls, state: State) -> Self:
        places = state.get("places", np.arange(len(state["mean"])))
        return cls(RobustScale(**state["robust"]), state["mean"], state["deviation"], places)
