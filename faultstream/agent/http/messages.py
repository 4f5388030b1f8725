"""Holds an HTTP request or reply on its way through the proxy, and reads and replaces its body."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.effects import NoEffect
from faultstream.agent.http.charsets import Text
from faultstream.agent.http.codings import Decompressor

MAX_BODY_BYTES = 8 * 2**20
"""A body larger than this is streamed through the proxy, and no fault edits it."""
EVENT_STREAM = "text/event-stream"

_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection"),
    *("TE", "Trailer", "Transfer-Encoding", "Upgrade"),
)
_BODY_HEADERS = (
    *("Content-Encoding", "Content-Length", "ETag", "Last-Modified"),
    *("Content-Digest", "Content-MD5", "Digest", "Repr-Digest"),
)
_TEXT_SUBTYPES = ("json", "ndjson", "jsonl", "jsonlines", "xml", "yaml", "toml", "csv", "markdown")
_UNREADABLE = f"the body is a stream, or over {MAX_BODY_BYTES // 2**20} MiB"


@dataclass
class HttpMessage:
    """An HTTP request or reply. `body` is the part read so far, and `rest` yields the unread part, if any.

    The proxy sends each piece of `rest` as it comes. While `rest` waits, the reply stalls, and if it raises
    `ConnectionError`, the connection breaks.
    """

    headers: CIMultiDict[str]
    body: bytes
    rest: AsyncIterator[bytes] | None = None
    status: int = 0
    reason: str | None = None

    @classmethod
    def from_stream(cls, headers: CIMultiDictProxy[str], content: aiohttp.StreamReader) -> "HttpMessage":
        kept = headers.copy()
        named = (name.strip() for value in headers.getall("Connection", ()) for name in value.split(","))
        for name in (*_HOP_BY_HOP, *named):
            kept.popall(name, None)
        return cls(kept, content.read_nowait()) if content.is_eof() else cls(kept, b"", content.iter_any())

    @classmethod
    def of_json(cls, status: int, document: object, headers: dict[str, str] | None = None) -> "HttpMessage":
        body = json.dumps(document, separators=(",", ":")).encode()
        return cls(CIMultiDict({"Content-Type": "application/json", **(headers or {})}), body, status=status)

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def is_json(self) -> bool:
        return self.media_type.endswith(("/json", "+json"))

    @property
    def is_text(self) -> bool:
        """Whether the media type is that of one document in text, which an event stream is not."""
        kind, _, subtype = self.media_type.partition("/")
        is_textual = kind == "text" or subtype.rpartition("+")[2].removeprefix("x-") in _TEXT_SUBTYPES
        return is_textual and self.media_type != EVENT_STREAM

    def decompressor(self) -> Decompressor:
        return Decompressor(",".join(self.headers.getall("Content-Encoding", ())))

    async def buffer(self) -> None:
        """Read the rest of the body into memory, but stop once it exceeds `MAX_BODY_BYTES`."""
        if not self.rest:
            return
        chunks, size = [self.body], len(self.body)
        try:
            while self.rest and size <= MAX_BODY_BYTES:
                if (chunk := await anext(self.rest, None)) is None:
                    self.rest = None
                else:
                    chunks.append(chunk)
                    size += len(chunk)
        finally:  # A caller that stops waiting can still pass the whole body on.
            self.body = b"".join(chunks)

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the body as it arrives. Afterwards `body` holds all of it, if it is within the limit."""
        if self.body:
            yield self.body
        if self.rest:
            chunks, size = [self.body], len(self.body)
            async for chunk in self.rest:
                if (size := size + len(chunk)) <= MAX_BODY_BYTES:
                    chunks.append(chunk)
                yield chunk
            if size <= MAX_BODY_BYTES:
                self.body, self.rest = b"".join(chunks), None

    def content(self) -> bytes:
        """Return the whole body, decompressed, or raise `NoEffect`."""
        if self.rest or len(self.body) > MAX_BODY_BYTES:
            raise NoEffect(_UNREADABLE)
        if "Content-Encoding" not in self.headers:
            return self.body
        content, decompressor = bytearray(), self.decompressor()
        for piece in decompressor.feed(self.body):
            content += piece
            if len(content) > MAX_BODY_BYTES:
                raise NoEffect(_UNREADABLE)
        decompressor.finish()
        return bytes(content)

    def text(self) -> Text:
        """Return the body as text, or raise `NoEffect`. JSON counts as text under any media type."""
        text = Text(self.content(), self.headers.get("Content-Type", ""))
        if not self.is_text:
            try:
                json.loads(text.value)
            except ValueError:
                raise NoEffect("the body is not JSON") from None
        return text

    def with_content(self, body: bytes) -> "HttpMessage":
        """Return a copy with another body, which is not compressed and has no validators."""
        headers = self._headers_for_another_body()
        headers["Content-Length"] = str(len(body))
        return replace(self, headers=headers, body=body, rest=None)

    def with_stream(self, chunks: AsyncIterator[bytes]) -> "HttpMessage":
        """Return a copy whose body is these chunks, which are not compressed."""
        return replace(self, headers=self._headers_for_another_body(), body=b"", rest=chunks)

    def edited(self, edit: Edit) -> tuple["HttpMessage", list[Change]]:
        """Return a copy with its JSON or text edited, and the changes."""
        text = self.text()
        new, changes = edit_value(text.value, edit)
        return (self.with_content(text.encode(new)), changes) if changes else (self, [])

    def _headers_for_another_body(self) -> CIMultiDict[str]:
        headers = self.headers.copy()
        for name in _BODY_HEADERS:
            headers.popall(name, None)
        return headers
