"""What the readers pass on to the reading of times and keys."""

import json

import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings


def read(path):
    [found] = find_recordings([path])
    return found.read()


def table(second_pass_adds):
    rows = [f"2026-10-25 0{hour}:{minute:02},{minute % 7}" for hour in (1, 2) for minute in range(60)]
    rows += [f"2026-10-25 02:{minute:02},{minute % 7 + second_pass_adds}" for minute in range(60)]
    return "\n".join(["time,x", *rows, ""])


def test_rows_that_were_exported_twice_are_no_repeated_hour(tmp_path):
    (tmp_path / "metrics.csv").write_text(table(0))
    assert len(read(tmp_path).times) == 120


def test_recording_json_gives_the_zone_in_any_spelling(tmp_path):
    (tmp_path / "metrics.csv").write_text(table(1))
    with pytest.raises(InputError, match=r"line 122.*--timezone"):
        read(tmp_path)
    said = {"TimeZone": "Europe/Berlin", "baselineUntil": "2026-10-25 01:30"}
    (tmp_path / "recording.json").write_text(json.dumps(said))
    dataset = read(tmp_path)
    assert (len(dataset.times), dataset.baseline_until - dataset.times[0]) == (180, 1800)
