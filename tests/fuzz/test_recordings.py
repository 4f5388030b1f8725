"""A damaged recording or checkpoint is refused with a reason, and never read as something else."""

import contextlib
import json
import random

import msgspec
import pytest
import zstandard

from faultstream.errors import InputError
from faultstream.reports.summary import write_summary
from faultstream.runs.playback import Overrides, from_recording, play
from faultstream.runs.recording import Recording
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.runners import open_runner
from faultstream.streams.state import unpack
from tests.formats.samples import FORMATS
from tests.fuzz import runs
from tests.support.command import RESULT_FILES
from tests.support.runs import write_recording

pytestmark = pytest.mark.slow


def with_a_bit_flipped(data, seed):
    chance, flipped = random.Random(seed), bytearray(data)
    flipped[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    return bytes(flipped)


async def assert_replays_or_is_refused(documents, folder):
    started, *events = documents
    manifest = {"format": "faultstream-recording", "version": 2, "run": started, "libraries": {}}
    lines = "".join(f"{json.dumps(event)}\n" for event in events)
    (folder / "out").mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "events-000001.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    try:
        async with open_runner(None) as runner:
            result = await play(from_recording(Recording(folder)), folder / "out/run", Overrides(), runner)
    except InputError as error:
        [line] = str(error).split("\n")
        assert line.startswith(str(folder))
    else:
        write_summary(folder / "out", [result])
        assert set(RESULT_FILES) <= {path.name for path in (folder / "out/run").iterdir()}


@pytest.mark.parametrize("finding", runs.FINDINGS)
async def test_a_record_that_once_did_harm(finding, tmp_path):
    await assert_replays_or_is_refused(runs.changed_documents(*runs.FINDINGS[finding]), tmp_path)


async def test_any_damaged_record(seeds, tmp_path):
    for seed in seeds(6):
        documents, change = runs.damaged_documents(seed)
        print(change)
        await assert_replays_or_is_refused(documents, tmp_path / str(seed))


def test_a_flipped_bit_in_a_segment_changes_no_event(seeds, tmp_path):
    folder = write_recording(tmp_path) / "recording"
    [segment] = folder.glob("events-*")
    stored, events = segment.read_bytes(), list(Recording(folder).events())
    for seed in seeds(60):
        segment.write_bytes(with_a_bit_flipped(stored, seed))
        with contextlib.suppress(InputError):
            read = list(Recording(folder).events())
            assert read == events[: len(read)], seed


def test_a_flipped_bit_in_a_checkpoint_raises_only_what_its_readers_catch(seeds):
    stored = zstandard.decompress((FORMATS / "v1/checkpoints/kafka-first-detector.msgpack.zst").read_bytes())
    refused = 0
    for seed in seeds(100):
        try:
            unpack(with_a_bit_flipped(stored, seed), PartitionCheckpoint)
        except (msgspec.DecodeError, InputError):
            refused += 1
    assert refused
