"""Compares the names of two rows of one source, which are nearly always nearly the same."""

from collections.abc import Iterable
from itertools import compress, count, repeat
from operator import ne

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.int32]
NEW = -1


def places_in(old: tuple[str, ...], new: tuple[str, ...]) -> Places:
    """Return where each of the new names is among the old ones, or `NEW`.

    >>> places_in(("a", "b", "c", "d"), ("a", "x", "b", "y", "d")).tolist()
    [0, -1, 1, -1, 3]
    """
    # Comparing is much cheaper than hashing, so the names at both ends are skipped while they are alike.
    shorter = min(len(old), len(new))
    head = _alike(old, new, shorter)
    tail = _alike(reversed(old), reversed(new), shorter - head)
    known = dict(zip(old[head : len(old) - tail], count(head)))
    middle = np.fromiter(map(known.get, new[head : len(new) - tail], repeat(NEW)), np.int32)
    return np.concatenate([np.arange(head), middle, np.arange(len(old) - tail, len(old))], dtype=np.int32)


def _alike(first: Iterable[str], second: Iterable[str], most: int) -> int:
    return min(most, next(compress(count(), map(ne, first, second)), most))
