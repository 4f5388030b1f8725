"""Carries MCP over Streamable HTTP, where a message is a POST, and its reply JSON or an event stream."""

import asyncio
import base64
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any

from msgspec import structs

from faultstream.agent.effects import CallRunner, NoEffect, SyntheticReply, exchange_for
from faultstream.agent.engine import RunOver
from faultstream.agent.http.channel import BAD_GATEWAY, run_to_upstream
from faultstream.agent.http.downstream import Client, plain_reply
from faultstream.agent.http.events import Event, EventReader, read_events, with_events
from faultstream.agent.http.messages import EVENT_STREAM, HttpMessage
from faultstream.agent.http.upstream import BROKEN, ProxiedRequest, UpstreamFailed, buffer_reply
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.channel import McpChannel
from faultstream.agent.mcp.messages import RpcMessage, as_object
from faultstream.agent.rules.messages import DeadPeer

SESSION_HEADER = "Mcp-Session-Id"
_MAX_REDIRECTS = 5

Rewrite = Callable[[Event], AsyncIterator[Event]]
"""Takes an event of the server's, and yields what the client gets in its place."""


class EventMessage(RpcMessage):
    """A message, with the event that it came in."""

    def __init__(self, event: Event) -> None:
        super().__init__(event.data.encode() if event.name in ("", "message") else b"")
        self.event = event


class BodyMessage(RpcMessage):
    """A message, with the HTTP reply that it came in. It has no fields if the body cannot be read."""

    def __init__(self, envelope: HttpMessage) -> None:
        try:
            super().__init__(envelope.content())
        except NoEffect:
            super().__init__(b"")
        self.envelope = envelope

    @classmethod
    async def read(cls, reply: HttpMessage) -> "BodyMessage":
        if reply.is_json:
            await buffer_reply(reply)
        return cls(reply)

    def replaced_by(self, message: RpcMessage) -> HttpMessage:
        return self.envelope if message is self else self.envelope.with_content(message.raw)


async def send(request: ProxiedRequest) -> HttpMessage:
    """Send a request, and follow the server's redirects within itself, such as /mcp to /mcp/.

    If the client followed them, each call would be counted twice, and a fault might hit only the redirect.
    """
    reply = await request.send()
    for _ in range(_MAX_REDIRECTS):
        if reply.status not in (307, 308) or request.message.rest or not (target := request.redirect(reply)):
            break
        request.route = structs.replace(request.route, url=target)
        reply = await request.send()
    request.relink(reply)
    return reply


async def forward(request: ProxiedRequest, catalog: Catalog | None = None) -> HttpMessage:
    """Return the server's reply to a message that is no tool call. A `catalog` reads the tools in it."""
    try:
        reply = await send(request)
        if catalog is None or reply.status != 200:
            return reply
        if reply.media_type == EVENT_STREAM:
            return followed(reply, _learning(catalog), may_change=catalog.may_edit_listings)
        listing = await BodyMessage.read(reply)
    except UpstreamFailed as failure:
        failure.warn(request.route.service)
        return plain_reply(BAD_GATEWAY)
    return listing.replaced_by(catalog.learn(listing))


def followed(stream: HttpMessage, rewrite: Rewrite, *, may_change: bool) -> HttpMessage:
    """Put each event through `rewrite`. Unless it may change one, the server's own bytes are sent on."""

    async def watched(reader: EventReader) -> AsyncIterator[bytes]:
        async for chunk in stream.chunks():
            with contextlib.suppress(NoEffect):
                for event in reader.feed(chunk):
                    async for _ in rewrite(event):
                        pass
            yield chunk

    try:
        if may_change:
            events = read_events(stream)
            return with_events(stream, (new async for event in events async for new in rewrite(event)))
        return HttpMessage(stream.headers, b"", watched(EventReader(stream)), stream.status, stream.reason)
    except NoEffect:
        return stream


def _learning(catalog: Catalog) -> Rewrite:
    async def learn(event: Event) -> AsyncIterator[Event]:
        learnt = catalog.learn(listing := EventMessage(event))
        yield event if learnt is listing else event.with_data(learnt.raw.decode())

    return learn


class StreamableCall(McpChannel):
    """One tool call. It runs as a task of its own, because it may outlive the request that began it.

    If the server answers with a stream, the client gets it at once, and only the result waits for a fault.
    A server may end the stream before the result, which then comes on the stream that the client resumes.
    """

    def __init__(self, post: ProxiedRequest, request: RpcMessage, catalog: Catalog) -> None:
        super().__init__(request)
        self.is_faulted = False
        self.event_ids: set[str] = set()
        self.detached: asyncio.Task[None] | None = None
        self._post, self._original, self._catalog = post, request, catalog
        loop = asyncio.get_running_loop()
        self._head: asyncio.Future[HttpMessage] = loop.create_future()
        """The reply to the client's POST."""
        self._reply: asyncio.Future[RpcMessage] = loop.create_future()
        self._answer: RpcMessage | None = None
        self._asides: asyncio.Queue[Event | None] = asyncio.Queue()
        """Events for the client while the result is held. None says that the answer is ready."""
        self._is_aside = False
        self.task = post.connections.start(self._run())

    async def serve(self, client: Client) -> None:
        try:
            await client.send(await self._head)
        finally:
            if not self.event_ids:  # The client cannot resume the stream.
                self.task.cancel()

    def follow(self, stream: HttpMessage) -> HttpMessage:
        """Return one of this call's streams as the client is to get it."""
        return followed(stream, self._rewrite, may_change=self.is_faulted)

    async def ask(self, request: RpcMessage) -> RpcMessage:
        if self._is_aside:
            return await self._ask_aside(request)
        self._is_aside = True
        reply = await send(self._carrying(self._post, request))
        is_stream = reply.status == 200 and reply.media_type == EVENT_STREAM
        if is_stream and (stream := self.follow(reply)) is not reply:
            self._reply_to_post(stream)
            return await self._reply
        self._reply.set_result(await BodyMessage.read(reply))
        return self._reply.result()

    def status(self, reply: RpcMessage) -> int:
        if isinstance(reply, BodyMessage) and reply.envelope.status != 200:
            return reply.envelope.status
        return super().status(reply)

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        self._is_aside = True
        self.detached = self._post.connections.start(work)

    async def _run(self) -> None:
        answer: RpcMessage | SyntheticReply | None = None
        engine = self._catalog.engine
        try:
            call = self._catalog.describe(self.request)
            with contextlib.suppress(RunOver), exchange_for(engine, call) as exchange:
                # A peer that dies during the call loses its reply, though no fault was chosen at the start.
                may_die = call.to == "agent" and any(isinstance(rule, DeadPeer) for rule in engine.rules)
                self.is_faulted = exchange.injection is not None or may_die
                runner = CallRunner(engine, exchange, self)
                answer = await run_to_upstream(runner)
                exchange.status = answer.status if isinstance(answer, SyntheticReply) else self.status(answer)
                await runner.remember()
        finally:
            self._conclude(answer)

    def _conclude(self, answer: RpcMessage | SyntheticReply | None) -> None:
        """Give the client its answer, on the stream if there is one. A cancelled call has None."""
        if isinstance(answer, SyntheticReply):
            self._answer = self.request.answered(answer)
        else:
            self._answer = answer or self.request.cancelled()
        self._asides.put_nowait(None)
        if answer is BAD_GATEWAY:
            self._reply_to_post(plain_reply(BAD_GATEWAY))
        elif isinstance(answer, RpcMessage) and isinstance(reply := self._reply.result(), BodyMessage):
            self._reply_to_post(reply.replaced_by(answer))
        elif not self._head.done():
            session = self._post.message.headers.get(SESSION_HEADER)
            headers = {SESSION_HEADER: session} if session else {}
            self._reply_to_post(HttpMessage.of_json(200, self._answer.fields, headers))

    def _reply_to_post(self, reply: HttpMessage) -> None:
        if not self._head.done():
            self._head.set_result(reply)

    async def _rewrite(self, event: Event) -> AsyncIterator[Event]:
        if event.id:
            self.event_ids.add(event.id)
        message = EventMessage(event)
        if not (message.is_reply and message.id in (self.request.id, None)):
            yield event
            return
        if not self._reply.done():
            self._reply.set_result(message)
        while self._answer is None and (aside := await self._asides.get()):
            yield aside
        assert self._answer
        yield event if self._answer.raw == message.raw else event.with_data(self._answer.raw.decode())

    async def _ask_aside(self, request: RpcMessage) -> RpcMessage:
        """Deliver a copy or a delayed call. The client gets only the server's own requests from it."""
        with contextlib.closing(self._carrying(self._post.copy(), request)) as post:
            reply = await send(post)
            if reply.media_type != EVENT_STREAM:
                return await BodyMessage.read(reply)
            with contextlib.suppress(NoEffect, *BROKEN):
                async for event in read_events(reply):
                    if (message := EventMessage(event)).is_reply:
                        return message
                    if message.id is not None:
                        self._asides.put_nowait(Event.of(event.data, event.name))
            raise UpstreamFailed(was_sent=True)

    def _carrying(self, post: ProxiedRequest, request: RpcMessage) -> ProxiedRequest:
        """Put the request in the POST, with `Mcp-Param-` headers that agree, or the server refuses it."""
        if request is not self._original:
            post.message = post.message.with_content(request.raw)
            old, new = (dict(_scalars(each.params.get("arguments"))) for each in (self._original, request))
            changed = {old[path]: value for path, value in new.items() if old.get(path, value) != value}
            for name, value in list(post.message.headers.items()):
                if name.lower().startswith("mcp-param-") and value in changed:
                    post.message.headers[name] = changed[value]
        return post


def _scalars(arguments: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each argument that a header can mirror, in the form that the header has."""
    for key, value in as_object(arguments).items():
        if isinstance(value, str | int | float):
            text = value if isinstance(value, str) else json.dumps(value)
            if not (text.isascii() and text.isprintable() and text == text.strip()):
                text = f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
            yield (*path, key), text
        yield from _scalars(value, (*path, key))
