"""The runners that score through Kafka: they publish a run's inputs and read the workers' outputs."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from faultstream.codec import DecodeError, decode
from faultstream.errors import InputError
from faultstream.events import WORKERS, Input, Output, RunStarted, SourceEvent, Stopped, Verdict
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints, headers, parts, rights
from faultstream.streams.kafka.broker import INPUT_TOPICS, OUTPUT_TOPICS, Broker
from faultstream.streams.kafka.cursor import Positions
from faultstream.streams.kafka.private import PrivateWorker, open_private_worker
from faultstream.streams.kafka.reader import (
    TopicReader,
    TopicsReplaced,
    open_reader,
    replaced,
    were_replaced,
)
from faultstream.streams.kafka.sender import Sender, open_sender
from faultstream.streams.kafka.topics import ensure_topics
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.runner import Bookmark, Listener, Runner
from faultstream.streams.state import pack

_WORKER_TIMEOUT_S = 30
_END_OFFSET_ATTEMPTS = 6
_CATCH_UP_CHECK_S = 0.05
_CHECKPOINT_CHECK_S = 1.0
_TOPICS_CHECK_S = 1.0
_INPUT_ENDS_CHECK_S = 60.0

log = logging.getLogger(__name__)


class KafkaRunner(Runner):
    """Sends each event to its source's topic, and delivers the outputs that it reads back."""

    def __init__(self, broker: Broker, sender: Sender, reader: TopicReader, starts: Positions) -> None:
        super().__init__()
        self._broker = broker
        self._sender = sender
        self._reader = reader
        self._partitions = {where.partition for where in starts}
        self._topic_ids = {t: id_ for t, id_ in reader.ids.items() if t != broker.topic("dead-letter")}
        self._failure: BaseException | None = None
        self._read_to: Positions = {}
        self._read_from(starts)

    async def wait_for_capacity(self) -> None:
        await self._take_turns()
        await self._sender.wait_for_capacity()

    async def flush(self) -> None:
        await self._sender.flush()

    def _send(self, started: RunStarted, event: Input) -> None:
        if self._failure:
            self._fail(started.run, self._failure)
        elif isinstance(event, RunStarted):
            self._sender.put("runs", event, headers=self._headers_of(event))
            self._sender.barrier()
        else:
            topic = next((source.topic for source in started.sources if source.name == event.source), "runs")
            self._sender.put(topic, event, headers=self._headers_of(event))

    def _headers_of(self, event: Input) -> headers.Headers:
        return []

    def _remove(self, run: str) -> Listener | None:
        self._sender.forget(run)
        return super()._remove(run)

    def on_task_done(self, task: asyncio.Task[None]) -> None:
        """Fail every run if the task failed, so that nobody waits for a verdict that cannot come."""
        if not task.cancelled() and (error := task.exception()):
            self._failure = error
            for run in list(self._listeners):
                self._fail(run, error)

    async def follow(self) -> None:
        """Deliver outputs. A verdict waits until the scores and alerts written before it are read."""
        verdicts: list[Verdict] = []
        output_ends: Positions | None = None
        while True:
            await self._check_topics()
            try:
                for output in await self._poll():
                    if not isinstance(output, Verdict):
                        self._deliver(output)
                    elif output.run in self._listeners:
                        verdicts.append(output)
                        output_ends = None
                if verdicts:
                    # This checks the topics afresh, so no verdict is delivered from a replaced one.
                    output_ends = output_ends or await self._reader.ends(OUTPUT_TOPICS, self._partitions)
                    if await self._reader.has_reached(output_ends):
                        while verdicts:
                            self._deliver(verdicts.pop(0))
            except TopicsReplaced:
                continue
            except KafkaError as error:
                log.warning("Kafka: %s", error)
                await asyncio.sleep(1)

    async def _check_topics(self) -> None:
        """Stop if a topic was replaced. Its unread records went with it, so the results could be wrong."""
        with contextlib.suppress(KafkaError):
            await self._reader.check_topics(unless_within_s=_TOPICS_CHECK_S)
        used = [self._broker.topic(name) for name in (*INPUT_TOPICS, *OUTPUT_TOPICS)]
        if topics := [topic for topic in replaced(self._topic_ids, self._reader.ids) if topic in used]:
            raise InputError(
                f"Kafka at {self._broker.address}: {were_replaced(topics)}, so records may be lost; "
                "`faultstream replay` scores the recording, and a watch goes on from it with --resume"
            )

    def _read_from(self, positions: Positions) -> None:
        self._read_to |= positions
        self._reader.seek(self._read_to)

    async def _poll(self) -> list[Output]:
        outputs = []
        for message in await self._reader.poll():
            self._read_to[TopicPartition(message.topic, message.partition)] = message.offset + 1
            with contextlib.suppress(DecodeError):  # Workers write only valid records, so skip others.
                if isinstance(event := decode(message.value or b""), Output):
                    outputs.append(event)
        return outputs


class PrivateWorkerRunner(KafkaRunner):
    """Uses a worker in this process, whose state it bookmarks when no record is in flight."""

    def __init__(self, sender: Sender, reader: TopicReader, starts: Positions, worker: PrivateWorker) -> None:
        super().__init__(worker.broker, sender, reader, starts)
        self._worker = worker

    async def bookmark(self, run: str) -> Bookmark | None:
        await self._until_caught_up()
        return self._bookmark(run, pipeline=self._worker.pipelines().get(run))

    async def _return_to(self, bookmark: Bookmark, listener: Listener) -> None:
        if self._failure:
            raise self._failure
        if bookmark.pipeline:
            await self._worker.resume_run(bookmark.pipeline)

    async def _release(self, run: str) -> Pipeline | None:
        await self._until_caught_up()
        return self._worker.release(run)

    async def _until_caught_up(self) -> None:
        while not self._worker.has_caught_up(self._sender, self._read_to):
            await asyncio.sleep(_CATCH_UP_CHECK_S)


class StandingWorkerRunner(KafkaRunner):
    """Uses workers that outlive the command, and reads a run's state from their checkpoints."""

    def __init__(
        self, broker: Broker, sender: Sender, reader: TopicReader, starts: Positions, input_ends: Positions
    ) -> None:
        super().__init__(broker, sender, reader, starts)
        self._input_ends = input_ends

    async def follow_input_ends(self) -> None:
        """Keep the offsets recent, since workers read everything from there on to find a replay's records."""
        while True:
            await asyncio.sleep(_INPUT_ENDS_CHECK_S)
            with contextlib.suppress(KafkaError):
                self._input_ends = await self._reader.ends(INPUT_TOPICS, self._partitions)

    def _headers_of(self, event: Input) -> headers.Headers:
        listener = self._listeners.get(event.run)
        if listener is None or listener.live:
            return []
        starts = headers.for_starts(self._input_ends) if isinstance(event, RunStarted) else []
        return [*headers.for_group(headers.REPLAYS), *starts]

    async def has_given_up(self, run: str, bookmark: Bookmark | None) -> bool:
        if bookmark and (topics := replaced(bookmark.topic_ids, self._topic_ids)):
            # The workers may have gone past records that were lost, and would then drop them as late.
            reason = were_replaced(topics)
            log.warning("Kafka at %s: %s since the checkpoint", self._broker.address, reason)
            ending = Stopped(run=run, source=WORKERS, time=time.time(), outcome="inconclusive", reason=reason)
            self._sender.put("runs", ending)
            return True
        try:
            async with asyncio.timeout(_WORKER_TIMEOUT_S), open_reader(self._broker) as reader:
                number = await self._sender.partition_of("runs", run)
                state = await checkpoints.load(number, reader)
                if run in state.runs.finished:
                    return True
                # A worker publishes `Stopped` before it checkpoints, so search the newer records too.
                where = TopicPartition(self._broker.topic("runs"), number)
                end = await reader.end_of(where)
                state.rewind(reader.ids, {where: end})
                async for message in reader.read(where, state.offsets.get(where.topic, 0), end):
                    with contextlib.suppress(DecodeError):
                        event = decode(message.value or b"")
                        if isinstance(event, Stopped) and (event.run, event.source) == (run, WORKERS):
                            return True
        except TopicAuthorizationFailedError:
            needed = rights.on_topics(self._broker, ["checkpoints", "runs"])
            log.warning(
                "whether the workers gave the run up is unknown: %s", rights.lacking(self._broker, needed)
            )
        except (KafkaError, InputError, TimeoutError) as error:
            log.warning("%s: cannot be read: %r", self._broker.topic("checkpoints"), error)
        return False

    async def _release(self, run: str) -> Pipeline | None:
        return await self.state_of(run)

    async def state_of(self, run: str) -> Pipeline | None:
        with contextlib.suppress(KafkaError, InputError):
            await self.flush()
            number = await self._sender.partition_of("runs", run)
            async with open_reader(self._broker) as reader:
                sent = await reader.ends(INPUT_TOPICS, [number])
                while True:
                    stored = await reader.ends(["checkpoints"], [number])
                    if (state := await checkpoints.load(number, reader)).has_processed(sent, reader.ids):
                        break
                    while await reader.ends(["checkpoints"], [number]) == stored:
                        await asyncio.sleep(_CHECKPOINT_CHECK_S)
                written = await reader.ends(OUTPUT_TOPICS, [number])
            while any(self._read_to[where] < end for where, end in written.items()):
                await asyncio.sleep(_CATCH_UP_CHECK_S)
            return state.runs.pipelines.get(run)
        return None

    async def warn_if_no_worker(self) -> None:
        await asyncio.sleep(_WORKER_TIMEOUT_S)
        if self._listeners and not any(listener.scored_until for listener in self._listeners.values()):
            log.warning("no worker has answered in %d s; is `faultstream worker` running?", _WORKER_TIMEOUT_S)

    async def bookmark(self, run: str) -> Bookmark | None:
        offsets = [(*where, offset) for where, offset in self._read_to.items()]
        return self._bookmark(run, offsets=offsets, topic_ids=self._topic_ids)

    def can_resume(self, bookmark: Bookmark) -> bool:
        if replaced(bookmark.topic_ids, self._topic_ids):
            return False
        return bool(bookmark.offsets) and all(
            offset <= self._read_to.get(TopicPartition(topic, number), -1)
            for topic, number, offset in bookmark.offsets
        )

    async def _return_to(self, bookmark: Bookmark, listener: Listener) -> None:
        self._read_from({TopicPartition(topic, number): at for topic, number, at in bookmark.offsets})

    async def start_from(
        self, bookmark: Bookmark, past: Iterable[SourceEvent], sink: Callable[[Output], None]
    ) -> asyncio.Future[Verdict]:
        """Send the workers the run's state in place of its `RunStarted`."""
        assert bookmark.pipeline
        started = bookmark.pipeline.started
        listener = self._listeners[started.run] = Listener(
            started, sink, bookmark.scored_until, bookmark.seen
        )
        async for part in parts.split(pack(bookmark.pipeline), run=started.run):
            self._sender.put("runs", part)
            await self.flush()
        await self.publish_all(past)
        return listener.verdict

    async def start_again(
        self, started: RunStarted, past: Iterable[SourceEvent], sink: Callable[[Output], None]
    ) -> asyncio.Future[Verdict]:
        """Recompute the outputs of past events here, since the workers will not repeat them.

        Every past event is still sent, since some may never have reached the broker.
        """
        listener = Listener(started, sink)
        pipeline = Pipeline.start(started)
        self._send(started, started)
        for event in past:
            self._send(started, event)
            for output in await _pushed(pipeline, event):
                if not listener.is_repeat(output):
                    sink(output)
            await self.wait_for_capacity()
        # Listen only now: a worker's later scores would have made the recomputed ones look like repeats.
        self._listeners[started.run] = listener
        # Read from the start, since a worker may be ahead of a recording that a full disk cut short.
        self._read_from(dict.fromkeys(self._read_to, 0))
        return listener.verdict


async def _pushed(pipeline: Pipeline, event: SourceEvent) -> list[Output]:
    """Score an event as a worker does. If the run fails, the workers' verdict will say why."""
    outputs: list[Output] = []
    try:
        if not pipeline.verdict:
            outputs += pipeline.push(event)
        while not pipeline.verdict and (job := pipeline.fit_job()):
            outputs += pipeline.resume(await asyncio.to_thread(job.run))
    except InputError as error:
        outputs += [output for output in pipeline.abandon(str(error)) if not isinstance(output, Verdict)]
    return outputs


async def _ends(broker: Broker, reader: TopicReader, topics: Iterable[str], partitions: int) -> Positions:
    """Fetch end offsets with retries, since a busy broker lists new topics well before it serves them."""
    for _ in range(_END_OFFSET_ATTEMPTS):
        with contextlib.suppress(KafkaError):
            return await reader.ends(topics, range(partitions))
    raise InputError(f"Kafka at {broker.address}: does not serve {broker.topic('*')}; see the broker's log")


@contextlib.asynccontextmanager
async def open_kafka_runner(broker: Broker, exporter: Exporter) -> AsyncIterator[Runner]:
    partitions = await ensure_topics(broker)
    group = None if broker.standing_workers else broker.own_group(uuid.uuid4().hex[:12])
    async with contextlib.AsyncExitStack() as stack:
        sender = await stack.enter_async_context(open_sender(broker, group))
        reader = await stack.enter_async_context(open_reader(broker))
        starts = await _ends(broker, reader, OUTPUT_TOPICS, partitions)
        runner: KafkaRunner
        input_ends = await _ends(broker, reader, INPUT_TOPICS, partitions)
        if group:
            worker = await stack.enter_async_context(open_private_worker(broker, exporter, group, input_ends))
            runner = PrivateWorkerRunner(sender, reader, starts, worker)
            jobs = [runner.follow(), worker.run()]
        else:
            runner = StandingWorkerRunner(broker, sender, reader, starts, input_ends)
            jobs = [runner.follow(), runner.follow_input_ends(), runner.warn_if_no_worker()]
        tasks = [asyncio.create_task(job) for job in jobs]
        for task in sender.task, *tasks:
            task.add_done_callback(runner.on_task_done)
        try:
            yield runner
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
