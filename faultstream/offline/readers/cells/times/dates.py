"""Reads dates, and settles whether the day or the month comes first in those like 3/2/2026."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np
from dateutil import parser

from faultstream.detectors.base import Floats
from faultstream.errors import quoted
from faultstream.offline.readers.cells.times.column import DAY_S, Column, Distinct

_ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}
_YEAR_FIRST = re.compile(r"(\d{4})\D ?(\d\d?)\D ?(\d\d?)\D?")
_YEAR_LAST = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_FIRST_DAY = date(1970, 1, 1)


@lru_cache(maxsize=2**14)
def readings_of(text: str) -> Mapping[str, date]:
    """Return the day that a text stands for in each order in which it is a date.

    >>> {order: str(day) for order, day in readings_of("3/2/2026").items()}
    {'dmy': '2026-02-03', 'mdy': '2026-03-02'}
    """
    if not (found := _YEAR_LAST.fullmatch(text)):
        day = _spelled_out(text)
        return dict.fromkeys(_ORDERS, day) if day else {}
    first, second, last = int(found[1]), int(found[3]), int(found[4])
    fields = {"dmy": (last, second, first), "mdy": (last, first, second), "ymd": (first, second, last)}
    readings = {}
    for order, (year, month, day_of_month) in fields.items():
        century = 0 if year > 99 else 1900 if year > 68 else 2000
        with suppress(ValueError):
            readings[order] = date(century + year, month, day_of_month)
    return readings


def wall_times(dates: Distinct[str], clocks_s: Floats, column: Column) -> Floats:
    """Add each row's clock to its date, which is read in one order for the whole column."""
    readings = list(map(readings_of, dates.values))
    orders = list(_ORDERS)
    for number, text in enumerate(dates.values):
        if not (orders := [order for order in orders if order in readings[number]]):
            cause = f"{quoted(text)} has its day and month in another order than the dates above"
            raise column.error(dates.first_row(number), f"{cause}; write all dates like 2024-02-01")
    walls: dict[str, Floats] = {}
    for order in orders:
        days = np.array([(each[order] - _FIRST_DAY).days for each in readings])
        walls[order] = days[dates.of_row] * DAY_S + clocks_s
    return walls[_order_of(walls, dates, column)]


def _order_of(walls: Mapping[str, Floats], dates: Distinct[str], column: Column) -> str:
    """Choose among the orders in which every cell is a date."""
    usual = [order for order in walls if order != "ymd"] or ["ymd"]
    if (given := column.options.date_order) in walls:
        return str(given)
    if all(np.array_equal(wall, walls[usual[0]]) for wall in walls.values()):
        return usual[0]
    running_on = [order for order, wall in walls.items() if _runs_past_midnight(wall)]
    if len(running_on) == 1:
        if running_on != usual:
            first = _ORDERS[running_on[0]]
            column.note(f"dates were read with the {first} first, since the rows then run on past midnight")
        return running_on[0]
    differing = np.flatnonzero(walls[usual[0]] != walls[usual[-1]])
    text = dates.values[dates.of_row[differing[0]]] if len(differing) else ""
    if not text or "." in text:  # Dates with dots have the day first.
        return usual[0]
    dmy, mdy = (f"{day.day} {day:%B %Y}" for day in map(readings_of(text).__getitem__, usual))
    raise column.error(
        differing[0],
        f"{quoted(text)} is ambiguous; give --date-order dmy if it is {dmy}, or mdy if it is {mdy}",
    )


def _runs_past_midnight(wall: Floats) -> bool:
    times = np.unique(wall)
    return bool(((np.diff(times // DAY_S) == 1) & (np.diff(times) <= DAY_S / 2)).any())


def _spelled_out(text: str) -> date | None:
    """Read a date that begins with its year or names its month, unless dateutil would have to guess."""
    with suppress(ValueError, ArithmeticError):
        if found := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, found.groups()))
        if not (re.search("[A-Za-z]{3}", text) or re.fullmatch(r"\d{8}", text)):
            return None
        text = text.replace(",", " ")
        # What differs between two parses with opposite defaults is not in the text.
        opposite = parser.parserinfo(dayfirst=not text[:4].isdigit())
        one = parser.parse(text, default=datetime(2000, 1, 1, 0), ignoretz=True)
        other = parser.parse(text, opposite, default=datetime(2004, 3, 3, 1), ignoretz=True)
        if one.date() == other.date() and one.hour != other.hour:
            return one.date()
    return None
