"""Asks the zone database what a name such as CEST means, and how far a zone's clocks are ahead of UTC."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from faultstream.errors import quoted
from faultstream.offline.readers.options import zone_named

_UTC = ("Z", "UT", "UTC", "GMT")
# Other programs also write these for Arabia, Bangladesh and Singapore, which the database leaves unnamed.
_ALSO_USED_ELSEWHERE = frozenset({"AST", "BST", "SST"})
_WALL_RANGE_S = (-62e9, 253e9)  # What `datetime` can hold.


@cache
def all_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in sorted(available_timezones() - {"localtime"})]


def on_the_wall(wall: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=min(max(wall, _WALL_RANGE_S[0]), _WALL_RANGE_S[1]))


def offset_s(zone: tzinfo, moment: datetime, fold: int = 0) -> float:
    """Return a zone's offset. In an hour that is repeated or skipped, `fold` 1 gives the one that follows."""
    return (zone.utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds()


def meaning_of(name: str, moment: datetime, names: frozenset[str], given: tzinfo | None) -> float | tzinfo:
    """Return the offset or the zone that a name stands for, or raise `ValueError`.

    `names` are all that the column uses, so that PST beside PDT is not the Philippines' PST.

    >>> meaning_of("CEST", datetime(2026, 7, 1), frozenset({"CEST"}), None) / 3600
    2.0
    """
    if "/" in name:
        return zone_named(name)
    if (key := name.upper()) in _UTC:
        return 0
    own = _offsets_by_name(given, moment.year) if given else {}
    if key in own:
        return own[key]
    keys = set(map(str.upper, names))
    users = [each for zone in all_zones() if key in (each := _offsets_by_name(zone, moment.year))]
    offsets = {each[key] for each in [each for each in users if keys <= each.keys()] or users}
    if len(offsets) == 1 and not keys <= _ALSO_USED_ELSEWHERE:
        return offsets.pop()
    if given and not (offsets and own):  # Either the name or the zone is one that the database leaves out.
        return given
    if given:
        raise ValueError(f"{quoted(name)} is not used in {given}; give the --timezone that it stands for")
    cause = f"may mean {_listed(offsets)} or another zone" if offsets else "is not a known zone"
    raise ValueError(f"{quoted(name)} {cause}; say which it is with --timezone, like Asia/Kolkata or +05:30")


@cache
def _offsets_by_name(zone: tzinfo, year: int) -> dict[str, float]:
    moments = (datetime(year, month, 1) for month in (1, 7, 12))
    named = {(zone.tzname(moment) or "").upper(): offset_s(zone, moment) for moment in moments}
    return {name: offset for name, offset in named.items() if name.isalpha()}


def written_offset(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def _listed(offsets: Iterable[float]) -> str:
    return ", ".join(f"UTC{written_offset(offset)}" for offset in sorted(offsets))
