"""Page's CUSUM on the measures of a pipeline's decisions, against a baseline that never adapts.

They are shares, so grave harm moves them by a few percent, and often slowly. `Normal` would follow that.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Baseline, Floats
from faultstream.detectors.default.normal import DOUBT

FLOOR = 0.01
"""The least spread."""
SLACK = 1.0
"""In spreads. Only what a window strays beyond this adds up."""

_PULL = 4.0  # In spreads: one window adds no more than a value this far out.
_FULL = 1.2  # Times the limit.
_LEAST_VALUES = 5
_USUAL_SPREAD = 0.02


@dataclass
class Drift:
    """Every array holds one value for each of `columns`. None is changed in place."""

    columns: NDArray[np.intp]
    level: Floats
    spread: Floats
    last: Floats
    """The latest deviation."""
    sums: Floats
    """A row for rises and one for falls."""
    limit: float

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0), np.empty((2, 0)), 1.0)

    @classmethod
    def fit(cls, baseline: Baseline, rarity: float) -> Self:
        """A healthy run should pass the limit once in `exp(rarity)` windows."""
        named = np.flatnonzero(
            [name.partition("{")[0] in baseline.drift_metrics for name in baseline.columns.series]
        )
        values = baseline.values[:, named]
        known = np.isfinite(values)
        are_shares = (~known | ((values >= 0) & (values <= 1))).all(axis=0)
        taken = are_shares & (known.sum(axis=0) >= _LEAST_VALUES)
        if not taken.any():
            return cls.none()
        values, known = values[:, taken], known[:, taken]
        variance = values.var(axis=0, ddof=1, where=known) * (1 + DOUBT / np.sqrt(known.sum(axis=0)))
        sums = np.zeros((2, len(variance)))
        limit = max(_PULL, (rarity + math.log(sums.size)) / (2 * SLACK))
        level, spread = values.mean(axis=0, where=known), np.sqrt(variance + FLOOR**2)
        return cls(named[taken], level, spread, np.zeros(len(level)), sums, limit)

    def deviation(self, values: Floats) -> Floats:
        """Return signed spreads from the level, or NaN."""
        deviation: Floats = (values[self.columns].clip(0, 1) - self.level) / self.spread
        return deviation

    def distance(self, values: Floats) -> Floats:
        """Return each move on one scale. A stage that passes on another's error moves less far than it."""
        distance: Floats = np.nan_to_num(np.abs(self.deviation(values))) * self.spread / _USUAL_SPREAD
        return distance

    def pressure(self, values: Floats) -> Floats:
        """Return how near its limit this window would take each series: 1 at the limit, 0 with no value."""
        pressure = self._sums_with(values).max(axis=0) / self.limit
        return np.where(np.isnan(values[self.columns]), 0.0, pressure)

    def learn(self, values: Floats) -> None:
        self.sums = self._sums_with(values)
        self.last = np.where(np.isnan(values[self.columns]), self.last, self.deviation(values))

    def _sums_with(self, values: Floats) -> Floats:
        strayed = np.outer([1, -1], self.deviation(values).clip(-_PULL, _PULL))
        # Draining at its usual pace, a full sum would hold an alert open well after a recovery.
        recovered = np.maximum(strayed, np.outer([1, -1], self.last)) < SLACK / 2
        kept = np.where(recovered & (self.sums > self.limit / 2), self.sums / 2, self.sums)
        return np.where(np.isnan(strayed), self.sums, (kept + strayed - SLACK).clip(0, _FULL * self.limit))
