"""Says which moves of a load's throughput and errors may open an alert, by what the whole log shows."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faultstream.detectors.base import Floats
from faultstream.events import SeriesRole
from faultstream.offline.readers.truth import runs_of
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, THROUGHPUT

_LOW_SHARE, _FULL_SHARE = 0.4, 0.7
"""Shares of the usual throughput. A planned ramp takes several steps to get from one to the other."""
_EDGE_STEPS = 3
_MIN_ERRORS = 5
_ONE_LOG_IN = 100
"""About how seldom chance alone makes a log's errors look bunched."""


def unplanned(series: str, throughput: Floats) -> SeriesRole:
    """Say that no move of a throughput matters by itself, because the rate that was planned is unknown.

    Unlike an ignored series, it still tells the detectors what share of the requests an error is.
    """
    return _beyond_reach(series, throughput, "the planned rate is unknown")


def throughput_role(throughput: Floats, users: Floats) -> SeriesRole:
    """Have the throughput judged if it drops and comes back at once, while the users stay.

    A plan changes the users, or ramps the rate, or keeps a new rate, or has a low rate at other times too.
    Where `users` is NaN, only a total silence counts.
    """
    # A median of three steps ignores a lone step, and keeps an edge sharp.
    smooth = np.median(sliding_window_view(np.pad(throughput, 1, mode="edge"), 3), axis=1)
    usual = float(np.quantile(smooth, 0.75))
    dips = np.column_stack(runs_of(smooth < _LOW_SHARE * usual))
    dips = dips[(dips[:, 0] > _EDGE_STEPS) & (dips[:, 1] < len(smooth) - 1)]
    for start, end in dips[np.argsort(dips[:, 0] - dips[:, 1])[:3]].tolist():
        # The step at each edge is partly in the dip.
        before, after = slice(start - 1 - _EDGE_STEPS, start - 1), slice(end + 1, end + 1 + _EDGE_STEPS)
        low, staying = np.median(throughput[start:end]), np.median(users[start:end])
        if (
            end - start >= _EDGE_STEPS
            and min(throughput[before].mean(), throughput[after].mean()) > _FULL_SHARE * usual
            and low < np.quantile(np.delete(throughput, slice(start, end)), 0.2) / 2
            and (low == 0 if np.isnan(staying) else staying >= max(1, 0.9 * users[before].max()))
        ):
            why = "it dropped and came back with no change of users"
            return SeriesRole(series=THROUGHPUT, min_change=usual / 2, why=why)
    return unplanned(THROUGHPUT, throughput)


def error_roles(series: Mapping[str, Floats], step_s: float) -> list[SeriesRole]:
    """Keep errors quiet that are spread over the whole log as if by chance.

    A short baseline may hold none of a steady 1% of errors, and each later one would then look new.
    """
    rate, ratio = series[ERROR_RATE], series[ERROR_RATIO]
    attempts = np.divide(rate, ratio, out=series[THROUGHPUT].copy(), where=ratio > 0)
    if not are_spread_evenly(rate * step_s, attempts * step_s):
        return []
    return [spread_evenly(name, series[name]) for name in (ERROR_RATE, ERROR_RATIO)]


def spread_evenly(series: str, values: Floats) -> SeriesRole:
    return _beyond_reach(series, values, "failures are spread evenly over the log")


def are_spread_evenly(errors: Floats, attempts: Floats) -> bool:
    """Whether there are errors, and no stretch of steps has an unlikely share of them (a scan statistic)."""
    if not errors.any():
        return False
    totals = np.cumsum(np.pad([errors, attempts], ((0, 0), (1, 0))), axis=1)
    all_errors, all_attempts = totals[:, -1]
    for width in np.unique(np.geomspace(1, len(errors), 30).astype(int)):
        failed, tried = totals[:, width:] - totals[:, :-width]
        expected = tried * all_errors / all_attempts
        log_odds = _surprise(failed, expected) + _surprise(all_errors - failed, all_errors - expected)
        are_enough = (np.maximum(failed, expected) >= _MIN_ERRORS) | (failed > tried / 2)
        if (are_enough & (log_odds > math.log(_ONE_LOG_IN * len(errors)))).any():
            return False
    return True


def _surprise(count: Floats, expected: Floats) -> Floats:
    surprise: Floats = count * np.log(count.clip(1e-9) / expected.clip(1e-9))
    return surprise


def _beyond_reach(series: str, values: Floats, why: str) -> SeriesRole:
    return SeriesRole(series=series, min_change=float(math.ceil(2 * np.nanmax(values, initial=1))), why=why)
