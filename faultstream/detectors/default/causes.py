"""Blames the service whose trouble nothing that it calls explains."""

from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Columns, Floats, Mask
from faultstream.detectors.default.call_graph import DEPTH, CallGraph

# A callee that accounts for the first share of a move explains none of it, and for the second all of it,
# since quantiles are coarse and a request may call twice.
_MATCH = (0.15, 0.5)
# How much of an explained symptom is excused, and of anything else. The rest ranks a victim over a bystander.
_EXCUSED, _SIDE_EFFECT = 0.97, 0.7
_DOWN, _FALL = 4.0, 0.3  # The weights of a service that is down, and of a fall in traffic or in a resource.
_ECHOES = 2.0  # One failed call may be counted more than once by its caller.
_OTHER_SERIES = 0.25  # The weight of a service's resources besides the one that moved most.
_UNSEEN = 1.1  # A callee that only its callers point to ranks above them, but does not stand out.
_MAX_CREDIT = 3.0  # What a service explains in its callers adds at most this multiple of its own trouble.


@dataclass(frozen=True)
class Signs:
    """What one window shows of each series."""

    evidence: Floats
    freshness: Floats
    """From 1 for a new move down to a little for an old one, which explains as much but is blamed less."""
    rising: Mask
    amount: Floats
    """How far the series has clearly moved, in its own unit, or 0. For errors, a share is from 0 to 1."""
    vanished: Mask


class Causes:
    """Ranks the services of one set of columns. A service's number of series counts for little."""

    def __init__(self, calls: list[list[str]], columns: Columns) -> None:
        self._graph = graph = CallGraph(calls, columns)
        self._services, self._roles = len(columns.services), columns.roles
        roles = columns.roles
        self._counts_failures = roles.errors | roles.success
        self._is_untimed = graph.highest(roles.latency) == 0
        self._is_uncounted = graph.highest(self._counts_failures) == 0
        self._is_silent = self._is_untimed & self._is_uncounted
        self._waits_for_anyone = roles.latency & roles.is_outbound & (columns.service_index >= 0)
        self._waits_for_anyone[list(columns.callers)] = False
        # Amounts can be compared within each of these, given each series' factor to the common unit.
        self._time_units = np.nan_to_num(roles.unit_s) * roles.latency, np.isnan(roles.unit_s) & roles.latency
        self._error_units = (
            (roles.errors & ~roles.is_ratio) * roles.per_second,
            roles.is_ratio | roles.success,
        )

    def blame(self, signs: Signs) -> Floats:
        graph, roles = self._graph, self._roles
        kinds = np.array([roles.up & ~signs.rising, self._counts_failures, roles.latency]) & ~signs.vanished
        is_down, _, is_slow = kinds
        is_symptom, is_fall = (
            kinds.any(axis=0),
            signs.vanished | (~signs.rising & (roles.requests | ~roles.symptom)),
        )
        hurt = graph.highest(signs.evidence * is_symptom)

        trouble = signs.evidence * signs.freshness * np.where(is_down, _DOWN, np.where(is_fall, _FALL, 1.0))
        hurt_below = graph.below(hurt, self._is_silent)
        explained = np.interp(self._explained(signs, kinds, is_fall, hurt, hurt_below), _MATCH, (0, 1))
        excused = trouble * explained * np.where(roles.named & ~signs.vanished, _EXCUSED, _SIDE_EFFECT)
        own = trouble - excused

        symptoms = np.sum([graph.highest(own * kind) for kind in kinds], axis=0)
        others = own * ~is_symptom
        total = symptoms + (1 - _OTHER_SERIES) * graph.highest(others) + _OTHER_SERIES * graph.total(others)
        total[graph.entry_points] = np.maximum(total[graph.entry_points], total[-1])
        waits = graph.highest(own * is_slow * self._waits_for_anyone)
        total = np.maximum(total, _UNSEEN * self._suspected_by_callers(symptoms, waits))
        credit = self._credit(graph.highest(excused * is_symptom), symptoms, hurt, hurt_below)
        blame: Floats = total + np.minimum(credit, _MAX_CREDIT * total)
        return blame[: self._services]

    def _explained(
        self, signs: Signs, kinds: Mask, is_fall: Mask, hurt: Floats, hurt_below: Floats
    ) -> Floats:
        """Return the share of each series' move that other services account for.

        Being down is explained only by a callee that is down. Errors and latency are explained by a callee's
        of the same amount, or by trouble of another kind. Traffic also falls behind a caller in trouble.
        """
        graph, (_, is_failing, is_slow) = self._graph, kinds
        if not graph.callers.size:
            return np.zeros(len(is_fall))
        down, failing, slow = (graph.highest(signs.evidence * kind) for kind in kinds)
        causes = (
            graph.below(down, np.zeros(graph.slots, np.bool_)),
            graph.below(np.maximum(down, slow), self._is_untimed),
            graph.below(np.maximum(down, failing), self._is_uncounted),
            np.maximum(hurt_below, graph.above(hurt)),
        )
        is_of_kind = np.array([*kinds, is_fall, np.ones_like(is_fall)])
        cause = np.array([*causes, hurt_below])[is_of_kind.argmax(axis=0), graph.slot]
        shares = [
            _ratio(cause, signs.evidence),
            *(self._passed_up(signs, is_slow, unit, self._is_untimed) for unit in self._time_units),
            *(
                _ECHOES * self._passed_up(signs, is_failing, unit, self._is_uncounted)
                for unit in self._error_units
            ),
        ]
        explained: Floats = np.maximum.reduce(shares)
        return explained

    def _passed_up(self, signs: Signs, kind: Mask, unit: Floats | Mask, is_silent: Mask) -> Floats:
        """Return the share of each delay, or of the errors, that a callee has too, for the series of a unit.

        This compares amounts, since the same delay is many more spreads for a steady caller than for a noisy
        callee. Evidence is compared only with a callee that has no series in this unit.
        """
        graph, evidence, amount = self._graph, signs.evidence * kind, signs.amount * unit
        if not np.count_nonzero(weight := evidence * (amount > 0)):
            return weight
        mean = _ratio(graph.total(weight * amount), graph.total(weight))
        by_amount = _ratio(graph.below(mean, is_silent), mean)[graph.slot]
        incomparable = graph.highest(evidence) * (graph.highest(unit) == 0)
        by_evidence = _ratio(graph.below(incomparable, is_silent)[graph.slot], evidence)
        share: Floats = np.maximum(by_amount, by_evidence) * (unit > 0) * kind
        return share

    def _suspected_by_callers(self, symptoms: Floats, waits: Floats) -> Floats:
        """Return the trouble that its callers put on a service, if no series measures the calls to it.

        That is what all of several callers suffer from, or how much longer their calls to anyone take.
        """
        graph = self._graph
        shared, callers = np.full(graph.slots, np.inf), graph.by_callee(np.ones(len(graph.callees)))
        np.minimum.at(shared, graph.callees, symptoms[graph.callers])
        waited_for = _ratio(graph.by_callee(waits[graph.callers]), callers)
        suspicion: Floats = np.maximum(np.where(callers > 1, shared, 0.0), waited_for) * ~graph.is_measured
        return suspicion

    def _credit(self, excused: Floats, kept: Floats, hurt: Floats, hurt_below: Floats) -> Floats:
        """Pass what each service is excused down to the callees that explain it, and on to theirs."""
        graph = self._graph
        passed_on = np.maximum(_ratio(excused, excused + kept), self._is_silent)
        seen = np.maximum(hurt, hurt_below * self._is_silent)
        part, credit = _ratio(seen[graph.callees], hurt_below[graph.callers]), np.zeros(graph.slots)
        for _ in range(DEPTH if np.count_nonzero(excused) else 0):
            credit = graph.by_callee((excused + credit * passed_on)[graph.callers] * part)
        return credit


def _ratio(part: Floats, whole: Floats) -> Floats:
    """Return `part / whole`, or 0 where there is next to no whole."""
    ratio: Floats = part / np.where(whole > 1e-12, whole, np.inf)
    return ratio
