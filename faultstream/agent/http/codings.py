"""Decompresses an HTTP body as it arrives, in pieces, so that a small body cannot fill the memory."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import brotli
import zstandard

from faultstream.agent.effects import NoEffect

_PIECE_BYTES = 2**18
_ZSTD_SLICE_BYTES = 128
"""zstandard cannot limit its output, so we limit its input. A slice of this size gives at most 4 MiB."""


class _Decoder(Protocol):
    is_finished: bool

    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    """Reads gzip, which may have several members, and deflate, which may lack its header."""

    def __init__(self) -> None:
        self.is_finished = False
        self._member: Any = None
        self._start = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._member is None or self.is_finished:
                data, self._start = self._start + data, b""
                if len(data) < 2:
                    self._start = data
                    return
                is_zlib = data[0] % 16 == 8 and int.from_bytes(data[:2]) % 31 == 0
                has_header = is_zlib or data[:2] == b"\x1f\x8b"
                self._member = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
            while not self._member.eof and (piece := self._member.decompress(data, _PIECE_BYTES)):
                yield piece
                data = self._member.unconsumed_tail
            self.is_finished, data = self._member.eof, self._member.unused_data


class _Zstd:
    def __init__(self) -> None:
        self.is_finished = False
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def feed(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _ZSTD_SLICE_BYTES):
            rest = data[start : start + _ZSTD_SLICE_BYTES]
            while rest:
                if self.is_finished:
                    self._frame = zstandard.ZstdDecompressor().decompressobj()
                if piece := self._frame.decompress(rest):
                    yield piece
                self.is_finished, rest = self._frame.eof, self._frame.unused_data


class _Brotli:
    def __init__(self) -> None:
        self.is_finished = False
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while piece := self._stream.process(data, output_buffer_limit=_PIECE_BYTES):
            yield piece
            data = b""
        self.is_finished = self._stream.is_finished()


_DECODERS: dict[str, Callable[[], _Decoder]] = {
    "br": _Brotli,
    "deflate": _Zlib,
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "zstd": _Zstd,
}
_MAX_CODINGS = 4


class Decompressor:
    """Undoes the codings that a Content-Encoding lists. It raises `NoEffect` for a body that it cannot read.

    >>> packed = brotli.compress(zlib.compress(b"tea"))
    >>> b"".join(Decompressor("deflate, br").feed(packed))
    b'tea'
    """

    def __init__(self, content_encoding: str) -> None:
        listed = (name.strip().lower() for name in content_encoding.split(","))
        names = [name for name in listed if name not in ("", "identity")]
        if len(names) > _MAX_CODINGS or not _DECODERS.keys() >= set(names):
            raise NoEffect("the body is not packed as gzip, deflate, Brotli or zstd")
        self._decoders = [_DECODERS[name]() for name in reversed(names)]
        self._failure = f"the body cannot be unpacked as {', '.join(names)}"

    def feed(self, data: bytes) -> Iterator[bytes]:
        pieces: Iterable[bytes] = [data]
        for decoder in self._decoders:
            pieces = _through(decoder, pieces)
        try:
            yield from pieces
        except (zlib.error, zstandard.ZstdError, brotli.error):
            raise NoEffect(self._failure) from None

    def finish(self) -> None:
        """Check that the body did not end early."""
        if not all(decoder.is_finished for decoder in self._decoders):
            raise NoEffect(self._failure)


def _through(decoder: _Decoder, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield from decoder.feed(piece)
