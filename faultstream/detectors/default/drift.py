"""Detects slow drift for the default detector, by a cumulative sum (CUSUM) of deviations from a fixed level.

It covers the shares that a serious fault may move by only a few percent (`Meaning.drifts`). `Levels` would
learn such a move as normal.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Baseline, Floats, Indices, Window
from faultstream.detectors.default.levels import MIN_VALUES
from faultstream.detectors.default.parts import Part
from faultstream.detectors.default.tuning import DefaultTuning


@dataclass
class Drift(Part):
    """A two-sided CUSUM for each of `columns`. Only a series' bad side counts."""

    columns: NDArray[np.intp]
    level: Floats
    spread: Floats
    last: Floats
    """The latest deviation."""
    sums: Floats
    """The cumulative sums: one row for rises and one for falls."""
    limit: float
    held: int = 0
    mean: Floats = field(default_factory=lambda: np.zeros(1))
    """For how many windows some sum has been near its limit, and each series' mean deviation in that time."""

    @classmethod
    def none(cls, tuning: DefaultTuning) -> Self:
        return cls(tuning, np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0), np.empty((2, 0)), 1.0)

    @classmethod
    def fit(cls, baseline: Baseline, rarity: float, tuning: DefaultTuning) -> Self:
        """Fit the levels, and set the limit so that a healthy run passes it once in `exp(rarity)` windows."""
        named = np.flatnonzero(baseline.columns.roles.drifts)
        values = baseline.values[:, named]
        known = np.isfinite(values)
        are_shares = (~known | ((values >= 0) & (values <= 1))).all(axis=0)
        usable = are_shares & (known.sum(axis=0) >= MIN_VALUES)
        if not usable.any():
            return cls.none(tuning)
        values, known = values[:, usable], known[:, usable]
        penalty = 1 + tuning.small_sample_penalty / np.sqrt(known.sum(axis=0))
        variance = values.var(axis=0, ddof=1, where=known) * penalty
        sums = np.zeros((2, len(variance)))
        limit = max(tuning.drift_clip_z, (rarity + math.log(sums.size)) / (2 * tuning.drift_slack_z))
        level, spread = values.mean(axis=0, where=known), np.sqrt(variance + tuning.drift_min_spread**2)
        return cls(tuning, named[usable], level, spread, np.zeros(len(level)), sums, limit)

    def keep(self, kept: Indices) -> None:
        """Its arrays run over `columns` alone, which get their new numbers."""
        self.mean = np.broadcast_to(self.mean, self.last.shape)
        super().keep(np.flatnonzero(np.isin(self.columns, kept)))
        self.columns = np.searchsorted(kept, self.columns)

    def deviation(self, values: Floats) -> Floats:
        """Return each series' signed distance from its level, in spreads, or NaN if it is missing."""
        deviation: Floats = (values[self.columns].clip(0, 1) - self.level) / self.spread
        return deviation

    def distance(self, values: Floats) -> Floats:
        """Return each move in a common unit. A z-score would overrate a steady series that echoes another."""
        distance: Floats = np.nan_to_num(np.abs(self.deviation(values))) * self.spread
        return distance / self.tuning.drift_clear_move

    def fullness(self, window: Window) -> Floats:
        """Return each series' sum with this window added, as a share of the limit; 0 if it has no value."""
        is_bad_side = np.outer([1, -1], window.columns.roles.bad[self.columns]) >= 0
        fullness = (self._sums_with(window.values) * is_bad_side).max(axis=0) / self.limit
        return np.where(np.isnan(window.values[self.columns]), 0.0, fullness)

    def is_due(self, step_s: float) -> bool:
        """Whether the drift has lasted for so long that it becomes the new level."""
        return self.held * step_s >= self.tuning.harm_settle_s

    def learn(self, window: Window, step_s: float) -> None:
        if self.is_due(step_s):
            self.level, self.sums, self.held = (
                self.level + self.mean * self.spread,
                np.zeros_like(self.sums),
                0,
            )
            return
        values, is_full = window.values, self.fullness(window).max() > 0.5
        self.sums = self._sums_with(values)
        self.last = np.where(np.isnan(values[self.columns]), self.last, self.deviation(values))
        self.held = (self.held + 1) * bool(is_full)
        self.mean = self.mean + (self.last - self.mean) / max(self.held, 1)

    def _sums_with(self, values: Floats) -> Floats:
        clip, slack = self.tuning.drift_clip_z, self.tuning.drift_slack_z
        signed_z = np.outer([1, -1], self.deviation(values).clip(-clip, clip))
        # Halve a high sum after two calm windows, or it would hold an alert open well after a recovery.
        recovered = np.maximum(signed_z, np.outer([1, -1], self.last)) < slack / 2
        kept = np.where(recovered & (self.sums > self.limit / 2), self.sums / 2, self.sums)
        added = (kept + signed_z - slack).clip(0, self.tuning.drift_max_sum * self.limit)
        return np.where(np.isnan(signed_z), self.sums, added)
