"""The reverse proxy between an agent and its HTTP services."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from http import HTTPStatus

import aiohttp
from aiohttp import web

from faultstream.agent.calls import http_call, matches
from faultstream.agent.effects import Carrier, NoEffect, Substitute, exchange_for
from faultstream.agent.engine import Exchange, FaultEngine
from faultstream.agent.http_channel import HttpChannel, HttpMessage, HttpReply, UpstreamFailed
from faultstream.agent.http_responses import CutShort, respond
from faultstream.agent.listening import LOOPBACK, listen
from faultstream.agent.routing import CHECK_HEADER, Route, Router, Unroutable
from faultstream.agent.rules import Delay

CONNECT_TIMEOUT_S = 30

_BAD_GATEWAY = Substitute(502, "Bad Gateway")

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def open_proxy(engine: FaultEngine, host: str = LOOPBACK, port: int = 0) -> AsyncIterator[str]:
    """Serve the upstreams of the engine's configuration, and yield the proxy's URL.

    On leaving, calls in progress are cut off, and the engine's observers are told of them.
    """
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # Held calls must not use up a pool.
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as session:
        proxy = _Proxy(engine, session)
        server = web.Server(proxy.handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            yield await listen(runner, host, port, "the proxy cannot listen there")
        finally:
            await proxy.drop_delayed()
            await runner.cleanup()


class _Proxy:
    def __init__(self, engine: FaultEngine, session: aiohttp.ClientSession) -> None:
        self._engine, self._session = engine, session
        self._router = Router(engine.config.upstreams)
        self._delayed: set[asyncio.Task[HttpReply | Substitute]] = set()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if CHECK_HEADER in request.headers:
            return web.Response(status=HTTPStatus.MISDIRECTED_REQUEST)
        try:
            route = self._router.route(request.raw_path)
        except Unroutable as error:
            return web.json_response({"error": str(error)}, status=error.status)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        message = HttpMessage.arriving(request.headers, request.content)
        await message.buffer()
        return await self._forward(request, route, message)

    async def drop_delayed(self) -> None:
        for task in self._delayed:
            task.cancel()
        await asyncio.gather(*self._delayed, return_exceptions=True)

    async def _forward(
        self, request: web.BaseRequest, route: Route, message: HttpMessage
    ) -> web.StreamResponse:
        read = matches(route.path, self._engine.config.read_paths)
        call = http_call(route.service, request.method, route.path, route.query, message.body, read=read)
        channel = HttpChannel(self._session, request.method, route, message)
        with exchange_for(self._engine, call) as exchange, contextlib.closing(channel):
            try:
                answer = await self._carry(exchange, channel)
            except UpstreamFailed as failure:
                logger.warning("%s: the upstream %s", route.service, failure)
                exchange.forwarded, answer = failure.was_sent, _BAD_GATEWAY
                self._engine.miss(exchange, f"the upstream {failure}")
            exchange.status = answer.status
            try:
                response = await respond(request, answer)
            except CutShort as cut:
                exchange.status = None
                return cut.response
            await self._remember(exchange, channel)
            return response

    async def _carry(self, exchange: Exchange, channel: HttpChannel) -> HttpReply | Substitute:
        carrying = Carrier(self._engine, exchange, channel).carry()
        if not (exchange.injection and isinstance(exchange.injection.rule, Delay)):
            return await carrying
        task = asyncio.create_task(carrying)
        self._delayed.add(task)
        task.add_done_callback(self._delayed.discard)
        try:
            return await asyncio.shield(task)
        finally:  # A late message arrives even if its sender has given up.
            await asyncio.gather(task, return_exceptions=True)

    async def _remember(self, exchange: Exchange, channel: HttpChannel) -> None:
        """Keep every true reply to a read, as a `stale_data` rule may be added later."""
        call, reply = exchange.call, channel.true_reply
        if call.kind == "read" and reply and not reply.message.rest and 200 <= reply.status < 300:
            with contextlib.suppress(NoEffect):
                self._engine.history.store(call.service, call.resource, await channel.snapshot(reply))
