"""Finding out whether silent connections stall a target, as they do gunicorn's default workers.

Such a server closes each connection after its answer. wrk2 connects again and stays silent until the next
request is due, and meanwhile one of the few workers waits on that connection.
"""

import asyncio
import contextlib
import dataclasses
from urllib.parse import urlsplit

from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import UnreachableError
from faultstream.producers.load.wrk.process import run_slice

_MOST_SILENT = 100
_OPENING_S = 2.0
_PAUSE_S = 0.005
"""Between connections, so that a server with a short backlog drops none."""


async def stalls_on_silence(command: WrkCommand) -> bool:
    """Whether a target that answers stops doing so while a slice's connections are open and silent."""
    url = urlsplit(command.target)
    port = url.port or (443 if url.scheme == "https" else 80)
    with contextlib.ExitStack() as silent:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_OPENING_S):
                for _ in range(min(command.open_connections, _MOST_SILENT)):
                    _reader, writer = await asyncio.open_connection(url.hostname, port)
                    silent.callback(writer.close)
                    await asyncio.sleep(_PAUSE_S)
        try:
            report = await run_slice(dataclasses.replace(command, rate=10, connections=None, timeout_s=2), 1)
        except UnreachableError:
            return True
        return not report.printed.requests
