"""Follows each series while it is away from its level, until it comes back or has settled elsewhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.detectors.default.parts import Part
from faultstream.detectors.default.tuning import DefaultTuning

_CALM_WINDOWS = 3
_WORSENING = 0.05  # A series is still worsening if its latest part adds this share to its move.
_HARMFUL_SHARE = 0.25  # An episode is one of harm if the series ailed in this share of its windows.


@dataclass
class Episodes(Part):
    """An episode runs from a series' leaving its level. The move is not learned from meanwhile."""

    age: Floats
    """The windows since the episode began, or 0 outside one."""
    calm: Floats
    """For how many windows in a row the series has been back."""
    ailed: Floats
    """In how many of the episode's windows it did harm."""
    means: Floats
    """Two means over the episode, which lean towards its end a little and much. A trend parts them."""
    scatter: Floats
    """The variance around the second of them. A series may settle into being noisy."""
    size: Floats
    condition: NDArray[np.int8]
    """The size of the move and the condition in the latest window. They stand while there is no value."""
    deployed_until: Floats

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        age, calm, ailed, scatter, size, deployed_until = np.zeros((6, width))
        return cls(
            tuning,
            age,
            calm,
            ailed,
            np.zeros((2, width)),
            scatter,
            size,
            np.zeros(width, np.int8),
            deployed_until,
        )

    @property
    def is_away(self) -> Mask:
        away: Mask = (self.age > 0) & (self.calm == 0)
        return away

    def are_deployed(self, time: float) -> Mask:
        """Which series a deploy excuses at this time. Zero is no deploy, also for a time below it."""
        return self.deployed_until > max(time, 0.0)

    def follow(self, columns: Indices, scaled: Floats, is_out: Mask, is_ailing: Mask) -> None:
        """Add a window to the episodes of these series, and end those that are over."""
        age = self.age[columns] = self.age[columns] + 1
        self.ailed[columns] += is_ailing
        self.calm[columns] = np.where(is_out, 0, self.calm[columns] + 1)
        rates = np.array([2 / (age + 1), 8 / (age + 7)])  # These weigh window t by t, and by its 7th power.
        offsets = np.where(np.isnan(scaled), 0.0, scaled - self.means[:, columns])
        self.means[:, columns] += rates * offsets
        self.scatter[columns] += rates[0] * ((age > 1) * offsets[1] ** 2 - self.scatter[columns])
        self.end(columns[self.calm[columns] >= _CALM_WINDOWS])

    def end(self, columns: Indices) -> None:
        self.age[columns] = self.calm[columns] = self.ailed[columns] = 0

    def have_settled(self, columns: Indices, level: Floats, step_s: float) -> Mask:
        """Which of these series have stayed away from `level` for long enough, and stopped worsening."""
        overall, latest = self.means[:, columns]
        move, age = latest - level, self.age[columns]
        is_steady = (latest - overall) * np.sign(move) <= _WORSENING * np.abs(move)
        is_harm = self.ailed[columns] > _HARMFUL_SHARE * age
        is_due = (age >= self.tuning.settle_windows) & (
            ~is_harm | (age * step_s >= self.tuning.harm_settle_s)
        )
        settled: Mask = is_steady & is_due & (self.calm[columns] == 0)
        return settled
