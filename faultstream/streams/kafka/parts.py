"""Cuts packed state into records that fit a Kafka message, and joins them again."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator
from typing import Any

import zstandard

from faultstream.events import CheckpointPart

PART_BYTES = 600_000  # A part is at most 800 kB as base64, which fits the broker's 1 MiB message limit.


def count_parts(packed: bytes) -> int:
    return -(-len(packed) // PART_BYTES)


async def split(packed: bytes, serial: int = 0, run: str = "") -> AsyncIterator[CheckpointPart]:
    """Each part is compressed by itself as it is asked for, so the state is never copied whole."""
    digest = (await asyncio.to_thread(hashlib.sha256, packed)).hexdigest()
    count, whole, compressor = count_parts(packed), memoryview(packed), zstandard.ZstdCompressor(level=1)
    for number in range(count):
        data = compressor.compress(whole[number * PART_BYTES : (number + 1) * PART_BYTES])
        yield CheckpointPart(run=run, serial=serial, part=number, parts=count, digest=digest, data=data)


def join(slices: dict[int, bytes], at_most_bytes: float = float("inf")) -> bytes:
    """Decompress the parts' data, and empty `slices` meanwhile to free it. Raise `ValueError` if it is bad.

    The parts may also be slices of a single compressed stream, which is what the first release wrote.
    """
    joined = _BoundedBuffer(at_most_bytes)
    writer = zstandard.ZstdDecompressor().stream_writer(joined)
    try:
        for number in sorted(slices):
            writer.write(slices.pop(number))
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    return joined.getvalue()


class _BoundedBuffer(io.BytesIO):
    def __init__(self, at_most_bytes: float) -> None:
        self._at_most_bytes = at_most_bytes

    def write(self, data: Any, /) -> int:
        if self.tell() > self._at_most_bytes:
            raise ValueError("it is larger than its parts can hold")
        return super().write(data)
