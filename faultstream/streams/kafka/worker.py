"""The worker that scores runs from Kafka. The Faust library delivers records, and an `Engine` processes them.

Faust's offsets are not used, because it commits a frame on delivery, before the frame's window is scored.
Each partition keeps its own positions in its checkpoint. A record that Faust delivers before that
position is skipped, and records that it leaves out are read from the topic directly.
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
from typing import Any

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from faultstream.codec import DecodeError, decode
from faultstream.durations import format_duration
from faultstream.events import WORKERS, Alert, DeadLetter, Input, Output, Score, Stopped, Verdict
from faultstream.streams.engine import Engine
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints
from faultstream.streams.kafka.broker import INPUT_TOPICS, Broker
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.kafka.sender import GROUP_HEADER, Sender, open_sender
from faultstream.streams.kafka.topics import Message, Positions, TopicReader, open_reader
from faultstream.streams.pipeline import Pipeline
from faultstream.tasks import first_of

CHECKPOINT_INTERVAL_S = 10.0
ABANDON_AFTER_S = 3600.0
SESSION_TIMEOUT_S = 10
STALLED_AFTER_S = 60.0
_MAINTAIN_INTERVAL_S = 1.0
_MIN_IDLE_STEPS = 10
_DEAD_LETTER_BYTES = 64_000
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
            try:
                await first_of(self._maintain_forever(), _run_app(self._app(folder)), self.sender.task)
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
        async with self._lock:
            (await self._recover(number)).engine.resume_run(pipeline)

    def _positions(self) -> Positions:
        return {
            TopicPartition(name, number): partition.state.offsets.get(name, 0)
            for number, partition in self._partitions.items()
            for name in map(self.broker.topic, INPUT_TOPICS)
        }

    def _app(self, folder: str) -> faust.App:
        broker = self.broker
        credentials = None
        if broker.username:
            credentials = faust.SASLCredentials(
                username=broker.username,
                password=broker.password,
                mechanism=broker.sasl_mechanism,
                ssl_context=broker.ssl_context,
            )
        app = faust.App(
            self.private.group if self.private else f"{broker.prefix}-workers",
            broker=[f"kafka://{server}" for server in broker.servers],
            broker_credentials=credentials or broker.ssl_context,
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1.0,
            consumer_auto_offset_reset="latest",
            datadir=folder,
            loop=asyncio.get_running_loop(),
            stream_buffer_maxsize=256,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        inputs = app.topic(*map(broker.topic, INPUT_TOPICS), key_serializer="raw", value_serializer="raw")

        async def consume(stream: Any) -> None:
            async for event in stream.events():
                try:
                    await self._receive(event.message)
                except KafkaError as error:  # The record is read again once the broker is back.
                    log.warning("Kafka at %s: %s", broker.address, error)

        async def assigned(_app: faust.App, partitions: set[Any], /, **_: object) -> None:
            self._assigned = {where.partition for where in partitions}
            log.info("assigned the partitions %s", sorted(self._assigned))
            self.joined.set()

        app.agent(inputs, name="pipeline", concurrency=1)(consume)
        app.on_partitions_assigned.connect(assigned)  # type: ignore[arg-type]
        return app

    async def _receive(self, message: Message) -> None:
        async with self._lock:
            if message.partition in self._assigned:
                partition = await self._recover(message.partition)
                where = TopicPartition(message.topic, message.partition)
                await self._catch_up(partition, where, message.offset)
                await self._process(partition, message)

    async def _recover(self, number: int) -> _Partition:
        if partition := self._partitions.get(number):
            return partition
        if self.private:
            starts = self.private.starts.items()
            offsets = {where.topic: at for where, at in starts if where.partition == number}
            state = PartitionCheckpoint(offsets=offsets)
        else:
            state = await checkpoints.load(number, self.reader)
        engine = Engine(state.runs, partial(self._emit, number), self.exporter)
        partition = self._partitions[number] = _Partition(state, engine)
        for where, end in (await self.reader.ends(INPUT_TOPICS, [number])).items():
            await self._catch_up(partition, where, end)
        return partition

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
            event = decode(message.value or b"")
        except DecodeError as error:
            self._dead_letter(message, str(error))
        else:
            if isinstance(event, Input):
                self._idle_since.pop(event.run, None)
                partition.engine.push(event)
            else:
                self._dead_letter(message, f"a {type(event).__name__} is not an input")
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

    async def _maintain_forever(self) -> None:
        ends: Positions = {}
        while True:
            await asyncio.sleep(_MAINTAIN_INTERVAL_S)
            try:
                async with self._lock:
                    ends = await self._maintain(ends)
                if not self.private:
                    self._end_idle_runs()
                    await self._save_checkpoints()
            except KafkaError as error:
                self._idle_since.clear()  # A run is not idle while the broker is down.
                log.warning("Kafka at %s: %s", self.broker.address, error)

    async def _maintain(self, earlier_ends: Positions) -> Positions:
        """Load or drop reassigned partitions, and read records before `earlier_ends` that Faust skipped."""
        for number in set(self._partitions) - self._assigned:
            self._partitions.pop(number).engine.close()
        for number in sorted(self._assigned):
            await self._recover(number)
        for where, end in earlier_ends.items():
            if partition := self._partitions.get(where.partition):
                await self._catch_up(partition, where, end)
        ends = await self.reader.ends(INPUT_TOPICS, self._partitions)
        processed = self._positions()
        self.exporter.backlog.set(sum(end - processed[where] for where, end in ends.items()))
        self._progressed_at = time.monotonic()
        return ends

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


async def _run_app(app: faust.App) -> None:
    try:
        await app.start()
        await app.wait_for_stopped()
        raise RuntimeError("Faust stopped by itself") from app.crash_reason
    finally:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                await app.stop()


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
