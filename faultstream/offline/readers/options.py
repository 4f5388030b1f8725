"""`ReadOptions`, with which the user settles what a file leaves open."""

import re
from datetime import datetime, tzinfo
from functools import cache
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta, Struct

from faultstream.errors import quoted


class ReadOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The reading flags of `replay` and `inspect`. Each applies only to the files that need it."""

    step_s: Annotated[float, Meta(gt=0)] | None = None
    """The step of a file that has none: a table without times, a log of requests, or raw samples."""
    timezone: str | None = None
    """The zone of times that name none."""
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    time_column: str | None = None
    labels: tuple[str, ...] = ()
    """The columns of a long table that tell its series apart, or "none"."""
    truth: str | None = None
    """The column that marks the faulty rows, or "none"."""
    counters: tuple[str, ...] = ()
    """Selectors of the series that are running totals, whatever their names and values suggest."""
    gauges: tuple[str, ...] = ()
    """Selectors of the series that are not."""
    window_s: float | None = None
    """The replay's --hop or --window. A log of events may be counted in steps of this length."""

    def __post_init__(self) -> None:
        if self.timezone is not None:
            zone_named(self.timezone)

    @property
    def zone(self) -> tzinfo | None:
        return None if self.timezone is None else zone_named(self.timezone)


NO_OPTIONS = ReadOptions()


@cache
def zone_named(name: str) -> tzinfo:
    """Return the zone with this name, in any letter case, or with this offset. Raise `ValueError` if none.

    >>> str(zone_named("europe/berlin")), str(zone_named("UTC+5:30"))
    ('Europe/Berlin', 'UTC+05:30')
    """
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])([01]?\d):?([0-5]\d)?", name):
        written = f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}"
        return datetime.strptime(written, "%z").tzinfo or ZoneInfo("UTC")
    if known := next((zone for zone in available_timezones() if zone.lower() == name.lower()), None):
        return ZoneInfo(known)
    raise ValueError(f"{quoted(name)} is not a time zone; write it like Europe/Berlin, UTC or +05:30")
