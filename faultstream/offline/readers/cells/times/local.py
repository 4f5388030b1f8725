"""Turns what a wall clock showed, in seconds since 1970 on that clock, into Unix seconds."""

from datetime import tzinfo

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.offline.readers.cells.times.column import Column
from faultstream.offline.readers.cells.times.folds import unfold
from faultstream.offline.readers.cells.times.shifts import note_skipped_hour, refuse_repeated_hour
from faultstream.offline.readers.cells.times.zones import offset_s, on_the_wall

_QUARTER_S = 900  # Clocks change on a quarter of an hour, so the zone is asked once for each.


def to_unix(wall: Floats, zone: tzinfo | None, column: Column) -> Floats:
    """Read wall times in a zone. With none, read them as UTC, unless they show that the clocks went back."""
    if zone is None:
        refuse_repeated_hour(wall, column)
        column.note("times without a zone were read as UTC")
        note_skipped_hour(wall, column)
        return wall
    quarters, of_row = np.unique(wall // _QUARTER_S, return_inverse=True)
    moments = [on_the_wall(quarter * _QUARTER_S) for quarter in quarters.tolist()]
    earlier, later = (
        wall - np.array([offset_s(zone, at, fold) for at in moments])[of_row] for fold in (0, 1)
    )
    if len(skipped := np.flatnonzero(later < earlier)):
        cause = f"{on_the_wall(wall[skipped[0]])} does not exist in {zone}, where the clocks went forward"
        raise column.error(skipped[0], f"{cause}; check --timezone")
    return unfold(wall, earlier, later, column) if (later > earlier).any() else earlier
