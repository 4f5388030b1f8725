"""Workers that die, come, go or are kept busy leave a run's outputs as they would have been."""

import asyncio
import dataclasses
import itertools
import random
import signal

import pytest
from aiokafka.consumer.fetcher import PartitionRecords

from faultstream.events import Score, Verdict
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints
from faultstream.streams.kafka.headers import REPLAYS
from faultstream.streams.kafka.membership import SESSION_TIMEOUT_S
from faultstream.streams.kafka.sender import open_sender
from faultstream.streams.kafka.topics import ensure_topics
from faultstream.streams.runners import open_runner
from faultstream.tasks import all_of
from tests.support import runs, slow_detector
from tests.support.command import fresh_prefix
from tests.support.feed import PHASES, Feed, ShortFeed
from tests.support.kafka_admin import admin_of
from tests.support.runs import START, only
from tests.support.services import get, health, until
from tests.support.workers import checkpoint_of, records, save, standing_worker, worker_in_process

OFTEN = ("--checkpoint-every", "100ms")
KILLS_APART = 10
"""In steps."""


async def survive_kills(broker, folder, seed, kills_by_phase, live, connected):
    """Return how many workers were killed while the run was theirs."""
    rng = random.Random(seed)
    steps = [s for phase, n in kills_by_phase.items() for s in rng.sample(PHASES[phase][::KILLS_APART], n)]
    kills, group = 0, None if live else REPLAYS
    async with open_runner(broker) as runner:
        await connected.wait()  # Starting a first worker blocks the loop, which would time a connection out.
        feed = Feed(runner, seed=seed, live=live, detectors=("default", "ewma"))
        for step in sorted(steps):
            with standing_worker(broker, folder, *OFTEN, wait=False) as worker:
                saved = step - rng.randrange(1, 5)
                await feed.score_to(saved)
                await checkpoint_of(broker, saved, group=group)
                await feed.score_to(step)
                feed.publish(rng.randrange(1, 12))
                # The moment itself: amid those records, amid their outputs, or about the next checkpoint.
                await asyncio.sleep(rng.random() * rng.choice([0.01, 0.1, 1.5]))
                worker.kill()
                assert worker.wait() == -signal.SIGKILL
                kills += 1
        with standing_worker(broker, folder, wait=False):
            await feed.finish()
    await feed.assert_undisturbed(broker)
    first_scores = [score for score in await records(broker, "scores") if score.time == START]
    assert len(first_scores) == 2, "a successor starts from the checkpoint, not from the run's beginning"
    return kills


async def survive_side_by_side(broker, folder, kills_by_seed, replayed=()):
    """Each in a group of its own, since most of the time goes in waiting for a dead worker to be given up."""
    connected, trials = asyncio.Barrier(len(kills_by_seed)), []
    for seed, kills in kills_by_seed.items():
        own = dataclasses.replace(broker, prefix=fresh_prefix())
        trials.append(survive_kills(own, folder, seed, kills, seed not in replayed, connected))
    return sum(await all_of(trials))


async def test_a_worker_is_killed_in_the_baseline_in_the_fault_and_in_the_alert(broker, tmp_path):
    await survive_side_by_side(broker, tmp_path, {seed: {phase: 1} for seed, phase in enumerate(PHASES)})


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_workers_are_killed_fifty_times(broker, tmp_path):
    """Four runs are live. The fifth is a replay, whose process must die with its worker and start again."""
    kills = {seed: {"baseline": 3, "fault": 3, "alert": 4} for seed in range(10, 15)}
    assert await survive_side_by_side(broker, tmp_path, kills, replayed=[14]) == 50


@pytest.mark.soak
async def test_a_worker_joins_in_the_fault_and_the_first_leaves_in_the_alert(broker, tmp_path):
    async def score_to(step):
        await asyncio.gather(*(feed.score_to(step) for feed in feeds))

    async def trickle_until(condition, what, last_step):
        async def after_another_record():
            for feed in feeds:
                feed.publish(1 if feed.scored_step < last_step else 0)
            return await condition()

        await until(after_another_record, what)

    async def holds(worker, counts):
        page = await asyncio.to_thread(get, worker.url)
        return page.count("faultstream_run_info{") in counts

    async with open_runner(broker) as runner:
        feeds = [Feed(runner, f"run-{seed}", seed) for seed in range(6)]
        with standing_worker(broker, tmp_path, *OFTEN, wait=False) as first:
            await score_to(130)
            with standing_worker(broker, tmp_path, *OFTEN, wait=False) as second:
                await trickle_until(lambda: holds(second, range(1, 6)), "the second to take its share", 170)
                await until(lambda: holds(first, range(1, 6)), "the first to let go of it")
                await score_to(220)
                first.terminate()
                await trickle_until(lambda: holds(second, [6]), "the second to take every run", 260)
                assert await asyncio.to_thread(first.wait, 60) == 0
                await asyncio.gather(*(feed.finish() for feed in feeds))
    for feed in feeds:
        await feed.assert_undisturbed(broker)


@pytest.mark.soak
async def test_a_slow_fit_holds_up_neither_other_runs_nor_the_heartbeat(broker, tmp_path, monkeypatch):
    async def members():
        async with admin_of(broker) as admin:
            [reply] = await admin.describe_consumer_groups([f"{broker.prefix}-workers"])
        return [member["member_id"] for member in reply.to_object()["groups"][0]["members"]]

    broker = dataclasses.replace(broker, partitions=1)
    with standing_worker(broker, tmp_path, *OFTEN, env=slow_detector.install(tmp_path)) as worker:
        monkeypatch.syspath_prepend(tmp_path)  # To read checkpoints that hold the plug-in.
        before = await members()
        async with open_runner(broker) as runner:
            slow = Feed(runner, "slow", detectors=("slow",))
            slow.publish_to(150)
            await until((tmp_path / "fitting").exists, "the fit to begin")
            session_over = asyncio.create_task(asyncio.sleep(1.2 * SESSION_TIMEOUT_S))
            other = Feed(runner, "other")
            await other.finish()
            await session_over
            assert slow.scored_step == 99
            assert (await members(), len(before)) == (before, 1)
            assert await health(worker.url) == (200, "ok\n")
            (tmp_path / "enough").touch()
            await checkpoint_of(broker, 150, "slow")  # With no input since the last one.
            await slow.finish()
    assert [score.value for score in only(Score, slow.outputs)][100:] == list(range(100, 400))
    await other.assert_undisturbed(broker)


async def test_a_run_whose_command_is_gone_is_ended_and_a_slow_one_is_not(broker, monkeypatch):
    monkeypatch.setattr("faultstream.streams.kafka.partition._MIN_IDLE_STEPS", 3)
    await ensure_topics(broker)
    async with worker_in_process(broker, Exporter(), abandon_after_s=1), open_runner(broker) as runner:
        slow, gone = ShortFeed(runner, "slow"), ShortFeed(runner, "gone")
        await slow.score_to(10)
        await gone.score_to(10)
        async with asyncio.timeout(60):
            while not only(Verdict, gone.outputs):
                slow.publish(1)
                await asyncio.sleep(0.3)
        await slow.finish()
    [verdict] = only(Verdict, gone.outputs)
    assert (verdict.outcome, verdict.reasons) == ("inconclusive", ("its command sent nothing for 3s",))
    await slow.assert_undisturbed(broker)


async def test_recovery_reads_what_followed_the_checkpoint_however_old_the_run(broker, monkeypatch):
    broker, steps, outputs, read = dataclasses.replace(broker, partitions=1), itertools.count(), [], []

    def publish(count):
        for step in itertools.islice(steps, count):
            runner.publish(runs.frame(step, [10.0 + step % 3] * 6))
        return step

    def counting_parse(records, where, record, parse=PartitionRecords._consumer_record):
        """Every consumer's records pass through here, Faust's too."""
        read.extend([where] * (where.topic != broker.topic("scores")))
        return parse(records, where, record)

    async with open_runner(broker) as runner:
        async with open_sender(broker) as sender:
            for _ in range(50):
                await save(checkpoints.PartitionCheckpoint(), sender)
        runner.start(runs.started(sources=runs.SOURCES[:1], detectors=("ewma",)), outputs.append)
        async with worker_in_process(broker, Exporter()):
            age = publish(600)
            await checkpoint_of(broker, age)
        last = publish(10)
        monkeypatch.setattr(PartitionRecords, "_consumer_record", counting_parse)
        async with worker_in_process(broker, Exporter()):
            await until(lambda: outputs[-1].time == START + last, "the run to be taken up")
            await asyncio.sleep(1.5)  # Faust would begin to fetch by now.
            last = publish(10)
            await until(lambda: outputs[-1].time == START + last, "the run to go on")
            await asyncio.sleep(0.2)
    assert len(outputs) == last + 1
    assert len(read) == 20 + 1, "each record that followed is read once, after the checkpoint"
