"""Reads a column of dates with clocks, or of clocks alone."""

import operator
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import repeat

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import quoted
from faultstream.offline.readers.cells.times.column import (
    DAY_S,
    HOUR_S,
    Column,
    Distinct,
    direction_of,
    not_a_time,
    rows_by,
)
from faultstream.offline.readers.cells.times.dates import wall_times
from faultstream.offline.readers.cells.times.local import to_unix
from faultstream.offline.readers.cells.times.stamps import Stamp, parse_stamp
from faultstream.offline.readers.cells.times.zones import meaning_of, on_the_wall

_SECONDS = re.compile(r"([^:]*(?::\d\d){1,2}?:)([0-5]\d(?:\.\d+)?)(?![\d:.])(.*)", re.DOTALL)
_MINUTES_AND_SECONDS = re.compile(r"\d\d?:\d\d[.,]\d+")


def read_iso(cells: Sequence[str], column: Column) -> Floats | None:
    """Read ISO 8601 quickly. Return None unless all cells have an offset, or all have none."""
    try:
        has_offset = datetime.fromisoformat(cells[0]).tzinfo is not None
        start = datetime.fromisoformat("1970-01-01T00:00" + "Z" * has_offset)
        since = map(operator.sub, map(datetime.fromisoformat, cells), repeat(start))
        times = np.fromiter(map(timedelta.total_seconds, since), float, len(cells))
    except (ValueError, TypeError):
        return None
    return times if has_offset else to_unix(times, column.options.zone, column)


def read(texts: list[str], column: Column) -> Floats:
    """Read times in any form that `parse_stamp` knows. Those that share a minute are parsed once."""
    minutes, seconds = list(texts), np.zeros(len(texts))
    for row, found in enumerate(map(_SECONDS.match, texts)):
        if found:
            head, written, tail = found.groups()
            minutes[row], seconds[row] = f"{head}00{tail}", float(written)
    distinct = Distinct.of(minutes)
    stamps: list[Stamp] = []
    for number, text in enumerate(distinct.values):
        if not (stamp := parse_stamp(text)):
            raise column.error(row := distinct.first_row(number), not_a_time(texts[row]))
        stamps.append(stamp)
    clocks_s = np.array([stamp.clock_s for stamp in stamps])[distinct.of_row] + seconds
    dates = distinct.mapped([stamp.date for stamp in stamps])
    if dates.values == [""]:
        return _without_dates(clocks_s, HOUR_S if _MINUTES_AND_SECONDS.fullmatch(texts[0]) else DAY_S, column)
    if "" in dates.values:
        row = dates.first_row(dates.values.index(""))
        raise column.error(row, f"{quoted(texts[row])} has no date, as other rows have")
    zones = distinct.mapped([stamp.zone for stamp in stamps])
    return _in_zones(wall_times(dates, clocks_s, column), zones, column)


def _in_zones(wall: Floats, zones: Distinct[float | str | None], column: Column) -> Floats:
    names = frozenset(zone for zone in zones.values if isinstance(zone, str))
    given, times = column.options.zone, np.empty(len(wall))
    for zone, rows in zip(zones.values, rows_by(zones.of_row), strict=True):
        meaning: float | tzinfo | None
        if isinstance(zone, str):
            try:
                meaning = meaning_of(zone, on_the_wall(wall[rows[0]]), names, given)
            except ValueError as error:
                raise column.error(rows[0], error) from None
        else:
            meaning = given if zone is None else zone
        if isinstance(meaning, int | float):
            times[rows] = wall[rows] - meaning
        else:
            times[rows] = to_unix(wall[rows], meaning, column.only(rows))
    return times


def _without_dates(clocks_s: Floats, period_s: int, column: Column) -> Floats:
    """Count clocks from the first midnight, and add a period each time that they start again from zero."""
    column.note("the times have no date, and were counted from the start of 1970")
    if clocks_s.max() >= period_s:  # Elapsed times do not start again.
        return clocks_s
    direction = direction_of(clocks_s)

    def turns(steps_s: Floats) -> Floats:
        # A long step with the rows' direction is a gap, unless a row at midnight was logged out of order.
        ahead = direction * steps_s / period_s
        return np.select([ahead < -0.5, ahead > 0.99], [direction, -direction])

    periods = np.cumsum(turns(np.diff(clocks_s, prepend=clocks_s[0])))
    series = rows_by(column.groups) if column.has_series else []
    if np.count_nonzero(np.diff(column.groups)) < len(series):  # Each series follows the one before it whole.
        for rows in series:
            periods[rows] += turns(clocks_s[rows[:1]] - clocks_s[0]) - periods[rows[0]]
    periods -= periods.min()
    return clocks_s + periods * period_s
