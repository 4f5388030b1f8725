"""The records of topics and recordings that a release wrote."""

import json
from typing import get_args

import pytest
import zstandard

from faultstream.codec import Decoder, decode, encode
from faultstream.events import Alert, CheckpointPart, Event, RunStarted
from faultstream.runs.recording import Recording
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.state import unpack
from tests.formats.samples import FORMATS, as_json, lost, name_of, samples
from tests.support.command import faultstream
from tests.support.runs import only, verdict_of


@pytest.fixture
def sample():
    return FORMATS / "v1"


def lines(sample):
    """`records-added.jsonl` holds what a version gained after its first release."""
    return [line for path in sorted(sample.glob("records*.jsonl")) for line in path.read_bytes().splitlines()]


def test_topic_records_read_whole(sample):
    assert {type(decode(line)) for line in lines(sample)} == set(get_args(Event))
    for line in lines(sample):
        assert lost(json.loads(encode(decode(line))), json.loads(line)) == []


def test_packed_frames_read_whole():
    frames = map(Decoder().decode, (FORMATS / "v2/packed.jsonl").read_bytes().splitlines())
    assert [dict(zip(frame.series, frame.values, strict=True)) for frame in frames] == [
        {'cpu{pod="carts-a"}': 0.5, 'cpu{pod="db-0"}': 2.0},
        {'cpu{pod="carts-a"}': None, 'cpu{pod="db-0"}': 2.25},
        {'cpu{pod="carts-b"}': 0.1, 'cpu{pod="db-0"}': -3.0},
    ]


def test_a_closed_alert_of_the_first_release_reads_as_an_impact_that_recovered():
    [alert] = only(Alert, map(decode, (FORMATS / "v1/records.jsonl").read_bytes().splitlines()))
    assert (alert.severity, alert.ended, alert.culprit) == ("impact", "recovered", "carts")


@pytest.mark.parametrize("folder", samples("recording", "run/recording", "watch/recording"), ids=name_of)
def test_a_recording_reads_whole(folder):
    [segment] = folder.glob("events-*")
    text = zstandard.ZstdDecompressor().decompressobj().decompress(segment.read_bytes())
    events = [event for event in Recording(folder).events() if not isinstance(event, RunStarted)]
    assert events
    assert lost(as_json(events), list(map(json.loads, text.splitlines()))) == []


@pytest.mark.parametrize("path", samples("watch/checkpoint/outputs.jsonl"), ids=name_of)
def test_a_watchs_log_of_outputs_reads_whole(path):
    for line in path.read_bytes().splitlines():
        assert lost(as_json(decode(line)), json.loads(line)) == []


def test_a_recording_replays(sample, tmp_path):
    faultstream("replay", sample / "recording", "--out", tmp_path)
    [fault] = json.loads((tmp_path / sample.name / "verdict.json").read_text())["faults"]
    assert (fault["detected"], fault["suspects"][0]) == (True, "carts")


def test_a_run_goes_on_from_its_checkpoint(sample):
    [part] = [event for event in map(decode, lines(sample)) if isinstance(event, CheckpointPart)]
    [pipeline] = unpack(zstandard.decompress(part.data), PartitionCheckpoint).runs.pipelines.values()
    events = [e for e in Recording(sample / "recording").events() if not isinstance(e, RunStarted)]
    [fault] = verdict_of([output for event in events for output in pipeline.push(event)]).faults
    assert (fault.detected, fault.suspects[0]) == (True, "carts")
