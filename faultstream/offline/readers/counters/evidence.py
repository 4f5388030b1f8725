"""Tests on one series' values for whether it is a counter.

A counter is known by its opening, so that a fault cannot hide it. Later values can still show that a series
is a gauge, by falling in a way that no fault makes a counter fall.
"""

from itertools import pairwise

import numpy as np

from faultstream.detectors.base import Floats

_GLANCE_SAMPLES = 24
_OPENING_CHANGES = 30
LEAST_SAMPLES = 8
_LEAST_RISES = 10
_LEAST_FALLS = 3
_LONGEST_SCRAPE_S = 300
_LARGEST_RAMP_STEP = 10
_PAGE_BYTES = 4096
_LONG_RUN_RISES = 100


def falls_often(values: Floats) -> bool:
    """Whether a series falls about as often as it rises at first, or often falls a little at any time.

    A counter falls only at a restart, and then to near zero. A sum over pods falls part of the way, rarely.

    >>> [falls_often(np.array(each, float)) for each in ([5, 4] * 4, [5, 9, 1, 6, 11, 2, 7, 12, 0])]
    [True, False]
    """
    if len(values) < LEAST_SAMPLES:
        return False
    # Most series of a wide table are settled here, where plain Python is quicker than numpy.
    falls = rises = 0
    for earlier, later in pairwise(values[:_GLANCE_SAMPLES].tolist()):
        falls += later < earlier
        rises += later > earlier
    if falls >= _LEAST_FALLS and 3 * falls >= 2 * rises:
        return True
    values = _present(values)
    earlier, later = values[:-1], values[1:]
    if np.count_nonzero(fell := later < earlier) < _LEAST_FALLS:
        return False
    dips = np.count_nonzero(fell & ((2 * later > earlier) | (later < 0)))
    return bool(dips >= max(_LEAST_FALLS, np.count_nonzero(later != earlier) / 5))


def rises_steadily(times: Floats, values: Floats) -> bool:
    """Whether a series rises at about every scrape from early on, apart from a few restarts."""
    times, values = times[~np.isnan(values)], _present(values)
    changes = np.flatnonzero(values[1:] != values[:-1])[:_OPENING_CHANGES] + 1
    earlier, later = values[changes - 1], values[changes]
    rose = later > earlier
    if np.count_nonzero(rose) < max(_LEAST_RISES, 0.85 * len(changes)) or min(values[0], later.min()) < 0:
        return False
    # A fall of the size of a rise is noise around a trend.
    usual_rise = np.median((later - earlier)[rose])
    if (~rose & (2 * later > earlier) & (earlier - later < 10 * usual_rise)).any():
        return False
    # A service may be idle at first, but what starts to rise late is more likely a level in a fault.
    waits = np.diff(changes[:_LEAST_RISES], prepend=0)[int(4 * changes[0] <= len(values)) :]
    usual_wait, usual_wait_s = np.median(waits), np.median(np.diff(times[changes[:_LEAST_RISES]]))
    return bool(waits.max() <= 3 * usual_wait + 1 and (usual_wait == 1 or usual_wait_s <= _LONGEST_SCRAPE_S))


def counts_up(values: Floats) -> bool:
    """Whether whole numbers rise at many times, however irregular, and hardly ever fall."""
    values = _present(values)
    steps = np.diff(values)
    rises = steps[steps > 0]
    if len(rises) < _LEAST_RISES * (1 + np.count_nonzero(steps < 0)):
        return False
    is_staged = rises.min() == rises.max() > 1  # A load test raises its rate in equal stages.
    return bool(not is_staged and values.min() >= 0 and is_whole(values))


def keeps_its_gains(values: Floats) -> bool:
    """Whether whole numbers rise a few times and stay there, where a count for each period would fall back.

    >>> [keeps_its_gains(np.array(each, float)) for each in ([0, 1, 1, 4, 4], [0, 1, 4, 0, 0], [0, 0, 4, 4])]
    [True, False, False]
    """
    values = _present(values)
    steps = np.diff(values)
    stays = np.count_nonzero((steps == 0) & (values[1:] > 0))
    is_kept = not (steps < 0).any() or stays > 3 * np.count_nonzero(steps > 0)
    return bool(is_kept and only_rises(values, 2, rises_per_fall=3) and is_whole(values))


def only_rises(values: Floats, least: int, rises_per_fall: int = _LEAST_RISES) -> bool:
    """Whether a series rises at least some times, and falls only far and seldom, as at a restart."""
    values = _present(values)
    earlier, later = values[:-1], values[1:]
    fell, rises = later < earlier, np.count_nonzero(later > earlier)
    is_seldom = rises >= least and rises >= rises_per_fall * np.count_nonzero(fell)
    return bool(is_seldom and values.min() >= 0 and (2 * later[fell] <= earlier[fell]).all())


def rises_like_count(times: Floats, values: Floats) -> bool:
    """Whether a series rises steadily, and is neither a scheduled ramp nor pages of memory."""
    if not rises_steadily(times, values):
        return False
    levels = _levels(values)[:_OPENING_CHANGES]
    rises = _rises(levels)
    # Rounding to whole numbers makes a ramp's steps differ by one.
    is_ramp = rises.max() <= _LARGEST_RAMP_STEP and np.ptp(rises) <= (1 if is_whole(levels) else 1e-6)
    return bool(not is_ramp and (levels % _PAGE_BYTES).any())


def restarts(values: Floats) -> bool:
    """Whether a rising series falls from a long run's total to near zero, and then rises as it did before."""
    levels = _levels(values)
    if not len(falls := np.flatnonzero(np.diff(levels) < 0)):
        return False
    before, after = levels[: falls[0] + 1], levels[falls[0] + 1 :][:_LEAST_RISES]
    if min(len(_rises(before)), len(_rises(after))) < 3:
        return False
    rise, later_rise = np.median(_rises(before[-_LEAST_RISES:])), np.median(_rises(after))
    return bool(after[0] <= 2 * rise <= 2 * before[-1] / _LONG_RUN_RISES and 0.5 < later_rise / rise < 2)


def has_long_run(values: Floats) -> bool:
    """Whether a rising series starts with a total that took long to gain, and gains too much to be a leak."""
    levels = _levels(values)[:_OPENING_CHANGES]
    rise = np.median(_rises(levels))
    return bool(levels[0] >= _LONG_RUN_RISES * rise and (rise > _LARGEST_RAMP_STEP or not is_whole(levels)))


def is_whole(values: Floats) -> bool:
    return not (_present(values) % 1).any()


def _levels(values: Floats) -> Floats:
    """Return the values without gaps and repeats."""
    values = _present(values)
    return np.compress(np.diff(values, prepend=np.nan) != 0, values)


def _rises(levels: Floats) -> Floats:
    steps = np.diff(levels)
    return steps[steps > 0]


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]
