"""Reads times that are written as numbers: Unix time, elapsed seconds, and a spreadsheet's count of days."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import quoted
from faultstream.offline.readers.cells.times.calendar import read_iso
from faultstream.offline.readers.cells.times.column import DAY_S, Column, not_a_time
from faultstream.offline.readers.cells.times.local import to_unix
from faultstream.offline.readers.options import ReadOptions

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MAX_SECONDS = 1e10  # The year 2286. A larger number is in a finer unit.
_MIN_UNIX_SECONDS = 1e8  # The year 1973.
_SPREADSHEET_DAYS = (36_526, 73_051)  # The years 2000 to 2099.
_SPREADSHEET_1970 = 25_569
_MAX_STEP_DAYS = 0.09  # A little over two hours. A longer step is more likely to be in seconds.

_NUMBER = re.compile(r"-?\d{1,20}([.,]\d{0,30})?([eE][+-]?\d{1,2})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.\s'\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")
_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+\d\d")
_DIGITS_OF_A_DATE = re.compile(r"20\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text) or _GROUPED.fullmatch(text))


def parse_plain(cells: Sequence[str]) -> Floats | None:
    """Parse a column of numbers as programs write them, quickly. Return None for any other column."""
    with suppress(ValueError):
        if np.isfinite(numbers := np.array(cells, float)).all():
            return numbers
    return None


def parse(texts: list[str], options: ReadOptions) -> Floats:
    """Parse numbers that may have a decimal comma, or separators between their thousands."""
    # One comma is a decimal comma, unless the count goes from 999 to 1,000.
    commas_group = options.decimal == "point" or (
        options.decimal is None
        and any(len(text) == 3 and text.isdigit() for text in texts)
        and all(_GROUPED.fullmatch(text) for text in texts if "," in text)
    )

    def number(text: str) -> float:
        grouped = _GROUPED.fullmatch(text)
        if grouped and (not _NUMBER.fullmatch(text) or (commas_group and grouped[1] == ",")):
            text = text.replace(grouped[1], "")
        return float(text.replace(",", "."))

    return np.fromiter(map(number, texts), float, len(texts))


def to_seconds(numbers: Floats, cells: Sequence[str], unit: str | None, column: Column) -> Floats:
    """Read each number in `unit`, or else in the unit that its size suggests."""
    if unit is None and _are_days(numbers):
        column.note("the times were read as a spreadsheet's days; if they are seconds, name them time_s")
        return to_unix(_wall_of_days(numbers), column.options.zone, column)
    if unit is None and all(map(_DIGITS_OF_A_DATE.fullmatch, cells)):
        times = read_iso([f"{cell[:8]}T{cell[8:] or '00'}" for cell in cells], column)
        if times is not None:
            return times
    scales = np.array([_PER_SECOND[unit]] if unit else [*_PER_SECOND.values()])
    scale = scales[np.searchsorted(scales[:-1] * _MAX_SECONDS, np.abs(numbers), side="right")]
    # A float holds nanoseconds since 1970 only roughly, so they are rounded to whole microseconds.
    seconds: Floats = np.where(numbers > 2**53, np.round(numbers / 1e3) / (scale / 1e3), numbers / scale)
    wrong = np.abs(seconds) >= _MAX_SECONDS
    if unit is None:
        wrong |= (scale > 1) & (seconds < _MIN_UNIX_SECONDS)
    if wrong.any():
        raise column.error(row := int(wrong.argmax()), not_a_time(cells[row]))
    if _were_rounded(seconds, cells):
        raise column.error(
            0,
            f"{quoted(cells[0])} has lost its last digits, as happens when a spreadsheet saves a long "
            "number; use the original file, or format the column as a number with no decimals and save again",
        )
    return seconds


def _are_days(numbers: Floats) -> bool:
    if not _SPREADSHEET_DAYS[0] <= numbers.min() <= numbers.max() < _SPREADSHEET_DAYS[1]:
        return False
    steps = np.diff(np.unique(numbers))
    return _decimals_of(numbers) > 3 and (len(steps) < 2 or bool(np.median(steps) < _MAX_STEP_DAYS))


def _wall_of_days(days: Floats) -> Floats:
    """Undo the rounding of the written decimals: 46083.00069 stands for 00:01:00, not for 00:00:59.616."""
    wall = (days - _SPREADSHEET_1970) * DAY_S
    tolerance_s = DAY_S / 10 ** _decimals_of(days) / 2 + 1e-4
    return np.round(wall, 0 if np.abs(wall - np.round(wall)).max() <= tolerance_s else 3)


def _decimals_of(numbers: Floats) -> int:
    return next((digits for digits in range(10) if (np.round(numbers, digits) == numbers).all()), 10)


def _were_rounded(seconds: Floats, cells: Sequence[str]) -> bool:
    """Whether Unix times keep six digits at most: as in 1.70001E+12, or written out and mostly repeated."""
    if seconds.min() < _MIN_UNIX_SECONDS or (seconds % 10_000).any():
        return False
    return all(map(_ROUNDED.fullmatch, cells)) or 2 * len(set(cells)) < len(cells)
