"""Takes a request from the agent, and sends it a reply with nothing added."""

import re
from collections.abc import Awaitable, Callable

from aiohttp import web
from msgspec import structs

from faultstream.agent.effects import SyntheticReply
from faultstream.agent.http.messages import HttpMessage
from faultstream.agent.http.routes import Router
from faultstream.agent.http.upstream import BROKEN, Connections, ProxiedRequest

SENDER_HEADER = "Faultstream-Sender"
"""Names the agent that makes a request. The upstream does not get this header."""

_DEFAULTED_HEADERS = ("Server", "Content-Type")
_ABSENT = "absent/absent"
"""A placeholder that stops aiohttp from adding one of those headers to a reply that came without it."""
_BAD_SENDER = SyntheticReply(
    400, f'{SENDER_HEADER}: a name holds up to 100 letters, digits, "_", "-" and "."'
)


class Client:
    """The agent's end of one request. `response` is what the handler must return to aiohttp."""

    response: web.StreamResponse

    def __init__(self, request: web.Request) -> None:
        self._request = request

    async def receive(self, router: Router, connections: Connections) -> ProxiedRequest | SyntheticReply:
        """Return the request as the upstream is to get it, or the reply that refuses it."""
        route = router(self._request.raw_path)
        if isinstance(route, SyntheticReply):
            return route
        message = HttpMessage.from_stream(self._request.headers, self._request.content)
        headers = message.headers
        for sender in headers.popall(SENDER_HEADER, ()):
            if not re.fullmatch(r"\w[\w.-]{0,99}", sender):
                return _BAD_SENDER
            route = structs.replace(route, sender=sender)
        for name in ("Host", "Expect"):
            headers.popall(name, None)
        if route.upstream.authorization:
            headers.setdefault("Authorization", route.upstream.authorization)
        if "Origin" in headers and headers["Origin"] in self._own_origins():
            headers["Origin"] = str(route.url.origin())
        await message.buffer()
        return ProxiedRequest(connections, self._request.method, route, message)

    async def send(self, reply: HttpMessage) -> bool:
        """Send a reply, and return whether it was complete. A body that is still arriving is streamed."""
        headers = reply.headers.copy()
        for name in _DEFAULTED_HEADERS:
            headers.setdefault(name, _ABSENT)
        if not reply.rest:
            self.response = web.Response(
                status=reply.status, reason=reply.reason, headers=headers, body=reply.body
            )
            return self._request.transport is not None
        self.response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        try:
            await self.response.prepare(self._request)
            async for chunk in reply.chunks():
                await self.response.write(chunk)
        except BROKEN:  # Drop the connection, or the agent would take a partial reply as complete.
            self._close()
            return False
        return True

    def hang_up(self) -> None:
        """Close the connection without a reply."""
        self.response = web.Response()
        self._close()

    def _close(self) -> None:
        if self._request.transport:
            self._request.transport.close()

    def _own_origins(self) -> list[str]:
        """Go by the socket and not by Host, or a page on a rebound domain would pass a server's check."""
        host, port, *_ = self._request.get_extra_info("sockname", ("", 0))
        return [f"http://{name}:{port}" for name in (host, f"[{host}]", "localhost")]


def plain_reply(answer: SyntheticReply) -> HttpMessage:
    """Word a reply of ours as a JSON service would."""
    headers = {} if answer.retry_after_s is None else {"Retry-After": str(answer.retry_after_s)}
    return HttpMessage.of_json(
        answer.status or 500, {"error": answer.message} if answer.is_error else {}, headers
    )


def application(handle: Callable[[web.Request], Awaitable[web.StreamResponse]]) -> web.Application:
    """Return an application that gives every request to `handle`, just as it came."""

    @web.middleware  # A middleware also gets the requests that match no route.
    async def take(request: web.Request, handler: object = None) -> web.StreamResponse:
        return await handle(request)

    app = web.Application(middlewares=[take], handler_args={"auto_decompress": False})
    app.router.add_route("*", r"/{path:[\s\S]*}", take, expect_handler=_handle_expect_header)
    app.on_response_prepare.append(_remove_placeholders)
    return app


async def _handle_expect_header(request: web.Request) -> None:
    """Answer "Expect: 100-continue", and ignore any other expectation, which aiohttp would refuse."""
    if request.headers["Expect"].lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def _remove_placeholders(request: web.Request, response: web.StreamResponse) -> None:
    for name in _DEFAULTED_HEADERS:
        if response.headers.get(name) == _ABSENT:
            del response.headers[name]
