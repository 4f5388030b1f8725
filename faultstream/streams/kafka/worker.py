"""The worker that scores runs from Kafka. The Faust library delivers records, and an `Engine` processes them.

Faust's offsets are not used, because it commits a frame on delivery, before the frame's window is scored.
Each partition keeps its own positions in its checkpoint. A record that Faust delivers before that
position is skipped, and records that it leaves out are read from the topic directly. If a topic is
deleted and made again, the runs keep their state and the new topic is read from its start.
"""

import asyncio
import contextlib
import logging
import tempfile
import time
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from faultstream.codec import DecodeError
from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.events import WORKERS, Alert, DeadLetter, Input, Output, Score, Stopped, Verdict
from faultstream.streams.engine import Engine
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints
from faultstream.streams.kafka.broker import INPUT_TOPICS, Broker
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.kafka.delivery import Delivery
from faultstream.streams.kafka.reader import Message, Positions, TopicReader, TopicsReplaced, open_reader
from faultstream.streams.kafka.sender import GROUP_HEADER, Sender, open_sender
from faultstream.streams.pipeline import Pipeline
from faultstream.tasks import first_of

CHECKPOINT_INTERVAL_S = 10.0
ABANDON_AFTER_S = 3600.0
STALLED_AFTER_S = 60.0
_MAINTAIN_INTERVAL_S = 1.0
_TOPICS_CHECK_S = 0.5  # A check takes milliseconds, which is too much for each record.
_MIN_IDLE_STEPS = 10
_DEAD_LETTER_BYTES = 64_000
_READING_ANEW = "what was unread is lost, and reading goes on from the start"
_OUTPUT_TOPIC: dict[type[Output], str] = {Score: "scores", Alert: "alerts"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrivateGroup:
    """Makes a worker private to one command: it reads only that command's records, and saves nothing."""

    group: str
    starts: Positions


@dataclass
class _Partition:
    state: PartitionCheckpoint
    engine: Engine
    saved_at: float = field(default_factory=time.monotonic)


@dataclass
class Worker:
    """Runs an engine for each input partition that Faust assigns to it, and checkpoints each."""

    broker: Broker
    sender: Sender
    store: Sender
    reader: TopicReader
    exporter: Exporter
    private: PrivateGroup | None
    checkpoint_interval_s: float
    abandon_after_s: float

    def __post_init__(self) -> None:
        self._assigned: set[int] = set()
        self._partitions: dict[int, _Partition] = {}
        self._unsaved: set[int] = set()
        self._ends: Positions = {}
        self._doubted: set[TopicPartition] = set()
        """The partitions of replaced topics, of which Faust may still hold records from the old topic."""
        self._idle_since: dict[str, float] = {}
        self._lock = asyncio.Lock()
        self._progressed_at = time.monotonic()
        self.joined = asyncio.Event()

    def unhealthy_reason(self) -> str | None:
        """Say why the worker is unhealthy, if it is. Progress is tested, since a live process can hang."""
        if not self.joined.is_set():
            return "has not joined its consumer group"
        idle_s = time.monotonic() - self._progressed_at
        return f"has made no progress for {idle_s:.0f} s" if idle_s > STALLED_AFTER_S else None

    async def run(self) -> None:
        """Work until cancelled. Anything unexpected ends the worker, and its successor recovers the runs."""
        with tempfile.TemporaryDirectory() as folder:
            group = self.private.group if self.private else self.broker.standing_group
            delivery = Delivery(self.broker, group, folder, self._receive, self._on_assigned)
            try:
                await first_of(self._maintain_forever(delivery), delivery.run(), self.sender.task)
            finally:
                for number in list(self._partitions):
                    self._partitions.pop(number).engine.close()

    def pipelines(self) -> Mapping[str, Pipeline]:
        return ChainMap(*(partition.state.runs.pipelines for partition in self._partitions.values()))

    def release(self, run: str) -> Pipeline | None:
        return next(filter(None, (each.engine.release(run) for each in self._partitions.values())), None)

    def has_caught_up(self, inputs: Sender, outputs_read_to: Positions) -> bool:
        """Whether this worker has processed all that a command sent, and its outputs have been read."""
        recovered = bool(self._assigned) and self._assigned <= self._partitions.keys()
        return recovered and inputs.is_read_by(self._positions()) and self.sender.is_read_by(outputs_read_to)

    async def resume_run(self, pipeline: Pipeline) -> None:
        """Resume a run from a command's bookmark. Only a private worker does this."""
        await self.joined.wait()
        number = await self.sender.partition_of("runs", pipeline.started.run)
        async with self._reading():
            (await self._recover(number)).engine.resume_run(pipeline)

    def _positions(self) -> Positions:
        return {
            TopicPartition(name, number): partition.state.offsets.get(name, 0)
            for number, partition in self._partitions.items()
            for name in map(self.broker.topic, INPUT_TOPICS)
        }

    def _on_assigned(self, numbers: set[int]) -> None:
        self._assigned = numbers
        log.info("assigned the partitions %s", sorted(numbers))
        self.joined.set()

    @contextlib.asynccontextmanager
    async def _reading(self) -> AsyncIterator[None]:
        """Hold the reader during a block, which ends early if a topic turns out to have been replaced."""
        async with self._lock:
            try:
                yield
            except TopicsReplaced as error:
                log.warning("Kafka at %s: %s; %s", self.broker.address, error, _READING_ANEW)
                self._ends = {}
                self._unsaved |= self._partitions.keys()
                for partition in self._partitions.values():
                    partition.state.rewind(self.reader.ids, {})
                inputs = set(map(self.broker.topic, INPUT_TOPICS)).intersection(error.topics)
                self._doubted |= {TopicPartition(name, n) for name in inputs for n in self._assigned}

    async def _receive(self, message: Message) -> None:
        # `_maintain_forever` meets the same errors and reports them, and later reads the record again.
        with contextlib.suppress(KafkaError, InputError):
            async with self._reading():
                await self.reader.check_topics(unless_within_s=_TOPICS_CHECK_S)
                where = TopicPartition(message.topic, message.partition)
                if message.partition in self._assigned and await self._is_current(where, message):
                    partition = await self._recover(message.partition)
                    await self._catch_up(partition, where, message.offset)
                    await self._process(partition, message)

    async def _is_current(self, where: TopicPartition, message: Message) -> bool:
        """Whether a record is from the present topic. Once one is, so are all that Faust delivers later."""
        if where in self._doubted and message.offset < await self.reader.end_of(where):
            stored = [each async for each in self.reader.read(where, message.offset, message.offset + 1)]
            if [each.value for each in stored] == [message.value]:
                self._doubted.remove(where)
        return where not in self._doubted

    async def _recover(self, number: int) -> _Partition:
        if partition := self._partitions.get(number):
            return partition
        if self.private:
            starts = self.private.starts.items()
            offsets = {where.topic: at for where, at in starts if where.partition == number}
            state = PartitionCheckpoint(offsets=offsets)
        else:
            state = await checkpoints.load(number, self.reader)
        ends = await self.reader.ends(INPUT_TOPICS, [number])
        engine = Engine(state.runs, partial(self._emit, number), self.exporter)
        partition = self._partitions[number] = _Partition(state, engine)
        self._rewind(number, ends)
        for where, end in ends.items():
            await self._catch_up(partition, where, end)
        return partition

    def _rewind(self, number: int, ends: Positions) -> None:
        own_ends = {where: end for where, end in ends.items() if where.partition == number}
        if topics := self._partitions[number].state.rewind(self.reader.ids, own_ends):
            self._unsaved.add(number)
            log.warning(
                "Kafka at %s: partition %d of %s was deleted or cut short since it was last read; %s",
                *(self.broker.address, number, ", ".join(topics), _READING_ANEW),
            )

    async def _catch_up(self, partition: _Partition, where: TopicPartition, end: int) -> None:
        offsets = partition.state.offsets
        if offsets.get(where.topic, 0) < end:
            async for message in self.reader.read(where, offsets.get(where.topic, 0), end):
                await self._process(partition, message)
            offsets[where.topic] = end

    async def _process(self, partition: _Partition, message: Message) -> None:
        if message.offset < partition.state.offsets.get(message.topic, 0):
            return
        partition.state.offsets[message.topic] = message.offset + 1
        self._unsaved.add(message.partition)
        self._progressed_at = time.monotonic()
        group = dict(message.headers or ()).get(GROUP_HEADER)
        if group != (self.private.group.encode() if self.private else None):
            return
        try:
            event = partition.state.decoder.decode(message.value or b"")
            if isinstance(event, Input):
                self._idle_since.pop(event.run, None)
                partition.engine.push(event)
            else:
                self._dead_letter(message, f"a {type(event).__name__} is not an input")
        except DecodeError as error:
            self._dead_letter(message, str(error))
        except Exception as error:  # The record would otherwise end each worker that took it up.
            self._dead_letter(message, f"cannot be scored: {error!r}")
        await self.sender.wait_for_capacity()

    def _dead_letter(self, message: Message, reason: str) -> None:
        position = f"{message.topic}/{message.partition}/{message.offset}"
        log.warning("%s goes to the dead-letter topic: %s", position, reason)
        self.exporter.count_dropped("undecodable")
        letter = DeadLetter(
            run="",
            id=position,
            reason=reason[:1000],
            topic=message.topic,
            partition=message.partition,
            offset=message.offset,
            payload=(message.value or b"")[:_DEAD_LETTER_BYTES],
        )
        self.sender.put("dead-letter", letter, key=position)

    def _emit(self, number: int, output: Output) -> None:
        self._unsaved.add(number)  # A finished fit changes a run's state without any input.
        if isinstance(output, Verdict):
            self.sender.barrier()  # Whoever reads the verdict can then find every score and alert.
        self.sender.put(_OUTPUT_TOPIC.get(type(output), "verdicts"), output)

    async def _maintain_forever(self, delivery: Delivery) -> None:
        while True:
            await asyncio.sleep(_MAINTAIN_INTERVAL_S)
            try:
                delivered = delivery.positions
                async with self._reading():
                    await self._maintain()
                beyond = {where for where, end in self._ends.items() if delivered.get(where, 0) > end}
                delivery.forget(beyond | self._doubted)
                if not self.private:
                    self._end_idle_runs()
                    await self._save_checkpoints()
            except KafkaError as error:
                self._idle_since.clear()  # A run is not idle while the broker is down.
                log.warning("Kafka at %s: %s", self.broker.address, error)

    async def _maintain(self) -> None:
        """Load or drop reassigned partitions, and read what Faust has left out since the last time."""
        # `ends` checks the topics too, but only times out while one is missing.
        await self.reader.check_topics(unless_within_s=2 * _MAINTAIN_INTERVAL_S)
        for number in set(self._partitions) - self._assigned:
            self._partitions.pop(number).engine.close()
        for number in sorted(self._assigned):
            await self._recover(number)
        for where, end in self._ends.items():
            if partition := self._partitions.get(where.partition):
                await self._catch_up(partition, where, end)
        self._ends = await self.reader.ends(INPUT_TOPICS, self._partitions)
        for number in self._partitions:
            self._rewind(number, self._ends)
        processed = self._positions()
        self.exporter.backlog.set(sum(end - processed[where] for where, end in self._ends.items()))
        self._progressed_at = time.monotonic()

    def _end_idle_runs(self) -> None:
        """End the runs whose command has died. The ending is published, so that every later worker agrees."""
        now, earlier, self._idle_since = time.monotonic(), self._idle_since, {}
        for run, pipeline in self.pipelines().items():
            timeout_s = max(self.abandon_after_s, _MIN_IDLE_STEPS * pipeline.started.step_s)
            if now - (since := earlier.get(run, now)) < timeout_s:
                self._idle_since[run] = since
                continue
            reason = f"its command sent nothing for {format_duration(timeout_s)}"
            log.warning("run %s is abandoned: %s", run, reason)
            ending = Stopped(run=run, source=WORKERS, time=time.time(), outcome="inconclusive", reason=reason)
            self.sender.put("runs", ending)

    async def _save_checkpoints(self) -> None:
        for number, partition in list(self._partitions.items()):
            due = time.monotonic() - partition.saved_at >= self.checkpoint_interval_s
            if due and number in self._unsaved:
                self._unsaved.remove(number)
                await checkpoints.save(partition.state, number, self.sender, self.store)
                partition.saved_at = time.monotonic()


@contextlib.asynccontextmanager
async def open_worker(
    broker: Broker,
    exporter: Exporter,
    private: PrivateGroup | None = None,
    checkpoint_interval_s: float = CHECKPOINT_INTERVAL_S,
    abandon_after_s: float = ABANDON_AFTER_S,
) -> AsyncIterator[Worker]:
    async with (
        open_sender(broker) as sender,
        # A private worker writes no checkpoints, and so needs no second connection for them.
        contextlib.nullcontext(sender) if private else open_sender(broker) as store,
        open_reader(broker) as reader,
    ):
        yield Worker(broker, sender, store, reader, exporter, private, checkpoint_interval_s, abandon_after_s)
