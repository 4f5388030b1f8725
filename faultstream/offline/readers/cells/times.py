"""Parses the times in users' CSV files into Unix seconds, and refuses ambiguous ones such as 01/02/2024."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

import numpy as np
from dateutil import parser

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import quoted
from faultstream.offline.readers.options import ReadOptions

_EXPONENTS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_MAX_SECONDS = 1e10  # The year 2286. A larger number is in a finer unit.
_SPREADSHEET_DAYS = range(36_526, 73_051)  # The years 2000 to 2099.
_NUMBER = re.compile(r"-?\d{1,20}([.,]\d{0,30})?([eE][+-]?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}([,.\s'\u2019])\d{3}(\1\d{3})+(?!\1)([.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{1,4})")
_TIME_OF_DAY = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[AP]M)?\s*"
    r"(?P<utc>Z|UTC|GMT)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?(?(offset)(?: [A-Z]{3,4})?)$"
)


class CellError(ValueError):
    """The cause for which a cell is refused, and the index of its row."""

    def __init__(self, row: int, cause: object) -> None:
        super().__init__(str(cause))
        self.row = row


def read_times(
    cells: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    unit: str | None = None,
    groups: Indices | None = None,
) -> Floats:
    """Parse a column as Unix seconds. In a long table, `groups` numbers the series of each row."""
    clock, times = TimeReader(unit), np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            times[row] = clock.read(cell)
        except ValueError as error:
            raise CellError(row, error) from error
    notes += clock.notes()
    return times


def localize(wall: Floats, options: ReadOptions, notes: list[str], groups: Indices | None = None) -> Floats:
    """Turn what a wall clock showed, in seconds since 1970 on that clock, into Unix seconds."""
    notes.append("times without a zone were read as UTC")
    return wall


class AmbiguousTimeError(ValueError):
    """The cell holds a time that can be read in two different ways."""


class TimeReader:
    """Reads the times of one file in order, and raises `ValueError` with the cause for a bad one.

    A number is Unix time in `unit`, or else in the unit that its size suggests. The first date that shows
    whether the day or the month comes first decides the order for all later dates.

    >>> read = TimeReader().read
    >>> read("1700000000.5") == read("1700000000500") == read("2023-11-14T23:13:20.5+01:00")
    True
    """

    def __init__(self, unit: str | None = None) -> None:
        self._unit = unit
        self._day_first: bool | None = None
        self._zoneless = False
        self._first_number: Decimal | None = None

    def read(self, cell: str) -> float:
        text = cell.strip().removeprefix("'")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        if _NUMBER.fullmatch(text):
            return self._from_number(text)
        try:
            moment = self._from_calendar(text.upper())
        except AmbiguousTimeError:
            raise
        except ValueError:
            raise _not_a_time(cell) from None
        if moment.tzinfo is None:
            self._zoneless = True
            moment = moment.replace(tzinfo=UTC)
        return moment.timestamp()

    def notes(self) -> list[str]:
        return ["times without a zone were read as UTC"] if self._zoneless else []

    def _from_number(self, text: str) -> float:
        number = Decimal(text.replace(",", "."))
        if self._first_number is None:
            self._first_number = number
        has_many_decimals = round(float(number), 3) != float(number)
        if not self._unit and has_many_decimals and int(self._first_number) in _SPREADSHEET_DAYS:
            raise AmbiguousTimeError(
                f"{quoted(text)} looks like a spreadsheet's count of days; format the column as "
                "yyyy-mm-dd hh:mm:ss, or name it time_s if it holds seconds"
            )
        for exponent in [_EXPONENTS[self._unit]] if self._unit else _EXPONENTS.values():
            seconds = float(number.scaleb(-exponent))
            # The lower bound refuses 20240102030405, which would pass for microseconds in 1970.
            if abs(seconds) < _MAX_SECONDS and (self._unit or not exponent or seconds >= _MAX_SECONDS / 100):
                return seconds
        raise _not_a_time(text)

    def _from_calendar(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        clock = _TIME_OF_DAY.search(text[:100])
        day = self._day(text[: clock.start()].rstrip("T,@ ") if clock else text)
        if not clock:
            return datetime.fromisoformat(day)
        hour = int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + 12 * (clock["half"] == "PM")
        zone = clock["offset"] or ("Z" if clock["utc"] else "")
        return datetime.fromisoformat(f"{day}T{hour:02}{clock['rest']}{zone}")

    def _day(self, text: str) -> str:
        """Return a date in ISO form. dateutil would guess at 01/02/2024, so that form is decided here."""
        if not (date := _DAY_AND_MONTH.fullmatch(text)):
            return _unambiguous_date(text[:100].replace(",", " "))
        first, second, last = int(date[1]), int(date[3]), int(date[4])
        if self._day_first is None and (date[2] == "." or max(first, second) > 12):
            self._day_first = second <= 12
        if self._day_first is None and first != second:
            raise AmbiguousTimeError(
                f"{quoted(text)} is ambiguous, as the day or the month may come first; "
                "write dates like 2024-02-01"
            )
        day, month = (first, second) if self._day_first else (second, first)
        return f"{last + 2000 if last < 100 else last}-{month:02}-{day:02}"


@lru_cache(maxsize=16)  # A long file repeats each date many times, and dateutil is slow.
def _unambiguous_date(text: str) -> str:
    """Return an ISO date. Raise if parses with opposite defaults disagree, which means dateutil guessed."""
    opposite = parser.parserinfo(dayfirst=not text[:4].isdigit(), yearfirst=text.isdigit())
    try:
        one = parser.parse(text, default=datetime(2000, 1, 1, 0), ignoretz=True)
        other = parser.parse(text, opposite, default=datetime(2004, 3, 3, 1), ignoretz=True)
    except ArithmeticError as error:
        raise ValueError(text) from error
    if one.date() != other.date() or one.hour == other.hour:  # Equal hours mean that the text held a time.
        raise ValueError(text)
    return one.date().isoformat()


def is_time(cell: str) -> bool:
    """Whether a cell is a time, even an ambiguous one."""
    try:
        TimeReader().read(cell)
    except ValueError as error:
        return isinstance(error, AmbiguousTimeError)
    return True


def _not_a_time(cell: str) -> ValueError:
    cause = f"{quoted(cell)} is not a time" if cell.strip() else "the time is missing"
    return ValueError(f"{cause}; write Unix seconds, or ISO 8601 like 2024-02-01T12:00:00Z")
