"""Forwards one request from the agent fault proxy to the real service (the upstream), and edits bodies."""

import base64
import contextlib
import json
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

import aiohttp
import zstandard
from msgspec import Struct
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit
from faultstream.agent.effects import Channel, NoEffect, SyntheticReply
from faultstream.agent.history import Snapshot

CHECK_HEADER = "Faultstream-Check"
"""Marks a request that checks an agent's work. The proxy refuses it, as a fault could change the answer."""
MAX_BODY_BYTES = 8 * 2**20
"""A body larger than this is streamed through the proxy, and no fault edits it."""

_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection"),
    *("TE", "Trailer", "Transfer-Encoding", "Upgrade"),
)
_BODY_HEADERS = (
    *("Content-Encoding", "Content-Length", "ETag", "Last-Modified"),
    *("Content-Digest", "Content-MD5", "Digest", "Repr-Digest"),
)


class Route(Struct, frozen=True):
    """The upstream service and URL to which the proxy forwards one request."""

    service: str
    path: str
    query: str
    url: URL
    authorization: str | None
    """The Authorization header for a `user:password@` in the upstream's URL."""
    mount: str
    """The service's path prefix on the proxy, which is empty if there is only one upstream."""
    base_path: str

    def proxy_path(self, path: str) -> str:
        """Translate a path on the upstream into the path that the agent would ask the proxy for."""
        relative = path.removeprefix(self.base_path) if f"{path}/".startswith(f"{self.base_path}/") else path
        return self.mount + relative


def find_route(upstreams: Mapping[str, str], target: str) -> Route | SyntheticReply:
    """Return a request's route or an error reply. With several upstreams, the path starts with one's name.

    >>> route = find_route({"billing": "http://b:1/v2", "stock": "http://s:2"}, "/billing/invoices?page=2")
    >>> route.service, route.path, str(route.url)
    ('billing', '/invoices', 'http://b:1/v2/invoices?page=2')
    """
    if not target.startswith("/"):
        return SyntheticReply(400, "This is a reverse proxy: use its address as the base URL")
    path, _, query = target.partition("?")
    if len(upstreams) == 1:
        [service], mount = upstreams, ""
    else:
        segment, _, rest = path[1:].partition("/")
        service, path = unquote(segment), f"/{rest}"
        if service not in upstreams:
            return SyntheticReply(404, f"Begin the path with a service: {', '.join(upstreams)}")
        mount = f"/{quote(service)}"
    base = URL(upstreams[service])
    prefix, authority = base.raw_path.rstrip("/"), base.with_user(None).raw_authority
    if prefix and ".." in re.split(r"[/\\;]", unquote(path)):
        return SyntheticReply(400, 'A path may not hold ".."')
    url = URL.build(
        scheme=base.scheme, authority=authority, path=prefix + path, query_string=query, encoded=True
    )
    return Route(service, path, query, url, _basic_auth(base), mount, prefix)


def _basic_auth(url: URL) -> str | None:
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
    """An HTTP request or reply. `body` is the part read so far, and `rest` is the unread part, if any."""

    headers: CIMultiDict[str]
    body: bytes
    rest: aiohttp.StreamReader | None
    status: int = 0
    reason: str | None = None

    @classmethod
    def from_stream(cls, headers: CIMultiDictProxy[str], content: aiohttp.StreamReader) -> "HttpMessage":
        kept = headers.copy()
        named = (name.strip() for value in headers.getall("Connection", ()) for name in value.split(","))
        for name in (*_HOP_BY_HOP, *named):
            kept.popall(name, None)
        return cls(kept, content.read_nowait(), None) if content.is_eof() else cls(kept, b"", content)

    async def buffer(self) -> None:
        """Read the rest of the body into memory, but stop once it exceeds `MAX_BODY_BYTES`."""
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
        body = self.body if self.rest or encoding == "identity" else _decompressed(self.body, encoding)
        if self.rest or len(body) > MAX_BODY_BYTES:
            raise NoEffect(f"the body is a stream, or over {MAX_BODY_BYTES // 2**20} MiB")
        return body

    def with_content(self, body: bytes) -> "HttpMessage":
        headers = self.headers.copy()
        for name in _BODY_HEADERS:
            headers.popall(name, None)
        headers["Content-Length"] = str(len(body))
        return replace(self, headers=headers, body=body, rest=None)

    def edited(self, edit: Edit) -> tuple["HttpMessage", list[Change]]:
        content = self.content()
        try:
            document = json.loads(content)
        except ValueError:
            raise NoEffect("the body is not JSON") from None
        document, changed = edit(document)
        if not changed:
            return self, []
        separators = (", ", ": ") if b'": ' in content else (",", ":")
        text = json.dumps(document, ensure_ascii=content.isascii(), separators=separators)
        return self.with_content(text.encode(errors="backslashreplace")), changed


class HttpChannel(Channel[HttpMessage]):
    """Delivers one proxied request."""

    def __init__(
        self, session: aiohttp.ClientSession, method: str, route: Route, request: HttpMessage
    ) -> None:
        self._session, self._method, self._route, self._request = session, method, route, request
        self._responses: list[aiohttp.ClientResponse] = []
        self.is_repeatable = request.rest is None
        for name in ("Host", "Expect"):
            request.headers.popall(name, None)
        if route.authorization:
            request.headers.setdefault("Authorization", route.authorization)

    async def deliver(self) -> HttpMessage:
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
            reply = HttpMessage.from_stream(response.headers, response.content)
        except (aiohttp.ClientError, TimeoutError) as error:
            never_connected = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise UpstreamFailed(was_sent=not never_connected) from None
        if self._route.mount:
            _scope_to_service(reply.headers, self._route)
        return replace(reply, status=response.status, reason=response.reason)

    def status(self, reply: HttpMessage) -> int:
        return reply.status

    def edit_request(self, edit: Edit) -> list[Change]:
        self._request, changed = self._request.edited(edit)
        return changed

    async def edit_reply(self, reply: HttpMessage, edit: Edit) -> tuple[HttpMessage, list[Change]]:
        await _buffer_unless_a_stream(reply)
        return reply.edited(edit)

    async def snapshot(self, reply: HttpMessage) -> Snapshot:
        if self._method in ("HEAD", "OPTIONS") or reply.status in (204, 206):
            raise NoEffect("the reply does not hold the whole resource")
        await _buffer_unless_a_stream(reply)
        return Snapshot(reply.content())

    def restore(self, reply: HttpMessage, snapshot: Snapshot) -> HttpMessage:
        return reply.with_content(snapshot.content)

    def close(self) -> None:
        for response in self._responses:
            response.release()


def _scope_to_service(headers: CIMultiDict[str], route: Route) -> None:
    """Add the service's path prefix to a reply's redirect and cookies.

    The agent sees all upstreams as one server, and would otherwise send one's key or cookie to another.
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


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "x-gzip", "deflate"):
        for window_bits in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):  # Try with a header, then without.
            with contextlib.suppress(zlib.error):
                return zlib.decompressobj(window_bits).decompress(body, MAX_BODY_BYTES + 1)
    if encoding == "zstd":
        with contextlib.suppress(zstandard.ZstdError):
            reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            return reader.read(MAX_BODY_BYTES + 1)
    raise NoEffect("the body cannot be unpacked as gzip, deflate or zstd")
