"""Encodes and decodes records, and packs the frames of a stream so that a sample takes about 12 bytes.

A plain frame spells out every name and number. A packed one holds its numbers as binary, and refers to the
names in the frame before it that has the same run, source and part.
"""

import contextlib
from collections import defaultdict
from collections.abc import Container

import msgspec
import numpy as np
from msgspec import Struct, structs

from faultstream.codec.layouts import Layout, Piece, from_pieces, to_pieces
from faultstream.errors import printable
from faultstream.events import FORMAT_VERSION, Event, Frame, Input, is_time
from faultstream.values import Values
from faultstream.versioned import MALFORMED, check_version

NAMES_EVERY = 100
"""At least one in this many frames of a part has all its names, for a consumer that joins late."""

_FLOAT = np.dtype("<f8")
_TIME_FIELDS = ("time", "start", "end", "after")


class DecodeError(ValueError):
    """The bytes are not a record that this release can read."""


class UnknownNames(DecodeError):
    """A packed frame refers to names in a record that the decoder was not given."""


class _Versioned(Struct):
    v: int = 1


class _Packed(Frame, frozen=True, kw_only=True, omit_defaults=True, tag="packed"):
    """A frame as a stream holds it."""

    v: int
    values: bytes
    """Little-endian doubles, which JSON holds as base64. NaN is a missing value."""
    layout: str
    """The id of the frame's names."""
    base: str | None = None
    """The id of the earlier names that it refers to. With none, `series` has every name."""
    series: tuple[Piece, ...] = ()  # type: ignore[assignment]
    """The names, unless `layout` equals `base`."""

    def __post_init__(self) -> None:
        """Skip the checks, which run when the real `Frame` is built."""


def _as_list(value: object) -> object:
    if not isinstance(value, Values):
        raise NotImplementedError(f"{type(value).__name__} is not plain data")
    return list(value)


_encoder = msgspec.json.Encoder(enc_hook=_as_list)
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event | _Packed)


def encode(event: Event) -> bytes:
    """Encode a record that stands alone, as plain JSON."""
    return _encoder.encode(event)


def decode(data: bytes) -> Event:
    """Decode a record that stands alone, or raise `DecodeError`."""
    return Decoder().decode(data)


class Encoder:
    """Encodes the records of one stream, in which each run's records must stay in order."""

    def __init__(self) -> None:
        self._sent: dict[str, dict[tuple[str, int], tuple[Layout, int]]] = defaultdict(dict)
        """By run, source and part: the latest names, and how many frames there have been."""

    def encode(self, event: Event) -> bytes:
        return encode(self._pack(event) if isinstance(event, Frame) else event)

    def forget(self, run: str) -> None:
        self._sent.pop(run, None)

    def _pack(self, frame: Frame) -> _Packed:
        sent = self._sent[frame.run]
        last, count = sent.get((frame.source, frame.part), (None, 0))
        layout = last if last and last.names == frame.series else Layout.of(frame.series)
        sent[frame.source, frame.part] = layout, count + 1
        fields = structs.asdict(frame)
        fields.update(v=FORMAT_VERSION, layout=layout.id, values=np.asarray(frame.values, _FLOAT).tobytes())
        # The parts take turns at repeating their names, so that no step is much larger than the rest.
        if last and (count + frame.part) % NAMES_EVERY:
            fields.update(base=last.id, series=() if layout is last else to_pieces(layout.names, last.names))
        return _Packed(**fields)


class Decoder(Struct):
    """Decodes the records of one stream. It is plain data, so that a checkpoint can hold it."""

    layouts: dict[str, dict[tuple[str, int], Layout]] = {}
    """The latest names, by run, source and part."""

    def decode(self, data: bytes) -> Event:
        """Decode the next record, or raise `DecodeError` and leave the decoder as it was."""
        event = _parse(data)
        if not isinstance(event, _Packed):
            return event
        known = self.layouts.get(event.run, {}).get((event.source, event.part))
        if event.base is not None and not (known and known.id == event.base):
            raise UnknownNames("the frame's series were named in an earlier record, which was not read")
        try:
            frame = _unpack(event, known.names if known else ())
        except ValueError as error:
            raise DecodeError(str(error)) from error
        self.layouts.setdefault(event.run, {})[event.source, event.part] = Layout(event.layout, frame.series)
        return frame

    def keep_only(self, runs: Container[str]) -> None:
        self.layouts = {run: layouts for run, layouts in self.layouts.items() if run in runs}


def _parse(data: bytes) -> Event:
    try:
        event = _decoder.decode(data)
    except MALFORMED as error:
        with contextlib.suppress(*MALFORMED):  # A newer format is the likelier cause, so check that first.
            version = msgspec.json.decode(data, type=_Versioned).v
            check_version("the record", version, FORMAT_VERSION, DecodeError)
        raise DecodeError(printable(str(error))) from error
    check_version("the record", event.v, FORMAT_VERSION, DecodeError)
    if isinstance(event, Input):
        for name in _TIME_FIELDS:
            if not is_time(seconds := getattr(event, name, 0.0)):
                raise DecodeError(f"its {name} of {seconds:g} is not a date in Unix seconds")
    return event


def _unpack(packed: _Packed, known: tuple[str, ...]) -> Frame:
    if len(packed.values) % _FLOAT.itemsize:
        raise ValueError(f"the frame's values take {len(packed.values)} bytes, which is no multiple of 8")
    values = Values(np.frombuffer(packed.values, _FLOAT))
    series = known
    if packed.layout != packed.base:
        named = from_pieces(packed.series, () if packed.base is None else known, len(values))
        series = known if named == known else named  # Later stages compare the same objects much faster.
    fields = structs.asdict(packed)
    del fields["v"], fields["layout"], fields["base"]
    fields.update(series=series, values=values)
    return Frame(**fields)
