"""Standing workers, as real processes or in this one, and what they leave in the topics."""

import asyncio
import contextlib

from faultstream.codec import decode
from faultstream.streams.kafka import checkpoints
from faultstream.streams.kafka.reader import open_reader
from faultstream.streams.kafka.sender import open_sender
from faultstream.streams.kafka.topics import read_topic
from faultstream.streams.kafka.worker import open_worker
from tests.support.command import FAULTSTREAM
from tests.support.runs import START
from tests.support.services import free_port, get, running, until, wait_for


@contextlib.contextmanager
def standing_worker(broker, folder, *flags, wait=True, **options):
    """Yield a `faultstream worker` process, with the address of its /metrics in `url` and its `log`."""
    port = free_port()
    command = [*FAULTSTREAM, "worker", "--kafka", broker.address, "--topic-prefix", broker.prefix]
    command += ["--partitions", broker.partitions]
    log = folder / f"worker-{port}.log"
    with running([*command, "--listen", port, *flags], log, **options) as process:
        process.log = log
        process.url = f"http://127.0.0.1:{port}/metrics"
        if wait:
            wait_for(lambda: get(f"http://127.0.0.1:{port}/healthz"), f"the worker; see {folder}")
        yield process


@contextlib.asynccontextmanager
async def worker_in_process(broker, exporter, **timing):
    """Yield a worker that has joined its group, and that checkpoints as often as it can."""
    async with open_worker(broker, exporter, checkpoint_interval_s=0.1, **timing) as worker:
        task = asyncio.create_task(worker.run())
        try:
            await until(worker.joined.is_set, "the worker to join")
            yield worker
        finally:
            task.cancel()
            await asyncio.wait([task])
        assert task.cancelled(), task.exception()


async def checkpoint_of(broker, step, run="run", group=None):
    async def is_written():
        states = [await checkpoints.load(number, reader, group) for number in range(broker.partitions)]
        pipelines = [state.runs.pipelines[run] for state in states if run in state.runs.pipelines]
        return any(score.time >= START + step for p in pipelines for score in p.latest.values())

    async with open_reader(broker) as reader:
        await until(is_written, f"a checkpoint of step {step}")


async def save(state, sender):
    await checkpoints.save(state, checkpoints.pack_next(state), 0, sender, sender)
    await sender.flush()


async def send(broker, topic, events):
    async with open_sender(broker) as sender:
        for event in events:
            sender.put(topic, event)
        await sender.flush()


async def records(broker, topic):
    return [decode(record) async for record in read_topic(broker, topic)]
