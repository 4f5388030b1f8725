"""Turns one counter's totals into rates, allowing for restarts and for samples that repeat a scrape.

A range query with a step under the scrape interval repeats each scrape, so the counter is a staircase. Its
plain differences, like 0, 0, 0, 400, would hide an outage. So would those of a sum over targets that are
scraped at different moments, like 400, 0, 800, 0.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faultstream.detectors.base import Floats
from faultstream.offline.readers.dataset import ROUND_STEPS_S
from faultstream.producers.scrape.rates import increase

_OPENING_CHANGES = 32
_LEAST_GAPS = 4
_MANY_EVENTS = 10
_LONGEST_SCRAPE_S = 300
"""Prometheus repeats a sample for five minutes at most."""
_JITTER = 0.25
"""The share of its interval by which a scrape may be late."""
_PATTERN_ROWS = 96


def to_rates(times: Floats, values: Floats) -> float | None:
    """Replace totals with increases a second, and return the scrape interval if they were a staircase.

    The interval is measured at the opening. Apart from that, no rate depends on a later sample.

    >>> values = 400.0 * (np.arange(30) // 4)
    >>> to_rates(15.0 * np.arange(30), values), values[2:8].round(1)
    (60.0, array([nan, nan, 6.7, 6.7, 6.7, 6.7]))
    """
    present = np.flatnonzero(~np.isnan(values))
    times, gains = times[present], _gains(values[present])
    interval_s = _scrape_interval_s(times, gains)
    rates = _held_rates(times, gains, interval_s, may_miss=True) if interval_s else gains / np.diff(times)
    if rows := _pattern_rows(times, gains, rates):
        interval_s = rows * _step_s(times)
        rates = np.concatenate([np.full(rows - 1, np.nan), sliding_window_view(rates, rows).mean(axis=1)])
    values[present[:1]] = np.nan
    values[present[1:]] = rates
    return interval_s


def hold_bursts(times: Floats, rates: Floats, interval_s: float) -> None:
    """Spread a counter's large gains over a scrape interval that is known from another counter, in place.

    Errors are too rare to show their interval, and would come as single spikes during a fault.
    """
    rows = np.flatnonzero(~np.isnan(rates))
    if len(rows) > 2:
        times, rows = times[rows], rows[1:]
        gains = rates[rows] * np.diff(times)
        bursts = np.where(gains >= _MANY_EVENTS, gains, 0)
        # A counter that changes more often than the other one is scraped has an interval of its own.
        changes_per_scrape = np.mean(gains[:_OPENING_CHANGES] > 0) * interval_s / _step_s(times)
        if bursts.any() and changes_per_scrape <= 1 + _JITTER:
            held = np.nan_to_num(_held_rates(times, bursts, interval_s, may_miss=False))
            rates[rows] = held + np.where(bursts, 0, rates[rows])


def _gains(totals: Floats) -> Floats:
    """Return what a counter gained at each sample, or NaN where that is unknown."""
    earlier, later = totals[:-1], totals[1:]
    gains = increase(earlier, later)
    if (fell := later < earlier).any():
        # When one pod of a sum restarts, what is left is the other pods' totals, and not a gain.
        largest = np.maximum.accumulate(np.where(fell, 0, gains))
        gains[fell & (gains > 10 * largest)] = np.nan
    return gains


def _scrape_interval_s(times: Floats, gains: Floats) -> float | None:
    """Return the interval at which a counter changes, if it does so as regularly as only scrapes would."""
    changes = np.flatnonzero(gains)[:_OPENING_CHANGES]
    if len(changes) <= _LEAST_GAPS or changes[-1] - changes[0] <= len(changes):
        return None
    step_s, gaps_s = _step_s(times), np.diff(times[changes + 1])
    usual_s = float(np.quantile(gaps_s, 0.5, method="lower"))
    # The longer gaps are standstills, or scrapes that found nothing new.
    is_single = np.abs(gaps_s - usual_s) <= max(1.1 * step_s, _JITTER * usual_s)
    singles_s = gaps_s[is_single]
    interval_s = float(singles_s.mean())
    if not 1.05 * step_s < interval_s <= _LONGEST_SCRAPE_S + step_s:
        return None
    # Scrapes keep to a schedule, from which chance events drift away.
    drift_s = np.ptp(np.cumsum(singles_s - interval_s))
    # Where only some scrapes are repeated, and once, chance makes the same pattern far more easily.
    is_close = interval_s < 1.9 * step_s
    if is_single.mean() < (0.9 if is_close else 0.75) or drift_s > step_s + 2 * _JITTER * interval_s:
        return None
    if _may_pause_by_chance(gains[changes], is_close):
        return None
    round_s = min(ROUND_STEPS_S, key=lambda round_s: abs(round_s - interval_s))
    is_round = round_s > step_s and abs(round_s - interval_s) <= 2 * step_s / len(singles_s)
    return float(round_s) if is_round else interval_s


def _pattern_rows(times: Floats, gains: Floats, rates: Floats) -> int | None:
    """Return after how many rows the opening's rates repeat, if they are very uneven and repeat closely."""
    changes = np.flatnonzero(gains)[:_OPENING_CHANGES]
    if len(changes) < _OPENING_CHANGES // 2:
        return None
    opening = np.nan_to_num(rates[changes[0] : max(changes[-1], _PATTERN_ROWS)])
    if opening.std() <= 0.15 * opening.mean() or _may_pause_by_chance(gains[changes], is_close=True):
        return None
    # Only rates that are uneven within every period count, and not those that a fault has moved.
    for rows in range(2, min(len(opening) // 4, int(_LONGEST_SCRAPE_S / _step_s(times)), _PATTERN_ROWS) + 1):
        periods = opening[: len(opening) // rows * rows].reshape(-1, rows)
        pattern = np.median(periods, axis=0)
        misfits = np.sqrt(np.square(periods - pattern).mean(axis=1))
        # A mean over a long period blurs a short outage, so a rare odd row is better left as it is.
        is_uneven = np.abs(pattern - pattern.mean()).mean() > 0.15 * pattern.mean()
        if is_uneven and pattern.std() > 2 * np.quantile(misfits, 0.75):
            return rows
    return None


def _may_pause_by_chance(gains: Floats, is_close: bool) -> bool:
    """Whether a counter gains only a few events at a time, or a few ticks of a clock."""
    gains = np.nan_to_num(gains)
    usual = np.quantile(gains, 0.5, method="lower")
    if not (gains % 1).any():
        return bool(usual < (_MANY_EVENTS if is_close else 2))
    differences = np.diff(np.sort(gains))
    tick = differences[differences > 1e-6 * usual].min(initial=np.inf)
    return bool(is_close and usual < _MANY_EVENTS * tick < np.inf)


def _held_rates(times: Floats, gains: Floats, interval_s: float, *, may_miss: bool) -> Floats:
    """Give each sample the rate of the latest scrape, or zero once the next scrape must have come.

    With `may_miss`, one scrape may fail to come, and the next then brings the gains of both.
    """
    step_s = _step_s(times)
    changes = np.flatnonzero(gains)
    changed_at = np.concatenate([times[:1], times[changes + 1]])
    gaps_s = np.diff(changed_at)
    # A gain belongs to one scrape, even after a standstill, unless samples are missing before it.
    follows_hole = times[changes + 1] - times[changes] > 1.5 * step_s
    scrapes = np.where(follows_hole, np.maximum(1, np.rint(gaps_s / interval_s)), 1)
    if may_miss:
        # Where the step is too coarse to tell a gap of one scrape from one of two, the gain tells.
        slack_s = step_s + _JITTER * interval_s
        has_doubled = gains[changes] > 1.5 * np.concatenate([[np.inf], gains[changes[:-1]]])
        is_long = (gaps_s > interval_s + slack_s) | (has_doubled & (gaps_s > interval_s))
        scrapes[is_long & (np.abs(gaps_s - 2 * interval_s) <= slack_s) & ~follows_hole] = 2
    is_early = gaps_s < (1 - _JITTER) * interval_s - step_s  # The scrapes have become more frequent.
    is_early[0] = False
    rates = np.concatenate([[np.nan], gains[changes] / np.where(is_early, gaps_s, scrapes * interval_s)])
    latest = np.cumsum(gains != 0)
    # The last row in which the second scrape may yet come is already zero, since one row opens no alert.
    held_s = max((1 + _JITTER) * interval_s, may_miss * ((2 + _JITTER / 2) * interval_s - step_s))
    return np.where(times[1:] - changed_at[latest] < held_s, rates[latest], 0)


def _step_s(times: Floats) -> float:
    return float(np.median(np.diff(times[:_OPENING_CHANGES])))
