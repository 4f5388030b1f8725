"""A broker that dies or hangs. It is not the one that other tests share."""

import asyncio
import contextlib
import dataclasses
import signal
import time

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.cluster import ClusterMetadata

from faultstream.streams.exporter.server import Exporter, serve
from faultstream.streams.kafka import sender as sending
from faultstream.streams.kafka import worker as working
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.topics import ensure_topics
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.command import fresh_prefix
from tests.support.feed import Feed
from tests.support.services import free_port, health, health_becomes, kafka_broker, until
from tests.support.workers import records, standing_worker


class Server:
    """A broker that starts each time on the same port and data."""

    def __init__(self, folder, stack):
        self.port, self.process = free_port(), None
        self._folder, self._stack = folder, stack

    def start(self):
        self.process = self._stack.enter_context(kafka_broker(self._folder, self.port))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Server(tmp_path_factory.mktemp("harmed"), stack)


@pytest.fixture
def own_broker(server):
    if server.process is None or server.process.poll() is not None:
        server.start()
    yield Broker(
        address=f"127.0.0.1:{server.port}", prefix=fresh_prefix(), partitions=2, standing_workers=True
    )
    server.process.send_signal(signal.SIGCONT)


@pytest.mark.soak
@pytest.mark.parametrize("outage", ["short", "over a minute"])
async def test_the_broker_is_killed_in_an_alert(own_broker, server, tmp_path, monkeypatch, caplog, outage):
    monkeypatch.setattr(sending, "MAX_BACKLOG_BYTES", 5000)
    monkeypatch.setattr(sending, "REQUEST_TIMEOUT_S", 5)
    monkeypatch.setattr(sending, "_WARN_AFTER_S", 6)
    async with (
        open_runner(own_broker) as standing,
        open_runner(dataclasses.replace(own_broker, standing_workers=False)) as private,
        sending.open_sender(own_broker) as unused,
    ):
        feeds = [Feed(standing, "standing"), Feed(private, "private")]
        with standing_worker(own_broker, tmp_path, "--checkpoint-every", "100ms", wait=False) as worker:
            await asyncio.gather(*(feed.score_to(220) for feed in feeds))
            await health_becomes(200, worker.url)
            for feed in feeds:
                feed.publish_to(230)
            await standing.wait_for_capacity()
            server.process.kill()
            server.process.wait()

            caplog.clear()
            for feed in feeds:
                feed.publish_to(320)
            unused.put("dead-letter", runs.started("the first of its topic"))
            held = [
                asyncio.create_task(job)
                for job in (standing.wait_for_capacity(), private.wait_for_capacity(), unused.flush())
            ]
            await until(lambda: caplog.text.count("is not taking records") >= 3, "the outage to be logged")
            if outage != "short":
                assert "no progress" in await health_becomes(503, worker.url)
            assert [task for task in held if task.done()] == []

            await asyncio.to_thread(server.start)
            await asyncio.gather(*held, *(feed.finish() for feed in feeds))
            await health_becomes(200, worker.url)
    for feed in feeds:
        await feed.assert_undisturbed(own_broker)
    assert await records(own_broker, "dead-letter") == [runs.started("the first of its topic")]


async def test_records_outwait_a_partition_without_a_leader(broker, monkeypatch):
    """A cluster passes through this state when it loses a leader, so it is simulated on the one broker.

    The sender relies on aiokafka's private `_batch_ttl` and `_metadata_update`. This test fails if that stops
    working.
    """

    async def counted_update(*arguments, update=AIOKafkaClient._metadata_update):
        updates.append(arguments)
        return await update(*arguments)

    updates = []
    monkeypatch.setattr(AIOKafkaClient, "_metadata_update", counted_update)
    monkeypatch.setattr(sending, "REQUEST_TIMEOUT_S", 3)
    await ensure_topics(broker)
    async with sending.open_sender(broker) as sender:
        elected_at, leader = time.monotonic() + 4, ClusterMetadata.leader_for_partition
        monkeypatch.setattr(
            ClusterMetadata,
            "leader_for_partition",
            lambda cluster, where: leader(cluster, where) if time.monotonic() > elected_at else -1,
        )
        sender.put("runs", runs.started())
        await sender.flush()
    assert 5 < len(updates) < 50
    assert await records(broker, "runs") == [runs.started()]


async def test_a_worker_is_healthy_only_while_it_gets_through(own_broker, server, monkeypatch):
    monkeypatch.setattr(working, "STALLED_AFTER_S", 3)
    process, exporter = server.process, Exporter()
    await ensure_topics(own_broker)
    async with (
        working.open_worker(own_broker, exporter) as worker,
        serve(exporter, "127.0.0.1", 0, worker.unhealthy_reason) as url,
    ):
        assert await health(url) == (503, "has not joined its consumer group\n")
        task = asyncio.create_task(worker.run())
        try:
            await health_becomes(200, url)
            process.send_signal(signal.SIGSTOP)
            assert "no progress" in await health_becomes(503, url)
            process.send_signal(signal.SIGCONT)
            await health_becomes(200, url)
        finally:
            task.cancel()
            await asyncio.wait([task])
