import contextlib
import json

import pytest
import zstandard

from faultstream.errors import InputError
from faultstream.runs.recording import Recorder, Recording
from tests.support import runs


def record(folder, close=True, **options):
    recorder = Recorder(folder, runs.started(), **options)
    for event in runs.events():
        recorder.write(event)
    if close:
        recorder.close()
    return recorder


def test_events_come_back_in_order_across_segments(tmp_path):
    record(tmp_path / "r", segment_bytes=2000)
    assert len(list((tmp_path / "r").glob("events-*"))) > 3
    assert list(Recording(tmp_path / "r").events()) == [runs.started(), *runs.events()]


def test_every_event_is_on_disk_before_the_recording_is_closed(tmp_path):
    recorder = record(tmp_path / "r", close=False)
    assert list(Recording(tmp_path / "r").events())[1:] == runs.events()
    recorder.close()


def test_a_recording_cut_at_any_byte_reads_up_to_the_cut(tmp_path):
    record(tmp_path / "r")
    [segment] = (tmp_path / "r").glob("events-*")
    whole, counts = segment.read_bytes(), []
    for size in range(0, len(whole), 97):
        segment.write_bytes(whole[:size])
        events = list(Recording(tmp_path / "r").events())[1:]
        assert events == runs.events()[: len(events)]
        counts.append(len(events))
    assert counts == sorted(counts)
    assert counts[-1] > len(runs.events()) - 10


def test_a_flipped_bit_never_changes_the_events_silently(tmp_path, caplog):
    record(tmp_path / "r")
    [segment] = (tmp_path / "r").glob("events-*")
    whole, expected = segment.read_bytes(), runs.events()
    for at in range(20, len(whole), 211):
        segment.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        caplog.clear()
        with contextlib.suppress(InputError):
            events = list(Recording(tmp_path / "r").events())[1:]
            assert events == expected[: len(events)] or "is damaged" in caplog.text


def test_a_newer_format_is_refused_by_name(tmp_path):
    record(tmp_path / "r")
    manifest = tmp_path / "r/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"manifest\.json: has format version 99"):
        Recording(tmp_path / "r")


def test_a_manifest_that_is_not_utf_8_is_refused_by_name(tmp_path):
    record(tmp_path / "r")
    manifest = tmp_path / "r/manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b'"name": "', b'"name": "\xff'))
    with pytest.raises(InputError, match=r"manifest\.json: is not a recording's manifest"):
        Recording(tmp_path / "r")


def test_reading_goes_on_from_any_place_without_the_segments_before_it(tmp_path):
    recorder, places = Recorder(tmp_path / "r", runs.started(), segment_bytes=2000), []
    for event in runs.events():
        places.append(recorder.place)
        recorder.write(event)
    recorder.close()
    recording = Recording(tmp_path / "r")
    for count, place in list(enumerate(places))[::17]:
        for earlier in sorted((tmp_path / "r").glob("events-*"))[: place.segment - 1]:
            earlier.write_bytes(zstandard.compress(b"not a record\n"))
        assert recording.reaches(place)
        assert list(recording.events_after(place)) == runs.events()[count:]
    assert not recording.reaches(recorder.place._replace(lines=recorder.place.lines + 1))
