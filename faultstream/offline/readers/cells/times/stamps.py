"""Splits one written time into its date, its clock and its zone."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from faultstream.offline.readers.cells.times.column import DAY_S, HOUR_S
from faultstream.offline.readers.cells.times.dates import readings_of

_MAX_LENGTH = 120
_CLOCK = re.compile(r"(?:(?<=\d{4}):|(?<![\d:]))(\d{1,3}):([0-5]\d)(?::([0-5]\d|60))?([.,]\d+)?(?![\d:])")
_ELAPSED_DAYS = re.compile(r"(\d{1,5}) days?,?")
_MONOTONIC = " m=+"  # Go prints a reading of its monotonic clock after the time.
_AFTER_THE_CLOCK = re.compile(
    r"""
    (?:(?P<half>[AaPp])\.?\ ?[Mm]\b\.?)?\ ?
    (?P<early_year>\d{4}\b)?\ ?                                  # git: Mon Mar 2 10:00:00 2026 +0100
    (?:
        \(?(?:UTC|GMT|Z)?\ ?(?P<sign>[-+\N{MINUS SIGN}])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?\)?
        (?:\ ?(?:[A-Za-z]{3,5}|[-+]\d+|\(.*\)|\[.*]))?           # Go, JavaScript and Java name the zone too.
      | [(\[]?(?P<name>[A-Za-z]+/[-+\w/]+|(?:[A-Z][a-z]+\ )+Time|[A-Z][A-Za-z]{1,4}|[Zz]|utc)[)\]]?
        (?:\[.*])?
    )?
    (?:,?\ ?\b(?P<date>\d{4}|\d+[-/.]\w+[-/.]\d+))?              # date: Mon Mar 2 10:00:00 CET 2026
    """,
    re.VERBOSE,
)


class Stamp(NamedTuple):
    date: str
    """The date as `readings_of` takes it, or "" for an elapsed time or a time of day."""
    clock_s: float
    zone: float | str | None
    """The offset from UTC in seconds, or a name."""


def parse_stamp(text: str) -> Stamp | None:
    """Split a time, or return None if the text is none.

    >>> parse_stamp("Mon Mar 2 01:00:00 PM CET 2026")
    Stamp(date='Mon Mar 2 2026', clock_s=46800.0, zone='CET')
    """
    if len(text) > _MAX_LENGTH:
        return None
    text = unicodedata.normalize("NFKC", text).partition(_MONOTONIC)[0]  # No-break spaces become plain.
    if text.startswith("["):
        text = text[1:].removesuffix("]")
    if not (clock := _CLOCK.search(text)):
        return _without_colons(text)
    if not (around := _around_the_clock(text[: clock.start()], text[clock.end() :])):
        return None
    date, days, half, zone = around
    hours, minutes, seconds, fraction = int(clock[1]), int(clock[2]), int(clock[3] or 0), clock[4] or ""
    if fraction and not clock[3]:  # A spreadsheet shows a time with a fraction as 13:20.5, without the hour.
        if date:
            return None
        hours, minutes, seconds = 0, hours, minutes
    if half and hours <= 12:
        hours = hours % 12 + 12 * (half in "Pp")
    clock_s = days * DAY_S + hours * HOUR_S + minutes * 60 + seconds + float("0." + fraction[1:])
    return None if date and clock_s > DAY_S else Stamp(date, clock_s, zone)


@lru_cache(maxsize=1024)  # A long file repeats each date many times.
def _around_the_clock(before: str, after: str) -> tuple[str, int, str | None, float | str | None] | None:
    """Return the date, the days elapsed, the half of the day and the zone."""
    if not (found := _AFTER_THE_CLOCK.fullmatch(" ".join(after.split()))):
        return None
    zone: float | str | None = found["name"]
    if found["sign"]:  # UTC+2 is two hours ahead of UTC. POSIX and dateutil read it the other way.
        ahead_s = int(found["hours"]) * HOUR_S + int(found["minutes"] or 0) * 60
        zone = ahead_s if found["sign"] == "+" else -ahead_s
    before = re.sub(r"((?<=\d)[Tt_]|[,@-]| at)$", "", before.strip())
    date = " ".join(f"{before} {found['early_year'] or ''} {found['date'] or ''}".split())
    if (elapsed := _ELAPSED_DAYS.fullmatch(date)) or not date:
        return None if zone is not None else ("", int(elapsed[1]) if elapsed else 0, found["half"], None)
    return (date, 0, found["half"], zone) if readings_of(date) else None


def _without_colons(text: str) -> Stamp | None:
    """Read ISO 8601's basic form, or a date alone."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        clock = moment - moment.replace(hour=0, minute=0, second=0, microsecond=0)
        offset = moment.utcoffset()
        zone = None if offset is None else offset.total_seconds()
        return Stamp(moment.date().isoformat(), clock.total_seconds(), zone)
    return Stamp(text, 0, None) if readings_of(text) else None
