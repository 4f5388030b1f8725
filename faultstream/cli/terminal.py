"""Terminal support for all commands: printing, escaping of untrusted text, progress bars and Ctrl-C."""

import asyncio
import contextlib
import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import msgspec
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

out = Console(highlight=False, emoji=False)
"""The console for results."""
err = Console(stderr=True, highlight=False, emoji=False)
"""The console for progress and logs."""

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
    r"""Return the same JSON with its raw control characters escaped, so that it is safe to print.

    >>> print(plain_json('{"service": "caf\xe9\x9b2J"}'.encode()))
    {"service": "café\u009b2J"}
    """
    text = data.decode(errors="replace")
    return _UNPRINTABLE.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)


def print_json(record: object) -> None:
    click.echo(plain_json(msgspec.json.format(msgspec.json.encode(record))))


def print_note(text: str, style: str = "") -> None:
    err.print(plain(text, style), soft_wrap=True)


def print_report_path(folder: Path) -> None:
    print_line(f"Report: {folder / 'report.html'}")


def new_table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    return table


def print_line(text: str, style: str = "") -> None:
    # The line is not wrapped, so that grep can find a name or a reason in it.
    out.print(plain(text, style), soft_wrap=True)


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that updates a progress bar, given its label, the count done and the total."""
    bars: dict[str, TaskID] = {}
    quarters: dict[str, int] = {}
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:

        def show(what: str, done: int, total: int) -> None:
            if what not in bars:
                bars[what] = progress.add_task(escape(plain(what).plain))
            progress.update(bars[what], completed=done, total=total)
            quarter = 4 * done // max(total, 1)
            if not err.is_terminal and quarter > quarters.get(what, 0):
                quarters[what] = quarter
                print_note(f"{what}: {done:,} of {total:,}")

        yield show


@contextlib.contextmanager
def stop_signal(stop: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
    """Yield an event that Ctrl-C, SIGTERM and SIGHUP set. After the block they act as usual again."""
    loop, stop = asyncio.get_running_loop(), stop or asyncio.Event()
    caught = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, it must stay ignored.
        caught.append(signal.SIGHUP)
    for number in caught:
        loop.add_signal_handler(number, stop.set)
    try:
        yield stop
    finally:
        for number in caught:
            loop.remove_signal_handler(number)
