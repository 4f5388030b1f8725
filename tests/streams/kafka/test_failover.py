"""Three real brokers, of which a partition's leader and then the workers' coordinator are killed."""

import asyncio
import contextlib
import dataclasses

import pytest
from aiokafka.errors import KafkaError
from aiokafka.protocol.coordination import FindCoordinatorRequest

from faultstream.streams.kafka.broker import TOPICS, Broker
from faultstream.streams.kafka.metadata import open_cluster
from faultstream.streams.kafka.topics import ensure_topics
from faultstream.streams.runners import open_runner
from faultstream.tasks import all_of
from tests.support.command import fresh_prefix
from tests.support.feed import Feed
from tests.support.kafka_admin import admin_of, settings_of
from tests.support.services import free_port, health_becomes, kafka_broker, until
from tests.support.workers import records, standing_worker

NODES = (1, 2, 3)
PROPERTIES = """
node.id={node}
controller.quorum.voters={voters}
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
offsets.topic.replication.factor=3
"""


class Cluster:
    """Each node is a broker and a controller, and starts each time on the same ports and data."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._processes = folder, stack, {}
        self._ports, self._controllers = ({node: free_port() for node in NODES} for _ in range(2))
        address = ",".join(f"127.0.0.1:{port}" for port in self._ports.values())
        self.broker = Broker(address=address, prefix=fresh_prefix(), partitions=1, standing_workers=True)

    async def start(self, node):
        voters = ",".join(f"{each}@127.0.0.1:{port}" for each, port in self._controllers.items())
        port, folder = self._ports[node], self._folder / f"node-{node}"
        properties = PROPERTIES.format(
            node=node, voters=voters, port=port, controller=self._controllers[node]
        )
        folder.mkdir(exist_ok=True)
        server = kafka_broker(folder, port, properties)
        self._processes[node] = await asyncio.to_thread(self._stack.enter_context, server)

    def kill(self, node):
        self._processes[node].kill()
        self._processes[node].wait()

    async def partitions(self, topics=TOPICS):
        async with admin_of(self.broker) as admin:
            found = await admin.describe_topics([self.broker.topic(name) for name in topics])
        return [partition for topic in found for partition in topic["partitions"]]

    async def is_whole(self):
        with contextlib.suppress(KafkaError):
            async with admin_of(self.broker) as admin:
                count = len((await admin.describe_cluster())["brokers"])
            return count == len(NODES) and all(len(each["isr"]) == count for each in await self.partitions())

    async def leader(self):
        [partition] = await self.partitions(["metrics"])
        return partition["leader"]

    async def coordinator(self):
        async with open_cluster(self.broker, 10) as cluster:
            return (await cluster.ask(FindCoordinatorRequest(self.broker.standing_group, 0))).coordinator_id


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_runs_outlast_the_death_of_a_leader_and_of_the_coordinator(tmp_path):
    async def score_to(step):
        await all_of(feed.score_to(step) for feed in feeds)

    async def kill_amid_records(node, step):
        for feed in feeds:
            feed.publish_to(step + 10)
        await asyncio.sleep(0.005)
        cluster.kill(node)
        await score_to(step + 30)  # Two brokers are enough.

    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        broker = cluster.broker
        await all_of(map(cluster.start, NODES))
        await until(cluster.is_whole, "three brokers")
        await ensure_topics(broker)
        assert [len(each["replicas"]) for each in await cluster.partitions()] == [3] * len(TOPICS)
        assert {(await settings_of(broker, name))["min.insync.replicas"] for name in TOPICS} == {"2"}

        first = stack.enter_context(
            standing_worker(broker, tmp_path, "--checkpoint-every", "100ms", wait=False)
        )
        async with (
            open_runner(broker) as standing,
            open_runner(dataclasses.replace(broker, standing_workers=False)) as private,
        ):
            assert standing._sender._producer._sender._acks == -1, "a record must reach all in-sync replicas"
            feeds = [Feed(standing, "live"), Feed(standing, "replay", live=False), Feed(private, "own")]
            await score_to(130)
            await kill_amid_records(leader := await cluster.leader(), 130)
            await cluster.start(leader)
            await until(cluster.is_whole, "the leader to catch up")

            await score_to(220)
            await kill_amid_records(await cluster.coordinator(), 220)
            await health_becomes(200, first.url)

            first.kill()  # Its successor needs the new coordinator, and a checkpoint from two brokers.
            stack.enter_context(standing_worker(broker, tmp_path, wait=False))
            await all_of(feed.finish() for feed in feeds)
        for feed in feeds:
            await feed.assert_undisturbed(broker)
        assert await records(broker, "dead-letter") == []
