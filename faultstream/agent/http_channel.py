"""The proxy's upstream side: routes one HTTP request, sends it, and edits the request or the reply."""

import base64
import contextlib
import json
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
import zstandard
from msgspec import Struct
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from faultstream.agent.edits import Edit
from faultstream.agent.effects import Channel, NoEffect, SyntheticReply
from faultstream.agent.history import Snapshot

CHECK_HEADER = "Faultstream-Check"
"""Marks a request that checks the end state. The proxy refuses it, since a fault could change the answer."""
MAX_BODY_BYTES = 8 * 2**20
"""A larger body streams through, and no fault edits it."""

_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection"),
    *("TE", "Trailer", "Transfer-Encoding", "Upgrade"),
)
_BODY_HEADERS = (
    *("Content-Encoding", "Content-Length", "ETag", "Last-Modified"),
    *("Content-Digest", "Content-MD5", "Digest", "Repr-Digest"),
)


class Route(Struct, frozen=True):
    """Where one request goes."""

    service: str
    path: str
    query: str
    url: URL
    authorization: str | None
    """The Authorization header for a `user:password@` in the upstream's URL."""
    mount: str = ""
    """The service's path prefix on the proxy, which is empty if there is only one upstream."""
    base_path: str = ""

    def proxy_path(self, path: str) -> str:
        """Translate a path on the upstream into the path that the agent would ask the proxy for."""
        below = path.removeprefix(self.base_path) if f"{path}/".startswith(f"{self.base_path}/") else path
        return self.mount + below


class Router:
    """Chooses among the configured upstreams only. If there are several, the first path segment names one.

    >>> route = Router({"billing": "http://b:1/v2", "stock": "http://s:2"}).route("/billing/invoices?page=2")
    >>> route.service, route.path, str(route.url)
    ('billing', '/invoices', 'http://b:1/v2/invoices?page=2')
    """

    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self._bases = {name: URL(url).with_user(None) for name, url in upstreams.items()}
        self._authorizations = {name: _basic(URL(url)) for name, url in upstreams.items()}

    def route(self, target: str) -> Route | SyntheticReply:
        """Return where a request goes, or the refusal for one that names no upstream."""
        if not target.startswith("/"):
            return SyntheticReply(400, "This is a reverse proxy: use its address as the base URL")
        path, _, query = target.partition("?")
        if len(self._bases) == 1:
            [service] = self._bases
        else:
            segment, _, rest = path[1:].partition("/")
            service, path = unquote(segment), f"/{rest}"
        if (base := self._bases.get(service)) is None:
            return SyntheticReply(404, f"Begin the path with a service: {', '.join(self._bases)}")
        prefix = base.raw_path.rstrip("/")
        if prefix and ".." in re.split(r"[/\\;]", unquote(path)):
            return SyntheticReply(400, 'A path may not hold ".."')
        url = URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=prefix + path,
            query_string=query,
            encoded=True,
        )
        mount = f"/{quote(service)}" if len(self._bases) > 1 else ""
        return Route(service, path, query, url, self._authorizations[service], mount, prefix)


def _basic(url: URL) -> str | None:
    if url.user is None and url.password is None:
        return None
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


class UpstreamFailed(ConnectionError):
    """The real upstream could not be reached, or broke off its reply."""

    def __init__(self, *, was_sent: bool) -> None:
        super().__init__("broke off its reply" if was_sent else "cannot be reached")
        self.was_sent = was_sent


@dataclass
class HttpMessage:
    """The headers and body of a request or a reply. `body` has been read, and `rest` is still to come."""

    headers: CIMultiDict[str]
    body: bytes
    rest: aiohttp.StreamReader | None

    @classmethod
    def arriving(cls, headers: CIMultiDictProxy[str], content: aiohttp.StreamReader) -> "HttpMessage":
        kept = headers.copy()
        named = (name.strip() for value in headers.getall("Connection", ()) for name in value.split(","))
        for name in (*_HOP_BY_HOP, *named):
            kept.popall(name, None)
        return cls(kept, content.read_nowait(), None) if content.is_eof() else cls(kept, b"", content)

    async def buffer(self) -> None:
        """Read to the end, or to the limit."""
        if self.rest:
            body = bytearray(self.body)
            while len(body) <= MAX_BODY_BYTES and (chunk := await self.rest.readany()):
                body += chunk
            self.body, self.rest = bytes(body), None if self.rest.at_eof() else self.rest

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the body as it arrives. Afterwards `body` holds all of it, if it is within the limit."""
        body = bytearray(self.body)
        if self.body:
            yield self.body
        while self.rest and (chunk := await self.rest.readany()):
            if len(body) <= MAX_BODY_BYTES:
                body += chunk
            yield chunk
        if len(body) <= MAX_BODY_BYTES:
            self.body, self.rest = bytes(body), None

    def content(self) -> bytes:
        """Return the whole body, decompressed."""
        encoding = self.headers.get("Content-Encoding", "identity").lower()
        body = self.body if self.rest or encoding == "identity" else _unpacked(self.body, encoding)
        if self.rest or len(body) > MAX_BODY_BYTES:
            raise NoEffect(f"the body is a stream, or over {MAX_BODY_BYTES // 2**20} MiB")
        return body

    def with_content(self, body: bytes) -> "HttpMessage":
        headers = self.headers.copy()
        for name in _BODY_HEADERS:
            headers.popall(name, None)
        headers["Content-Length"] = str(len(body))
        return HttpMessage(headers, body, None)

    def edited(self, edit: Edit) -> tuple["HttpMessage", list[str]]:
        content = self.content()
        try:
            document: Any = json.loads(content)
        except ValueError:
            raise NoEffect("the body is not JSON") from None
        document, changed = edit(document)
        if not changed:
            return self, []
        separators = (", ", ": ") if b'": ' in content else (",", ":")
        text = json.dumps(document, ensure_ascii=content.isascii(), separators=separators)
        return self.with_content(text.encode(errors="backslashreplace")), changed


@dataclass
class HttpReply:
    """An upstream's reply, whose body may still be arriving."""

    status: int
    reason: str | None
    message: HttpMessage


class HttpChannel(Channel[HttpReply]):
    """Delivers one proxied request. `upstream_reply` is the first reply, before any edit."""

    keeps_history = True

    def __init__(
        self, session: aiohttp.ClientSession, method: str, route: Route, request: HttpMessage
    ) -> None:
        self._session, self._method, self._request = session, method, request
        self._route = route
        self._responses: list[aiohttp.ClientResponse] = []
        self.upstream_reply: HttpReply | None = None
        for name in ("Host", "Expect"):
            request.headers.popall(name, None)
        if route.authorization:
            request.headers.setdefault("Authorization", route.authorization)

    @property
    def is_repeatable(self) -> bool:
        return self._request.rest is None

    async def deliver(self) -> HttpReply:
        request = self._request
        try:
            response = await self._session.request(
                self._method,
                self._route.url,
                headers=request.headers,
                data=request.chunks() if request.rest else request.body or None,
                allow_redirects=False,
            )
            self._responses.append(response)
            reply = HttpReply(
                response.status, response.reason, HttpMessage.arriving(response.headers, response.content)
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            never_connected = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise UpstreamFailed(was_sent=not never_connected) from None
        if self._route.mount:
            _scope_to_service(reply.message.headers, self._route)
        self.upstream_reply = self.upstream_reply or reply
        return reply

    def status(self, reply: HttpReply) -> int:
        return reply.status

    def edit_request(self, edit: Edit) -> list[str]:
        self._request, changed = self._request.edited(edit)
        return changed

    async def edit_reply(self, reply: HttpReply, edit: Edit) -> tuple[HttpReply, list[str]]:
        await _buffer_unless_a_stream(reply.message)
        message, changed = reply.message.edited(edit)
        return replace(reply, message=message), changed

    async def snapshot(self, reply: HttpReply) -> Snapshot:
        if self._method in ("HEAD", "OPTIONS") or reply.status in (204, 206):
            raise NoEffect("the reply does not hold the whole resource")
        await _buffer_unless_a_stream(reply.message)
        return Snapshot(reply.message.content())

    def restore(self, reply: HttpReply, snapshot: Snapshot) -> HttpReply:
        return replace(reply, message=reply.message.with_content(snapshot.content))

    def close(self) -> None:
        for response in self._responses:
            response.release()


def _scope_to_service(headers: CIMultiDict[str], route: Route) -> None:
    """Keep a redirect and a cookie within their service.

    To the agent, all upstreams are one server, so it would send one's key or cookie to another.
    """
    if re.match(r"/(?!/)", headers.get("Location", "")):
        headers["Location"] = route.proxy_path(headers["Location"])
    for cookie in headers.popall("Set-Cookie", ()):
        scoped = re.sub(
            r"(?i)(;\s*path=)(/[^;]*)", lambda path: path[1] + route.proxy_path(path[2]).rstrip("/"), cookie
        )
        headers.add("Set-Cookie", scoped)


async def _buffer_unless_a_stream(message: HttpMessage) -> None:
    media_type = message.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if "Content-Length" in message.headers or media_type.endswith(("/json", "+json")):
        try:
            await message.buffer()
        except aiohttp.ClientError:
            raise UpstreamFailed(was_sent=True) from None


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "x-gzip", "deflate"):
        for window_bits in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):  # With a header, or bare.
            with contextlib.suppress(zlib.error):
                return zlib.decompressobj(window_bits).decompress(body, MAX_BODY_BYTES + 1)
    if encoding == "zstd":
        with contextlib.suppress(zstandard.ZstdError):
            reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            return reader.read(MAX_BODY_BYTES + 1)
    raise NoEffect("the body cannot be unpacked as gzip, deflate or zstd")
