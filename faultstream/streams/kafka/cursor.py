"""Fetches records from given offsets, and gets past those that have expired or that cannot be parsed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from faultstream.errors import counted
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.pacing import pace_metadata

Positions = dict[TopicPartition, int]
"""For each topic's partition, the offset of the next record to read."""

REQUEST_TIMEOUT_S = 10
_POLL_MS = 200
_POLL_RECORDS = 1000


class Message(Protocol):
    """A record as Kafka holds it."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


@dataclass
class Unparsable:
    """Stands for a record that aiokafka cannot parse, because the name of a header is not UTF-8."""

    topic: str
    partition: int
    offset: int
    key: bytes | None = None
    value: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()


class OffsetGone(KafkaError):  # type: ignore[misc]
    """A partition does not have the offset that was wanted. The cursor has moved to its oldest record."""

    def __init__(self, where: TopicPartition, wanted: int, oldest: int) -> None:
        super().__init__(where, wanted, oldest)
        self.where, self.wanted, self.oldest = where, wanted, oldest

    @property
    def expired(self) -> int:
        return max(0, self.oldest - self.wanted)

    def __str__(self) -> str:
        place = f"partition {self.where.partition} of {self.where.topic}"
        if self.expired:
            return f"{counted(self.expired, 'record')} in {place} expired unread"
        return f"{place} was deleted or cut short since it was last read"


class Cursor:
    """A consumer outside any group. It has one set of positions, so only one task may move it."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self.consumer = consumer
        self._positions: Positions = {}

    def seek(self, positions: Positions) -> None:
        """Read these partitions and no others. What was fetched from an unchanged position is kept."""
        if not positions:
            self.consumer.pause(*self._positions)
        elif positions.keys() != self._positions.keys():
            self.consumer.assign(list(positions))
            self._positions = {}
        for where, offset in positions.items() - self._positions.items():
            self.consumer.seek(where, offset)
        self._positions = dict(positions)

    def unread(self) -> dict[TopicPartition, int]:
        """How many records each partition had left when it was last fetched."""
        highwater = self.consumer.highwater
        return {where: max(0, (highwater(where) or 0) - at) for where, at in self._positions.items()}

    async def has_reached(self, positions: Positions) -> bool:
        return all([await self.consumer.position(where) >= end for where, end in positions.items()])

    async def poll(self) -> dict[TopicPartition, list[Message]]:
        """Return the next records, of which there are none after a short wait, or raise `OffsetGone`."""
        if not self._positions:  # aiokafka would wait until it is given partitions.
            await asyncio.sleep(_POLL_MS / 1000)
            return {}
        batches: dict[TopicPartition, list[Message]]
        try:
            batches = await self.consumer.getmany(timeout_ms=_POLL_MS, max_records=_POLL_RECORDS)
        except OffsetOutOfRangeError as error:
            [(where, wanted)] = error.args[0].items()
            oldest = (await self.consumer.beginning_offsets([where]))[where]
            self.consumer.seek(where, oldest)
            self._positions[where] = oldest
            raise OffsetGone(where, wanted, oldest) from error
        except UnicodeDecodeError:
            return await self._poll_singly()
        self._positions |= {where: batch[-1].offset + 1 for where, batch in batches.items()}
        return batches

    async def _poll_singly(self) -> dict[TopicPartition, list[Message]]:
        """Read again what a failed poll dropped, a record at a time, to learn which cannot be parsed."""
        batches: dict[TopicPartition, list[Message]] = {}
        unread = self.unread()
        for where, offset in self._positions.items():
            self.consumer.seek(where, offset)
        for where, count in unread.items():
            with contextlib.suppress(KafkaError):  # The next poll meets the error again.
                for _ in range(min(count, _POLL_RECORDS)):
                    if not (message := await self._next_in(where)):
                        break
                    batches.setdefault(where, []).append(message)
                    self._positions[where] = message.offset + 1
        return batches

    async def _next_in(self, where: TopicPartition) -> Message | None:
        try:
            found = await self.consumer.getmany(where, timeout_ms=5 * _POLL_MS, max_records=1)
        except UnicodeDecodeError:
            self.consumer.seek(where, self._positions[where] + 1)
            return Unparsable(where.topic, where.partition, self._positions[where])
        return found[where][0] if found else None


@contextlib.asynccontextmanager
async def open_cursor(broker: Broker, wait_ms: int) -> AsyncIterator[Cursor]:
    """The broker holds a fetch for `wait_ms` if it has no records, and other requests queue behind it."""
    consumer = AIOKafkaConsumer(
        **broker.client_options,
        enable_auto_commit=False,
        auto_offset_reset="none",
        fetch_max_wait_ms=wait_ms,
        fetch_max_bytes=8 * 2**20,
        max_partition_fetch_bytes=2 * 2**20,
        request_timeout_ms=REQUEST_TIMEOUT_S * 1000,
    )
    try:
        await consumer.start()
        pace_metadata(consumer._client)
        yield Cursor(consumer)
    finally:
        await _stop(consumer)


async def _stop(consumer: AIOKafkaConsumer) -> None:
    """aiokafka's fetching task ignores a cancellation that comes just after `assign`, so it is repeated."""
    stopping = asyncio.create_task(consumer.stop())
    while not (await asyncio.wait([stopping], timeout=0.05))[0]:
        consumer._fetcher._fetch_task.cancel()
