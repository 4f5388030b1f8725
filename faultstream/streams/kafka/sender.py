"""Queues records without blocking the caller, and writes them to Kafka in order, retrying in outages."""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer
from aiokafka.codec import zstd_encode
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
)
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.structs import RecordMetadata

from faultstream.codec import Encoder, encode
from faultstream.errors import InputError
from faultstream.events import Event
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.cursor import Positions
from faultstream.streams.kafka.headers import Headers, for_group
from faultstream.streams.kafka.pacing import pace_metadata
from faultstream.streams.kafka.rights import Right, lacking

MAX_BACKLOG_BYTES = 64 * 2**20
REQUEST_TIMEOUT_S = 40
_MAX_RECORD_BYTES = 16 * 2**20  # This is before compression; the broker's limit applies after it.
_MAX_COMPRESSED_BYTES = 1_000_000  # A broker's default limit is 1 MiB, with the key and headers.
_WARN_AFTER_S = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Message:
    topic: str
    key: bytes
    value: bytes | None
    partition: int | None
    headers: Headers

    @property
    def size(self) -> int:
        return len(self.key) + len(self.value or b"")


def check_size(event: Event) -> None:
    """Raise `InputError` if a broker would refuse the event, which would be the end of its `Sender`."""
    size = len(record := encode(event))
    if size > _MAX_COMPRESSED_BYTES and (
        size > _MAX_RECORD_BYTES - _MAX_COMPRESSED_BYTES or len(zstd_encode(record)) > _MAX_COMPRESSED_BYTES
    ):
        raise InputError(f"its {type(event).__name__} of {size:,} bytes is too large for a Kafka message")


class Sender:
    """An in-memory queue that a background task sends. Callers bound it by awaiting `wait_for_capacity`."""

    def __init__(self, broker: Broker, producer: AIOKafkaProducer, group: str | None) -> None:
        self._broker = broker
        self._producer = producer
        self.group = group
        self._headers = for_group(group)
        self._encoder = Encoder()
        self._batches: deque[list[_Message]] = deque()
        self._work = asyncio.Event()
        self._acknowledged = asyncio.Event()
        self._put_bytes = 0
        self._stored_bytes = 0
        self._stored_to: Positions = {}
        self.task = asyncio.create_task(self._send_forever())
        """The sending task, which ends only if the broker permanently refuses a record."""

    def put(
        self,
        topic: str,
        event: Event | None,
        *,
        key: str | None = None,
        partition: int | None = None,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        """Queue an event under its run's id, or under `key`. None deletes a key from a compacted topic."""
        key, value = (key or event.run, self._encoder.encode(event)) if event else (key, None)
        assert key is not None
        message = _Message(
            self._broker.topic(topic), key.encode(), value, partition, [*self._headers, *headers]
        )
        if not self._batches:
            self.barrier()
        self._batches[-1].append(message)
        self._put_bytes += message.size
        self._work.set()

    def forget(self, run: str) -> None:
        """Free the series names of a run that sends no more frames."""
        self._encoder.forget(run)

    async def partition_of(self, topic: str, key: str) -> int:
        numbers = sorted(await self._producer.partitions_for(self._broker.topic(topic)))
        return int(DefaultPartitioner()(key.encode(), numbers, numbers))

    def barrier(self) -> None:
        """Hold back later records until the broker has acknowledged all the records queued so far."""
        self._batches.append([])

    async def wait_for_capacity(self) -> None:
        await self._until(lambda: self._put_bytes - self._stored_bytes <= MAX_BACKLOG_BYTES)

    async def flush(self) -> None:
        """Wait until the broker holds everything that was put before this call."""
        goal = self._put_bytes
        await self._until(lambda: self._stored_bytes >= goal)

    def is_read_by(self, positions: Positions) -> bool:
        """Whether the broker has every queued record, and a reader at these positions has read them all."""
        return self._stored_bytes == self._put_bytes and all(
            positions.get(where, end) >= end for where, end in self._stored_to.items()
        )

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self.task.done():
                self.task.result()
            self._acknowledged.clear()
            await self._acknowledged.wait()

    async def _send_forever(self) -> None:
        try:
            while await self._work.wait():
                self._work.clear()
                while self._batches:
                    batch = self._batches.popleft()
                    await self._store(batch)
                    self._stored_bytes += sum(message.size for message in batch)
                    self._acknowledged.set()
        except TopicAuthorizationFailedError as error:
            raise lacking(self._broker, [Right("Write", "topic", error.args[0])]) from error
        except KafkaError as error:
            raise InputError(f"Kafka at {self._broker.address}: refused a record: {error}") from error
        finally:
            self._acknowledged.set()

    async def _store(self, batch: list[_Message]) -> None:
        warning = asyncio.get_running_loop().call_later(
            _WARN_AFTER_S,
            log.warning,
            "Kafka at %s: is not taking records; holding them until it does",
            self._broker.address,
        )
        try:
            for stored in await asyncio.gather(*[await self._enqueue(message) for message in batch]):
                self._stored_to[stored.topic_partition] = stored.offset + 1
        finally:
            warning.cancel()

    async def _enqueue(self, message: _Message) -> asyncio.Future[RecordMetadata]:
        while True:
            # The producer retries accepted records forever, so a timeout only means that its buffer is full.
            # A topic is unknown when its first record comes during an outage.
            with contextlib.suppress(KafkaTimeoutError, UnknownTopicOrPartitionError):
                stored: asyncio.Future[RecordMetadata] = await self._producer.send(
                    message.topic, message.value, message.key, message.partition, headers=message.headers
                )
                return stored


@contextlib.asynccontextmanager
async def open_sender(
    broker: Broker, group: str | None = None, *, compressing: bool = True
) -> AsyncIterator[Sender]:
    producer = AIOKafkaProducer(
        **broker.client_options,
        enable_idempotence=True,  # With this, a record counts as stored once all in-sync replicas have it.
        compression_type="zstd" if compressing else None,
        max_batch_size=2**19,
        max_request_size=_MAX_RECORD_BYTES,
        request_timeout_ms=REQUEST_TIMEOUT_S * 1000,
    )
    # aiokafka fails a batch whose partition has had no leader for a request's timeout, even when idempotent,
    # and has no setting for it. Sending that batch again would put it behind later ones.
    producer._message_accumulator._batch_ttl = math.inf
    try:
        await producer.start()
    except ClusterAuthorizationFailedError as error:  # Apache Kafka grants it with Write, but MSK may not.
        await producer.stop()
        raise lacking(broker, [Right("IdempotentWrite", "cluster")]) from error
    pace_metadata(producer.client)
    sender = Sender(broker, producer, group)
    try:
        yield sender
    finally:
        sender.task.cancel()
        with contextlib.suppress(TimeoutError):  # stop() hangs if the broker is down.
            async with asyncio.timeout(3):
                await producer.stop()
