"""Runs the reverse proxy that injects faults between an LLM agent and the HTTP services that it calls."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from yarl import URL

from faultstream.agent import model_api
from faultstream.agent.background import Background
from faultstream.agent.config import load_config
from faultstream.agent.effects import SyntheticReply
from faultstream.agent.engine import FaultEngine, RunOver
from faultstream.agent.http.channel import CHECK_HEADER, HttpChannel
from faultstream.agent.http.downstream import Client, application, plain_reply
from faultstream.agent.http.routes import Router, Upstream, config_router, mirror_router
from faultstream.agent.http.upstream import Connections, open_connections
from faultstream.agent.log import write_log
from faultstream.agent.mcp.traffic import McpTraffic
from faultstream.documents import decode_text, parse_json
from faultstream.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_DECISION_BYTES = 2**20


@contextlib.asynccontextmanager
async def run_proxy(
    config: Path, log: Path, host: str = LOOPBACK, port: int = 0, decisions_port: int | None = None
) -> AsyncIterator[tuple[FaultEngine, list[str]]]:
    """Run the proxy and log its calls. Yield the engine and the URLs of the proxy and any decision server."""
    engine = FaultEngine(load_config(config, log))
    if not engine.config.upstreams:
        raise InputError(f'{config}: upstreams: the proxy needs one, like {{"api": "http://127.0.0.1:8001"}}')
    # The log opens after the ports, so a failed start leaves the old log alone. It also closes after them.
    with contextlib.ExitStack() as open_log:
        async with contextlib.AsyncExitStack() as ports:
            urls = [await ports.enter_async_context(open_proxy(engine, host, port))]
            if decisions_port is not None:
                decisions = open_decision_server(engine, decisions_port, host)
                urls.append(await ports.enter_async_context(decisions))
            open_log.enter_context(write_log(log, engine))
            yield engine, urls


@contextlib.asynccontextmanager
async def open_proxy(engine: FaultEngine, host: str = LOOPBACK, port: int = 0) -> AsyncIterator[str]:
    """Proxy the engine's upstreams, and yield the proxy's URL.

    Leaving the block delivers the delayed writes, and then aborts unfinished calls.
    """
    async with (
        open_connections() as connections,
        _Proxy(engine, connections).serve(config_router(engine.config), host, port) as url,
    ):
        try:
            yield url
        finally:
            await engine.flush()


class BackgroundProxy:
    """A proxy on a thread of its own, for an agent in this process. Each upstream gets a port on loopback."""

    def __init__(self, engine: FaultEngine) -> None:
        self._engine, self._background = engine, Background("faultstream proxy")
        self._proxy = _Proxy(engine, self._background.enter(open_connections()))
        self._origins: dict[tuple[Upstream, str], str] = {}
        self._names = {url: name for name, url in engine.config.upstreams.items()}

    def add(self, url: str, *, service: str | None = None, sender: str = "", agent: bool = False) -> str:
        """Return the URL to use in place of `url`. It has the same path and query, and no credentials.

        By default the service is the config's upstream that has this URL, or else the URL's host, with
        `-2`, `-3` and so on for further URLs on that host. Ports are left out, as they often change.
        """
        real = _parsed(url)
        base = real.with_query(None).with_fragment(None)
        service = service or self._name_of(base)
        is_agent = agent or service in self._engine.config.agents
        key = Upstream.at(base, service, is_agent=is_agent), sender
        if key not in self._origins:
            serving = self._proxy.serve(mirror_router(*key), LOOPBACK, 0, shutdown_timeout=0.005)
            self._origins[key] = self._background.enter(serving)
        return self._origins[key] + (str(real.relative()) if real.relative() != URL("/") else "")

    def close(self) -> None:
        """Close the ports, and abort unfinished calls."""
        self._background.close()

    def _name_of(self, base: URL) -> str:
        numbered = (f"{base.host}-{n}" if n > 1 else str(base.host) for n in itertools.count(1))
        unused = next(name for name in numbered if name not in self._names.values())
        return self._names.setdefault(str(base).rstrip("/"), unused)


def _parsed(url: str) -> URL:
    # No message repeats the URL, which may hold a password.
    with contextlib.suppress(ValueError):
        parsed = URL(str(url).strip())
        if parsed.scheme in ("http", "https") and parsed.host and parsed.port:
            return parsed
    raise InputError("proxy: needs a URL like http://127.0.0.1:8001")


@contextlib.asynccontextmanager
async def open_decision_server(engine: FaultEngine, port: int, host: str = LOOPBACK) -> AsyncIterator[str]:
    """Yield a URL to which an agent posts its confidence in each decision. No fault affects this port."""

    async def receive(request: web.Request) -> web.Response:
        try:
            engine.report(parse_json(decode_text(await request.read()), "the report"), time.time())
        except InputError as error:
            return web.json_response({"error": str(error)}, status=400)
        return web.Response(status=204)

    app = web.Application(client_max_size=MAX_DECISION_BYTES)
    app.add_routes([web.post("/decisions", receive)])
    async with listen(app, "decisions cannot be taken there", host, port) as url:
        yield f"{url}/decisions"


@contextlib.asynccontextmanager
async def listen(
    app: web.Application, failure: str, host: str = LOOPBACK, port: int = 0, advice: str = "", **options: Any
) -> AsyncIterator[str]:
    """Serve an application, and yield its URL. `failure` and `advice` word the error if listening fails."""
    options.setdefault("shutdown_timeout", 0.1)
    runner = web.AppRunner(app, access_log=None, **options)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"{host}:{port}: {failure}: {cause}{advice}") from error
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


class _Proxy:
    """Chooses a channel for each request, by the protocol that it speaks."""

    def __init__(self, engine: FaultEngine, connections: Connections) -> None:
        self._engine, self._connections = engine, connections
        self._mcp = McpTraffic(engine)

    def serve(
        self, router: Router, host: str, port: int, **options: Any
    ) -> contextlib.AbstractAsyncContextManager[str]:
        app = application(functools.partial(self._handle, router))
        return listen(app, "the proxy cannot listen there", host, port, handler_cancellation=True, **options)

    async def _handle(self, router: Router, incoming: web.Request) -> web.StreamResponse:
        if CHECK_HEADER in incoming.headers:
            return web.Response(status=HTTPStatus.MISDIRECTED_REQUEST)
        client = Client(incoming)
        request = await client.receive(router, self._connections)
        if isinstance(request, SyntheticReply):
            await client.send(plain_reply(request))
            return client.response
        try:
            if to_model := model_api.channel_for(request):
                await to_model.serve(self._engine, client)
            elif not await self._mcp.serve(request, client):
                await HttpChannel(request).serve(self._engine, client)
        except RunOver:
            client.hang_up()
        finally:
            request.close()
        return client.response
