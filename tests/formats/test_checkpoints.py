"""Unpacking drops a key that it does not know and takes a default, so a renamed field would fail silently.

The samples named `added-fields` and `roles` hold what version 1 gained after its first release.
"""

import math

import msgspec
import pytest
import zstandard

from faultstream.codec import decode
from faultstream.detectors.registry import available
from faultstream.events import CheckpointPart, Frame, Progress, Score
from faultstream.experiments.checkpoint import WatchCheckpoint
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.state import pack, unpack
from tests.formats.samples import FORMATS, lost, name_of, samples
from tests.support import runs

DETECTORS = FORMATS / "v1/checkpoints/kafka-detectors.msgpack.zst"
WIDGETS = 'widgets{service="edge"}'
SAMPLES = samples("checkpoints/*.msgpack.zst", "watch/checkpoint/state.msgpack", "records.jsonl")


def packed(path):
    data = path.read_bytes()
    if path.suffix == ".jsonl":
        [data] = [part.data for part in map(decode, data.splitlines()) if isinstance(part, CheckpointPart)]
    return data if path.suffix == ".msgpack" else zstandard.decompress(data)


def opened(path):
    if path == DETECTORS and "autoencoder" not in available():
        pytest.skip("two of its detectors need PyTorch")
    return unpack(packed(path), WatchCheckpoint if "watch" in name_of(path) else PartitionCheckpoint)


def plain(data):
    """With no type to go by, so that every key, tag, position and array stands as it was stored."""
    document = msgspec.msgpack.decode(data)
    if "bookmark" in document:
        document["bookmark"]["seen"].sort()  # A set.
    return document


def without_migrated(document):
    """Leave out the two things of the first release that are migrated. See test_first_detector.py."""
    match document:
        case ["default", {"normal": _, "load": _, "history": _}]:
            return ["default", {}]
        case {"services_of_source": _, "series": series} if "callers" not in document and any(
            "caller=" in name for name in series
        ):
            return document | {"services_of_source": {}}
        case dict():
            return {key: without_migrated(value) for key, value in document.items()}
    return document


def types_in(value):
    if isinstance(value, msgspec.Struct):
        inner = msgspec.structs.astuple(value)
    elif isinstance(value, dict):
        inner = value.values()
    else:
        inner = value if isinstance(value, list | tuple) else ()
    return {type(value)}.union(*map(types_in, inner))


def records_under(info, found):
    if isinstance(info, tuple):
        for each in info:
            records_under(each, found)
    elif isinstance(info, msgspec.inspect.Type | msgspec.inspect.Field):
        if hasattr(info, "fields"):
            if info.cls in found:
                return found
            found.add(info.cls)
        records_under(msgspec.structs.astuple(info), found)
    return found


@pytest.mark.parametrize("path", SAMPLES, ids=name_of)
def test_every_key_and_value_survives(path):
    assert lost(plain(pack(opened(path))), without_migrated(plain(packed(path)))) == []


def test_the_samples_hold_every_kind_of_record():
    """A record that is new to the checkpoint needs a new sample."""
    possible = records_under(msgspec.inspect.multi_type_info([PartitionCheckpoint, WatchCheckpoint]), set())
    assert possible - types_in([opened(path) for path in SAMPLES if path != DETECTORS]) == set()


def test_positional_records_keep_their_order():
    """A round trip would not show that two positions have changed places."""
    saved = opened(FORMATS / "v1/checkpoints/watch-on-kafka.msgpack.zst")
    assert (saved.recorded.segment, saved.recorded.lines) == (2, 57)
    assert saved.bookmark.offsets == [("scores", 1, 80), ("alerts", 1, 3)]


def test_every_detector_scores_on_from_its_snapshot():
    [pipeline] = opened(DETECTORS).runs.pipelines.values()
    pipeline.push(runs.frame(48, [100.0, 100.0], runs.SERIES[2:4], run="detectors"))
    pipeline.push(runs.frame(48, [100.0], ["load_requests_per_s"], "load", "detectors"))
    assert len(pipeline.latest) == 9
    assert not pipeline.failed_detectors
    for score in pipeline.latest.values():
        assert (score.time, math.isfinite(score.value)) == (runs.START + 48, True)


def test_a_watch_goes_on_with_its_roles_its_alert_and_its_fault():
    pipeline = opened(FORMATS / "v1/checkpoints/watch-roles.msgpack.zst").bookmark.pipeline
    time = pipeline.latest["default"].time + pipeline.started.step_s
    frame = Frame(run="run", source="metrics", time=time, series=(WIDGETS,), values=[30.0])
    [score] = runs.only(Score, pipeline.push(frame))
    verdict = runs.verdict_of(pipeline.push(Progress(run="run", source="metrics", time=time, done=True)))
    assert (score.time, score.state) == (time, "ready")
    assert verdict.faults[-1].recovered is False
    assert (WIDGETS, "symptom") in [(each.series, each.role) for each in verdict.faults[-1].not_recovered]


@pytest.mark.parametrize("run", ["rows", "grid"])
def test_a_run_in_its_second_fault_goes_on_to_its_verdict(run):
    pipeline = opened(FORMATS / "v1/checkpoints/kafka.msgpack.zst").runs.pipelines[run]
    ends = [runs.progress(source.name, 90, True, run) for source in pipeline.started.sources]
    verdict = runs.verdict_of([output for end in ends for output in pipeline.push(end)])
    assert [(fault.target, fault.detected) for fault in verdict.faults] == [("carts", True), ("db", True)]


def test_a_held_frame_is_scored_once_it_is_confirmed_and_absences_count_on():
    pipeline = opened(FORMATS / "v2/checkpoints/kafka-held.msgpack.zst").runs.pipelines["run"]
    scores = pipeline.push(runs.frame(9001, [1.0] * 4, runs.SERIES[:4]))
    assert [score.time - runs.START for score in scores] == [9000, 9001]
    assert pipeline.absences.seconds[pipeline.fold.column_of[runs.SERIES[-1]]] == 4
