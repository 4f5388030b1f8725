"""The rights that each kind of client needs on a broker with ACLs, and the error that names missing ones."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from faultstream.errors import InputError
from faultstream.streams.kafka.broker import INPUT_TOPICS, OUTPUT_TOPICS, Broker

_IAM_ACTIONS = {
    ("Read", "topic"): "kafka-cluster:DescribeTopic and ReadData",
    ("Write", "topic"): "kafka-cluster:DescribeTopic and WriteData",
    ("Create", "topic"): "kafka-cluster:CreateTopic",
    ("Read", "group"): "kafka-cluster:DescribeGroup and AlterGroup",
    ("IdempotentWrite", "cluster"): "kafka-cluster:WriteDataIdempotently",
}


class Right(NamedTuple):
    """An operation on a resource, in the words of Kafka's ACLs."""

    operation: Literal["Read", "Write", "Create", "IdempotentWrite"]
    kind: Literal["topic", "group", "cluster"]
    name: str = ""


def of_worker(broker: Broker) -> list[Right]:
    # A worker writes to `runs` when it gives a run up.
    reads, writes = (*INPUT_TOPICS, "checkpoints"), ("runs", *OUTPUT_TOPICS, "dead-letter", "checkpoints")
    return [Right("Read", "group", broker.standing_group), *on_topics(broker, reads, writes)]


def of_command(broker: Broker) -> list[Right]:
    if broker.standing_workers:
        return on_topics(broker, OUTPUT_TOPICS, INPUT_TOPICS)
    both = (*INPUT_TOPICS, *OUTPUT_TOPICS)
    return on_topics(broker, both, (*both, "dead-letter"))


def on_topics(broker: Broker, reads: Iterable[str], writes: Iterable[str] = ()) -> list[Right]:
    return [
        *(Right("Read", "topic", broker.topic(name)) for name in reads),
        *(Right("Write", "topic", broker.topic(name)) for name in writes),
    ]


def lacking(broker: Broker, rights: Iterable[Right]) -> InputError:
    """Return the error for rights that a broker refuses.

    >>> rights = [Right("Read", "group", "a"), Right("Write", "topic", "b"), Right("Write", "topic", "c")]
    >>> print(lacking(Broker(address="kafka:9092"), rights))
    Kafka at kafka:9092: this client lacks rights; grant Read on the group a; Write on the topics b, c
    """
    names = defaultdict(list)
    for operation, kind, name in rights:
        names[operation, kind].append(name)
    grants = []
    for (operation, kind), each in names.items():
        action = _IAM_ACTIONS[operation, kind] if broker.uses_iam else operation
        grants.append(f"{action} on the {kind}{'s' * (len(each) > 1)} {', '.join(each)}".rstrip())
    return InputError(f"Kafka at {broker.address}: {broker.identity} lacks rights; grant {'; '.join(grants)}")
