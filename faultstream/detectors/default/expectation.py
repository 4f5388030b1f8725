"""Measures how far each series lies outside all that could explain it: level, load, and time of day."""

from typing import Self

import numpy as np
from msgspec import Struct

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.detectors.default.levels import MIN_VALUES, Levels
from faultstream.detectors.default.load import Load
from faultstream.detectors.default.quick import ZERO, constant, indices
from faultstream.detectors.default.traits import Traits

_BAND_Z = constant(2)  # A half hour's extremes include about this much noise.


class Reading(Struct, frozen=True):
    """One window on the series' own scales. A distance is signed, and 0 for a series that is not judged.

    Three levels answer three questions. Against the recent one, is something different (`unexplained`)?
    Against the slow one, is it worse than users are used to (`worsened`)? Against the one from before the
    series last settled, is it still elsewhere (`displaced`)? Each allows for the load and the time of day.
    """

    values: Floats
    scaled: Floats
    present: Mask
    missing: Indices
    young: Indices
    """The series that have had too few values to be judged."""
    unexplained: Floats
    worsened: Floats
    displaced: Floats
    creeping: Indices
    """The series that the recent level has followed too far the bad way. `worsened` counts for them."""
    improved: Mask
    may_rise: Floats
    may_fall: Floats
    """How far the load lets each series rise above its recent level, and fall below it."""
    swing: Floats | None
    """By slot of `Load`, the logarithm of the traffic over its recent level. None if no series is traffic."""

    @classmethod
    def of(
        cls,
        values: Floats,
        traits: Traits,
        levels: Levels,
        band: Floats | None,
        spread: Floats,
        stuck: Indices,
    ) -> Self:
        """`band` is what the time of day and week allows. For `stuck` series, less load explains nothing."""
        roles, load, scaled = traits.roles, traits.load, levels.scaled(values)
        if load.columns.size:
            swings = load.swings(
                values, levels.unscaled(levels.level.take(load.columns, axis=1), load.columns)
            )
            swing, allowed = swings[0], load.allowances(swings)
        else:
            swing, allowed = None, np.zeros((2, 2, len(values)))
        may_rise, may_fall, slow_rise, slow_fall = allowed[0, 0], allowed[1, 0], allowed[0, 1], allowed[1, 1]
        may_fall[stuck] = 0.0
        judged = scaled
        if (young := indices(levels.seen < MIN_VALUES)).size:
            judged = scaled.copy()
            judged[young] = np.nan
        if band is not None:
            noise = _BAND_Z * spread
            highest, lowest = band[0] - noise, noise - band[1]

        def outside(high: Floats, low: Floats, rise: Floats, fall: Floats) -> Floats:
            if band is not None:
                high, low = np.fmax(high, highest), np.fmin(low, lowest)
            distance: Floats = np.fmax(judged - high - rise, ZERO) + np.fmin(judged - low + fall, ZERO)
            return distance

        recent, slow = levels.level[0], levels.level[1]
        former = slow - levels.shift
        other = np.where(traits.may_go_back, former, recent)
        unexplained = outside(np.maximum(recent, other), np.minimum(recent, other), may_rise, may_fall)
        worsened = displaced = outside(former, former, slow_rise, slow_fall)
        if (at := indices(levels.shift != ZERO)).size:
            high, low = former.copy(), former.copy()
            upper, lower = np.maximum(slow[at], former[at]), np.minimum(slow[at], former[at])
            # A symptom that had settled and then came back is judged by its former level again.
            high[at], low[at] = np.where(roles.named[at], recent[at].clip(lower, upper), [upper, lower])
            worsened = outside(high, low, slow_rise, slow_fall)
        badness = unexplained * traits.bad
        creeping = indices(worsened * traits.bad > np.maximum(traits.creep, badness))
        improved = roles.symptom & (badness < ZERO)
        improved[creeping] = False
        is_missing = np.isnan(scaled)
        known = values, scaled, ~is_missing, indices(is_missing), young
        return cls(*known, unexplained, worsened, displaced, creeping, improved, may_rise, may_fall, swing)

    def deviation(self, levels: Levels, traits: Traits) -> Floats:
        """The distance that counts: none for an improvement, traffic short of a collapse, or a trifle."""
        roles, deviation = traits.roles, self.unexplained.copy()
        deviation[self.creeping] = self.worsened[self.creeping]
        deviation *= ~(self.improved | (roles.traffic & (deviation > -1)))
        if (limited := indices(traits.may_be_trifle & (deviation != ZERO))).size:
            value, expected = self.values[limited], self.expected(levels, deviation, limited)
            is_trifle = np.abs(value - expected) < roles.min_change[limited]
            has_not_collapsed = roles.traffic[limited] & (value > levels.tuning.collapse_share * expected)
            deviation[limited[is_trifle | has_not_collapsed]] = 0.0
        return deviation

    def swing_by_series(self, load: Load) -> Floats:
        return np.full(len(self.values), np.nan) if self.swing is None else load.by_series(self.swing)

    def expected(self, levels: Levels, distance: Floats, columns: Indices) -> Floats:
        """The values that these series would have had at no distance, in their own units."""
        return levels.unscaled(self.scaled[columns] - distance[columns], columns)
