"""What every reader returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultstream.services import Calls

Floats = NDArray[np.float64]


@dataclass(frozen=True, order=True)
class Fault:
    start: float
    end: float
    target: str
    kind: str


@dataclass(frozen=True)
class Extent:
    """How many values a file holds and when they were taken, before rates or a step are applied."""

    samples: int
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Dataset:
    times: Floats
    """Unix seconds, strictly increasing."""
    series: tuple[str, ...]
    """Named as in PromQL."""
    values: Floats
    """A row a time and a column a series; NaN where missing."""
    step_s: float
    baseline_until: float | None = None
    """Set only where a file states it."""
    faults: tuple[Fault, ...] = ()
    """Sorted by start."""
    calls: Calls = ()
    notes: tuple[str, ...] = ()
    """What was assumed, converted or passed over, for the user."""
    written: Extent | None = None
    """None for a dataset that came from no file."""
