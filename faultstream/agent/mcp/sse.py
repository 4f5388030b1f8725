"""Carries MCP over the older HTTP+SSE transport, where the replies to all POSTs come on one event stream."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from multidict import CIMultiDict
from yarl import URL

from faultstream.agent.effects import NoEffect
from faultstream.agent.http.events import Event, EventReader, read_events, with_events
from faultstream.agent.http.messages import EVENT_STREAM, HttpMessage
from faultstream.agent.http.upstream import BROKEN, ProxiedRequest
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.messages import RpcMessage
from faultstream.agent.mcp.relay import McpRelay
from faultstream.agent.mcp.streamable import EventMessage, forward

ENDPOINT_WAIT_S = 1
"""How long a stream may be silent at its start. An MCP server sends its first event with its headers."""


async def find_endpoint(get: ProxiedRequest, reply: HttpMessage) -> URL | None:
    """Return where the client is to post, if a stream begins by saying so. The reply stays whole."""
    if reply.status == 200 and reply.media_type == EVENT_STREAM:
        with contextlib.suppress(NoEffect, TimeoutError, ValueError, *BROKEN):
            async with asyncio.timeout(ENDPOINT_WAIT_S):
                while not (first := next((e for e in EventReader(reply).feed(reply.body) if e.data), None)):
                    if not reply.rest or not (chunk := await anext(reply.rest, b"")):
                        return None
                    reply.body += chunk
            if first.name == "endpoint":
                return get.route.url.join(URL(first.data, encoded=True))
    return None


class SseSession:
    """One session, which lasts as long as its stream."""

    def __init__(self, get: ProxiedRequest, endpoint: URL, catalog: Catalog) -> None:
        self._get, self._endpoint = get, endpoint
        self._outbox: asyncio.Queue[Event | None] = asyncio.Queue()
        self._relay = McpRelay(catalog, self._to_client)

    @contextlib.asynccontextmanager
    async def stream(self, reply: HttpMessage) -> AsyncIterator[HttpMessage]:
        """Yield the server's stream as the client is to get it."""
        reading = asyncio.create_task(self._read(reply))

        async def events() -> AsyncIterator[Event]:
            while event := await self._outbox.get():
                yield event
            await reading

        try:
            yield with_events(reply, events())
        finally:
            try:  # The server's stream stays open for the delayed writes, or the session would end.
                while self._relay.detached and not reading.done():
                    await asyncio.wait([reading, *self._relay.detached], return_when=asyncio.FIRST_COMPLETED)
            finally:
                reading.cancel()
                await self._relay.close()

    async def post(self, post: ProxiedRequest, message: RpcMessage) -> HttpMessage:
        """Take a message of the client's, and return the reply to its POST."""
        replies: list[asyncio.Task[HttpMessage]] = []

        def to_server(outgoing: RpcMessage) -> None:
            copy = post.copy()
            if outgoing is not message:
                copy.message = copy.message.with_content(outgoing.raw)
            replies.append(post.connections.start(_posted(copy)))

        await self._relay.from_client(message, to_server)
        return await replies[0] if replies else HttpMessage(CIMultiDict(), b"Accepted", status=202)

    async def _read(self, reply: HttpMessage) -> None:
        try:
            async for event in read_events(reply):
                if event.name == "endpoint":
                    self._outbox.put_nowait(self._relinked(event))
                else:
                    await self._relay.from_server(EventMessage(event))
        finally:
            self._outbox.put_nowait(None)

    def _relinked(self, event: Event) -> Event:
        if not self._get.route.reaches(self._endpoint):
            return event
        path = self._get.route.proxy_path(str(self._endpoint.relative()))
        return event if path == event.data else event.with_data(path)

    def _to_client(self, message: RpcMessage) -> None:
        if isinstance(message, EventMessage):
            self._outbox.put_nowait(message.event)
        else:
            self._outbox.put_nowait(Event.of(message.raw.decode(), "message"))


async def _posted(post: ProxiedRequest) -> HttpMessage:
    with contextlib.closing(post):
        reply = await forward(post)
        with contextlib.suppress(*BROKEN):
            await reply.buffer()
        return reply
