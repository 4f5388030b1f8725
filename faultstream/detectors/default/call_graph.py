"""The calls between a run's services, and how a quantity is carried along them."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from faultstream.detectors.base import Columns, Floats, Indices, Mask
from faultstream.detectors.default.quick import has_any, indices

DEPTH = 6
"""How many calls away a cause is looked for."""


class CallGraph:
    """The calls that were given, and those that series measure.

    Arrays by slot have an entry for each service, one for each that only the calls name, and a last one for
    the series of no service. Those, such as a client's latency, describe the calls to the entry points.
    """

    def __init__(self, calls: list[list[str]], columns: Columns) -> None:
        slot_of = {service: number for number, service in enumerate(columns.services)}
        given = {tuple(slot_of.setdefault(service, len(slot_of)) for service in call) for call in calls}
        measured = {(caller, int(columns.service_index[at])) for at, caller in columns.callers.items()}
        self.slots = len(slot_of) + 1
        self.slot = columns.service_index % self.slots
        """Each series' slot."""
        self.is_measured = np.isin(np.arange(self.slots), [callee for _, callee in measured])
        """Whether some series measures the calls to a service."""
        edges = np.array(sorted(given | measured), np.intp).reshape(-1, 2)
        edges = _without_cycles(edges[edges[:, 0] != edges[:, 1]], self.slots)
        self.entry_points = np.setdiff1d(edges[:, 0], edges[:, 1])
        from_outside = np.column_stack([np.full_like(self.entry_points, self.slots - 1), self.entry_points])
        self.callers, self.callees = np.concatenate([edges, from_outside]).T

    def highest(self, by_series: Floats | Mask) -> Floats:
        highest = np.zeros(self.slots)
        np.maximum.at(highest, self.slot, by_series.astype(float, copy=False))
        return highest

    def total(self, by_series: Floats) -> Floats:
        return np.bincount(self.slot, by_series, self.slots).astype(np.float64)

    def by_callee(self, by_call: Floats) -> Floats:
        return np.bincount(self.callees, by_call, self.slots).astype(np.float64)

    def below(self, trouble: Floats, is_silent: Mask) -> Floats:
        """Return the worst trouble among each service's callees, looking through those that are silent."""
        worst = np.zeros(self.slots)
        np.maximum.at(worst, self.callers, trouble[self.callees])
        if (through := indices(is_silent[self.callees])).size:
            _carry(worst, self.callees[through], self.callers[through])
        return worst

    def above(self, trouble: Floats) -> Floats:
        """Return the worst trouble among each service's callers, and theirs."""
        worst = np.zeros(self.slots)
        np.maximum.at(worst, self.callees, trouble[self.callers])
        _carry(worst, self.callers, self.callees)
        return worst


def _carry(worst: Floats, origins: Indices, ends: Indices) -> None:
    """Pass `worst` on along these calls, in place, until it has come `DEPTH` calls or changes no more."""
    for _ in range(DEPTH - 1):
        if not has_any((carried := worst[origins]) > worst[ends]):
            break
        np.maximum.at(worst, ends, carried)


def _has_cycle(edges: Indices) -> bool:
    sorter = TopologicalSorter[int]()
    for caller, callee in edges.tolist():
        sorter.add(caller, callee)
    try:
        sorter.prepare()
    except CycleError:
        return True
    return False


def _without_cycles(edges: Indices, size: int) -> Indices:
    """Of the calls on a cycle, whose services would excuse each other, keep those that lead inwards.

    >>> _without_cycles(np.array([[0, 1], [1, 2], [2, 1], [2, 3], [4, 5], [5, 4]]), 6).tolist()
    [[0, 1], [1, 2], [2, 3]]
    """
    if not _has_cycle(edges):  # This saves most runs the time that scipy takes to import.
        return edges
    from scipy.sparse import csgraph, csr_matrix

    callers, callees = edges.T
    graph = csr_matrix((np.ones(len(edges)), (callers, callees)), shape=(size, size))
    _, cycle = csgraph.connected_components(graph, connection="strong")
    depth = csgraph.dijkstra(graph, indices=np.setdiff1d(np.arange(size), callees), min_only=True)
    kept: Indices = edges[(cycle[callers] != cycle[callees]) | (depth[callers] < depth[callees])]
    return kept
