"""Records to JSON and back, with the check of their format version."""

import contextlib
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct, structs

from faultstream.events import FORMAT_VERSION, FRAME_BYTES, Event, Frame

# The names of frames in this range of sizes are remembered: about 1 MB for each of the latest few.
_WIDE_FRAME_BYTES = range(50_000, 2 * FRAME_BYTES)
_REMEMBERED_FRAMES = 32


class DecodeError(ValueError):
    """The bytes are not a record that this release can read."""


class _Versioned(Struct):
    v: int = FORMAT_VERSION


class _UnnamedFrame(Frame, frozen=True, kw_only=True, tag="frame"):
    """A frame whose names are still JSON."""

    series: Raw  # type: ignore[assignment]

    def __post_init__(self) -> None:
        """It is checked once it has its names."""


_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_unnamed_decoder = msgspec.json.Decoder(_UnnamedFrame)


def encode(event: Event) -> bytes:
    return _encoder.encode(event)


def decode(data: bytes) -> Event:
    try:
        event = _decode_wide_frame(data) or _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        _check_version(_version_of(data))
        raise DecodeError(str(error)) from error
    _check_version(event.v)
    return event


def _decode_wide_frame(data: bytes) -> Frame | None:
    """A shortcut for a source that repeats its names, whose strings then are made and compared only once.

    Return None for anything else, and leave it to the full decoder to say what is wrong with a record.
    """
    if len(data) in _WIDE_FRAME_BYTES and data.startswith(b'{"type":"frame",'):
        with contextlib.suppress(msgspec.DecodeError, ValueError):
            fields = structs.asdict(_unnamed_decoder.decode(data))
            fields["series"] = _decode_names(bytes(fields["series"]))
            return Frame(**fields)
    return None


@lru_cache(maxsize=_REMEMBERED_FRAMES)
def _decode_names(data: bytes) -> tuple[str, ...]:
    return msgspec.json.decode(data, type=tuple[str, ...])


def _version_of(data: bytes) -> int:
    try:
        return msgspec.json.decode(data, type=_Versioned).v
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return FORMAT_VERSION


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise DecodeError(
            f"it has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade faultstream"
        )


def json_bytes(document: object) -> bytes:
    """Indented, for a file that people read too."""
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
