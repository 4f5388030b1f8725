"""The units that Grafana and people write after a number, and how they convert into each other."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_SECONDS = {
    "ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60,
    "minute": 60, "h": 3600, "hour": 3600, "day": 86_400, "week": 604_800, "year": 31_536_000,
    "msec": 1e-3, "millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9,
}  # fmt: skip
_CORES = {"core": 1, "cores": 1, "CPU": 1, "mCPU": 1e-3, "millicores": 1e-3}
_PREFIXES = {
    "n": -3,
    "µ": -2,
    "μ": -2,
    "m": -1,
    "": 0,
    "k": 1,
    "K": 1,
    "M": 2,
    "G": 3,
    "T": 4,
    "P": 5,
    "E": 6,
}
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "Mil": 6, "G": 9, "B": 9, "Bil": 9, "T": 12, "Tri": 12, "Quadr": 15}
_DATA = re.compile(r"(?:([kKMGTPE])(i?))?(B|b|bits?|[bB]ytes?)(/s|ps)?|([KMGTPE])(i)")
_PREFIXED = re.compile(rf"({'|'.join(_PREFIXES)})(Wh?|V|A|J|Hz|p/s)")
_RATE = re.compile(r"([a-z]*)/(s|sec|m|min|h)|([a-z]{1,2})p([sm])")
_MULTIPLE = re.compile(rf"({'|'.join(_MULTIPLES)})(?:\s+|$)")
_COUNT = re.compile(r"|%|percent|pct|ratio|count|ops|reqs?|requests|°[CF]")
_TERM = re.compile(r"(\d++(?:\.\d+)?) ?([a-z]++)[ ,:]*")
_TERMS = re.compile(f"(?:{_TERM.pattern}){{2,6}}")


class Unit(NamedTuple):
    name: str
    dimension: str
    size: float = 1
    """The unit's size relative to the other units of its dimension."""
    is_known: bool = True


@lru_cache
def parse_unit(text: str) -> tuple[int, Unit]:
    """Return the power of ten that scales the number itself, and the unit, whose name may be empty.

    >>> parse_unit("K req/s")[0], parse_unit("KiB")[1].size, parse_unit("sockets")[1].is_known
    (3, 1024.0, False)
    """
    text = unicodedata.normalize("NFKC", text)
    if unit := _known(text):
        return 0, unit
    multiple = _MULTIPLE.match(text)
    name = text[multiple.end() :] if multiple else text
    unit = _known(name) or Unit(name, name.lower().removesuffix("s"), is_known=False)
    return _MULTIPLES[multiple[1]] if multiple else 0, unit


def seconds_in(text: str) -> float | None:
    """Read a duration of several terms, as Go and Grafana write them. Return None for any other text.

    >>> [seconds_in(text) for text in ("1m30s", "01h:00m:05s", "1 minute, 10 seconds", "5m", "2 by 4")]
    [90.0, 3605.0, 70.0, None, None]
    """
    terms = _TERM.findall(text) if _TERMS.fullmatch(text) else []
    units = [_known({"m": "min", "d": "day"}.get(name, name)) for _, name in terms]
    sizes = [unit.size for unit in units if unit and unit.dimension == "time"]
    if not terms or len(sizes) < len(terms):
        return None
    return sum(float(number) * size for (number, _), size in zip(terms, sizes, strict=True))


def _known(name: str) -> Unit | None:
    if seconds := _SECONDS.get(name) or (len(name) > 3 and _SECONDS.get(name.removesuffix("s"))):
        return Unit(name, "time", seconds)
    if cores := _CORES.get(name):
        return Unit(name, "cores", cores)
    if data := _DATA.fullmatch(name):
        size = (1024 if data[2] or data[6] else 1000) ** _PREFIXES[data[1] or data[5] or ""]
        is_bits = data[3] in ("b", "bit", "bits")
        return Unit(name, "bytes a second" if data[4] else "bytes", size / (8 if is_bits else 1))
    if prefixed := _PREFIXED.fullmatch(name):
        return Unit(name, prefixed[2], 1000.0 ** _PREFIXES[prefixed[1]])
    if rate := _RATE.fullmatch(name):
        return Unit(name, f"{rate[1] or rate[3]} a second", 1 / _SECONDS.get(rate[2] or rate[4], 60))
    return Unit(name, name.removesuffix("s")) if _COUNT.fullmatch(name) else None
