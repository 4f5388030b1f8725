"""Encodes events as JSON and decodes them, for Kafka's topics and for a run's recording on disk."""

import contextlib
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct, structs

from faultstream.events import FORMAT_VERSION, FRAME_BYTES, Event, Frame
from faultstream.versioned import MALFORMED, check_version

# The series names of frames in this range of sizes are cached. A cache entry takes about 1 MB.
_WIDE_FRAME_BYTES = range(50_000, 2 * FRAME_BYTES)
_CACHED_FRAMES = 32


class DecodeError(ValueError):
    """The bytes are not a record that this release can read."""


class _Versioned(Struct):
    v: int = FORMAT_VERSION


class _FrameWithRawNames(Frame, frozen=True, kw_only=True, tag="frame"):
    """A frame whose series names have not been decoded yet."""

    series: Raw  # type: ignore[assignment]

    def __post_init__(self) -> None:
        """Skip the checks, which run when the real `Frame` is built."""


_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_raw_names_decoder = msgspec.json.Decoder(_FrameWithRawNames)


def encode(event: Event) -> bytes:
    return _encoder.encode(event)


def decode(data: bytes) -> Event:
    """Decode one event, or raise `DecodeError`."""
    try:
        event = _decode_wide_frame(data) or _decoder.decode(data)
    except MALFORMED as error:
        with contextlib.suppress(*MALFORMED):  # A newer format is the likelier cause, so check that first.
            version = msgspec.json.decode(data, type=_Versioned).v
            check_version("the record", version, FORMAT_VERSION, DecodeError)
        raise DecodeError(str(error)) from error
    check_version("the record", event.v, FORMAT_VERSION, DecodeError)
    return event


def _decode_wide_frame(data: bytes) -> Frame | None:
    """Decode a frame of many series quickly, by reusing the names that its source sent before.

    Return None for anything else, and leave it to the full decoder to say what is wrong with a record.
    """
    if len(data) in _WIDE_FRAME_BYTES and data.startswith(b'{"type":"frame",'):
        with contextlib.suppress(msgspec.DecodeError, ValueError):
            fields = structs.asdict(_raw_names_decoder.decode(data))
            fields["series"] = _decode_names(bytes(fields["series"]))
            return Frame(**fields)
    return None


@lru_cache(maxsize=_CACHED_FRAMES)
def _decode_names(data: bytes) -> tuple[str, ...]:
    return msgspec.json.decode(data, type=tuple[str, ...])
