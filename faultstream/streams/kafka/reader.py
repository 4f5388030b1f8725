"""Reading Kafka by position, outside any consumer group."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition

from faultstream.streams.kafka.broker import Broker

Positions = dict[TopicPartition, int]
"""For each topic's partition, the offset of the next record to read."""


class Message(Protocol):
    """What Faust's messages and aiokafka's have in common."""

    topic: str
    partition: int
    offset: int
    value: bytes | None
    headers: Iterable[tuple[str, bytes]] | None


class TopicReader:
    """Reads given offsets. It has one position at a time, so each task needs a reader of its own."""

    def __init__(self, broker: Broker, consumer: AIOKafkaConsumer) -> None:
        self._broker = broker
        self._consumer = consumer

    async def ends(self, topics: Iterable[str], partitions: Iterable[int]) -> Positions:
        wanted = [TopicPartition(self._broker.topic(topic), n) for n in partitions for topic in topics]
        ends = await self._consumer.end_offsets(wanted) if wanted else {}
        return {where: ends[where] for where in wanted}

    def seek(self, positions: Positions) -> None:
        """Go to these positions, or to the oldest record kept where one has expired."""
        self._consumer.assign(list(positions))
        for where, offset in positions.items():
            self._consumer.seek(where, offset)

    async def poll(self) -> list[Message]:
        batches = await self._consumer.getmany(timeout_ms=200, max_records=1000)
        return [message for batch in batches.values() for message in batch]

    async def has_reached(self, positions: Positions) -> bool:
        return all([await self._consumer.position(where) >= end for where, end in positions.items()])

    async def read(self, where: TopicPartition, start: int, end: int) -> AsyncIterator[Message]:
        if start >= end:
            return
        self.seek({where: start})
        while not await self.has_reached({where: end}):
            for message in await self.poll():
                if message.offset < end:
                    yield message


@contextlib.asynccontextmanager
async def open_reader(broker: Broker) -> AsyncIterator[TopicReader]:
    consumer = AIOKafkaConsumer(
        **broker.client_options,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        # Requests queue behind a fetch that is waiting, so keep that wait short.
        fetch_max_wait_ms=100,
        request_timeout_ms=10_000,
    )
    await consumer.start()
    try:
        yield TopicReader(broker, consumer)
    finally:
        await consumer.stop()
