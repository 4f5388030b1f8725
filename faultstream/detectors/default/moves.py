"""The result of measuring one window against the default detector's model."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.detectors.default.expectation import Reading
from faultstream.detectors.default.traits import Traits

FAINT, OUT, VANISHED = 0.5, 0.75, 2.0
"""Sizes of a move: where it begins to count, where it begins an episode, and that of a vanished symptom."""


class Moves(Struct, frozen=True, kw_only=True):
    """How each series stands in one window. A size of 1 is as far as a healthy series seldom goes."""

    traits: Traits
    reading: Reading
    spread: Floats
    deviation: Floats
    """The signed distance that counts. It is 0 for an improvement, and for traffic short of a collapse."""
    distance: Floats
    """The same, without its sign."""
    bar: Floats
    """The distance that has a size of 1, for a series without habits."""
    size: Floats
    counted: Indices
    """The series whose size is over `FAINT`."""
    glimpse: Floats
    """The size that this window alone suggests, before another has confirmed it."""
    displacement: Floats
    """The size of the distance from where the series was before it last settled."""
    conditions: NDArray[np.int8]
    ailing: Mask
    """The symptoms whose value in this window does harm, however briefly it has lasted."""
    omitted: Mask
    """The series without a value, although their service reports."""
    vanished: Mask
    echoes: Indices
    deployed: Indices
    newcomers: Indices
    in_episode: Indices
    """The series whose episode began before this window."""

    @property
    def is_quiet(self) -> bool:
        """Whether no series counts or is in an episode, as in most windows. None then ails or settles."""
        return not (self.counted.size or self.in_episode.size)
