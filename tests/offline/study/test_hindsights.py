"""Playing sidecars through the streams for their hindsight scores."""

import asyncio
from dataclasses import replace
from itertools import islice

import pytest

from faultstream.errors import InputError
from faultstream.offline.study.archive.reader import open_archive
from faultstream.offline.study.components.detection_published import hindsights
from faultstream.offline.study.records import Damaged
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runners import open_runner
from tests.support.command import fresh_prefix

pytestmark = pytest.mark.slow


async def score(runs, broker=None):
    async with open_runner(broker) as runner:
        return [result async for result in hindsights(runs, runner)]


@pytest.fixture(scope="module")
def runs(shared):
    with open_archive([str(shared / "study/stand-in/bench-a.zip")]) as archive:
        yield list(islice((run for run in archive.runs(["benchmark"]) if run.telemetry), 3))


@pytest.fixture(scope="module")
def results(runs):
    return asyncio.run(score(runs))


async def test_a_broker_changes_nothing(runs, results, kafka):
    again = await score(runs, Broker(address=kafka, prefix=fresh_prefix()))
    for (_, there), (_, here) in zip(again, results, strict=True):
        assert (there.times, there.features, there.aucs) == (here.times, here.features, here.aucs)


async def test_damaged_telemetry_is_reported_and_absent_telemetry_passed_over(runs, results):
    def unreadable():
        raise InputError("it is cut short")

    damaged, sound = await score(
        [replace(runs[0], telemetry=unreadable), replace(runs[1], telemetry=None), runs[2]]
    )
    assert damaged == (runs[0].identity, Damaged(runs[0].identity.path, "it is cut short"))
    assert sound[1].aucs == results[2][1].aucs
