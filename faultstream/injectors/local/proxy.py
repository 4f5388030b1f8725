"""Loopback proxies for network and HTTP faults, in a child process so that a busy parent delays no traffic.

The process reads the proxies' ports from standard input, answers with a problem or null, and ends when that
pipe closes. Each fault is requested over a connection to the control socket, and ends if that closes.
"""

import asyncio
import contextlib
import errno
import functools
import os
import resource
import signal
import sys
from pathlib import Path
from typing import Any

import msgspec

from faultstream.injectors.base import Proxy
from faultstream.injectors.local.plans import ProxyPlan, StatusMessage, Withdrawal, as_line
from faultstream.injectors.local.relay import ActiveFault, Conditions, ConnectionRelay
from faultstream.tasks import first_of

BACKLOG = 1024
OPEN_FILES = 10240
"""The limit on open files to ask for if there is no hard limit. macOS grants no more."""


class Proxies:
    """The listening proxies, and the handler of their control socket."""

    def __init__(self) -> None:
        self._conditions: dict[int, Conditions] = {}
        self._withdrawn: dict[str, asyncio.Event] = {}
        self._connections: set[asyncio.Task[None]] = set()

    async def listen(self, proxies: dict[str, Proxy]) -> str | None:
        """Open each proxy's port. Return a message for the user if one cannot be opened."""
        for name, proxy in proxies.items():
            self._conditions[proxy.listen] = Conditions()
            accept = functools.partial(self._accept, proxy)
            try:
                await asyncio.start_server(accept, "127.0.0.1", proxy.listen, backlog=BACKLOG)
            except OSError as error:
                why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error})"
                return f"target.processes.{name}.proxy.listen: port {proxy.listen} {why}; choose another"
        return None

    async def handle_command(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def report(*status: Any) -> None:
            writer.write(as_line(StatusMessage(*status)))

        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            if not (line := await reader.readline()):
                return
            command = msgspec.json.decode(line, type=ProxyPlan | Withdrawal)
            withdrawn = self._withdrawn.setdefault(command.mark, asyncio.Event())
            if isinstance(command, Withdrawal):
                withdrawn.set()
                return
            fault = ActiveFault(command.effect, command.mark, report)
            with self._conditions[command.listen].applying(fault):
                await first_of(asyncio.sleep(command.duration_s), withdrawn.wait(), reader.read())
            fault.report_end(command.listen)

    def _accept(self, proxy: Proxy, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay = ConnectionRelay(self._conditions[proxy.listen], reader, writer)
        # The loop keeps only a weak reference to a task.
        task = asyncio.create_task(relay.run(proxy.upstream))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)


async def serve(control: Path) -> None:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, ended.set)
    if line := sys.stdin.buffer.readline():
        proxies = Proxies()
        await asyncio.start_unix_server(proxies.handle_command, control)
        problem = await proxies.listen(msgspec.json.decode(line, type=dict[str, Proxy]))
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), as_line(problem))
        loop.add_reader(sys.stdin, ended.set)
        await ended.wait()
    # The parent removes the socket too, but may have been killed.
    with contextlib.suppress(OSError):
        control.unlink(missing_ok=True)
        control.parent.rmdir()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    asyncio.new_event_loop().run_until_complete(serve(Path(sys.argv[1])))
    # The kernel closes every connection faster than we could wind them down.
    os._exit(0)


if __name__ == "__main__":
    main()
