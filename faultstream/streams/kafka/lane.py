"""Reads one group's records from the input topics, and hands each to its `Partition`.

The positions are each partition's own, and never a consumer group's: they must match the state of the
runs, and so are saved with it. If a topic is deleted and made again, the runs keep their state and the new
topic is read from its start.
"""

import asyncio
import contextlib
import logging
import time

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka.broker import INPUT_TOPICS, Broker
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.kafka.cursor import Message, OffsetGone, Positions
from faultstream.streams.kafka.partition import Partition
from faultstream.streams.kafka.reader import TopicReader, TopicsReplaced
from faultstream.streams.kafka.sender import Sender

UPKEEP_INTERVAL_S = 1.0
READING_ANEW = "what was unread is lost, and reading goes on from the start"
_TOPICS_CHECK_S = 0.5  # A check takes milliseconds, which is too much for each poll.
_TURN_S = 0.02  # For so long, records are scored before outputs are sent and requests answered.

log = logging.getLogger(__name__)


class Lane:
    """Scores the records of one group. A subclass says which partitions it has."""

    def __init__(
        self, broker: Broker, group: str | None, sender: Sender, reader: TopicReader, exporter: Exporter
    ) -> None:
        self.broker = broker
        self._group = group
        self._sender = sender
        self._reader = reader
        self._exporter = exporter
        self._partitions: dict[int, Partition] = {}
        self._progressed_at = self._kept_up_at = time.monotonic()

    async def read_forever(self) -> None:
        try:
            while True:
                try:
                    await self._read_once()
                except TopicsReplaced as error:
                    self._read_anew(error)
                except KafkaError as error:
                    log.warning("Kafka at %s: %s", self.broker.address, error)
                    for partition in self._partitions.values():
                        partition.count_idleness_anew()  # A run is not idle while the broker is down.
                    await asyncio.sleep(UPKEEP_INTERVAL_S)
        finally:
            for number in list(self._partitions):
                self._partitions.pop(number).engine.close()

    def _add(self, number: int, state: PartitionCheckpoint) -> Partition:
        partition = self._partitions[number] = Partition(state, self._group, self._sender, self._exporter)
        return partition

    def _positions(self) -> Positions:
        """The partitions to read, and from where."""
        return {
            TopicPartition(topic, number): partition.state.offsets.get(topic, 0)
            for number, partition in self._partitions.items()
            for topic in map(self.broker.topic, INPUT_TOPICS)
        }

    async def _read_once(self) -> None:
        self._reader.seek(self._positions())
        try:
            batches = await self._reader.poll_batches()
            await self._reader.check_topics(unless_within_s=_TOPICS_CHECK_S)
            order = [self.broker.topic(name) for name in INPUT_TOPICS]
            for where in sorted(batches, key=lambda where: order.index(where.topic)):
                await self._take(where, batches[where])
        except OffsetGone as gone:
            await self._reader.check_topics()
            await self._go_on_after(gone)
        self._progressed_at = time.monotonic()
        if self._progressed_at - self._kept_up_at >= UPKEEP_INTERVAL_S:
            self._kept_up_at = self._progressed_at
            self._keep_up()

    async def _take(self, where: TopicPartition, messages: list[Message]) -> None:
        partition = self._partitions[where.partition]
        has_starts, turn_began = where.topic == self.broker.topic("runs"), time.monotonic()
        for message in messages:
            if not has_starts and partition.is_for_unknown_run(message):
                await self._read_starts(where.partition)
                has_starts = True
            partition.take(message)
            if time.monotonic() - turn_began > _TURN_S:
                await self._end_turn(partition)
                turn_began = self._progressed_at = time.monotonic()
        await self._end_turn(partition)

    async def _end_turn(self, partition: Partition) -> None:
        await asyncio.sleep(0)
        await self._sender.wait_for_capacity()
        if self._group:  # A replay can wait for its fit. A live run cannot make others wait.
            await partition.engine.wait_for_capacity()

    async def _read_starts(self, number: int) -> None:
        """Read `.runs` to its end. A run's start is stored there before its other records are sent."""
        partition, where = self._partitions[number], TopicPartition(self.broker.topic("runs"), number)
        start, end = partition.state.offsets.get(where.topic, 0), await self._reader.end_of(where)
        async for message in self._reader.read(where, start, end, whole=True):
            partition.take(message)

    def _keep_up(self) -> None:
        self._exporter.backlog.set(sum(self._reader.unread().values()))
        for partition in self._partitions.values():
            partition.tidy()

    def _read_anew(self, error: TopicsReplaced) -> None:
        log.warning("Kafka at %s: %s; %s", self.broker.address, error, READING_ANEW)
        self._reader.seek({})  # This drops what was fetched from the old topics.
        for partition in self._partitions.values():
            partition.state.rewind(self._reader.ids, {})
            partition.is_saved = False

    async def _go_on_after(self, gone: OffsetGone) -> None:
        partition = self._partitions[gone.where.partition]
        if gone.expired and gone.where.topic != self.broker.topic("runs"):
            with contextlib.suppress(OffsetGone):  # The next poll meets that error too.
                await self._read_starts(gone.where.partition)
        partition.state.offsets[gone.where.topic], partition.is_saved = gone.oldest, False
        runs = list(partition.state.runs.pipelines)
        if not gone.expired:
            log.warning("Kafka at %s: %s; %s", self.broker.address, gone, READING_ANEW)
        elif runs or not self._group:  # With no run of its own, a group has only missed others' records.
            log.warning("Kafka at %s: %s; give the topic a longer retention", self.broker.address, gone)
            self._exporter.count_dropped("expired", gone.expired)
            for run in runs:
                partition.engine.doubt(run, f"records in {gone.where.topic} expired before they were scored")
