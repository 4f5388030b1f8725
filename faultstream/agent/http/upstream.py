"""Sends a request that the proxy received on to the real service (the upstream)."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from faultstream.agent.http.gateways import gateway_for
from faultstream.agent.http.messages import HttpMessage
from faultstream.agent.http.routes import Route

CONNECT_TIMEOUT_S = 30
BROKEN = (aiohttp.ClientError, ConnectionError)
"""What reading a body raises when its connection breaks."""

logger = logging.getLogger(__name__)


class UpstreamFailed(ConnectionError):
    """The real upstream could not be reached, or broke off its reply."""

    def __init__(self, *, was_sent: bool, cause: str = "") -> None:
        super().__init__("broke off its reply" if was_sent else f"cannot be reached{cause}")
        self.was_sent = was_sent

    def warn(self, service: str) -> None:
        logger.warning("%s: the upstream %s", service, self)


@dataclass
class Connections:
    """The proxy's connections to its upstreams, and the work on them that outlives a request."""

    session: aiohttp.ClientSession
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    _gateways: dict[URL, URL | None] = field(default_factory=dict, init=False)

    def gateway(self, base: URL) -> URL | None:
        if base not in self._gateways:
            self._gateways[base] = gateway_for(base)
        return self._gateways[base]

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


@contextlib.asynccontextmanager
async def open_connections() -> AsyncIterator[Connections]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # Delayed calls must not exhaust the connection pool.
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as session:
        connections = Connections(session)
        try:
            yield connections
        finally:
            for task in connections.tasks:
                task.cancel()
            await asyncio.gather(*connections.tasks, return_exceptions=True)


@dataclass
class ProxiedRequest:
    """A request from the agent. Its body has been read, unless it is over the limit."""

    connections: Connections
    method: str
    route: Route
    message: HttpMessage
    opened: HttpMessage | None = None
    """The upstream's reply, if the request had to be sent to find out which protocol it speaks."""
    _responses: list[aiohttp.ClientResponse] = field(default_factory=list, init=False)

    async def send(self) -> HttpMessage:
        """Send the request, and return the reply once its headers are in. Raises `UpstreamFailed`."""
        if self.opened:
            reply, self.opened = self.opened, None
            return reply
        message = self.message
        try:
            response = await self.connections.session.request(
                self.method,
                self.route.url,
                headers=message.headers,
                data=message.chunks() if message.rest else message.body or None,
                allow_redirects=False,
                proxy=self.connections.gateway(self.route.upstream.base),
            )
            self._responses.append(response)
            reply = HttpMessage.from_stream(response.headers, response.content)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _failure(error) from None
        reply.status, reply.reason = response.status, response.reason
        return reply

    def redirect(self, reply: HttpMessage) -> URL | None:
        """Return where a reply redirects to, if the proxy serves that place too."""
        if 300 <= reply.status < 400 and "Location" in reply.headers:
            with contextlib.suppress(ValueError):
                target = self.route.url.join(URL(reply.headers["Location"], encoded=True))
                return target if self.route.reaches(target) else None
        return None

    def relink(self, reply: HttpMessage) -> None:
        """Make a reply's redirect and cookies refer to the proxy's paths.

        The agent sees all upstreams as one server, and would otherwise send one's key or cookie to another,
        or follow a redirect past the proxy.
        """
        if location := reply.headers.get("Location"):
            if re.match(r"/(?!/)", location):
                reply.headers["Location"] = self.route.proxy_path(location)
            elif re.match(r"(?i)(https?:)?//", location) and (target := self.redirect(reply)):
                path = self.route.proxy_path(str(target.relative()))
                reply.headers["Location"] = f"/.{path}" if path.startswith("//") else path
        if self.route.mount not in (None, self.route.upstream.base_path):
            _scope_cookies(reply.headers, self.route)

    def copy(self) -> "ProxiedRequest":
        """Return the same request, with connections of its own to close."""
        return replace(self, opened=None)

    def close(self) -> None:
        for response in self._responses:
            response.release()


async def buffer_reply(reply: HttpMessage) -> None:
    try:
        await reply.buffer()
    except BROKEN:
        raise UpstreamFailed(was_sent=True) from None


def _failure(error: Exception) -> UpstreamFailed:
    """Word aiohttp's error without its own text, which may hold a URL with a key or a password."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = ": its certificate is not trusted; SSL_CERT_FILE can name the authority that signed it"
        case aiohttp.ClientHttpProxyError():
            cause = f": the environment's proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            cause = ": the environment's proxy takes no connection"
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            cause = ""
        case _:
            return UpstreamFailed(was_sent=True)
    return UpstreamFailed(was_sent=False, cause=cause)


def _scope_cookies(headers: CIMultiDict[str], route: Route) -> None:
    def scoped(path: re.Match[str]) -> str:
        return path[1] + (route.proxy_path(path[2]).rstrip("/") or "/")

    for cookie in headers.popall("Set-Cookie", ()):
        headers.add("Set-Cookie", re.sub(r"(?i)(;\s*path=)(/[^;]*)", scoped, cookie))
