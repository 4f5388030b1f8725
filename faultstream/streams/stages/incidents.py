"""Finds incidents inside a baseline, so that detectors do not learn those windows as normal."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np

from faultstream.detectors.base import Floats, Mask
from faultstream.detectors.meaning import Measure
from faultstream.detectors.scales import column_blocks
from faultstream.events import Incident
from faultstream.series import metric_of
from faultstream.streams.conventions import measure_of

_FACTOR = 3.0
"""In an incident, a series reaches this multiple of its normal level."""
_NON_SYMPTOM_FACTOR = 8.0
"""The factor for a series whose name does not show that it measures errors, latency or availability."""
_MIN_WINDOWS = 5
_MIN_SHARE = 0.05
"""An incident lasts this many windows, and this share of the baseline. Anything shorter is a normal burst."""
_MAX_EPISODES = 2
"""A move that recurs more often than this is a normal cycle."""
_MAX_GAP_WINDOWS = 2
_MIN_ERRORS = 0.05
"""The least error ratio or rate in an incident. In `rate(...[1m])`, one stray error lasts many windows."""
_MIN_DENSITY = 0.9
_MIN_UP_SHARE = 0.75


@np.errstate(over="ignore")  # A multiple of a huge value is infinite, which no value exceeds.
def find_incidents(
    times: list[float], values: Floats, series: tuple[str, ...], min_calm: int
) -> tuple[Mask, tuple[Incident, ...]]:
    """Return a mask of the windows outside incidents (at least `min_calm` of them), and the incidents."""
    calm = np.ones(len(times), np.bool_)
    incidents = []
    found = _without_common_delays(list(_incidents_by_column(values, series, min_calm)), series)
    for column, windows in sorted(found, key=lambda item: -item[1].sum()):
        if (calm & ~windows).sum() < min_calm:
            continue
        usual, value = (float(np.nanmedian(values[part, column])) for part in (~windows, windows))
        for start, end in _episodes(windows):
            if calm[start:end].all():
                incidents.append(Incident(times[start], times[end - 1], series[column], usual, value))
        calm &= ~windows
    return calm, tuple(sorted(incidents, key=lambda incident: incident.start))


def fill_errors_with_zero(values: Floats, series: tuple[str, ...]) -> None:
    """Fill the gaps of error series with zero, since such a series often appears with its first error."""
    for block in column_blocks(values):
        with_gaps = block.start + np.flatnonzero(np.isnan(values[:, block]).any(axis=0))
        if errors := [column for column in with_gaps.tolist() if measure_of(series[column]) == "errors"]:
            values[:, errors] = np.nan_to_num(values[:, errors])


def _without_common_delays(found: list[tuple[int, Mask]], series: tuple[str, ...]) -> list[tuple[int, Mask]]:
    """Drop a latency that rises now here, now there. In a large system, that would leave no baseline."""
    metrics = {column: metric_of(series[column]) for column, _ in found}
    stretches: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for column, windows in found:
        if measure_of(series[column]) == "latency":
            stretches[metrics[column]] += _episodes(windows)
    common = {metric for metric, own in stretches.items() if _separate_occasions(own) > _MAX_EPISODES}
    return [each for each in found if metrics[each[0]] not in common]


def _separate_occasions(stretches: list[tuple[int, int]]) -> int:
    """Return the most stretches of which no two overlap.

    >>> _separate_occasions([(0, 9), (1, 3), (2, 4), (5, 7)])
    2
    """
    count, busy_until = 0, 0
    for start, end in sorted(stretches, key=lambda stretch: stretch[1]):
        if start >= busy_until:
            count, busy_until = count + 1, end
    return count


def _incidents_by_column(
    values: Floats, series: tuple[str, ...], min_calm: int
) -> Iterator[tuple[int, Mask]]:
    symptoms = ("up", "errors", "latency")
    if len(values) < min_calm + _MIN_WINDOWS:
        return
    has_symptom_series = any(measure_of(name) in ("errors", "latency") for name in series)
    for column, has_risen in _candidates(values, min_calm):
        measure = measure_of(series[column])
        may_be_bad = has_risen or measure in ("up", "requests", "work")
        is_relevant = may_be_bad and (measure in symptoms or not has_symptom_series)
        if is_relevant and (windows := _incident_windows(values[:, column], measure, min_calm)) is not None:
            yield column, windows


def _candidates(values: Floats, min_calm: int) -> Iterator[tuple[int, bool]]:
    """Cheaply find the columns that stay far up or down for a few windows. Yield each, and if it rose."""
    for columns in column_blocks(values):
        block = values[:, columns].copy()
        # Each place in a stretch is an array, as numpy is slow to reduce along a short last axis.
        places = [block[place : len(block) - _MIN_WINDOWS + 2 + place] for place in range(_MIN_WINDOWS - 1)]
        ordered = np.sort(block, axis=0)
        risen = np.fmax.reduce(reduce(np.fmin, places)) > _FACTOR * ordered[min_calm - 1]
        fallen = np.fmin.reduce(reduce(np.fmax, places)) < _MIN_UP_SHARE * np.fmax.reduce(block)
        for column in np.flatnonzero((ordered[0] >= 0) & (risen | fallen)).tolist():
            yield columns.start + column, bool(risen[column])


def _incident_windows(values: Floats, measure: Measure | None, min_calm: int) -> Mask | None:
    """Mask one series' incident. Only errors, latency or availability may mark over half of the baseline."""
    known = np.sort(values[np.isfinite(values)])
    if len(known) < min_calm + _MIN_WINDOWS:
        return None
    match measure:
        case "up":
            windows = values < _MIN_UP_SHARE * known[-min_calm]
        case "errors" | "latency":
            windows = values > _FACTOR * known[min_calm - 1]
        case "requests" | "work":
            windows = values < np.median(known) / _FACTOR
        case None:
            windows = values > _FACTOR * np.median(known)

    episodes = list(_episodes(windows))
    shortest = max(_MIN_WINDOWS, math.ceil(_MIN_SHARE * len(values)))
    lasting = [(start, end) for start, end in episodes if windows[start:end].sum() >= shortest]
    if not 0 < len(lasting) <= _MAX_EPISODES:
        return None
    affected = np.zeros_like(windows)
    for start, end in lasting:
        affected[start:end] = True
    return affected if _stands_apart(values[affected], values[~affected], measure) else None


def _stands_apart(during: Floats, outside: Floats, measure: Measure | None) -> bool:
    level, outside = np.nanmedian(during), outside[np.isfinite(outside)]
    if not outside.size:
        return False
    low, high = np.quantile(outside, [0.1, 0.9])
    match measure:
        case "up":
            return bool(level < _MIN_UP_SHARE * low)
        case "errors":
            # A steady trickle comes as ones and twos among zeros, and may run on for long by chance.
            is_trickle = np.mean(during > 0) < _MIN_DENSITY and level < _FACTOR * during[during > 0].min()
            return not is_trickle and bool(level > _FACTOR * high and (low > 0 or level >= _MIN_ERRORS))
        case "latency":
            return bool(level > _FACTOR * high > 0)
        case "requests" | "work":
            return bool(level < low / _NON_SYMPTOM_FACTOR)
    return bool(level > _NON_SYMPTOM_FACTOR * high > 0)


def _episodes(windows: Mask) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each stretch of marked windows, bridging short gaps.

    >>> list(_episodes(np.array([0, 1, 0, 1, 0, 0, 0, 1], bool)))
    [(1, 4), (7, 8)]
    """
    indices = np.flatnonzero(windows)
    for episode in np.split(indices, np.flatnonzero(np.diff(indices) > _MAX_GAP_WINDOWS + 1) + 1):
        if episode.size:
            yield int(episode[0]), int(episode[-1]) + 1
