import dataclasses
import json
import signal
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import zstandard
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from msgspec import structs

from faultstream.codec import encode
from faultstream.codec import records as packing
from faultstream.errors import InputError
from faultstream.events import CheckpointPart, Frame
from faultstream.streams import engine
from faultstream.streams.engine import Runs
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints
from faultstream.streams.kafka.reader import open_reader
from faultstream.streams.kafka.sender import open_sender
from faultstream.streams.kafka.topics import ensure_topics, read_topic
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.runner import Bookmark
from faultstream.streams.runners import open_runner
from faultstream.streams.state import pack
from tests.support import runs
from tests.support.feed import ShortFeed
from tests.support.kafka_admin import admin_of, settings_of
from tests.support.runs import by_kind
from tests.support.services import get, until
from tests.support.workers import checkpoint_of, records, save, send, standing_worker, worker_in_process

DAY_MS = 86_400_000
ONE = runs.SOURCES[:1]


@pytest.fixture
def broker(broker):
    return dataclasses.replace(broker, partitions=1)


async def expire(broker, topic, before):
    async with admin_of(broker) as admin:
        await admin.delete_records({TopicPartition(broker.topic(topic), 0): RecordsToDelete(before)})


async def test_a_worker_is_shared_by_bad_records_a_live_run_a_replay_and_a_command_with_its_own(
    broker, tmp_path, monkeypatch
):
    bad = [b"{not json", None, encode(runs.frame(1e20, [1.0] * 6))]
    with standing_worker(broker, tmp_path, "--checkpoint-every", "100ms") as worker:
        process = psutil.Process(worker.pid)
        async with AIOKafkaProducer(**broker.client_options) as producer:
            for value in bad:
                await producer.send_and_wait(broker.topic("metrics"), value, b"run")
            with monkeypatch.context() as patch:  # The compiled builder would not take this header.
                for module in "producer", "message_accumulator":
                    patch.setattr(
                        f"aiokafka.producer.{module}.DefaultRecordBatchBuilder", _DefaultRecordBatchBuilderPy
                    )
                await producer.send_and_wait(broker.topic("runs"), b"{}", headers=[(NotUtf8(), b"")])
        async with (
            open_runner(dataclasses.replace(broker, standing_workers=False)) as private,
            open_runner(broker) as standing,
        ):
            await (own := ShortFeed(private, "own")).finish()
            await (before := ShortFeed(standing, "before")).finish()
            assert process.children() == []

            await (replay := ShortFeed(standing, "replay", live=False)).score_to(60)
            await checkpoint_of(broker, 60, "replay", group="replays")
            [replays] = process.children()
            replays.suspend()
            replay.publish_to(70)
            await (beside := ShortFeed(standing, "beside")).finish()
            assert replay.scored_step == 60
            replays.kill()
            await replay.finish()

        page = get(worker.url)
        assert 'faultstream_unrouted_records_total{reason="undecodable"} 4.0' in page
        assert [f'run="{run}"' in page for run in ("own", "replay", "beside")] == [False, False, True]
        ports = [each.laddr.port for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
        assert ports == [urlsplit(worker.url).port], "Faust's own web server must be off"
        [replays] = process.children()
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(30) == 0
        assert not replays.is_running()
    for feed in own, before, replay, beside:
        await feed.assert_undisturbed(broker)
    assert len(await records(broker, "scores")) == 4 * 80
    letters = sorted(await records(broker, "dead-letter"), key=lambda letter: letter.id)
    assert [letter.payload for letter in letters] == [value or b"" for value in (*bad, None)]
    assert "a header whose name is not UTF-8" in letters[-1].reason
    assert "the process for replays exited with -9" in worker.log.read_text()


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff"


async def test_expired_records_are_named_and_tail_names_frames_from_the_next_that_has_names(
    broker, caplog, monkeypatch
):
    monkeypatch.setattr(packing, "NAMES_EVERY", 10)
    monkeypatch.setattr(engine, "MAX_EARLY_BYTES", 0)
    monkeypatch.setattr("faultstream.streams.kafka.cursor._POLL_RECORDS", 20)
    frames, exporter = [runs.frame(step, [1.5] * 6) for step in range(30)], Exporter()
    await ensure_topics(broker)
    # The run's start lies behind a backlog, and its frames must wait for it.
    await send(broker, "runs", [*[runs.progress("control", 0, run="other")] * 200, runs.started(sources=ONE)])
    await send(broker, "metrics", [*frames, runs.progress("metrics", 29, done=True)])
    await expire(broker, "metrics", before=7)

    printed = [record async for record in read_topic(broker, "metrics")]
    assert [json.loads(record)["type"] for record in printed[:3]] == ["packed"] * 3
    assert printed[3:-1] == list(map(encode, frames[10:]))

    async with worker_in_process(broker, exporter):
        [verdict] = await until(lambda: records(broker, "verdicts"), "the verdict")
    assert f"7 records in partition 0 of {broker.topic('metrics')} expired unread" in caplog.text
    assert (
        exporter.registry.get_sample_value("faultstream_unrouted_records_total", {"reason": "expired"}) == 7
    )
    assert verdict.outcome == "inconclusive"
    assert f"records in {broker.topic('metrics')} expired before they were scored" in verdict.reasons
    assert [score.time for score in await records(broker, "scores")] == [frame.time for frame in frames[10:]]


async def test_a_state_that_cannot_be_packed_ends_its_run_and_a_handed_state_goes_on(broker, monkeypatch):
    monkeypatch.setattr("faultstream.streams.kafka.parts.PART_BYTES", 1000)
    started, stream, outputs = runs.started(), runs.events(), []
    pipeline = Pipeline.start(started)
    for event in stream[:150]:
        outputs += runs.pushed(pipeline, event)
    await ensure_topics(broker)
    async with worker_in_process(broker, Exporter()) as worker, open_runner(broker) as runner:
        await (unpackable := ShortFeed(runner, "unpackable")).score_to(5)
        state = worker._partitions[0].state
        state.runs.pipelines["unpackable"].scored = 2**70
        state.runs.early.append(structs.replace(runs.progress("chaos", 0, run="early"), v=2**70))
        verdict = await runner.start_from(Bookmark({}, set(), pipeline), stream[150:180], outputs.append)
        assert "its state cannot be saved: OverflowError" in (await unpackable.verdict).reasons[0]
        await runner.flush()
        assert (await runner.state_of("run")).scored == 20
        await runner.publish_all(stream[180:])
        await verdict
    assert by_kind(outputs) == by_kind(runs.outputs_of(started, stream))


async def test_frames_and_checkpoints_above_the_brokers_limit_go_in_parts(broker):
    async def keys_in_use():
        [(where, end)] = (await reader.ends(["checkpoints"], [0])).items()
        latest = {message.key: message.value async for message in reader.read(where, 0, end)}
        return sorted(key for key, value in latest.items() if value)

    rng = np.random.default_rng(0)
    names = [f'cpu{{pod="{pod}"}}' for pod in rng.bytes(12 * 50_000).hex(" ", 12).split()]
    frames = list(Frame.split("run", "metrics", 0, names, rng.random(len(names)).tolist()))
    state = checkpoints.PartitionCheckpoint(offsets={"metrics": 7}, runs=Runs(early=frames))
    await ensure_topics(broker)
    await send(broker, "metrics", frames)
    assert await records(broker, "metrics") == frames
    async with open_sender(broker) as sender, open_reader(broker) as reader:
        await save(state, sender)
        torn = CheckpointPart(run="", serial=2, part=0, parts=2, digest="torn", data=b"half")
        sender.put("checkpoints", torn, key="0/0", partition=0)
        await sender.flush()
        successor = await checkpoints.load(0, reader)
        assert successor == state
        assert len(await keys_in_use()) > 3

        successor.runs = Runs()
        for _ in range(2):
            await save(successor, sender)
        assert await keys_in_use() == [b"0/0", b"1/0"]

        whole = zstandard.compress(pack(state))  # The first release cut one compressed stream into parts.
        for number, data in enumerate([whole[:500_000], whole[500_000:]]):
            part = CheckpointPart(run="", serial=1, part=number, parts=2, digest="first", data=data)
            sender.put("checkpoints", part, key=f"1/{number}", partition=0)
        await sender.flush()
        assert (await checkpoints.load(0, reader)).runs == state.runs


async def test_new_topics_get_a_retention_and_existing_ones_keep_theirs(broker):
    async with admin_of(broker) as admin:
        await admin.create_topics(
            [NewTopic(broker.topic("load"), 1, 1, topic_configs={"retention.ms": "-1"})]
        )
    await ensure_topics(broker)
    days = {"metrics": 1, "scores": 7, "runs": 7, "alerts": 365, "verdicts": 365}
    for topic, count in days.items():
        assert (await settings_of(broker, topic))["retention.ms"] == str(count * DAY_MS)
    assert (await settings_of(broker, "metrics"))["segment.ms"] == str(DAY_MS // 8)
    assert (await settings_of(broker, "load"))["retention.ms"] == "-1"
    assert (await settings_of(broker, "checkpoints"))["cleanup.policy"] == "compact"


async def test_topics_of_unequal_sizes_are_refused(broker):
    async with admin_of(broker) as admin:
        await admin.create_topics(
            [NewTopic(broker.topic(n), size, 1) for n, size in (("runs", 2), ("load", 3))]
        )
    with pytest.raises(InputError, match="equal numbers of partitions"):
        await ensure_topics(broker)
