"""The lane of a standing worker, which takes partitions up from their checkpoints and saves them again."""

import asyncio
import logging
import time
from dataclasses import dataclass

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints, lane
from faultstream.streams.kafka.broker import INPUT_TOPICS, Broker
from faultstream.streams.kafka.partition import Partition
from faultstream.streams.kafka.reader import TopicReader
from faultstream.streams.kafka.sender import Sender
from faultstream.streams.state import pack
from faultstream.tasks import first_of

_SAVED_BYTES_PER_S = 4_000_000
_WORK_PER_PACKING = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    checkpoint_interval_s: float
    abandon_after_s: float

    def checkpoint_pause_s(self, size_bytes: int, packing_s: float) -> float:
        """Space checkpoints by their cost, so that they take a small share of a worker and of a broker.

        >>> timing = Timing(checkpoint_interval_s=10, abandon_after_s=3600)
        >>> [timing.checkpoint_pause_s(*cost) for cost in [(10**6, 0.01), (4 * 10**8, 1), (10**6, 2)]]
        [10, 100.0, 40]
        """
        return max(self.checkpoint_interval_s, size_bytes / _SAVED_BYTES_PER_S, packing_s * _WORK_PER_PACKING)


class StandingLane(lane.Lane):
    """Scores the partitions that it is assigned, and ends the runs whose command has died."""

    def __init__(
        self,
        broker: Broker,
        group: str | None,
        sender: Sender,
        store: Sender,
        reader: TopicReader,
        exporter: Exporter,
        timing: Timing,
    ) -> None:
        super().__init__(broker, group, sender, reader, exporter)
        self._store = store
        self._timing = timing
        self._assigned: set[int] = set()
        self._due_at: dict[int, float] = {}

    def assign(self, numbers: set[int]) -> None:
        self._assigned = numbers

    async def run(self) -> None:
        """Work until cancelled. Anything unexpected ends the worker, and its successor recovers the runs."""
        await first_of(self.read_forever(), self._save_forever(), self._sender.task)

    async def _read_once(self) -> None:
        for number in self._partitions.keys() - self._assigned:
            self._partitions.pop(number).engine.close()
        if missing := sorted(self._assigned - self._partitions.keys()):
            # Loading checks the topics too, but only times out while one is missing.
            await self._reader.check_topics()
            for number in missing:
                await self._recover(number)
        await super()._read_once()

    async def _recover(self, number: int) -> None:
        state = await checkpoints.load(number, self._reader, self._group)
        topics = state.rewind(self._reader.ids, await self._reader.ends(INPUT_TOPICS, [number]))
        partition = self._add(number, state)
        self._due_at[number] = time.monotonic() + self._timing.checkpoint_interval_s
        self._progressed_at = time.monotonic()
        if topics:
            partition.is_saved = False
            log.warning(
                "Kafka at %s: partition %d of %s was deleted or cut short since it was last read; %s",
                *(self.broker.address, number, ", ".join(topics), lane.READING_ANEW),
            )

    def _keep_up(self) -> None:
        super()._keep_up()
        behind = {where.partition for where, count in self._reader.unread().items() if count}
        for number, partition in self._partitions.items():
            if number not in behind:  # A run's records may be among the unread ones.
                partition.end_idle_runs(self._timing.abandon_after_s)

    async def _save_forever(self) -> None:
        while True:
            await asyncio.sleep(min(lane.UPKEEP_INTERVAL_S, self._timing.checkpoint_interval_s))
            for number in list(self._partitions):
                partition = self._partitions.get(number)
                is_due = time.monotonic() >= self._due_at[number]
                if partition and is_due and partition.can_be_saved and not partition.is_saved:
                    pause_s = await self._save(number, partition)
                    self._due_at[number] = time.monotonic() + pause_s

    async def _save(self, number: int, partition: Partition) -> float:
        """Write a checkpoint, and return how long to wait before the next."""
        partition.tidy()
        partition.is_saved, began = True, time.thread_time()
        try:
            packed = checkpoints.pack_next(partition.state)
        except Exception as error:  # A plug-in's snapshot may fail, which must not cost other runs theirs.
            log.warning(
                "no checkpoint can be made of partition %d, so its last one stands: %s", number, error
            )
            self._shed_unpackable(partition)
            return self._timing.checkpoint_interval_s
        pause_s = self._timing.checkpoint_pause_s(len(packed), time.thread_time() - began)
        await checkpoints.save(partition.state, packed, number, self._sender, self._store)
        return pause_s

    def _shed_unpackable(self, partition: Partition) -> None:
        runs, decoder = partition.state.runs, partition.state.decoder
        for run, pipeline in runs.pipelines.items():
            if error := _packing_error((pipeline, decoder.layouts.get(run))):
                partition.give_up(run, f"its state cannot be saved: {error}")
        partition.engine.drop_early(
            lambda event: bool(_packing_error((event, decoder.layouts.get(event.run))))
        )
        partition.is_saved = False


def _packing_error(state: object) -> str | None:
    try:
        pack(state)
    except Exception as error:
        return repr(error)[:500]
    return None
