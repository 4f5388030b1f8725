import gzip
import zipfile

import pytest

from faultstream.errors import InputError
from faultstream.offline.study.archive import stored
from faultstream.offline.study.archive.layout import locate
from faultstream.offline.study.archive.reader import is_archive, open_archive
from faultstream.offline.study.records import Damaged, Prediction, StudyRun

RUN = "bench-a/litmus/p3/run-16.json"
OTHER = "bench-a/litmus/p3/run-17.json"
SIDECAR = "bench-a/litmus/p3/run-16.timeseries.json.gz"


def read(*places, **options):
    with open_archive([str(place) for place in places], **options) as archive:
        return list(archive.runs())


def paths(runs):
    return [run.identity.path for run in runs]


def test_runs_come_in_the_studys_order_and_pilots_stay_out(pack, run_file):
    ordered = [
        "bench-a/litmus/a1/run-1.json",
        "bench-a/litmus/p1/run-1.json",
        "bench-a/litmus/p1/run-10.json",
        "bench-a/litmus/p1/run-2.json",
        "bench-b/chaos-mesh/a1/run-1.json",
        "bench-a/overhead/chaos-mesh-idle/run-1.json",
        "ml/campaigns/random/campaign-2/injection-2.json",
        "ml/campaigns/random/campaign-2/injection-10.json",
        "ml/campaigns/random/campaign-10/injection-1.json",
        "ml/campaigns/coverage/campaign-1/injection-1.json",
    ]
    ignored = [
        "bench-a/overhead-tainted-128Mi/baseline/run-1.json",
        "__MACOSX/bench-a/litmus/p1/._run-1.json",
        "ml/campaigns/random/campaign-2/campaign-summary.json",
    ]
    place = pack({f"extra/data-v2/{path}": run_file for path in [*reversed(ordered), *ignored]})
    assert paths(read(place)) == ordered
    with open_archive([str(place)]) as archive:
        [idle] = archive.runs(roles=["overhead"])
    assert (idle.identity.tool, idle.identity.config) == ("chaos-mesh", "idle")


@pytest.mark.parametrize(
    ("folder", "slot"),
    [
        *(("bench-a/litmus/n1", 0), ("bench-a/litmus/n2", 1), ("bench-a/litmus/n5", 1)),
        *(("bench-b/litmus/r1", 2), ("bench-b/overhead/litmus-fault", 0)),
        *(("ml/campaigns/llm-llama/campaign-10", 0), ("ml/campaigns/coverage/campaign-1", 1)),
        ("ml/campaigns/llm-claude/campaign-7", 2),
    ],
)
def test_the_slot_follows_from_the_path(folder, slot):
    assert locate(f"{folder}/{'injection' if 'campaign' in folder else 'run'}-1.json").slot == slot


@pytest.mark.parametrize("level", ["", "data-v2", "data-v2/bench-a/litmus/p3", f"data-v2/{SIDECAR}"])
def test_an_unpacked_archive_opens_at_any_level(tmp_path, pack, run_file, sidecar, level, monkeypatch):
    with zipfile.ZipFile(pack({f"data-v2/{RUN}": run_file, f"data-v2/{SIDECAR}": sidecar})) as packed:
        packed.extractall(tmp_path / "unpacked")
    (tmp_path / "unpacked/data-v2/loop").symlink_to(tmp_path)
    place = tmp_path / "unpacked" / level
    monkeypatch.chdir(place.parent)
    [run] = read(place.name)
    assert is_archive(place.name)
    assert run.telemetry().started.step_s == 5


def test_zips_are_found_under_any_name_in_folders_and_in_a_zip(tmp_path, pack, run_file):
    first, second = pack({RUN: run_file}, "content"), pack({OTHER.replace("/", "\\"): run_file}, "b.ZIP")
    assert paths(read(tmp_path)) == paths(read(second, first)) == [RUN, OTHER]
    both = pack({"a.zip": first.read_bytes(), "b.zip": second.read_bytes()}, "all.zip")
    assert paths(read(both)) == [RUN, OTHER]


def test_data_given_twice_is_read_once_from_a_sound_copy(pack, run_file):
    places = [str(pack({RUN: b"{"}, "a.zip")), str(pack({f"data-v2/{RUN}": run_file}, "b.zip"))]
    with open_archive(places) as archive:
        assert paths(archive.runs()) == [RUN]
        assert "1 file more than once" in archive.notes[0]


def test_sidecars_of_other_slots_are_left_out_unless_asked_for(pack, run_file, sidecar):
    place = pack({RUN.replace("p3", "n2"): run_file, SIDECAR.replace("p3", "n2"): sidecar, SIDECAR: sidecar})
    with open_archive([str(place)]) as archive:
        assert next(archive.runs()).telemetry is None
        assert "1 sidecar of slots 1 and 2" in archive.notes[0]
        assert "run file is missing" in archive.notes[1]
    assert read(place, all_slots=True)[0].telemetry is not None


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"metadata": {"to', "cut short"),
        (b"", "cut short"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[]", "not in the archive's format"),
        (b'{"metadata": {}, "phases": {"fault": {"start": "soon"}}}', "$.phases.fault.start"),
        (b'{"metadata": {}, "phases": {"fault": {"start": 9, "end": 1}}}', "backwards"),
        (b'{"x": ' + b"[" * 9000, "recursion"),
        (gzip.compress(b"{}")[:-9], "ended before"),
        (b" " * 20_000, "more than the limit"),
        (gzip.compress(b" " * 20_000), "more than the limit"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_named_and_the_rest_are_read(pack, run_file, content, reason, monkeypatch):
    monkeypatch.setattr(stored, "MAX_FILE_BYTES", 10_000)
    damaged, sound = read(pack({RUN: content, OTHER: run_file}))
    assert damaged.path.endswith(f"data.zip/{RUN}")
    assert reason in damaged.reason
    assert isinstance(sound, StudyRun)


def test_a_member_whose_bytes_changed_is_damaged(pack, run_file):
    place = pack({RUN: run_file, OTHER: run_file}, method=zipfile.ZIP_STORED)
    place.write_bytes(place.read_bytes().replace(b'"0.9"', b'"0.8"', 1))
    assert [type(run) for run in read(place)] == [Damaged, StudyRun]


def test_a_cut_zip_is_damaged_beside_others_and_an_error_alone(pack, run_file):
    cut, whole = pack({RUN: run_file}, "cut.zip"), pack({OTHER: run_file})
    cut.write_bytes(cut.read_bytes()[:-40])
    assert [type(run) for run in read(cut, whole)] == [Damaged, StudyRun]
    with pytest.raises(InputError, match=r"cut\.zip: the zip is cut short"):
        read(cut)


def test_a_damaged_sidecar_spoils_only_the_telemetry(pack, run_file):
    with open_archive([str(pack({RUN: run_file, SIDECAR: b"\x1f\x8b\x08"}))]) as archive:
        [run] = archive.runs()
        with pytest.raises(InputError, match=SIDECAR):
            run.telemetry()


def test_what_is_no_archive_is_refused(tmp_path, pack):
    (tmp_path / "notes.txt").write_text("hello")
    for place in (tmp_path, tmp_path / "notes.txt", tmp_path / "absent", pack({"run-1.json": {}})):
        assert not is_archive(str(place))
        with pytest.raises(InputError, match=place.name):
            read(place)


def test_predictions_take_their_place_from_the_path(pack):
    folder = "ml/hypotheses/llm-llama/candidate-C07"
    guess = {"throughput_direction": "degrade", "weakness_signal_present": True, "rationale": "?"}
    files = {
        f"{folder}/sample-3.json": b"{",
        f"{folder}/sample-2.json": {"valid": False, "prediction": None},
        f"{folder}/sample-1.json": {"valid": True, "prediction": guess},
    }
    with open_archive([str(pack(files))]) as archive:
        first, second, third = archive.predictions()
    assert first == Prediction(
        arm="llm-llama",
        candidate="C07",
        sample=1,
        valid=True,
        throughput_direction="degrade",
        weakness_present=True,
    )
    assert (second.valid, second.throughput_direction) == (False, None)
    assert isinstance(third, Damaged)
