"""Reads a column of times as Unix seconds. What the column leaves open is refused, with the flag to give.

`numbers` reads times written as numbers. `calendar` reads the others: `stamps` splits each cell, `dates`
settles the order of day and month, and `zones` looks up names. `local` applies --timezone to what a wall
clock showed, with `folds` for the hour that repeats, and `shifts` finds such an hour where no zone is given.
"""

from faultstream.offline.readers.cells.times.column import CellError
from faultstream.offline.readers.cells.times.reading import is_time, read_times

__all__ = ["CellError", "is_time", "read_times"]
