"""Saves and loads a worker's state in the checkpoints topic, so that another worker can resume its runs."""

import asyncio
import hashlib
import logging
from collections import defaultdict

import msgspec
import zstandard
from msgspec import Struct, field

from faultstream.codec import DecodeError, Decoder, decode
from faultstream.events import CheckpointPart
from faultstream.streams.engine import Runs
from faultstream.streams.kafka.reader import Positions, TopicReader, replaced
from faultstream.streams.kafka.sender import Sender
from faultstream.streams.state import pack, unpack

_PART_BYTES = 600_000  # A part is 800 kB as base64, which fits the broker's 1 MiB message limit.

log = logging.getLogger(__name__)


class PartitionCheckpoint(Struct):
    """The state of one partition's runs, and the input offsets that it corresponds to."""

    serial: int = 0
    offsets: dict[str, int] = {}
    """By input topic, the first record that `runs` has not seen."""
    runs: Runs = field(default_factory=Runs)
    topic_ids: dict[str, str] = {}
    """The ids of the topics that the offsets count in, where the broker gives ids."""
    decoder: Decoder = field(default_factory=Decoder)
    """The series names that the frames after the offsets may refer to."""

    def rewind(self, ids: dict[str, str], ends: Positions) -> list[str]:
        """Go back to the start of each topic that is no longer the one that was read.

        Such a topic has another id, or it ends before the offset. Return those that are among `ends`.
        """
        stale = set(replaced(self.topic_ids, ids))
        stale |= {where.topic for where, end in ends.items() if end < self.offsets.get(where.topic, 0)}
        for topic in stale:
            self.offsets.pop(topic, None)
        self.topic_ids |= ids
        return sorted(stale.intersection(where.topic for where in ends))

    def has_processed(self, ends: Positions, ids: dict[str, str]) -> bool:
        is_current = not replaced(self.topic_ids, ids)
        return is_current and all(self.offsets.get(where.topic, 0) >= end for where, end in ends.items())


async def save(checkpoint: PartitionCheckpoint, partition: int, outputs: Sender, store: Sender) -> None:
    """Write a checkpoint. The order of these steps is what makes a crash lose nothing.

    1. Pack the state and its input positions, with no event in between.
    2. Wait until the broker holds every output that this state has produced.
    3. Only then write the checkpoint. A worker that resumes from it repeats outputs but skips none.

    A checkpoint can be tens of megabytes, so it has a sender of its own and no alert queues behind it.
    """
    checkpoint.serial += 1
    checkpoint.decoder.keep_only(
        {*checkpoint.runs.pipelines, *(event.run for event in checkpoint.runs.early)}
    )
    try:
        serial, packed = checkpoint.serial, pack(checkpoint)
    except Exception as error:  # A plug-in's snapshot may fail, which must not end every run on this worker.
        checkpoint.serial -= 1
        log.warning("no checkpoint can be made of partition %d, so its last one stands: %s", partition, error)
        return
    await outputs.flush()
    for part in await asyncio.to_thread(_split_into_parts, packed, serial):
        # Keys alternate, so compaction keeps the last complete checkpoint while the next is half written.
        store.put("checkpoints", part, key=f"{serial % 2}/{part.part}", partition=partition)
        await store.flush()


def _split_into_parts(packed: bytes, serial: int) -> list[CheckpointPart]:
    data = zstandard.compress(packed, 1)
    digest = hashlib.sha256(data).hexdigest()
    slices = [data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)]
    return [
        CheckpointPart(run="", serial=serial, part=number, parts=len(slices), digest=digest, data=slice_)
        for number, slice_ in enumerate(slices)
    ]


async def load(partition: int, reader: TopicReader) -> PartitionCheckpoint:
    """Return the newest whole checkpoint. The topic is searched from its end, however long it is."""
    [(where, end)] = (await reader.ends(["checkpoints"], [partition])).items()
    found: dict[str, dict[int, bytes]] = defaultdict(dict)
    span = 1
    while end > 0:
        start = max(0, end - span)
        for message in reversed([message async for message in reader.read(where, start, end)]):
            try:
                part = decode(message.value or b"")
                if isinstance(part, CheckpointPart):
                    slices = found[part.digest]
                    slices[part.part] = part.data
                    if len(slices) == part.parts:
                        data = b"".join(slices[number] for number in sorted(slices))
                        return unpack(zstandard.decompress(data), PartitionCheckpoint)
            except (DecodeError, msgspec.DecodeError, zstandard.ZstdError) as error:
                log.warning("%s: offset %d is passed over: %s", where.topic, message.offset, error)
        end, span = start, span * 2
    return PartitionCheckpoint()
