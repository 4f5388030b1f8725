"""Ctrl-C and SIGTERM as a request to wind down."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def stop_signal(stop: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
    """Yield an event that these signals set. After the block they act as usual again."""
    loop, stop = asyncio.get_running_loop(), stop or asyncio.Event()
    caught = [number for number in _SIGNALS if number != signal.SIGHUP or not _is_ignored(number)]
    for number in caught:
        loop.add_signal_handler(number, stop.set)
    try:
        yield stop
    finally:
        for number in caught:
            loop.remove_signal_handler(number)


def _is_ignored(number: signal.Signals) -> bool:
    """Whether our parent chose to ignore a signal, as nohup does SIGHUP."""
    return signal.getsignal(number) is signal.SIG_IGN
