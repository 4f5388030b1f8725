"""Finds where the clocks changed in times whose zone is not known.

An oddity counts only at a date and hour at which some zone changed its clocks.
"""

from collections.abc import Iterator

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.offline.readers.cells.times.column import HOUR_S, Column
from faultstream.offline.readers.cells.times.zones import all_zones, offset_s, on_the_wall

_SHIFTS_S = (HOUR_S / 2, HOUR_S)
_MAX_DISORDER_S = 300  # A log of requests is written as they end, so its times step back a little.
_MAX_ODDITIES = 200  # Each takes a millisecond or two to look up.


def refuse_repeated_hour(wall: Floats, column: Column) -> None:
    """Refuse times that step back or repeat as they do when summer time ends, since rows would be lost."""
    by_series = np.argsort(column.groups, kind="stable")
    steps = np.where(np.diff(column.groups[by_series]) == 0, np.diff(wall[by_series]), np.nan)
    steps *= -1 if (steps < 0).sum() > (steps > 0).sum() else 1
    if not (steps <= 0).any():
        return
    by_time = np.lexsort((wall, column.groups))
    same = (np.diff(wall[by_time]) == 0) & (np.diff(column.groups[by_time]) == 0)
    originals, repeats = by_time[:-1][same], by_time[1:][same]
    back = np.flatnonzero((steps < -_MAX_DISORDER_S) & (steps > -HOUR_S))
    oddities = [
        (by_series[at + 1], wall[by_series[at]], wall[by_series[at + 1]]) for at in back[:_MAX_ODDITIES]
    ]
    if 2 * len(repeats) < len(wall):  # In a log of requests, times repeat throughout.
        oddities += _hours_of(repeats, wall)
    for row, one, other in oddities:
        near = np.abs(wall[repeats] - one) < HOUR_S
        if _is_repeated_somewhere(one, other) and not _are_copies(originals[near], repeats[near], column):
            raise column.error(
                row,
                f"the hour of {on_the_wall(wall[row])} comes twice, as it does in local time when summer "
                "time ends; give the file's zone with --timezone, like Europe/Berlin, or UTC if it is that",
            )


def note_skipped_hour(wall: Floats, column: Column) -> None:
    times = np.unique(wall)
    if len(steps := np.diff(times)) < 3:
        return
    step_s = np.median(steps)
    for shift_s in _SHIFTS_S:
        gaps = np.flatnonzero((steps > max(shift_s, 1.25 * step_s)) & (steps <= shift_s + 2 * step_s))
        for gap in gaps[:_MAX_ODDITIES]:
            before, after = on_the_wall(times[gap]), on_the_wall(times[gap + 1])
            if any(offset_s(zone, after) - offset_s(zone, before, 1) == shift_s for zone in all_zones()):
                column.note(
                    f"the times jump from {before} to {after}, as local time does when summer time begins; "
                    "if they are local, give --timezone"
                )
                return


def _hours_of(repeats: Indices, wall: Floats) -> Iterator[tuple[np.intp, np.float64, np.float64]]:
    """Yield the first row and the ends of each stretch of repeated times that is under an hour long."""
    repeats = repeats[np.argsort(wall[repeats], kind="stable")]
    stretches = np.split(repeats, np.flatnonzero(np.diff(wall[repeats]) > HOUR_S)[:_MAX_ODDITIES] + 1)
    for rows in stretches:
        if len(rows) and wall[rows[-1]] - wall[rows[0]] < HOUR_S:
            yield rows.min(), wall[rows[0]], wall[rows[-1]]


def _is_repeated_somewhere(*walls: float) -> bool:
    moments = list(map(on_the_wall, walls))
    return any(all(offset_s(zone, at) > offset_s(zone, at, 1) for at in moments) for zone in all_zones())


def _are_copies(originals: Indices, repeats: Indices, column: Column) -> bool:
    if column.values is None or not len(repeats):
        return False
    one, other = (column.values[column.rows[rows]] for rows in (originals, repeats))
    return np.array_equal(one, other, equal_nan=True)
