"""Reads server-sent events from a streaming body as they arrive, and writes them to one."""

import codecs
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator

from msgspec import Struct

from faultstream.agent.effects import NoEffect
from faultstream.agent.http.messages import MAX_BODY_BYTES, HttpMessage

_BLANK_LINE = re.compile(rb"\n(?:\r?\n|\r(?=[^\n]))|\r\r\n?")
_FIELD = re.compile(rb"(event|data|id)(?:: ?|$)")
_OVERLAP = 3
"""How many bytes of a blank line's pattern can lie in an earlier chunk."""


class Event(Struct, frozen=True):
    r"""One event. `raw` is its bytes, up to and with its blank line, so a stream is the sum of its events.

    A comment has no `data`. Nor has an event that is unfinished, or a piece of one that is over the limit.

    >>> Event.parse(b"id: 7\r\ndata: old\r\n\r\n").with_data("new").raw
    b'id: 7\r\ndata: new\r\n\r\n'
    """

    raw: bytes
    name: str = ""
    data: str = ""
    id: str | None = None

    @classmethod
    def parse(cls, raw: bytes) -> "Event":
        fields: dict[bytes, list[str]] = {}
        start = len(codecs.BOM_UTF8) if raw.startswith(codecs.BOM_UTF8) else 0
        for end in _line_ends(raw):
            if field := _FIELD.match(raw, start, end):
                value = str(memoryview(raw)[field.end() : end], errors="replace")
                fields.setdefault(field[1], []).append(value)
            start = end + 1
        name, id = fields.get(b"event", [""])[-1], fields[b"id"][-1] if b"id" in fields else None
        return cls(raw, name, "\n".join(fields.get(b"data", ())), id)

    @classmethod
    def of(cls, data: str, name: str = "") -> "Event":
        return cls(f"event: {name}\n".encode() if name else b"", name).with_data(data)

    def with_data(self, data: str) -> "Event":
        """Return a copy with other data, which keeps the other fields and the style of line end."""
        lines = self.raw.removeprefix(codecs.BOM_UTF8).splitlines()
        kept = [line for line in lines if line and line.partition(b":")[0] != b"data"]
        added = [b"data: " + line for line in data.encode(errors="backslashreplace").splitlines()]
        line_end = b"\r\n" if self.raw.endswith(b"\r\n") else b"\n"
        return Event(line_end.join([*kept, *added, b"", b""]), self.name, data, self.id)


class EventReader:
    """Splits a message's body into events, chunk by chunk. It raises `NoEffect` if it cannot decompress."""

    def __init__(self, message: HttpMessage) -> None:
        self._decompressor = message.decompressor()
        self._unfinished = bytearray()
        self._is_oversized = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        unfinished = self._unfinished
        for piece in self._decompressor.feed(chunk):
            searched = max(0, len(unfinished) - _OVERLAP)
            unfinished += piece
            while end := _end_of_event(unfinished, searched):
                raw, searched = self._take(end), 0
                yield Event(raw) if self._is_oversized else Event.parse(raw)
                self._is_oversized = False
            if len(unfinished) > MAX_BODY_BYTES:
                self._is_oversized = True
                yield Event(self._take(len(unfinished) - _OVERLAP))

    def finish(self) -> Iterator[Event]:
        if self._unfinished:
            yield Event(self._take(len(self._unfinished)))

    def _take(self, size: int) -> bytes:
        taken = bytes(memoryview(self._unfinished)[:size])
        del self._unfinished[:size]
        return taken


def _line_ends(text: bytes | bytearray, start: int = 0) -> Iterator[int]:
    """Yield the index of each CR and LF. On a long line, `find` is far faster than a pattern or a split."""
    while True:
        lf = text.find(b"\n", start)
        while (cr := text.find(b"\r", start, None if lf < 0 else lf)) >= 0:
            yield cr
            start = cr + 1
        if lf < 0:
            return
        yield lf
        start = lf + 1


def _end_of_event(text: bytearray, start: int) -> int | None:
    for line_end in _line_ends(text, start):
        if blank_line := _BLANK_LINE.match(text, line_end):
            return blank_line.end()
    return None


def read_events(message: HttpMessage) -> AsyncIterator[Event]:
    """Yield a body's events as they arrive, which uses the body up.

    An unknown Content-Encoding raises `NoEffect` at once. A corrupt body raises `ConnectionError`.
    """
    reader = EventReader(message)

    async def events() -> AsyncIterator[Event]:
        try:
            async for chunk in message.chunks():
                for event in reader.feed(chunk):
                    yield event
        except NoEffect as reason:
            raise ConnectionError(str(reason)) from None
        for event in reader.finish():
            yield event

    return events()


def with_events(message: HttpMessage, events: AsyncIterable[Event]) -> HttpMessage:
    """Return a copy of the message whose body is these events, each sent as soon as it is yielded."""
    return message.with_stream(event.raw async for event in events)
