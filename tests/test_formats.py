"""What a release wrote must open in every later one. Add a folder for each version; never edit one."""

import json
from pathlib import Path
from typing import get_args

import pytest
import zstandard

from faultstream.codec import decode, encode
from faultstream.events import FORMAT_VERSION, CheckpointPart, Event, RunStarted
from faultstream.offline.recording import Recording
from faultstream.streams.kafka.checkpoints import Checkpoint
from faultstream.streams.state import unpack
from tests.support.command import faultstream
from tests.support.runs import verdict_of


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request):
    return Path(__file__).parent / f"formats/v{request.param}"


def lines(sample):
    return (sample / "records.jsonl").read_bytes().splitlines()


def holds(new, old):
    """A record may gain fields at any depth, and must keep all that it had."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_topic_records_read_whole(sample):
    assert {type(decode(line)) for line in lines(sample)} == set(get_args(Event))
    for line in lines(sample):
        assert holds(json.loads(encode(decode(line))), json.loads(line))


def test_a_recording_replays(sample, tmp_path):
    faultstream("replay", sample / "recording", "--out", tmp_path)
    [fault] = json.loads((tmp_path / sample.name / "verdict.json").read_text())["faults"]
    assert (fault["detected"], fault["suspects"][0]) == (True, "carts")


def test_a_run_goes_on_from_its_checkpoint(sample):
    [part] = [event for event in map(decode, lines(sample)) if isinstance(event, CheckpointPart)]
    [pipeline] = unpack(zstandard.decompress(part.data), Checkpoint).runs.pipelines.values()
    events = [e for e in Recording(sample / "recording").events() if not isinstance(e, RunStarted)]
    [fault] = verdict_of([output for event in events for output in pipeline.push(event)]).faults
    assert (fault.detected, fault.suspects[0]) == (True, "carts")
