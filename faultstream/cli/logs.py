"""Prints the command line's logs, errors and tracebacks on standard error, with secrets hidden."""

import functools
import logging
import sys
import traceback
from types import TracebackType

from rich.text import Text

from faultstream.cli.terminal import err, plain
from faultstream.redaction import Secrets, secrets_in_environment, secrets_in_flags

_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red", logging.CRITICAL: "red"}


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = (f"{record.levelname.lower()}: ", _STYLES.get(record.levelno, "dim"))
        err.print(Text.assemble(label, _without_secrets(record.getMessage())), soft_wrap=True)
        if record.exc_info:
            _print_traceback(*record.exc_info)


def log_to_terminal(verbose: bool) -> None:
    # Libraries are silenced unless verbose: Kafka's log every retry, and we report real failures once.
    logging.basicConfig(
        level=logging.INFO if verbose else logging.CRITICAL, handlers=[_Handler()], force=True
    )
    logging.getLogger("faultstream").setLevel(logging.INFO if verbose else logging.WARNING)
    sys.excepthook = _print_traceback


def print_error(message: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), _without_secrets(message)), soft_wrap=True)


def _print_traceback(
    kind: type[BaseException] | None, error: BaseException | None, stack: TracebackType | None
) -> None:
    lines = "".join(traceback.format_exception(kind, error, stack)).rstrip().split("\n")
    err.print(Text("\n").join(map(_without_secrets, lines)), soft_wrap=True)


@functools.cache
def _secrets() -> Secrets:
    return Secrets([*secrets_in_flags(sys.argv), *secrets_in_environment()])


def _without_secrets(message: str) -> Text:
    """Hide secrets in a message, since libraries such as click quote their input in errors.

    >>> print(_without_secrets("Got unexpected extra argument (http://ada:hunter2@localhost:9090?key=s3cret)"))
    Got unexpected extra argument (http://localhost:9090)
    """
    return plain(_secrets().hide(message))
