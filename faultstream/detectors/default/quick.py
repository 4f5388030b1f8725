"""Cheaper forms of what the detector asks of numpy most often.

For a hundred series, a window costs what its calls into numpy cost, whatever they compute. So each step that
concerns no series is skipped, and `indices` and `has_any` tell that several times faster than
`np.flatnonzero` and `any` do.
"""

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask


def constant(value: float) -> Floats:
    """Convert a number once. A call that is given a Python number takes nearly twice as long."""
    array = np.array(value, np.float64)
    array.flags.writeable = False
    return array


ZERO, ONE = constant(0), constant(1)


def indices(mask: Mask) -> Indices:
    return mask.nonzero()[0]


def has_any(mask: Mask) -> bool:
    return mask.nonzero()[0].size > 0
