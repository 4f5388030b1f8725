"""Detects slow drift for the default detector, by a cumulative sum (CUSUM) of deviations from a fixed level.

It covers `Baseline.drift_metrics`: ratios that a serious fault may move by only a few percent. `Levels` would
learn such a move as normal.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Baseline, Floats
from faultstream.detectors.default.tuning import DefaultTuning


@dataclass
class Drift:
    """A two-sided CUSUM for each of `columns`. Its arrays are replaced, not changed in place."""

    columns: NDArray[np.intp]
    level: Floats
    spread: Floats
    last: Floats
    """The latest deviation."""
    sums: Floats
    """The cumulative sums: one row for rises and one for falls."""
    limit: float
    tuning: DefaultTuning

    @classmethod
    def none(cls, tuning: DefaultTuning) -> Self:
        return cls(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0), np.empty((2, 0)), 1.0, tuning)

    @classmethod
    def fit(cls, baseline: Baseline, rarity: float, tuning: DefaultTuning) -> Self:
        """Fit the levels, and set the limit so that a healthy run passes it once in `exp(rarity)` windows."""
        named = np.flatnonzero(
            [name.partition("{")[0] in baseline.drift_metrics for name in baseline.columns.series]
        )
        values = baseline.values[:, named]
        known = np.isfinite(values)
        are_shares = (~known | ((values >= 0) & (values <= 1))).all(axis=0)
        usable = are_shares & (known.sum(axis=0) >= tuning.min_values)
        if not usable.any():
            return cls.none(tuning)
        values, known = values[:, usable], known[:, usable]
        penalty = 1 + tuning.small_sample_penalty / np.sqrt(known.sum(axis=0))
        variance = values.var(axis=0, ddof=1, where=known) * penalty
        sums = np.zeros((2, len(variance)))
        limit = max(tuning.drift_clip_z, (rarity + math.log(sums.size)) / (2 * tuning.drift_slack_z))
        level, spread = values.mean(axis=0, where=known), np.sqrt(variance + tuning.drift_min_spread**2)
        return cls(named[usable], level, spread, np.zeros(len(level)), sums, limit, tuning)

    def deviation(self, values: Floats) -> Floats:
        """Return each series' signed distance from its level, in spreads, or NaN if it is missing."""
        deviation: Floats = (values[self.columns].clip(0, 1) - self.level) / self.spread
        return deviation

    def distance(self, values: Floats) -> Floats:
        """Return each move in a common unit. A z-score would overrate a steady series that echoes another."""
        distance: Floats = np.nan_to_num(np.abs(self.deviation(values))) * self.spread
        return distance / self.tuning.drift_typical_spread

    def fullness(self, values: Floats) -> Floats:
        """Return each series' sum with this window added, as a share of the limit; 0 if it has no value."""
        fullness = self._sums_with(values).max(axis=0) / self.limit
        return np.where(np.isnan(values[self.columns]), 0.0, fullness)

    def learn(self, values: Floats) -> None:
        self.sums = self._sums_with(values)
        self.last = np.where(np.isnan(values[self.columns]), self.last, self.deviation(values))

    def _sums_with(self, values: Floats) -> Floats:
        clip, slack = self.tuning.drift_clip_z, self.tuning.drift_slack_z
        signed_z = np.outer([1, -1], self.deviation(values).clip(-clip, clip))
        # Halve a high sum after two calm windows, or it would hold an alert open well after a recovery.
        recovered = np.maximum(signed_z, np.outer([1, -1], self.last)) < slack / 2
        kept = np.where(recovered & (self.sums > self.limit / 2), self.sums / 2, self.sums)
        added = (kept + signed_z - slack).clip(0, self.tuning.drift_max_sum * self.limit)
        return np.where(np.isnan(signed_z), self.sums, added)
