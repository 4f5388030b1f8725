"""Each series' usual level and spread, on a logarithmic scale, so that a distance is a ratio."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.detectors.default.parts import Part
from faultstream.detectors.default.quick import ONE, ZERO, constant, has_any, indices
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.meaning import Roles
from faultstream.detectors.scales import column_blocks, quantile

MIN_VALUES = 5
"""How many values a series needs before it is judged."""
CLIP_Z = constant(3)
"""An outlier moves the level and the spread no more than a value this far out would."""
FIT_ROWS = 300
"""A longer baseline is learned window by window from there on."""

# The scale turns linear below a tenth of a series' mean size, and where only a trifle would be left to
# compare: errors a second, errors a request, and seconds of latency.
_LINEAR_BELOW, _FEW_ERRORS, _FEW_ERRORS_SHARE, _FEW_SECONDS = 0.1, 0.03, 0.002, 0.003
_UP_SPREAD, _STEADY_ERRORS = 0.005, 0.2
_BODY, _BODY_Z = 0.8, 1.2816  # In normal data, 80% of values lie within 1.28 standard deviations.
_SPIKE = 10.0  # In a series' mean size, a value counts for at most this multiple of most of the others.
_LOWEST, _LARGEST = constant(-1e300), constant(1e300)


@dataclass
class Levels(Part):
    """Maps values to `asinh((value - origin) / unit)`, and follows their level and variance there."""

    origin: Floats
    unit: Floats
    """It is 0 while all values are. For a share of successes it is negative, to measure the failures."""
    level: Floats
    """Two rows: the recent level, and the slow one."""
    shift: Floats
    """How far the series has lately settled from its former level. It fades as the slow level forgets."""
    variance: Floats
    covariance: Floats
    """The part of the variance that one value shares with the next."""
    seen: Floats
    """How many independent values the variance rests on. A repeated value counts for little."""
    last: Floats
    last_noise: Floats

    @classmethod
    def fit(cls, values: Floats, roles: Roles, tuning: DefaultTuning) -> Self:
        """Measure the start of a baseline by its quantiles, which a burst does not move."""
        blocks = [
            cls._fit_block(usable(values[:, block], roles[block]), roles[block], tuning).snapshot()
            for block in column_blocks(values)
        ]
        return cls(
            tuning, **{name: np.concatenate([each[name] for each in blocks], -1) for name in blocks[0]}
        )

    @classmethod
    def _fit_block(cls, values: Floats, roles: Roles, tuning: DefaultTuning) -> Self:
        origin, unit, shift, *rest = np.zeros((8, values.shape[1]))
        levels = cls(tuning, origin, unit, np.empty(0), shift, *rest)
        levels.choose_scales(values, roles)
        scaled = levels.scaled(values[:FIT_ROWS])
        level = quantile(scaled, 0.5)
        spread = quantile(np.abs(scaled - level), _BODY) / _BODY_Z
        rho = _autocorrelation(np.nan_to_num(scaled - level).clip(-CLIP_Z * spread, CLIP_Z * spread))
        count = np.isfinite(scaled).sum(axis=0)
        levels.level, levels.variance = np.array([level, level]), spread**2
        levels.covariance = (rho + 1 / np.sqrt(np.maximum(count, 1))).clip(max=1) * levels.variance
        # A slow or repeating series has shown less of its range than its length suggests.
        levels.seen = np.minimum(count, np.maximum(MIN_VALUES, count * (1 - rho) / (1 + rho)))
        return levels

    def choose_scales(self, rows: Floats, roles: Roles) -> None:
        """Give a unit to each series that lacks one and has a value in these rows."""
        at = indices(self.unit == 0)
        rows, roles, was_seen = rows.take(at, axis=1), roles[at], self.seen[at] > 0
        highest = np.fmax.reduce(np.abs(rows), initial=0.0)
        is_share = roles.success & (highest > 0) & (highest <= 100)
        whole = np.where(highest > 1.5, 100.0, 1.0) * is_share
        few_errors = _few_errors(roles, whole)
        mean = _mean_without_spikes(np.abs(rows - whole), few_errors * (is_share | roles.errors))
        mean *= ~(roles.errors & was_seen)  # Errors that have always been zero keep the scale of none.
        is_count = roles.resource & (highest > 0) & ~(rows > np.floor(rows)).any(axis=0)
        unit = np.select(
            [is_share, roles.errors, is_count],
            [
                -np.maximum(mean, few_errors),
                np.maximum(mean, few_errors),
                np.maximum(_LINEAR_BELOW * mean, 1.0),
            ],
            np.fmax(_LINEAR_BELOW * mean, _FEW_SECONDS / roles.longest_unit_s),
        )
        # A share that has only been zero keeps its level of zero on its new scale.
        if has_any(late := is_share & was_seen):
            self.level[:, at[late]] = np.arcsinh(-whole[late] / unit[late])
        self.origin[at] += whole
        self.unit[at] = np.where(np.isfinite(rows).any(axis=0), unit, 0.0)

    @np.errstate(over="ignore")
    def scaled(self, values: Floats) -> Floats:
        units = (values - self.origin) / (self.unit + (self.unit == ZERO))
        scaled: Floats = np.arcsinh(units.clip(_LOWEST, _LARGEST))
        return scaled

    @np.errstate(over="ignore", invalid="ignore")
    def unscaled(self, scaled: Floats, columns: Indices | slice = slice(None)) -> Floats:
        return (self.origin[columns] + self.unit[columns] * np.sinh(scaled)).clip(_LOWEST, _LARGEST)

    def wholes(self, roles: Roles) -> Floats:
        """For a share, the value that stands for all requests: 1 or 100. It is 1 for any other series."""
        return _wholes(roles, self.origin)

    def least_spread(self, roles: Roles) -> Floats:
        """The spread below which a series is never taken to be, however steady it has been."""
        tuning = self.tuning
        kinds = [roles.up, roles.errors | roles.success, roles.is_tail, roles.latency]
        # A few errors come and go by chance, and many are steadier.
        scarcity = np.sqrt(_few_errors(roles, self.origin) / np.maximum(np.abs(self.unit), 1e-9))
        error_spread = tuning.error_spread * scarcity.clip(_STEADY_ERRORS, 1)
        floors: list[float | Floats] = [_UP_SPREAD, error_spread, tuning.tail_spread, tuning.latency_spread]
        return np.select(kinds, floors, tuning.min_spread)

    def least_count(self, roles: Roles) -> Floats:
        """The value from which a whole number is a count. Without a role, a 0 or 1 may be a switch."""
        return np.select([self.unit < _LINEAR_BELOW, roles.resource, ~roles.up], [np.inf, -np.inf, 2], np.inf)

    def spreads(self, least_variance: Floats, least_count: Floats) -> tuple[Floats, Floats]:
        """Return the spread of a new value, and of the mean of three. Both are wider after few values."""
        penalty = ONE + self.tuning.small_sample_penalty / np.sqrt(np.maximum(self.seen, ONE))
        variance = self.variance * penalty + least_variance
        # A count of connections may always be one off.
        if (counts := indices((self.last == np.rint(self.last)) & (self.last >= least_count))).size:
            variance[counts] += np.square(0.5 / np.maximum(np.abs(self.last[counts]) + 0.5, ONE))
        independent = (self.variance - np.minimum(np.maximum(self.covariance, ZERO), self.variance)) * penalty
        return np.sqrt(variance), np.sqrt(variance - 2 / 3 * independent)

    def learn_level(self, targets: Floats, rates: Floats, missing: Indices, young: Indices) -> None:
        """Move both levels by a share of the way to `targets`. A `young` series' values are averaged."""
        moves = targets - self.level
        steps = rates * moves
        if young.size:
            steps[:, young] = 1 / (self.seen[young] + 1) * moves[:, young]
        if missing.size:
            steps[:, missing] = 0.0
        self.level += steps

    def learn_spread(
        self, values: Floats, noise: Floats, least_variance: Floats, learning: Mask, young: Indices
    ) -> None:
        """Move the variance towards the square of `noise`. An outlier counts as one value of many."""
        changed, noise = learning & (values != self.last), np.where(learning, noise, ZERO)
        limit = CLIP_Z * np.sqrt(self.variance + least_variance)
        if young.size:
            changed[young], limit[young] = learning[young], np.inf
            noise[young[self.seen[young] == ZERO]] = 0.0
        self.seen += changed
        memory = self.tuning.memory_windows
        remembered = np.minimum(self.seen, 5 * memory)
        rate, steady_rate = changed / np.maximum(remembered, ONE), learning / np.maximum(remembered, memory)
        if (outliers := indices(np.abs(noise) > limit)).size:
            noise[outliers] = np.copysign(limit[outliers], noise[outliers])
            rate[outliers] = changed[outliers] * steady_rate[outliers]
        self.variance += rate * (noise * noise - self.variance)
        self.covariance += steady_rate * (noise * self.last_noise - self.covariance)
        np.putmask(self.last_noise, learning, noise)
        np.putmask(self.last, changed, values)

    def settle(self, columns: Indices, level: Floats, variance: Floats) -> None:
        self.variance[columns] = np.maximum(self.variance[columns], variance)
        self.shift[columns] += level - self.level[1, columns]
        self.level[:, columns] = level


def usable(values: Floats, roles: Roles) -> Floats:
    """Return the values with NaN for those that measure nothing, as a latency of zero does."""
    return np.where(np.isinf(values) | (roles.latency & (values == ZERO)), np.nan, values)


def _mean_without_spikes(sizes: Floats, least_usual: Floats) -> Floats:
    """One timeout or restart can be most of a mean, and on that scale a later fault would be a trifle.

    A series that is mostly zero has only its spikes to tell its size, unless `least_usual` is given.

    >>> _mean_without_spikes(np.array([[1.0, 0.0]] * 8 + [[900.0, 900.0]]), np.zeros(2)).round(1).tolist()
    [2.0, 100.0]
    """
    usual = np.maximum(quantile(sizes.clip(max=_LARGEST), _BODY), least_usual)
    kept = np.minimum(sizes, np.where(usual > 0, _SPIKE * usual, _LARGEST))
    mean: Floats = np.nansum(kept / np.maximum(np.isfinite(kept).sum(axis=0), 1), axis=0)
    return mean


def _wholes(roles: Roles, origin: Floats) -> Floats:
    return np.where(roles.is_percent, 100.0, np.maximum(origin, 1.0))


def _few_errors(roles: Roles, origin: Floats) -> Floats:
    return np.where(roles.is_ratio | roles.success, _FEW_ERRORS_SHARE * _wholes(roles, origin), _FEW_ERRORS)


def within(values: Floats, limit: Floats) -> Floats:
    """Clip to plus or minus a limit, several times faster than `np.clip` does with arrays for bounds."""
    return np.maximum(np.minimum(values, limit), -limit)


def _autocorrelation(offsets: Floats) -> Floats:
    """Return each column's correlation with its own value a row earlier."""
    power = (offsets**2).sum(axis=0)
    lagged_product = (offsets[1:] * offsets[:-1]).sum(axis=0)
    rho: Floats = np.divide(lagged_product, power, out=np.zeros(len(power)), where=power > 0).clip(0, 0.95)
    return rho
