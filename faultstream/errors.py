"""The error for bad input, as opposed to a defect in faultstream, and the parts of its message."""

import contextlib
from collections.abc import Iterator


class InputError(Exception):
    """A file, flag or address is at fault.

    The message is one line: the input, the place in it, the cause and, where there is one, the
    fix. The command line prints it without a traceback and exits with 2.
    """


@contextlib.contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn an `OSError` in the block into an `InputError` that names the place."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: cannot be read: {error.strerror}") from error
