"""Saves and loads a worker's state in the checkpoints topic, so that another worker can resume its runs."""

import contextlib
import logging
from collections import defaultdict

from msgspec import Raw, Struct, field, structs

from faultstream.codec import Decoder, decode
from faultstream.events import CheckpointPart
from faultstream.streams.engine import Runs
from faultstream.streams.kafka import headers, parts
from faultstream.streams.kafka.cursor import Positions
from faultstream.streams.kafka.reader import TopicReader, replaced
from faultstream.streams.kafka.sender import Sender
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.state import pack, unpack

_PAGE_RECORDS = 32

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
    has_replays: bool = False
    """Whether a replay's record has been passed over, so that the worker needs its process for replays."""
    stored_parts: list[int] = field(default_factory=lambda: [0, 0])
    """How many parts the topic holds under even serials, and under odd ones."""
    unreadable: dict[str, str] = {}
    """The runs that `load` had to leave out, each with the cause, until their verdicts are sent."""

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


def pack_next(checkpoint: PartitionCheckpoint) -> bytes:
    """Pack the state and its input positions, with no event in between."""
    packed = pack(structs.replace(checkpoint, serial=checkpoint.serial + 1))
    checkpoint.serial += 1
    return packed


async def save(
    checkpoint: PartitionCheckpoint, packed: bytes, partition: int, outputs: Sender, store: Sender
) -> None:
    """Write what `pack_next` returned. The order of these steps is what makes a crash lose nothing.

    1. Wait until the broker holds every output that the packed state has produced.
    2. Only then write the checkpoint. A worker that resumes from it repeats outputs but skips none.
    3. Delete the parts that an earlier and larger checkpoint left under the same keys.

    A checkpoint can be hundreds of megabytes, so it has a sender of its own and no alert queues behind it.
    """
    # Keys alternate, so compaction keeps the last complete checkpoint while the next is half written.
    side, count = checkpoint.serial % 2, parts.count_parts(packed)
    prefix = f"{store.group}/{side}" if store.group else str(side)
    await outputs.flush()
    async for part in parts.split(packed, checkpoint.serial):
        store.put("checkpoints", part, key=f"{prefix}/{part.part}", partition=partition)
        await store.flush()
    for number in range(count, checkpoint.stored_parts[side]):
        store.put("checkpoints", None, key=f"{prefix}/{number}", partition=partition)
    checkpoint.stored_parts[side] = count


async def load(partition: int, reader: TopicReader, group: str | None = None) -> PartitionCheckpoint:
    """Return a group's newest whole checkpoint. The topic is searched from its end, however long it is."""
    [(where, end)] = (await reader.ends(["checkpoints"], [partition])).items()
    found: dict[str, dict[int, bytes]] = defaultdict(dict)
    span = 1
    while end > 0:
        start = max(0, end - span)
        page = [message async for message in reader.read(where, start, end)]
        end, span = start, span * 2 if len(page) < _PAGE_RECORDS else _PAGE_RECORDS
        while page:
            message = page.pop()
            if message.value is None or headers.group_of(message) != group:
                continue
            try:
                if isinstance(part := decode(message.value), CheckpointPart):
                    slices = found[part.digest]
                    slices[part.part] = part.data
                    if len(slices) == part.parts:
                        checkpoint = _unpack_what_can_be(parts.join(slices))
                        checkpoint.stored_parts[checkpoint.serial % 2] = part.parts
                        return checkpoint
            except Exception as error:  # Whatever is wrong with this one, an older one may do.
                log.warning("%s: offset %d is passed over: %s", where.topic, message.offset, error)
    return PartitionCheckpoint()


def _unpack_what_can_be(packed: bytes) -> PartitionCheckpoint:
    """A run that cannot be unpacked, as when this worker lacks its plug-in, must not end the others."""
    with contextlib.suppress(Exception):
        return unpack(packed, PartitionCheckpoint)
    fields = unpack(packed, dict[str, Raw])
    runs = unpack(fields["runs"], dict[str, Raw])
    pipelines = unpack(runs.pop("pipelines"), dict[str, Raw])
    checkpoint = unpack(pack(fields | {"runs": runs}), PartitionCheckpoint)
    for run, pipeline in pipelines.items():
        try:
            checkpoint.runs.pipelines[run] = unpack(pipeline, Pipeline)
        except Exception as error:
            checkpoint.unreadable[run] = str(error)
    return checkpoint
