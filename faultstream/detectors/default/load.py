"""Measures how far the traffic is from its usual level, and how much of other series' moves that explains."""

import math

import numpy as np

from faultstream.detectors.base import Columns, Floats
from faultstream.detectors.default.quick import ZERO, constant, has_any

_MIN_SWING, _MAX_SWING, _MAX_TRAFFIC = map(constant, (-math.log(100), math.log(100), 1e100))
# The power of the load by which a healthy series grows, and its limit: for a series that the load does not
# move, a latency, errors, and any other. A latency grows by the square root, and by half at most.
_RESPONSES = np.array([(1, 0), (0.5, math.log(1.5)), (1, _MAX_SWING), (1, math.log(10))])


class Load:
    """A service's traffic is the sum of its requests or, if nothing counts those, of its other traffic.

    Arrays by slot have an entry for each service, and a last one for the series of no service.
    """

    def __init__(self, columns: Columns) -> None:
        roles, self._slots = columns.roles, len(columns.services) + 1
        self._slot = columns.service_index % self._slots
        has_requests = (np.bincount(self._slot, roles.requests, self._slots) > 0)[self._slot]
        self.columns = np.flatnonzero(roles.requests | (roles.traffic & ~has_requests))
        """The series that are summed."""
        self._requests_per_s = (roles.requests * roles.per_second)[self.columns]
        self._bins = (self._slot[self.columns] + (self._slots + 1) * np.arange(4)[:, None]).ravel()
        self._replicas = np.flatnonzero(roles.counts_replicas)
        # A series follows the wider of two swings: its service's, and everyone's. A symptom follows its
        # service's requests alone or, without those, everyone's: rows or bytes may surge because of a fault.
        everyone = self._slots
        own = np.where(roles.symptom & ~has_requests, everyone, self._slot)
        is_own_alone = roles.symptom & has_requests
        is_unmoved = roles.traffic | roles.requests | roles.up | roles.success | roles.is_ratio | roles.drifts
        response = np.select([is_unmoved, roles.latency, roles.errors], [0, 1, 2], 3)
        # The series that follow the same swings in the same way form a group, and share their allowance.
        key = (2 * own + is_own_alone) * len(_RESPONSES) + response
        _, first, self._group = np.unique(key, return_index=True, return_inverse=True)
        self._follows = own[first], np.where(is_own_alone, own, everyone)[first]
        self._power, self._limit = _RESPONSES[response[first]].T.copy()

    @np.errstate(divide="ignore", over="ignore")
    def swings(self, values: Floats, usual: Floats) -> Floats:
        """Return the logarithm of each slot's traffic over each of two rows of `usual`; NaN if it has none.

        Each row ends with one more entry, which is the median of the others, or 0.
        """
        now = values[self.columns]
        traffic = np.concatenate([now, now, usual.ravel()]).clip(ZERO, _MAX_TRAFFIC)
        if has_any(np.isnan(traffic)):
            pairs = traffic.reshape(2, -1)
            pairs[:, np.isnan(pairs).any(axis=0)] = 0.0
        totals = np.bincount(self._bins, traffic, 4 * (self._slots + 1)).reshape(2, 2, -1)
        before = totals[1]
        before[before == ZERO] = np.nan
        swings: Floats = np.log(totals[0] / before).clip(_MIN_SWING, _MAX_SWING)
        swings[0, -1], swings[1, -1] = _median(swings[0]), _median(swings[1])
        return swings

    def allowances(self, swings: Floats) -> Floats:
        """Return how far each series may rise, and how far it may fall, for each row of `swings`."""
        reach, (one, other) = np.fmax(np.array([swings, -swings]), ZERO), self._follows
        widest = np.maximum(reach.take(one, axis=-1), reach.take(other, axis=-1))
        allowances: Floats = np.minimum(widest * self._power, self._limit).take(self._group, axis=-1)
        return allowances

    def scaled_out(self, values: Floats, usual: Floats) -> Floats:
        """Return, for each series, its service's replicas as a multiple of their usual number."""
        multiple, counts = np.ones(self._slots), self._replicas
        multiple[self._slot[counts]] = np.nan_to_num(values[counts] / np.maximum(usual[counts], 1), nan=1.0)
        return self.by_series(multiple)

    def requests(self, values: Floats) -> Floats:
        """Return, for each series, its service's requests; 0 if nothing counts them."""
        per_s = np.fmax(values[self.columns], 0).clip(max=_MAX_TRAFFIC) * self._requests_per_s
        return self.by_series(np.bincount(self._slot[self.columns], per_s, self._slots).astype(np.float64))

    def by_series(self, by_slot: Floats) -> Floats:
        return by_slot[self._slot]


def _median(swings: Floats) -> float:
    ordered = swings.copy()
    ordered.sort()
    known = int(ordered.searchsorted(np.inf))  # NaN sorts last.
    return (ordered.item((known - 1) // 2) + ordered.item(known // 2)) / 2 if known else 0.0
