"""Uses the call graph to tell the service that causes a fault from those that only show its effects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Columns, Floats, Mask
from faultstream.detectors.default.tuning import DefaultTuning


class CallGraph:
    """The calls between a run's services, as arrays of positions in `Columns.services`."""

    def __init__(self, calls: list[list[str]], services: Sequence[str], tuning: DefaultTuning) -> None:
        self._tuning = tuning
        place = {service: number for number, service in enumerate(services)}
        edges = [(place[a], place[b]) for a, b in calls if a in place and b in place and a != b]
        self._callers, self._callees = np.array(edges, dtype=np.intp).reshape(-1, 2).T
        self._entries = np.setdiff1d(self._callers, self._callees)
        self.size = len(services)

    def blame(self, evidence: Floats, rising: Mask, columns: Columns) -> Floats:
        """Return how suspect each service is, given each series' evidence and which way it moved.

        Latency and errors rise in a cause's callers, and traffic falls in its callees. So a service's rises
        are discounted by its callees' rises, and its falls by its callers' evidence. What is left counts
        up to double if its callers rise too.
        """
        rises = columns.sum_by_service(evidence * rising)
        falls = columns.sum_by_service(evidence * ~rising) * self._tuning.fall_weight
        # A series of no service, such as a client's latency, describes the calls to the entry points.
        rises[self._entries] += (evidence * rising)[columns.service_index < 0].max(initial=0.0)

        below = self._worst_along(rises, self._callers, self._callees)
        above = self._worst_along(rises + falls, self._callees, self._callers)
        discount = self._tuning.callee_discount
        own = rises - discount * np.minimum(rises, below) + falls - discount * np.minimum(falls, above)
        blame: Floats = own + np.minimum(own, self._worst_along(rises, self._callees, self._callers))
        return blame

    def _worst_along(self, evidence: Floats, start: NDArray[np.intp], end: NDArray[np.intp]) -> Floats:
        """Return the highest evidence that each service reaches by following these edges."""
        worst = np.zeros(self.size)
        for _ in range(self._tuning.call_depth if len(start) else 0):
            np.maximum.at(worst, start, np.maximum(evidence, worst)[end])
        return worst
