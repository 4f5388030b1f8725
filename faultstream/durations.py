"""Parses and formats durations such as 1m30s."""

import re

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
_NUMBER = r"(?:\d{1,20}(?:\.\d*)?|\.\d+)"
_TERM = re.compile(rf"({_NUMBER})\s*(ms|[smhdw])\s*")


def parse_duration(text: str | float) -> float:
    """Return the seconds in a Prometheus-style duration. A bare number is seconds.

    >>> parse_duration("1m30s"), parse_duration("250ms"), parse_duration(5)
    (90.0, 0.25, 5.0)
    >>> parse_duration("2 mins")
    Traceback (most recent call last):
    ValueError: "2 mins" is not a duration; write it like 120s or 2m
    """
    written = str(text).strip()
    if re.fullmatch(_NUMBER, written):
        return float(written)
    if not re.fullmatch(f"(?:{_TERM.pattern})++", written):
        raise ValueError(f'"{text}" is not a duration; write it like 120s or 2m')
    return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(written))


def format_duration(seconds: float) -> str:
    """Write a duration for reading, to about three figures.

    >>> [format_duration(s) for s in (0.25, 4.0, 12.34, 90, 7200)]
    ['250ms', '4s', '12.3s', '1m30s', '2h']
    """
    if 0 < seconds < 1:
        return f"{seconds * 1000:.3g}ms"
    if seconds < 60:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    terms = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (rest, "s")]
    return "".join(f"{number}{unit}" for number, unit in terms if number)
