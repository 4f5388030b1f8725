"""Creates faultstream's Kafka topics, and reads them by offset, outside any consumer group."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from faultstream.errors import InputError
from faultstream.streams.kafka.broker import TOPICS, Broker

Positions = dict[TopicPartition, int]
"""For each topic's partition, the offset of the next record to read."""

CONNECT_TIMEOUT_S = 6
_CREATE_TIMEOUT_S = 30
_MAX_REPLICAS = 3
# Segments are small, because Kafka compacts only those that it has closed.
_CHECKPOINT_CONFIG = {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)}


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
        """Go to these offsets, or to the oldest remaining record if an offset has expired."""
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


async def ensure_topics(broker: Broker) -> int:
    """Create what is missing, and return the number of partitions that all the topics share."""
    async with _admin(broker) as admin:
        sizes = await _partition_counts(admin, broker)
        partitions = next(iter(sizes.values()), broker.partitions)
        if missing := [name for name in TOPICS if name not in sizes]:
            await _create(admin, broker, missing, partitions)
            async with asyncio.timeout(_CREATE_TIMEOUT_S):
                while len(sizes := await _partition_counts(admin, broker)) < len(TOPICS):
                    await asyncio.sleep(0.1)
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{broker.topic(name)} has {size}" for name, size in sizes.items())
        raise InputError(
            f"Kafka at {broker.address}: the topics need equal numbers of partitions, but {counts}; "
            "make them equal or choose another --topic-prefix"
        )
    return sizes["runs"]


async def read_topic(broker: Broker, name: str, follow: bool = False) -> AsyncIterator[bytes]:
    """Yield the records that a topic holds, and with `follow` those still to come."""
    async with _admin(broker) as admin:
        sizes = await _partition_counts(admin, broker)
    if name not in sizes:
        raise InputError(
            f"Kafka at {broker.address}: has no topic {broker.topic(name)}; check --topic-prefix"
        )
    async with open_reader(broker) as reader:
        ends = await reader.ends([name], range(sizes[name]))
        reader.seek(dict.fromkeys(ends, 0))
        while follow or not await reader.has_reached(ends):
            for message in await reader.poll():
                yield message.value or b""


@contextlib.asynccontextmanager
async def _admin(broker: Broker) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**broker.client_options)
    try:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await admin.start()
        except (KafkaError, OSError) as error:
            raise InputError(f"Kafka at {broker.address}: {await _diagnose(broker, error)}") from error
        try:
            yield admin
        except (KafkaError, TimeoutError) as error:
            raise InputError(
                f"Kafka at {broker.address}: answers at first, but then: {error or 'no reply'}; "
                "check its advertised.listeners"
            ) from error
    finally:
        await admin.close()


async def _diagnose(broker: Broker, error: Exception) -> str:
    """aiokafka reports every failure to connect alike, so find out which step it was."""
    host, _, port = broker.servers[0].rpartition(":")
    try:
        connection = asyncio.open_connection(host.strip("[]"), int(port), ssl=broker.ssl_context)
        async with asyncio.timeout(2):
            _, writer = await connection
    except OSError as failure:
        return f"cannot be reached: {str(failure) or 'no answer'}; `make kafka` starts a local broker"
    writer.close()
    # Under TLS 1.3 a handshake seems to succeed even when the broker wanted a client certificate.
    hint = "; it may want --kafka-cert-file" if broker.ssl_context and not broker.cert_file else ""
    if broker.username:
        return f"did not let {broker.username} in with {broker.sasl_mechanism} ({type(error).__name__}){hint}"
    needs = "--kafka-username" if broker.ssl_context else "--kafka-tls or --kafka-username"
    return f"accepts connections but does not answer as Kafka; it may need {needs}{hint}"


async def _partition_counts(admin: AIOKafkaAdminClient, broker: Broker) -> dict[str, int]:
    # Asking about a missing topic by name would have some brokers create it with their own defaults.
    existing = set(await admin.list_topics())
    names = {broker.topic(name): name for name in TOPICS if broker.topic(name) in existing}
    described = await admin.describe_topics(list(names)) if names else []
    return {names[topic["topic"]]: len(topic["partitions"]) for topic in described if topic["partitions"]}


async def _create(admin: AIOKafkaAdminClient, broker: Broker, names: list[str], partitions: int) -> None:
    replicas = min(_MAX_REPLICAS, len((await admin.describe_cluster())["brokers"]))
    topics = [
        NewTopic(
            broker.topic(name),
            partitions,
            replicas,
            topic_configs=_CHECKPOINT_CONFIG if name == "checkpoints" else {},
        )
        for name in names
    ]
    for topic, code, *_ in (await admin.create_topics(topics)).topic_errors:
        if code and for_code(code) is not TopicAlreadyExistsError:
            raise InputError(f"Kafka at {broker.address}: cannot create {topic}: {for_code(code).message}")
