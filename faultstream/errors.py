"""`InputError`, which reports bad input and never a bug in faultstream, and functions to word its message."""

import contextlib
import json
from collections.abc import Iterator

_MAX_LENGTH = 80


class InputError(Exception):
    """A file, flag or address that the user gave is invalid or unusable.

    The message is one line: the input, the location in it, the cause and, where there is one, the
    fix. The command line prints it without a traceback and exits with 2.
    """


@contextlib.contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn an `OSError` in the block into an `InputError` that names what was being read."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{origin}: cannot be read: {error.strerror}") from error


def quoted(text: str) -> str:
    r"""Quote a value, with control characters escaped and the middle of a long one left out.

    >>> print(quoted('cpu{service="carts"}\n'))
    "cpu{service="carts"}\n"
    """
    if len(text) > _MAX_LENGTH:
        text = f"{text[: _MAX_LENGTH // 2]}...{text[-_MAX_LENGTH // 2 :]}"
    return f'"{printable(text)}"'


def printable(text: str) -> str:
    """Escape the characters that would break a message's line, or that a terminal would obey."""
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    """Write a number and its noun.

    >>> counted(1, "row"), counted(1200, "row"), counted(2, "series")
    ('1 row', '1,200 rows', '2 series')
    """
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")
