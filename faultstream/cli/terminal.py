"""The two consoles, and users' text made safe to print on them."""

import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

out = Console(highlight=False, emoji=False)
"""For results."""
err = Console(stderr=True, highlight=False, emoji=False)
"""For progress and logs."""

# Control characters, line and paragraph separators, the marks that reverse text, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, style: str = "") -> Text:
    r"""Return text that rich will not read as markup, nor a terminal as a command.

    Join it to other text with `Text.assemble`; inside an f-string it would be markup again.

    >>> print(plain("[red]carts\x1b[2J\n"))
    [red]carts\x1b[2J\n
    """
    return Text(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)


def plain_json(data: bytes) -> str:
    r"""Return the same JSON, with the control characters that it may hold raw written as escapes.

    >>> print(plain_json('{"service": "caf\xe9\x9b2J"}'.encode()))
    {"service": "café\u009b2J"}
    """
    text = data.decode(errors="replace")
    return _UNPRINTABLE.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)


def print_report_path(folder: Path) -> None:
    out.print(plain(f"Report: {folder / 'report.html'}"), soft_wrap=True)
