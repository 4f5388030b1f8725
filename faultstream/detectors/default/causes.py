"""Tells a cause from the services that suffer from it, by the call graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Floats

CALLEE_DISCOUNT = 0.7
"""The share of a service's trouble that is put down to as much trouble where it would come from."""
FALL = 0.3
"""What a fall weighs against a rise. Traffic falls far and wide around a fault."""

_DEPTH = 4


class CallGraph:
    def __init__(self, calls: Sequence[Sequence[str]], services: Sequence[str]) -> None:
        place = {service: number for number, service in enumerate(services)}
        edges = [(place[a], place[b]) for a, b in calls if a in place and b in place and a != b]
        self._callers, self._callees = np.array(edges, dtype=np.intp).reshape(-1, 2).T
        self._entries = np.setdiff1d(self._callers, self._callees)
        self.size = len(services)

    def blame(self, evidence: Floats, rising: NDArray[np.bool_], columns: Columns) -> Floats:
        """Return how suspect each service is, given each series' evidence and which way it moved.

        Latency and errors rise in a cause's callers, and traffic falls in its callees. So a rise is
        excused by rises further down and a fall by trouble further up, and what is left counts up
        to double if the callers bear it out.
        """
        rises = columns.sum_by_service(evidence * rising)
        falls = columns.sum_by_service(evidence * ~rising) * FALL
        # Series of no service are the view from outside: the calls that an entry point receives.
        rises[self._entries] += (evidence * rising)[columns.service_index < 0].max(initial=0.0)

        below = self._worst_along(rises, self._callers, self._callees)
        above = self._worst_along(rises + falls, self._callees, self._callers)
        own = (
            rises
            - CALLEE_DISCOUNT * np.minimum(rises, below)
            + falls
            - CALLEE_DISCOUNT * np.minimum(falls, above)
        )
        blame: Floats = own + np.minimum(own, self._worst_along(rises, self._callees, self._callers))
        return blame

    def _worst_along(self, trouble: Floats, start: NDArray[np.intp], end: NDArray[np.intp]) -> Floats:
        """Return the worst trouble that each service reaches by following these edges."""
        worst = np.zeros(self.size)
        for _ in range(_DEPTH if len(start) else 0):
            np.maximum.at(worst, start, np.maximum(trouble, worst)[end])
        return worst
