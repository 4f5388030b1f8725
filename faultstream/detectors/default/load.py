"""The load that many series follow, found without knowing which of them measures it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.detectors.default.tuning import DefaultTuning

_POWER_ITERATIONS = 8


@dataclass(frozen=True)
class LoadFactor:
    """A linear model of how far each series moves with the load."""

    followers: NDArray[np.intp]
    slopes: Floats
    """How far each follower moves when the load rises by one."""
    limit: float
    """The largest load, either way, that explains anything."""
    tuning: DefaultTuning

    @classmethod
    def fit(cls, offsets: Floats, tuning: DefaultTuning) -> Self:
        """Take the first principal component of these distances from the level, which hold no NaN."""
        offsets = offsets - offsets.mean(axis=0)
        length = np.linalg.norm(offsets, axis=0)
        moving = np.flatnonzero(length > 1e-9)
        shapes = offsets[:, moving] / length[moving]
        load = shapes.sum(axis=1)
        for _ in range(_POWER_ITERATIONS):
            load = shapes @ (load @ shapes)
            load /= np.linalg.norm(load) or 1.0
        correlation = load @ shapes
        following = np.abs(correlation) >= tuning.min_load_correlation
        following &= following.sum() >= max(tuning.min_followers, tuning.min_follower_share * len(moving))
        slopes = (correlation * length[moving])[following]
        return cls(moving[following], slopes, tuning.max_load_swing * float(np.abs(load).max()), tuning)

    def explained(self, offsets: Floats) -> Floats:
        """Return the load's part of a window's offsets. It is a median, so faulty series cannot move it."""
        part = np.zeros(len(offsets))
        readings = offsets[self.followers] / self.slopes
        if (readings := readings[np.isfinite(readings)]).size >= self.tuning.min_followers:
            part[self.followers] = self.slopes * np.median(readings).clip(-self.limit, self.limit)
        return part
