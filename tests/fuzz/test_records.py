"""Whatever one run's records hold, the engine that decodes them goes on, and so does another run."""

import asyncio
import contextlib
import json
from functools import cache

import msgspec
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from faultstream.codec import DecodeError, Decoder, decode, encode
from faultstream.events import Alert, Paging, Verdict
from faultstream.streams.engine import Engine, Runs
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.state import pack, unpack
from tests.fuzz import runs
from tests.support.runs import only, outputs_of

pytestmark = pytest.mark.slow


@cache
def undisturbed():
    started, *events = (msgspec.structs.replace(event, run="neighbour") for event in runs.events())
    return [started, *events], outputs_of(started, events)


async def assert_harms_no_other_run(documents):
    exporter, decoder, outputs = Exporter(), Decoder(), []
    engine = Engine(Runs(), outputs.append, exporter)
    neighbours, expected = undisturbed()
    for number, (document, neighbour) in enumerate(zip(documents, neighbours, strict=True)):
        engine.push(neighbour)
        with contextlib.suppress(DecodeError):
            engine.push(decoder.decode(json.dumps(document).encode()))
        while fits := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*fits)
        if number in (6, len(documents) - 20):
            unpack(pack(engine.runs), Runs)
            assert list(text_string_to_metric_families(generate_latest(exporter.registry).decode()))
    assert [output for output in outputs if output.run == "neighbour"] == expected
    assert [decode(encode(output)) for output in outputs] == outputs


def test_the_undamaged_run_reaches_every_stage():
    _, outputs = undisturbed()
    assert only(Alert, outputs)
    assert [paging.outcome for paging in only(Paging, outputs)] == ["paged"]
    assert [fault.detected for fault in only(Verdict, outputs)[0].faults] == [True]


@pytest.mark.parametrize("finding", runs.FINDINGS)
async def test_a_record_that_once_did_harm(finding):
    await assert_harms_no_other_run(runs.changed_documents(*runs.FINDINGS[finding]))


async def test_any_damaged_record(seeds):
    for seed in seeds(15):
        documents, change = runs.damaged_documents(seed)
        print(change)
        await assert_harms_no_other_run(documents)
