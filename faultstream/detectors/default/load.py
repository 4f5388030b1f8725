"""The load that many series follow, found without knowing which of them measures it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats

MIN_LOAD_CORRELATION = 0.8
"""How closely a series must have followed the load in the baseline, as a correlation."""
REACH = 2.0
"""How far the load may go and still explain anything, as a multiple of its widest swing in the baseline."""
CROWD = 0.2
"""The share of the moving series that must follow. What only a few share is no load."""

_LEAST_FOLLOWERS = 5
_ROUNDS = 8


@dataclass(frozen=True)
class LoadFactor:
    followers: NDArray[np.intp]
    slopes: Floats
    """How far each follower moves when the load rises by one."""
    limit: float

    @classmethod
    def fit(cls, offsets: Floats) -> Self:
        """Take the first principal component of these distances from the level, which hold no NaN."""
        offsets = offsets - offsets.mean(axis=0)
        length = np.linalg.norm(offsets, axis=0)
        moving = np.flatnonzero(length > 1e-9)
        shapes = offsets[:, moving] / length[moving]
        course = shapes.sum(axis=1)
        for _ in range(_ROUNDS):
            course = shapes @ (course @ shapes)
            course /= np.linalg.norm(course) or 1.0
        correlation = course @ shapes
        following = np.abs(correlation) >= MIN_LOAD_CORRELATION
        following &= following.sum() >= max(_LEAST_FOLLOWERS, CROWD * len(moving))
        slopes = (correlation * length[moving])[following]
        return cls(moving[following], slopes, REACH * float(np.abs(course).max()))

    def part_of(self, offsets: Floats) -> Floats:
        """Return what the load explains of one window's offsets. Only a majority can move it."""
        part = np.zeros(len(offsets))
        readings = offsets[self.followers] / self.slopes
        if (readings := readings[np.isfinite(readings)]).size >= _LEAST_FOLLOWERS:
            part[self.followers] = self.slopes * np.median(readings).clip(-self.limit, self.limit)
        return part
