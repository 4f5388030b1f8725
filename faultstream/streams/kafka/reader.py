"""Reads faultstream's topics by offset, outside any consumer group, and notices when one is replaced.

A topic that is deleted and made again starts at offset 0, so an offset means nothing without the topic's id.
"""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from faultstream.errors import InputError, counted
from faultstream.streams.kafka.broker import TOPICS, Broker
from faultstream.streams.kafka.cursor import (
    REQUEST_TIMEOUT_S,
    Cursor,
    Message,
    OffsetGone,
    Positions,
    open_cursor,
)
from faultstream.streams.kafka.metadata import Cluster, TopicState, open_cluster

_FOLLOWING_WAIT_MS = 200
_LOOKUP_WAIT_MS = 10

log = logging.getLogger(__name__)


class TopicsReplaced(KafkaError):  # type: ignore[misc]
    """Topics were deleted and made again, so any offset in them that the caller holds is wrong."""

    def __init__(self, topics: list[str]) -> None:
        super().__init__(topics)
        self.topics = topics

    def __str__(self) -> str:
        return were_replaced(self.topics)


def replaced(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Compare two sets of ids by topic. A topic that only one of them has is taken to be unchanged.

    >>> replaced({"runs": "a", "load": "b", "metrics": "c"}, {"runs": "a", "load": "d", "faults": "e"})
    ['load']
    """
    return sorted(topic for topic, id_ in before.items() if now.get(topic, id_) != id_)


def were_replaced(topics: list[str]) -> str:
    return f"{', '.join(topics)} {'was' if len(topics) == 1 else 'were'} deleted and made again"


class TopicReader:
    """Follows partitions with `seek` and `poll`, and looks offsets and ranges up without disturbing that."""

    def __init__(
        self,
        broker: Broker,
        following: Cursor,
        lookup: Cursor,
        cluster: Cluster,
        topics: dict[str, TopicState],
    ) -> None:
        self._broker = broker
        self._following = following
        self._lookup = lookup
        self._cluster = cluster
        self._topics = {name: topic for name, topic in topics.items() if not topic.hidden}
        self._missing: set[str] = set()
        self._checked_at = time.monotonic()

    @property
    def ids(self) -> dict[str, str]:
        """By topic, the id that it had when it was last seen."""
        return {name: topic.id for name, topic in self._topics.items() if topic.id}

    async def check_topics(self, unless_within_s: float = 0) -> None:
        """Raise `TopicsReplaced`, once, if ids have changed. A check that is recent enough stands."""
        if time.monotonic() - self._checked_at < unless_within_s:
            return
        found = await self._cluster.describe(self._topics)
        present = {name: topic for name, topic in found.items() if topic.partitions}
        self._warn_of_missing(
            {name for name, topic in found.items() if not (topic.partitions or topic.hidden)}
        )
        topics = replaced(self.ids, {name: topic.id for name, topic in present.items() if topic.id})
        for name in topics:
            if (now := present[name].partitions) != (before := self._topics[name].partitions):
                raise InputError(
                    f"Kafka at {self._broker.address}: {were_replaced([name])} with "
                    f"{counted(now, 'partition')} in place of {before}; "
                    "give all the topics one number of partitions, and start again"
                )
        self._topics |= present
        self._checked_at = time.monotonic()
        if topics:
            raise TopicsReplaced(topics)

    def _warn_of_missing(self, missing: set[str]) -> None:
        if deleted := sorted(name for name in missing - self._missing if self._topics[name].partitions):
            log.warning(
                "Kafka at %s: no longer has %s; a command or worker that starts creates missing topics",
                *(self._broker.address, ", ".join(deleted)),
            )
        self._missing = missing

    async def ends(self, topics: Iterable[str], partitions: Iterable[int]) -> Positions:
        """Return the end offsets of the topics that `ids` names, or raise `TopicsReplaced`."""
        return await self._ends(
            [TopicPartition(self._broker.topic(t), n) for n in partitions for t in topics]
        )

    async def end_of(self, where: TopicPartition) -> int:
        return (await self._ends([where]))[where]

    async def _ends(self, wanted: list[TopicPartition]) -> Positions:
        ends = await self._lookup.consumer.end_offsets(wanted) if wanted else {}
        await self.check_topics()
        return {where: ends[where] for where in wanted}

    def seek(self, positions: Positions) -> None:
        self._following.seek(positions)

    def unread(self) -> dict[TopicPartition, int]:
        return self._following.unread()

    async def poll_batches(self) -> dict[TopicPartition, list[Message]]:
        """Return the next records by partition, or raise `OffsetGone`."""
        return await self._following.poll()

    async def poll(self) -> list[Message]:
        """Return the next records, from the oldest that remains if an offset has expired."""
        try:
            return [message for batch in (await self.poll_batches()).values() for message in batch]
        except OffsetGone as gone:
            if gone.wanted and gone.expired:
                log.warning("Kafka at %s: %s", self._broker.address, gone)
            return []

    async def has_reached(self, positions: Positions) -> bool:
        return await self._following.has_reached(positions)

    async def read(
        self, where: TopicPartition, start: int, end: int, *, whole: bool = False
    ) -> AsyncIterator[Message]:
        """Yield what remains of a range, or raise `TopicsReplaced`. With `whole`, raise `OffsetGone` too."""
        if start >= end:
            return
        self._lookup.seek({})  # An earlier read may have been left with records fetched.
        self._lookup.seek({where: start})
        while not await self._lookup.has_reached({where: end}):
            try:
                batches = await self._lookup.poll()
            except OffsetGone:
                if whole:
                    raise
                batches = {}
            await self.check_topics()
            for message in batches.get(where, ()):
                if message.offset < end:
                    yield message
        self._lookup.seek({})


@contextlib.asynccontextmanager
async def open_reader(broker: Broker) -> AsyncIterator[TopicReader]:
    # Ids and offsets are asked for on connections of their own, where they queue behind no waiting fetch.
    async with (
        open_cluster(broker, REQUEST_TIMEOUT_S) as cluster,
        open_cursor(broker, _FOLLOWING_WAIT_MS) as following,
        open_cursor(broker, _LOOKUP_WAIT_MS) as lookup,
    ):
        yield TopicReader(
            broker, following, lookup, cluster, await cluster.describe(map(broker.topic, TOPICS))
        )
