"""Ctrl-C and SIGTERM as a request to wind down."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def stop_signal(stop: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
    """Yield an event that these signals set. After the block they act as usual again."""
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
