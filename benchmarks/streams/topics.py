"""A trial's own topics: it writes the inputs, and notes when each score and alert can be read."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Sequence

from aiokafka import AIOKafkaProducer

from benchmarks.streams.workload import Run, run_started, time_of
from faultstream.codec import encode
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.reader import TopicReader, open_reader
from faultstream.streams.kafka.topics import ensure_topics

_PATIENCE_S = 300

Arrivals = dict[tuple[str, float], float]
"""By run and window, the moment on `time.monotonic` at which its record was read."""


class Topics:
    def __init__(self, broker: Broker, producer: AIOKafkaProducer) -> None:
        self.broker = broker
        self.scores: Arrivals = {}
        self.alerts: Arrivals = {}
        """As they open."""
        self._producer = producer
        self._news = asyncio.Event()

    async def start(self, runs: Iterable[Run]) -> None:
        await self.write(((run, encode(run_started(run.name))) for run in runs), "runs")

    async def write(self, messages: Iterable[tuple[Run, bytes]], topic: str = "metrics") -> None:
        """Return once the broker holds them all."""
        name = self.broker.topic(topic)
        await asyncio.gather(
            *[await self._producer.send(name, data, run.name.encode()) for run, data in messages]
        )

    async def play(self, runs: Sequence[Run], steps: Iterable[int]) -> None:
        """Write each step as soon as the one before is scored, so that no backlog forms."""
        for step in steps:
            await self.write((run, frame) for run in runs for frame in run.frames(step))
            for run in runs:
                await self.scored(run, step)

    async def scored(self, run: Run, step: int) -> float:
        """Wait for a window's score, and return when it arrived."""
        key = run.name, time_of(step)
        async with asyncio.timeout(_PATIENCE_S):
            while key not in self.scores:
                self._news.clear()
                await self._news.wait()
        return self.scores[key]

    async def follow(self, reader: TopicReader) -> None:
        while True:
            for message in await reader.poll():
                record = json.loads(message.value or b"")
                if message.topic == self.broker.topic("scores"):
                    self.scores.setdefault((record["run"], record["time"]), time.monotonic())
                elif record["closed"] is None:
                    self.alerts.setdefault((record["run"], record["opened"]), time.monotonic())
            self._news.set()


@contextlib.asynccontextmanager
async def open_topics(address: str, partitions: int = 1) -> AsyncIterator[Topics]:
    broker = Broker(address=address, prefix=f"trial-{uuid.uuid4().hex[:8]}", partitions=partitions)
    await ensure_topics(broker)
    producer = AIOKafkaProducer(
        **broker.client_options, enable_idempotence=True, compression_type="zstd", max_batch_size=2**19
    )
    async with producer, open_reader(broker) as reader:
        reader.seek(await reader.ends(["scores", "alerts"], range(partitions)))
        topics = Topics(broker, producer)
        following = asyncio.create_task(topics.follow(reader))
        try:
            yield topics
        finally:
            following.cancel()
