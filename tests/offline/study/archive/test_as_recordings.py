import json
import zipfile

import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.study.archive.as_recordings import all_readers
from tests.support.command import faultstream
from tests.support.runs import write_folder

NAME = "bench-a-litmus-p3-run-16"


@pytest.fixture
def archive(pack, run_file, sidecar):
    for point in sidecar["metrics"]["container_cpu_usage"]["result"][0]["values"][74:97]:
        point[1] = "0.9"
    stems = [f"data-v2/bench-a/litmus/{scenario}/run-16" for scenario in ("p3", "n2")]
    files = {".json": run_file, ".timeseries.json.gz": sidecar}
    return pack({stem + ending: file for stem in stems for ending, file in files.items()})


def test_replay_scores_each_usable_sidecar(archive, tmp_path):
    done = faultstream("replay", archive, "--out", tmp_path / "out")
    [fault] = json.loads((tmp_path / "out" / NAME / "verdict.json").read_text())["faults"]
    assert (fault["detected"], fault["suspects"][0]) == (True, "user-service")
    assert "1 sidecar of slots 1 and 2" in done.stderr


def test_inspect_describes_a_sidecar(archive):
    found = json.loads(faultstream("inspect", archive, "--json").stdout)
    assert (found["kind"], found["name"], found["series"], found["step_s"]) == ("study", NAME, 2, 5)
    assert "run of the study's archive" in faultstream("inspect", archive).stdout


def test_a_search_finds_each_run_once_beside_other_recordings(archive, tmp_path):
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(tmp_path)
    write_folder(tmp_path / "shop")
    assert [found.name for found in find_recordings([tmp_path, archive], all_readers())] == ["shop", NAME]


def test_an_archive_without_telemetry_points_to_the_study_command(pack, run_file):
    with pytest.raises(InputError, match="faultstream study"):
        find_recordings([pack({"bench-a/litmus/p3/run-16.json": run_file})], all_readers())
