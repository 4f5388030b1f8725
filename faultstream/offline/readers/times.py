"""Cells as Unix seconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from faultstream.quoting import quoted

_EXPONENTS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_LATEST = 1e10  # In the year 2286. Anything later is in a finer unit.
_SPREADSHEET_DAYS = range(36_526, 73_051)  # The years 2000 to 2099.
_NUMBER = re.compile(r"-?\d{1,20}([.,]\d{0,30})?([eE][+-]?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}([,.\s'\u2019])\d{3}(\1\d{3})+(?!\1)([.,]\d+)?")
_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?!\d)")
_WORDY_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y", "%Y%m%d")
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[AP]M)?\s*"
    r"(?P<utc>Z|UTC|GMT)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?(?(offset)(?: [A-Z]{3,4})?)$"
)


class AmbiguousTimeError(ValueError):
    """The cell is a time, but could be either of two."""


class TimeReader:
    """Reads the times of one file from the top down, raising ValueError with the cause.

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
        finely_divided = round(float(number), 3) != float(number)
        if not self._unit and finely_divided and int(self._first_number) in _SPREADSHEET_DAYS:
            raise AmbiguousTimeError(
                f"{quoted(text)} looks like a spreadsheet's count of days; format the column as "
                "yyyy-mm-dd hh:mm:ss, or name it time_s if it holds seconds"
            )
        for exponent in [_EXPONENTS[self._unit]] if self._unit else _EXPONENTS.values():
            seconds = float(number.scaleb(-exponent))
            # The lower bound turns away 20240102030405, which would pass for microseconds in 1970.
            if abs(seconds) < _LATEST and (self._unit or not exponent or seconds >= _LATEST / 100):
                return seconds
        raise _not_a_time(text)

    def _from_calendar(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        clock = _CLOCK.search(text[:100])
        day = self._day(text[: clock.start()].rstrip("T,@ ") if clock else text)
        if not clock:
            return datetime.fromisoformat(day)
        hour = int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + 12 * (clock["half"] == "PM")
        zone = clock["offset"] or ("Z" if clock["utc"] else "")
        return datetime.fromisoformat(f"{day}T{hour:02}{clock['rest']}{zone}")

    def _day(self, text: str) -> str:
        date = _DATE.fullmatch(text)
        if not date:
            for form in _WORDY_DATES:
                with suppress(ValueError):
                    return datetime.strptime(re.sub(r"[-,\s]+", " ", text), form).date().isoformat()
            raise ValueError(text)
        first, second, last = int(date[1]), int(date[3]), int(date[4])
        if len(date[1]) == 4:
            return f"{first}-{second:02}-{last:02}"
        if self._day_first is None and (date[2] == "." or max(first, second) > 12):
            self._day_first = second <= 12
        if self._day_first is None and first != second:
            raise AmbiguousTimeError(
                f"{quoted(text)} is ambiguous, as the day or the month may come first; "
                "write dates like 2024-02-01"
            )
        day, month = (first, second) if self._day_first else (second, first)
        return f"{last + 2000 if last < 100 else last}-{month:02}-{day:02}"


def is_time(cell: str) -> bool:
    try:
        TimeReader().read(cell)
    except ValueError as error:
        return isinstance(error, AmbiguousTimeError)
    return True


def _not_a_time(cell: str) -> ValueError:
    cause = f"{quoted(cell)} is not a time" if cell.strip() else "the time is missing"
    return ValueError(f"{cause}; write Unix seconds, or ISO 8601 like 2024-02-01T12:00:00Z")
