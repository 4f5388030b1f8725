"""Reads a number as people write it, and writes another in the same format."""

import functools
import re
from decimal import Decimal
from typing import NamedTuple

_MAX_LENGTH = 40
_FORMATS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<whole>[1-9]\d{0,2}(?P<group>[,'’ \u00a0\u202f])(?:\d{2,3}(?P=group))*\d{3})"  # noqa: RUF001
        r"(?:(?P<point>\.)(?P<fraction>\d+))?",
        r"(?P<whole>[1-9]\d{0,2}(?P<group>[. \u00a0\u202f])(?:\d{3}(?P=group))*\d{3})"
        r"(?:(?P<point>,)(?P<fraction>\d+))?",
        r"(?P<whole>\d+)(?P<group>)(?P<point>,)(?P<fraction>\d+)",
    )
]
_PLAIN = re.compile(r"-?(?:[1-9]\d{0,29}|0)?(?:\.(\d{1,30}))?(?<=\d)")
_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]?\d?\d")


class Numeral(NamedTuple):
    value: Decimal
    places: int
    point: str
    group: str
    is_indian: bool
    """Whether the digits above the thousands are grouped in twos."""

    def write(self, value: Decimal) -> str:
        """Write a number with this one's separators, and at least its decimal places.

        >>> read_numeral("1.234,50").write(Decimal("11302.4"))
        '11.302,40'
        """
        whole, _, fraction = f"{value.copy_abs():f}".partition(".")
        fraction = fraction.rstrip("0").ljust(self.places, "0")
        if self.group:
            groups = r"(?:\d\d)*\d{3}" if self.is_indian else r"(?:\d{3})+"
            whole = re.sub(rf"(?<=\d)(?={groups}$)", self.group, whole)
        return "-" * (value < 0) + whole + (self.point + fraction if fraction else "")


@functools.lru_cache(maxsize=4096)
def read_numeral(text: str) -> Numeral | None:
    """Read digits with separators and a sign. Return None for a version, an address or a padded code.

    >>> read_numeral("1,204.50").value, read_numeral("-1,5").value, read_numeral("1.2.3"), read_numeral("007")
    (Decimal('1204.50'), Decimal('-1.5'), None, None)
    """
    if plain := _PLAIN.fullmatch(text):
        return Numeral(Decimal(text), len(plain[1] or ""), ".", "", False)
    digits = text.removeprefix("-")
    if len(digits) > _MAX_LENGTH or re.match(r"0\d", digits) or _ADDRESS.fullmatch(digits):
        return None
    if not (found := next(filter(None, (each.fullmatch(digits) for each in _FORMATS)), None)):
        return None
    whole, group, fraction = found["whole"], found["group"], found["fraction"] or ""
    value = Decimal(f"{'-' * (digits != text)}{whole.replace(group, '')}.{fraction}")
    is_indian = bool(group) and any(len(each) == 2 for each in whole.split(group)[1:])
    return Numeral(value, len(fraction), found["point"] or ("," if group == "." else "."), group, is_indian)
