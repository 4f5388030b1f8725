"""Topics that are deleted and made again, under a position that somebody holds in them."""

import asyncio
import contextlib
import dataclasses

import pytest
from aiokafka.protocol.metadata import MetadataRequest_v5
from msgspec import structs

from faultstream.codec import decode, encode
from faultstream.errors import InputError
from faultstream.events import Score, Stopped
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import metadata
from faultstream.streams.kafka.broker import TOPICS
from faultstream.streams.kafka.reader import TopicReader, open_reader
from faultstream.streams.kafka.topics import ensure_topics, read_topic
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.feed import ShortFeed
from tests.support.kafka_admin import delete_topics, make_again
from tests.support.runs import only
from tests.support.services import until
from tests.support.workers import checkpoint_of, records, send, worker_in_process


@pytest.fixture
def broker(broker, monkeypatch):
    monkeypatch.setattr("faultstream.streams.kafka.lane.UPKEEP_INTERVAL_S", 0.25)
    return dataclasses.replace(broker, partitions=1)


@pytest.fixture
def exporter():
    """An exporter that fails the test if it is ever given a negative lag."""
    exporter, lags = Exporter(), []
    exporter.backlog.set = lags.append
    yield exporter
    assert min(lags, default=0) >= 0


def frames(steps):
    return [runs.frame(step, [10.0 + step % 3] * 6) for step in steps]


@pytest.mark.parametrize(("with_ids", "last"), [(True, 80), (False, 40)], ids=["grown past", "old broker"])
async def test_a_worker_starts_from_a_checkpoint_of_the_old_topic(
    broker, exporter, caplog, monkeypatch, with_ids, last
):
    if not with_ids:  # The checkpoint then has none, like those of the first release.
        monkeypatch.setattr(metadata._Describe, "_CLASSES", (MetadataRequest_v5,))
    started = runs.started(sources=runs.SOURCES[:1], detectors=("ewma",))
    await ensure_topics(broker)
    await send(broker, "runs", [started])
    await send(broker, "metrics", frames(range(30)))
    async with worker_in_process(broker, exporter):
        await checkpoint_of(broker, 29)
    await make_again(broker, "metrics")
    await send(broker, "metrics", frames(range(30, last + 1)))
    async with worker_in_process(broker, exporter):
        await checkpoint_of(broker, last)
    scores = await records(broker, "scores")
    assert scores == only(Score, runs.outputs_of(started, frames(range(last + 1))))
    assert caplog.text.count(f"partition 0 of {broker.topic('metrics')} was deleted or cut short") == 1


async def test_a_running_command_stops_and_the_worker_goes_on_and_no_bookmark_fits(broker, exporter, caplog):
    await ensure_topics(broker)
    async with worker_in_process(broker, exporter):
        async with open_runner(broker) as runner:
            feed = ShortFeed(runner)
            await feed.score_to(60)
            bookmark = await runner.bookmark("run")
            await make_again(broker, *TOPICS)
            with pytest.raises(
                InputError, match=r"deleted and made again, so records may be lost; .*--resume"
            ):
                await feed.verdict
        warning = "what was unread is lost, and reading goes on from the start"
        await until(lambda: warning in caplog.text, "the worker to notice", timeout_s=30)

        async with open_runner(broker) as runner:  # This run takes the new topics past the bookmark.
            await (other := ShortFeed(runner, "other")).finish()
            await other.assert_undisturbed(broker)
            assert runner.can_resume(structs.replace(bookmark, topic_ids={}))
            assert not runner.can_resume(bookmark)
            assert await runner.has_given_up("run", bookmark)
            await runner.flush()
    assert "deleted and made again since the checkpoint" in caplog.text
    assert [event.run for event in only(Stopped, await records(broker, "runs"))] == ["run"]


async def test_a_stalled_worker_takes_no_record_for_another(broker, exporter, monkeypatch):
    """The worker holds records of the old topic, and the new one has grown past them, when it wakes."""

    async def stalling_poll(reader, poll=TopicReader.poll_batches):
        batches = await poll(reader)
        if any(message.key == b"lost" for batch in batches.values() for message in batch):
            stalled.set()
            await woken.wait()
        return batches

    stalled, woken = asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(TopicReader, "poll_batches", stalling_poll)
    started = runs.started(sources=runs.SOURCES[:1], detectors=("ewma",))
    await ensure_topics(broker)
    async with worker_in_process(broker, exporter):
        await send(broker, "runs", [started])
        await send(broker, "metrics", frames(range(10)))
        await checkpoint_of(broker, 9)
        await send(broker, "metrics", [runs.frame(step, [1.0] * 6, run="lost") for step in range(20)])
        await stalled.wait()
        await make_again(broker, "metrics")
        await send(broker, "metrics", frames(range(10, 61)))
        await asyncio.sleep(0.5)  # For so long, a worker trusts its last check.
        woken.set()
        await checkpoint_of(broker, 60)
    scores = await records(broker, "scores")
    assert scores == only(Score, runs.outputs_of(started, frames(range(61))))


async def test_a_command_with_its_own_worker_stops_but_not_for_a_topic_that_it_does_not_read(broker):
    async with open_runner(dataclasses.replace(broker, standing_workers=False)) as runner:
        await make_again(broker, "dead-letter")
        await ShortFeed(runner, "first").finish()
        feed = ShortFeed(runner, "second")
        await feed.score_to(10)
        await make_again(broker, "faults")
        with pytest.raises(InputError, match=f"{broker.topic('faults')} was deleted and made again"):
            await feed.finish()


async def test_tail_follows_a_topic_into_its_successor(broker, caplog):
    await ensure_topics(broker)
    await send(broker, "metrics", frames(range(2)))
    async with contextlib.aclosing(read_topic(broker, "metrics", follow=True)) as tail, asyncio.timeout(30):
        printed = [await anext(tail) for _ in range(2)]
        await make_again(broker, "metrics")
        await send(broker, "metrics", frames(range(2, 7)))
        while printed[-1] != encode(frames([6])[0]):
            printed.append(await anext(tail))
    assert list(map(decode, printed)) == frames(range(7))
    assert f"{broker.topic('metrics')} was deleted and made again" in caplog.text


async def test_a_topic_that_is_gone_is_named_once_and_one_of_another_size_is_refused(broker, caplog):
    await ensure_topics(broker)
    async with open_reader(broker) as reader:
        await delete_topics(broker, "load")
        for _ in range(2):
            await reader.check_topics()
        assert caplog.text.count(f"no longer has {broker.topic('load')};") == 1
        await make_again(broker, "runs", partitions=3)
        with pytest.raises(InputError, match="made again with 3 partitions in place of 1"):
            await until(reader.check_topics, "the new topic")
