"""Runs the reverse proxy that injects faults between an LLM agent and the HTTP services that it calls."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from faultstream.agent.calls import http_call, matches
from faultstream.agent.config import load_config
from faultstream.agent.effects import CallRunner, SyntheticReply, exchange_for
from faultstream.agent.engine import FaultEngine
from faultstream.agent.http.channel import CHECK_HEADER, HttpChannel, HttpMessage, UpstreamFailed, find_route
from faultstream.agent.log import write_log
from faultstream.agent.rules.messages import Delay
from faultstream.documents import decode_text, parse_json
from faultstream.errors import InputError

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_S = 30
MAX_DECISION_BYTES = 2**20

_BAD_GATEWAY = SyntheticReply(502, "Bad Gateway")
_DEFAULTED_HEADERS = ("Server", "Content-Type")
_ABSENT = "absent/absent"
"""A placeholder that stops aiohttp from adding one of those headers to a reply that came without it."""

logger = logging.getLogger(__name__)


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
    """Proxy the engine's upstreams, and yield the proxy's URL. Leaving the block aborts unfinished calls."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # Delayed calls must not exhaust the connection pool.
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as session:
        proxy = _Proxy(engine, session)
        app = web.Application(middlewares=[proxy.handle], handler_args={"auto_decompress": False})
        app.router.add_route("*", r"/{path:[\s\S]*}", proxy.handle, expect_handler=_handle_expect_header)
        app.on_response_prepare.append(_remove_placeholders)
        app.on_shutdown.append(proxy.cancel_delayed)
        async with listen(app, "the proxy cannot listen there", host, port, handler_cancellation=True) as url:
            yield url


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
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, **options)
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
    def __init__(self, engine: FaultEngine, session: aiohttp.ClientSession) -> None:
        self._engine, self._session = engine, session
        self._delayed: set[asyncio.Task[HttpMessage | SyntheticReply]] = set()

    @web.middleware
    async def handle(self, request: web.Request, handler: object = None) -> web.StreamResponse:
        """Answer every request. This is also a middleware, so that it gets requests that match no route."""
        if CHECK_HEADER in request.headers:
            return web.Response(status=HTTPStatus.MISDIRECTED_REQUEST)
        route = find_route(self._engine.config.upstreams, request.raw_path)
        if isinstance(route, SyntheticReply):
            return _synthetic_response(route)
        message = HttpMessage.from_stream(request.headers, request.content)
        await message.buffer()
        read = matches(route.path, self._engine.config.read_paths)
        call = http_call(route.service, request.method, route.path, route.query, message.body, read=read)
        channel = HttpChannel(self._session, request.method, route, message)
        with exchange_for(self._engine, call) as exchange, contextlib.closing(channel):
            runner = CallRunner(self._engine, exchange, channel)
            try:
                answer = await self._run_call(runner)
            except UpstreamFailed as failure:
                logger.warning("%s: the upstream %s", route.service, failure)
                exchange.forwarded, answer = failure.was_sent, _BAD_GATEWAY
                self._engine.miss(exchange, f"the upstream {failure}")
            exchange.status = answer.status
            if isinstance(answer, SyntheticReply):
                response, is_complete = _synthetic_response(answer), answer.status is not None
            else:
                response, is_complete = await _relay(request, answer)
            if not is_complete:  # Drop the connection, or the agent would take a partial reply as complete.
                exchange.status = None
                if request.transport:
                    request.transport.close()
            elif runner.upstream_reply and not runner.upstream_reply.rest:
                await runner.remember()  # Always store the reply, as a `stale_data` rule may be added later.
            return response

    async def cancel_delayed(self, app: web.Application) -> None:
        for task in self._delayed:
            task.cancel()
        await asyncio.gather(*self._delayed, return_exceptions=True)

    async def _run_call(self, runner: CallRunner[HttpMessage]) -> HttpMessage | SyntheticReply:
        if not (runner.exchange.injection and isinstance(runner.exchange.injection.rule, Delay)):
            return await runner.run()
        task = asyncio.create_task(runner.run())
        self._delayed.add(task)
        task.add_done_callback(self._delayed.discard)
        try:
            return await asyncio.shield(task)
        finally:  # A delayed request is still delivered after the agent disconnects.
            await asyncio.gather(task, return_exceptions=True)


async def _handle_expect_header(request: web.Request) -> None:
    """Answer "Expect: 100-continue", and ignore any other expectation, which aiohttp would refuse."""
    if request.headers["Expect"].lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


def _synthetic_response(answer: SyntheticReply) -> web.StreamResponse:
    headers = {"Content-Type": "application/json", "Server": _ABSENT}
    if answer.retry_after_s is not None:
        headers["Retry-After"] = str(answer.retry_after_s)
    body = msgspec.json.encode({"error": answer.message} if answer.is_error else {})
    return web.Response(status=answer.status or 500, headers=headers, body=body)


async def _relay(request: web.Request, reply: HttpMessage) -> tuple[web.StreamResponse, bool]:
    """Return the response for the agent, and whether it is complete. An unfinished body is streamed."""
    headers = reply.headers.copy()
    for name in _DEFAULTED_HEADERS:
        headers.setdefault(name, _ABSENT)
    if not reply.rest:
        return web.Response(status=reply.status, reason=reply.reason, headers=headers, body=reply.body), True
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
    try:
        await response.prepare(request)
        async for chunk in reply.chunks():
            await response.write(chunk)
    except (aiohttp.ClientError, ConnectionError):
        return response, False
    return response, True


async def _remove_placeholders(request: web.Request, response: web.StreamResponse) -> None:
    for name in _DEFAULTED_HEADERS:
        if response.headers.get(name) == _ABSENT:
            del response.headers[name]
