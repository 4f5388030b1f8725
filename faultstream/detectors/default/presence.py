"""Tells a series that has vanished from one that often has no value."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Condition, Floats, Indices, Mask
from faultstream.detectors.default.episodes import Episodes
from faultstream.detectors.default.moves import VANISHED
from faultstream.detectors.default.parts import Part
from faultstream.detectors.default.quick import ZERO, indices
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.meaning import Roles

_BRIDGED_WINDOWS = 3  # For this long, a gap leaves a series as it last was, and is learned from.
_RELIABLE = 0.015
_PROBATION_WINDOWS = 60  # A series that appears in a run must prove itself, since it may be a job's.
_MEMORY_WINDOWS = 300


@dataclass
class Presence(Part):
    """Counts the windows in which a series had no value, although its service reported."""

    missed: Floats
    """How many there have been in a row."""
    absence: Floats
    """Their share of the recent windows."""
    probation: Floats
    """For how many more windows a newcomer must be there, and up, before it is missed when it goes."""

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        return cls(tuning, *np.zeros((3, width)))

    def widen(self, width: int) -> None:
        known = len(self.absence)
        super().widen(width)
        self.probation[known:] = _PROBATION_WINDOWS

    @property
    def is_reliable(self) -> Mask:
        reliable: Mask = (self.absence < _RELIABLE) & (self.probation == 0)
        return reliable

    def fill_gaps(
        self,
        size: Floats,
        conditions: NDArray[np.int8],
        present: Mask,
        omitted: Mask,
        episodes: Episodes,
        roles: Roles,
    ) -> Mask:
        """Give the series without a value a size and a condition, in place. Return the vanished symptoms."""
        is_bridged = (self.missed < _BRIDGED_WINDOWS) | (episodes.condition == Condition.HARMFUL)
        held = ~present & episodes.is_away & is_bridged  # Silence is no recovery.
        size[held], conditions[held] = episodes.size[held], episodes.condition[held]
        is_expected = self.is_reliable | (episodes.is_away & (episodes.size == VANISHED))
        vanished: Mask = omitted & roles.symptom & ~roles.up & is_expected & (self.missed > 0)
        size[vanished] = VANISHED
        conditions[vanished] = np.maximum(conditions[vanished], Condition.AILING)
        return vanished

    def distrust(self, columns: Indices) -> None:
        """Take series that have been gone for long as newcomers, if they return."""
        self.probation[columns] = _PROBATION_WINDOWS

    def learn(self, present: Mask, omitted: Mask, windows: int) -> None:
        self.missed = (self.missed + omitted) * ~present
        counts = present | (omitted & (self.missed <= _BRIDGED_WINDOWS))
        self.absence += counts * (omitted - self.absence) / min(windows, _MEMORY_WINDOWS)

    def learn_all_present(self, windows: int) -> None:
        self.missed.fill(0)
        self.absence -= self.absence / min(windows, _MEMORY_WINDOWS)

    def newcomers(self) -> Indices:
        return indices(self.probation > ZERO)

    def try_newcomers(self, at: Indices, values: Floats, roles: Roles) -> None:
        """Count down the probation, which starts again whenever the newcomer is down."""
        is_down, is_present = roles.up[at] & (values[at] == 0), ~np.isnan(values[at])
        self.probation[at] = np.where(is_down, _PROBATION_WINDOWS, self.probation[at] - is_present)


def omissions(present: Mask, columns: Columns) -> Mask:
    """Return the series that have no value, although their service reports more than whether it is up."""
    reports = np.zeros(len(columns.services) + 1, np.bool_)
    reports[columns.reporter_index[present & ~columns.roles.up]] = True
    omitted: Mask = ~present & reports[columns.reporter_index]
    return omitted
