"""Makes a broker ready for a client: signs in, creates the missing topics, and checks the client's rights."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterable, Sequence

from aiokafka.errors import (
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.group import HeartbeatRequest

from faultstream.codec import DecodeError, Decoder, encode
from faultstream.errors import InputError
from faultstream.events import Frame
from faultstream.streams.kafka import rights
from faultstream.streams.kafka.broker import TOPICS, Broker
from faultstream.streams.kafka.metadata import Cluster, TopicState, open_cluster
from faultstream.streams.kafka.reader import TopicsReplaced, open_reader
from faultstream.streams.kafka.rights import Right

CONNECT_TIMEOUT_S = 6
_CREATE_TIMEOUT_S = 30
_MAX_REPLICAS = 3
_NAMED_RUNS = 1000
_MAX_MESSAGE_BYTES = 1_048_588  # This is Kafka's default, which frames and checkpoints are split for.
_DAY_MS = 86_400_000
RETENTION_DAYS = {
    "metrics": 1,
    "load": 1,
    "runs": 7,
    "faults": 7,
    "scores": 7,
    "dead-letter": 7,
    "alerts": 365,
    "verdicts": 365,
}

log = logging.getLogger(__name__)


async def ensure_topics(broker: Broker, needed: Sequence[Right] | None = None) -> int:
    """Create what is missing, and return the number of partitions that all the topics share.

    Raise `InputError` if the broker refuses a right that is `needed`, by default those of a command.
    """
    needed = rights.of_command(broker) if needed is None else needed
    async with _signed_in(broker) as cluster:
        topics = await cluster.describe(map(broker.topic, TOPICS), with_rights=True)
        if missing := [name for name, topic in topics.items() if not (topic.partitions or topic.hidden)]:
            partitions = next(iter(_sizes(topics).values()), broker.partitions)
            if forbidden := await _create(cluster, broker, missing, partitions):
                raise rights.lacking(broker, [*forbidden, *await _refused(cluster, topics, needed)])
            async with asyncio.timeout(_CREATE_TIMEOUT_S):
                while not all(topics[name].partitions for name in missing):
                    await asyncio.sleep(0.05)
                    topics = await cluster.describe(topics, with_rights=True)
        if refused := await _refused(cluster, topics, needed):
            raise rights.lacking(broker, refused)
    sizes = _sizes(topics)
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise InputError(
            f"Kafka at {broker.address}: the topics need equal numbers of partitions, but {counts}; "
            "make them equal or choose another --topic-prefix"
        )
    return sizes[broker.topic("runs")]


async def read_topic(broker: Broker, name: str, follow: bool = False) -> AsyncIterator[bytes]:
    """Yield the records that a topic holds, and with `follow` those still to come. Frames are unpacked."""
    topic, decoder = broker.topic(name), Decoder()
    async with _signed_in(broker) as cluster:
        found = await cluster.describe([topic], with_rights=True)
        if refused := await _refused(cluster, found, rights.on_topics(broker, [name])):
            raise rights.lacking(broker, refused)
    if not (partitions := range(found[topic].partitions)):
        raise InputError(f"Kafka at {broker.address}: has no topic {topic}; check --topic-prefix")
    async with open_reader(broker) as reader:
        ends = await reader.ends([name], partitions)
        reader.seek(dict.fromkeys(ends, 0))
        while follow or not await reader.has_reached(ends):
            messages = await reader.poll()
            with contextlib.suppress(KafkaError):  # The next round checks again.
                try:
                    await reader.check_topics(unless_within_s=0 if messages else 1)
                except TopicsReplaced as error:
                    if topic in error.topics:
                        log.warning("Kafka at %s: %s; reading from the start", broker.address, error)
                        reader.seek(dict.fromkeys(ends, 0))
                        messages, ends = [], await reader.ends([name], partitions)
            for message in messages:
                if message.value is not None:  # Such a record only deletes a checkpoint's part.
                    yield _in_plain(message.value, decoder)


def _in_plain(record: bytes, decoder: Decoder) -> bytes:
    """Spell out a packed frame. One whose names have not been read stays as it is, like any other record."""
    with contextlib.suppress(DecodeError):
        if isinstance(frame := decoder.decode(record), Frame):
            if len(decoder.layouts) > 2 * _NAMED_RUNS:
                decoder.keep_only(set(list(decoder.layouts)[-_NAMED_RUNS:]))
            return encode(frame)
    return record


@contextlib.asynccontextmanager
async def _signed_in(broker: Broker) -> AsyncIterator[Cluster]:
    if broker.iam_tokens:
        await broker.iam_tokens.check()
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                cluster = await stack.enter_async_context(open_cluster(broker, _CREATE_TIMEOUT_S))
        except (KafkaError, OSError) as error:
            raise InputError(f"Kafka at {broker.address}: {await _diagnose(broker, error)}") from error
        try:
            yield cluster
        except (KafkaError, TimeoutError) as error:
            raise InputError(
                f"Kafka at {broker.address}: answers at first, but then: {str(error) or 'no reply'}; "
                "check its advertised.listeners"
            ) from error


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
    if tokens := broker.iam_tokens:
        return (
            f"did not let {broker.identity} in; it needs kafka-cluster:Connect on a cluster in "
            f"{tokens.region}, and the brokers' port for IAM, such as 9098"
        )
    # Under TLS 1.3 a handshake seems to succeed even when the broker wanted a client certificate.
    hint = "; it may want --kafka-cert-file" if broker.ssl_context and not broker.cert_file else ""
    if broker.username:
        return f"did not let {broker.username} in with {broker.sasl_mechanism} ({type(error).__name__}){hint}"
    needs = "" if broker.ssl_context else "--kafka-tls, "
    needs += "--kafka-username or --kafka-sasl AWS_MSK_IAM"
    return f"accepts connections but does not answer as Kafka; it may need {needs}{hint}"


def _sizes(topics: dict[str, TopicState]) -> dict[str, int]:
    return {name: topic.partitions for name, topic in topics.items() if topic.partitions}


async def _refused(cluster: Cluster, topics: dict[str, TopicState], needed: Sequence[Right]) -> list[Right]:
    async def is_refused(right: Right) -> bool:
        if right.kind == "group":
            return await _refuses_group(cluster, right.name)
        return right.operation in topics[right.name].refused

    return [right for right in needed if await is_refused(right)]


async def _refuses_group(cluster: Cluster, group: str) -> bool:
    """Faust would retry a refused group for ever, and in silence.

    These two requests need the same rights as joining the group, and leave its members alone.
    """
    requests = FindCoordinatorRequest(group, 0), HeartbeatRequest(group, -1, "")
    return GroupAuthorizationFailedError.errno in [(await cluster.ask(each)).error_code for each in requests]


async def _create(cluster: Cluster, broker: Broker, topics: list[str], partitions: int) -> list[Right]:
    """Create topics, and return the rights that were lacking for it. Existing topics are never changed."""
    nodes = cluster.client.cluster
    replicas = min(_MAX_REPLICAS, len(nodes.brokers()))

    async def failures(names: Iterable[str], with_tuning: bool) -> dict[str, tuple[int, str | None]]:
        new = []
        for name in names:
            needed, tuning = _settings(name.removeprefix(broker.topic("")), replicas)
            new.append((name, partitions, replicas, (), (needed | tuning if with_tuning else needed).items()))
        request = CreateTopicsRequest(new, _CREATE_TIMEOUT_S * 1000, validate_only=False)
        reply = await cluster.client.send((nodes.controller or min(nodes.brokers())).nodeId, request)
        fine = (0, TopicAlreadyExistsError.errno)
        return {name: (code, why) for name, code, why in reply.topic_errors if code not in fine}

    if failed := await failures(topics, with_tuning=True):
        failed = await failures(failed, with_tuning=False)
    for name, (code, why) in failed.items():
        if code != TopicAuthorizationFailedError.errno:
            cause = why or for_code(code).message
            raise InputError(f"Kafka at {broker.address}: cannot create {name}: {cause}")
    return [Right("Create", "topic", name) for name in topics if name in failed]


def _settings(name: str, replicas: int) -> tuple[dict[str, str], dict[str, str]]:
    """Return the settings that a topic needs, and those that a service such as MSK Serverless may refuse."""
    # Kafka deletes and compacts only the segments that it has closed.
    if name == "checkpoints":
        needed, tuning = {"cleanup.policy": "compact"}, {"segment.bytes": str(64 * 2**20)}
    else:
        retention_ms = RETENTION_DAYS[name] * _DAY_MS
        needed = {"cleanup.policy": "delete", "retention.ms": str(retention_ms)}
        tuning = {"segment.ms": str(retention_ms // 8)}
    tuning["max.message.bytes"] = str(_MAX_MESSAGE_BYTES)
    if replicas == _MAX_REPLICAS:  # A stored record is then on two brokers at least, and one may be down.
        tuning["min.insync.replicas"] = "2"
    return needed, tuning
