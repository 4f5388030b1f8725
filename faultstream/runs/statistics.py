"""Statistics that campaigns and the study share."""

from collections.abc import Sequence

import numpy as np


def area(curve: Sequence[int]) -> float:
    """The area under a discovery curve, by the trapezoid rule with one unit between injections.

    >>> area([1, 2, 3, 6, 9, 12, 13, 14, 15, 17])
    83.0
    """
    return float(np.trapezoid(curve))
