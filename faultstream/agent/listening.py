"""Opening a port, for the proxy and for decisions."""

import os

from aiohttp import web
from yarl import URL

from faultstream.errors import InputError

LOOPBACK = "127.0.0.1"
BACKLOG = 1024


async def listen(runner: web.BaseRunner, host: str, port: int, complaint: str) -> str:
    """Return the URL, which has the port that was chosen for 0."""
    try:
        await web.TCPSite(runner, host, port, backlog=BACKLOG).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"{host}:{port}: {complaint}: {cause}") from error
    return str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
