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
        index_of = {service: number for number, service in enumerate(services)}
        edges = [(index_of[a], index_of[b]) for a, b in calls if a in index_of and b in index_of and a != b]
        self._callers, self._callees = np.array(edges, dtype=np.intp).reshape(-1, 2).T
        self._entry_points = np.setdiff1d(self._callers, self._callees)
        self.size = len(services)

    def blame(self, evidence: Floats, rising: Mask, columns: Columns) -> Floats:
        """Return how suspect each service is, given each series' evidence and which way it moved.

        A faulty service raises its callers' latency and errors, and lowers its callees' traffic. Each
        service's rises are discounted by its callees' rises, and its falls by its callers' evidence. The
        remainder is up to doubled if the service's callers rise too.
        """
        rises = columns.sum_by_service(evidence * rising)
        falls = columns.sum_by_service(evidence * ~rising) * self._tuning.fall_weight
        # A series of no service, such as a client's latency, describes the calls to the entry points.
        rises[self._entry_points] += (evidence * rising)[columns.service_index < 0].max(initial=0.0)

        callees = self._max_reachable(rises, self._callers, self._callees)
        callers = self._max_reachable(rises + falls, self._callees, self._callers)
        discount = self._tuning.callee_discount
        own = rises - discount * np.minimum(rises, callees) + falls - discount * np.minimum(falls, callers)
        blame: Floats = own + np.minimum(own, self._max_reachable(rises, self._callees, self._callers))
        return blame

    def _max_reachable(self, evidence: Floats, start: NDArray[np.intp], end: NDArray[np.intp]) -> Floats:
        """Return the highest evidence that each service reaches by following these edges."""
        worst = np.zeros(self.size)
        for _ in range(self._tuning.call_depth if len(start) else 0):
            np.maximum.at(worst, start, np.maximum(evidence, worst)[end])
        return worst
