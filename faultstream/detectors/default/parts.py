"""The base of the default detector's parts, each of which keeps a few numbers for every series."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from faultstream.detectors.base import Indices, State, narrowed
from faultstream.detectors.default.tuning import DefaultTuning

DAY_S = 86_400


@dataclass
class Part:
    """Its fields are plain data, and the last axis of each array runs over the series."""

    tuning: DefaultTuning

    def widen(self, width: int) -> None:
        """Add columns of zeros for new series."""
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                padding = np.zeros((*values.shape[:-1], width - values.shape[-1]), values.dtype)
                setattr(self, name, np.concatenate([values, padding], axis=-1))

    def keep(self, kept: Indices) -> None:
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                setattr(self, name, narrowed(values, kept))

    def snapshot(self) -> State:
        """Share the arrays, since a wide system's state is too large to hold twice. See `unshare`."""
        fields = ((name, value) for name, value in vars(self).items() if name != "tuning")
        return {name: value if isinstance(value, np.ndarray) else copy(value) for name, value in fields}

    def unshare(self) -> None:
        """Copy the arrays, one at a time. This must come between a snapshot and the next change."""
        for name, values in vars(self).items():
            if name != "tuning":
                setattr(self, name, copy(values))

    @classmethod
    def restore(cls, state: State, tuning: DefaultTuning) -> Self:
        part = cls(tuning, **state)
        part.unshare()
        return part
