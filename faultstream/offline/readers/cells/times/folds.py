"""Decides, for each time in the hour that the clocks repeated, whether it is of the first or second pass."""

from collections.abc import Iterator

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import counted
from faultstream.offline.readers.cells.times.column import HOUR_S, Column, direction_of, rows_by
from faultstream.offline.readers.cells.times.zones import on_the_wall, written_offset

# At this weight, a row that is up to 5 minutes behind the one above is out of order, and in the same pass.
_BACKWARD_COST = 100


def unfold(wall: Floats, earlier: Floats, later: Floats, column: Column) -> Floats:
    """Choose for each row the `earlier` or the `later` of the Unix times that it may stand for."""
    if not column.has_series:
        return np.where(_in_file_order(wall, earlier, later), later, earlier)
    twice = later > earlier
    second = np.zeros(len(wall), bool)
    unsettled = np.zeros(len(wall), bool)
    series = rows_by(column.groups)
    has_a_step = max(map(len, series)) > 2  # A lone time, or a fault's start and end, has none to go by.
    for rows in (rows for rows in series if twice[rows].any()):
        rows = rows[:: direction_of(wall[rows]) if has_a_step else 1]
        step_s = float(np.median(np.diff(wall[rows]))) if len(rows) > 2 else 0
        second[rows] = _smoothest(earlier[rows], later[rows], step_s)
        if has_a_step:
            for mixed, passes in _interleaved(wall[rows], twice[rows], column.only(rows)):
                second[rows[mixed]] = passes
        if len(set(second[rows][twice[rows]].tolist())) == 1 and (twice[rows].all() or not has_a_step):
            unsettled[rows] = twice[rows]
    if unsettled.any() and not has_a_step:
        row = unsettled.argmax()
        offsets = " or ".join(written_offset(wall[row] - each[row]) for each in (earlier, later))
        cause = f"{on_the_wall(wall[row])} came twice, as the clocks went back"
        raise column.error(row, f"{cause}; write its offset after it, {offsets}")
    if unsettled.any():  # A series that lived only in that hour goes by the rows of the others.
        second[unsettled] = _in_file_order(wall, earlier, later)[unsettled]
    column.note(
        f"the clocks went back on {on_the_wall(wall[twice.argmax()]):%Y-%m-%d}; by the order of the rows, "
        f"{counted(int(second.sum()), 'time')} of the {int(twice.sum()):,} in that hour came after the change"
    )
    return np.where(second, later, earlier)


def _in_file_order(wall: Floats, earlier: Floats, later: Floats) -> Mask:
    direction = direction_of(wall)
    return _smoothest(earlier[::direction], later[::direction], 0)[::direction]


def _smoothest(earlier: Floats, later: Floats, step_s: float) -> Mask:
    """Choose the passes that keep the rows closest to their step, by Viterbi's algorithm."""
    twice = later > earlier
    # Only the rows in the hour and their neighbours matter.
    rows = np.flatnonzero(np.convolve(twice, [1, 1, 1])[1:-1])
    choices = np.stack([earlier[rows], later[rows]], axis=1)
    steps = choices[1:, :, None] - choices[:-1, None, :]
    costs = np.where(steps < 0, _BACKWARD_COST, 1) * (steps - step_s) ** 2
    costs[np.diff(rows) > 1] = 0
    to_first = to_second = 0.0
    came_from = []
    for stay, back, on, remain in costs.reshape(-1, 4).tolist():
        ways = (to_first + stay, to_second + back, to_first + on, to_second + remain)
        came_from.append((ways[1] < ways[0], ways[3] < ways[2]))
        to_first, to_second = min(ways[:2]), min(ways[2:])
    path = [to_second < to_first]
    for origins in reversed(came_from):
        path.append(origins[path[-1]])
    second = np.zeros(len(twice), bool)
    second[rows] = path[::-1]
    return second & twice


def _interleaved(wall: Floats, twice: Mask, column: Column) -> Iterator[tuple[Indices, Mask]]:
    """Yield the rows and passes of each hour whose passes are mixed, as sorting by the text leaves them."""
    steps = np.diff(wall)
    usual = steps[~(twice[1:] & twice[:-1])]
    step_s = float(np.median(usual)) if len(usual) else np.inf
    inside = np.flatnonzero(twice)
    for rows in np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1):
        within = steps[rows[:-1]]
        if not len(within) or (within < 0).any() or step_s <= 0:
            continue
        repeats = np.r_[False, within == 0]
        if (
            repeats.any()
            and (repeats.sum() > 1 or step_s >= HOUR_S / 2)
            and not (repeats[1:] & repeats[:-1]).any()
        ):
            # If the series begins in the first pass, the times before that beginning are of the second.
            yield rows, repeats | ((rows[0] == 0) & (rows < rows[repeats.argmax() - 1]))
        elif len(usual) and len(rows) > 1.5 * HOUR_S / step_s + 1:
            cause = "the two passes of the hour that the clocks repeated are mixed, and cannot be told apart"
            raise column.error(rows[0], f"{cause}; export the rows in their true order, or in UTC")
