"""Recognises MCP among the proxy's requests, with no configuration, and serves it."""

import asyncio
import collections
import contextlib
import logging
import re

from msgspec import structs
from multidict import CIMultiDict
from yarl import URL

from faultstream.agent.effects import NoEffect
from faultstream.agent.engine import FaultEngine
from faultstream.agent.http.downstream import Client
from faultstream.agent.http.messages import EVENT_STREAM, HttpMessage
from faultstream.agent.http.upstream import ProxiedRequest, UpstreamFailed
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.messages import TOOL_LIST, RequestId, RpcMessage
from faultstream.agent.mcp.sse import SseSession, find_endpoint
from faultstream.agent.mcp.streamable import SESSION_HEADER, StreamableCall, forward

MAX_REPLAYABLE_CALLS = 100

_END_SESSION_GRACE_S = 1
_HEADERS = (SESSION_HEADER, "Mcp-Protocol-Version")
_OWN_METHODS = frozenset(
    {"tools/call", "tools/list", "server/discover", "notifications/initialized", "subscriptions/listen"}
)
_SHARED_METHODS = ("ping", "notifications/", "resources/", "prompts/", "completion/", "logging/")
"""The beginnings of methods that another JSON-RPC service may have too."""
_NO_MESSAGE = RpcMessage(b"")

Endpoint = tuple[str, str]
"""A service and a path."""
Session = tuple[Endpoint, str]

logger = logging.getLogger(__name__)


class McpTraffic:
    """Holds what one proxy knows of the MCP servers behind it."""

    def __init__(self, engine: FaultEngine) -> None:
        self._engine = engine
        self._read_only: dict[Endpoint, dict[str, bool]] = {}
        self._endpoints: set[Endpoint] = set()
        """Those that have been seen to speak Streamable HTTP."""
        self._running: dict[StreamableCall, Session] = {}
        self._replayable: collections.deque[tuple[StreamableCall, Session]]
        self._replayable = collections.deque(maxlen=MAX_REPLAYABLE_CALLS)
        """Faulted calls that have ended. A client that resumes one's stream must not get the truth."""
        self._sse_sessions: dict[URL, SseSession] = {}
        self._unpaired: set[URL] = set()
        """Where clients post for HTTP+SSE sessions whose stream we did not recognise."""

    async def serve(self, request: ProxiedRequest, client: Client) -> bool:
        """Answer a request if it is part of MCP, and return whether it is."""
        message = _message_of(request)
        if self._sse_sessions and (session := self._sse_sessions.get(request.route.url)):
            await client.send(await session.post(request, message))
        elif self._unpaired and request.route.url in self._unpaired:
            await client.send(await forward(request))
        elif self._is_streamable(request, message):
            await self._serve_streamable(request, message, client)
        elif _asks_for_events(request) and "sse" in re.split(r"[^a-z]", request.route.url.raw_path.lower()):
            return await self._serve_sse(request, client)
        else:
            return False
        return True

    def _is_streamable(self, request: ProxiedRequest, message: RpcMessage) -> bool:
        """Versions before 2025-06-18 send no header of their own to a server that has no sessions."""
        if any(name in request.message.headers for name in _HEADERS) or message.method in _OWN_METHODS:
            return True
        if message.method == "initialize":
            return isinstance(message.params.get("protocolVersion"), str)
        if _endpoint(request) not in self._endpoints:
            return False
        is_batch = message.raw.lstrip().startswith(b"[")
        is_shared = message.is_reply or message.method.startswith(_SHARED_METHODS)
        return is_batch or is_shared or _asks_for_events(request)

    async def _serve_streamable(self, request: ProxiedRequest, message: RpcMessage, client: Client) -> None:
        route = request.route
        if route.path == "/" and route.mount is not None:
            # The upstream's URL is the endpoint itself, and a client cannot ask for less than "/".
            url = route.upstream.url(route.upstream.base_path or "/", route.query)
            request.route = structs.replace(route, url=url)
        session = _endpoint(request), request.message.headers.get(SESSION_HEADER, "")
        if message.outline:
            self._endpoints.add(_endpoint(request))
        if message.is_tool_call:
            await self._begin(StreamableCall(request, message, self._catalog(request)), session).serve(client)
            return
        if last_event := request.message.headers.get("Last-Event-ID"):
            reply = await self._resume(request, session, last_event)
        elif request.method == "DELETE":
            reply = await self._end_session(request, session)
        else:
            self._cancel(message.cancels, session)
            reply = await forward(request, self._catalog(request) if message.method == TOOL_LIST else None)
        if message.method == "initialize" and reply.status == 202:
            self._unpaired.add(route.url)
            logger.warning(
                '%s: an MCP session over HTTP+SSE gets no faults, since its stream has no "sse" in its path',
                route.service,
            )
        await client.send(reply)

    async def _resume(self, request: ProxiedRequest, session: Session, last_event: str) -> HttpMessage:
        for call, its_session in (*self._running.items(), *self._replayable):
            if its_session == session and last_event in call.event_ids:
                reply = await forward(request)
                return call.follow(reply) if reply.media_type == EVENT_STREAM else reply
        return await forward(request, self._catalog(request))  # The stream may be that of a listing.

    async def _end_session(self, request: ProxiedRequest, session: Session) -> HttpMessage:
        if delayed := [call.detached for call in self._calls_in(session) if call.detached]:
            request.connections.start(_forward_after(delayed, request.copy()))
            reply = HttpMessage(CIMultiDict(), b"", status=200)
        else:
            reply = await forward(request)
        if reply.status < 300:
            for call in self._calls_in(session):
                call.task.cancel()
        return reply

    def _cancel(self, id: RequestId | None, session: Session) -> None:
        """End a call that a fault may be holding. The server ends any other."""
        meant = [call for call in self._calls_in(session) if call.request.id == id]
        # Without sessions, two clients may use one id, and we cannot tell whose call is meant.
        if len(meant) == 1 and meant[0].is_faulted:
            meant[0].task.cancel()

    def _calls_in(self, session: Session) -> list[StreamableCall]:
        return [call for call, its_session in self._running.items() if its_session == session]

    def _begin(self, call: StreamableCall, session: Session) -> StreamableCall:
        def end(_: object) -> None:
            if call.detached and not call.detached.done():
                call.detached.add_done_callback(end)
                return
            del self._running[call]
            if call.is_faulted and call.event_ids:
                self._replayable.append((call, session))

        self._running[call] = session
        call.task.add_done_callback(end)
        return call

    async def _serve_sse(self, request: ProxiedRequest, client: Client) -> bool:
        """Open an event stream to see if it begins an HTTP+SSE session, as the request does not say."""
        try:
            reply = await request.send()
        except UpstreamFailed:
            return False
        if request.redirect(reply):  # Only the stream at the end of the redirects is a call, if any is.
            request.relink(reply)
            await client.send(reply)
            return True
        if (endpoint := await find_endpoint(request, reply)) is None:
            request.opened = reply
            return False
        request.relink(reply)
        session = self._sse_sessions[endpoint] = SseSession(request, endpoint, self._catalog(request))
        try:
            async with session.stream(reply) as stream:
                await client.send(stream)
        finally:
            self._sse_sessions.pop(endpoint, None)
        return True

    def _catalog(self, request: ProxiedRequest) -> Catalog:
        route, read_only = request.route, self._read_only.setdefault(_endpoint(request), {})
        return Catalog(self._engine, route.service, route.sender, route.upstream.receiver, read_only)


async def _forward_after(delayed: list[asyncio.Task[None]], request: ProxiedRequest) -> None:
    """End a session once its delayed writes have landed, as the server would refuse them afterwards."""
    with contextlib.closing(request):
        try:
            await asyncio.wait(delayed)
            await forward(request)
        except asyncio.CancelledError:  # The proxy is closing, and the server would keep the session.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_END_SESSION_GRACE_S):
                    await forward(request)
            raise


def _endpoint(request: ProxiedRequest) -> Endpoint:
    return request.route.service, request.route.url.raw_path.rstrip("/")


def _asks_for_events(request: ProxiedRequest) -> bool:
    return request.method == "GET" and EVENT_STREAM in request.message.headers.get("Accept", "")


def _message_of(request: ProxiedRequest) -> RpcMessage:
    if request.method == "POST":
        with contextlib.suppress(NoEffect):
            if b'"jsonrpc"' in (content := request.message.content()):
                return RpcMessage(content)
    return _NO_MESSAGE
