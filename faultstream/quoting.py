"""Formats users' values and counts for errors and notes, which must stay one short line."""

import json

_MAX_LENGTH = 80


def quoted(text: str) -> str:
    r"""Quote a value, with control characters escaped and the middle of a long one left out.

    >>> print(quoted('cpu{service="carts"}\n'))
    "cpu{service="carts"}\n"
    """
    if len(text) > _MAX_LENGTH:
        text = f"{text[: _MAX_LENGTH // 2]}...{text[-_MAX_LENGTH // 2 :]}"
    return '"' + "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text) + '"'


def counted(number: int, noun: str) -> str:
    """Write a number and its noun.

    >>> counted(1, "row"), counted(1200, "row"), counted(2, "series")
    ('1 row', '1,200 rows', '2 series')
    """
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")
