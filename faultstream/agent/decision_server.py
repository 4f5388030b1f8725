"""The port on which a pipeline reports its decisions. It is apart from the proxy, so no fault reaches it."""

import contextlib
import time
from collections.abc import AsyncIterator

from aiohttp import web

from faultstream.agent.engine import FaultEngine
from faultstream.agent.listening import LOOPBACK, listen
from faultstream.documents import decode_text, parse_json
from faultstream.errors import InputError

PATH = "/decisions"
MAX_BYTES = 2**20


@contextlib.asynccontextmanager
async def open_decision_server(engine: FaultEngine, port: int, host: str = LOOPBACK) -> AsyncIterator[str]:
    """Yield the URL to post to."""

    async def take(request: web.Request) -> web.Response:
        try:
            engine.report(parse_json(decode_text(await request.read()), "the report"), time.time())
        except InputError as error:
            return web.json_response({"error": str(error)}, status=400)
        return web.Response(status=204)

    app = web.Application(client_max_size=MAX_BYTES)
    app.add_routes([web.post(PATH, take)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        yield await listen(runner, host, port, "decisions cannot be taken there") + PATH
    finally:
        await runner.cleanup()
