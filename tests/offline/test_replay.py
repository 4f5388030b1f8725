"""A replay that shares its recordings with another process, against one that keeps them all."""

import asyncio
import zipfile

import pytest

from faultstream import api
from faultstream.detectors.registry import DETECTORS
from faultstream.offline import batch, cores, replay
from faultstream.offline.readers.search import READERS
from tests.support import runs


@pytest.fixture
def recordings(tmp_path):
    runs.write_folder(tmp_path / "in/a")
    (runs.write_folder(tmp_path / "in/bad") / "faults.csv").write_text("start,end,target\nsoon,later,carts\n")
    runs.write_recording(tmp_path / "in/live")
    noted = runs.write_folder(tmp_path / "in/noted", seed=1) / "metrics.csv"
    noted.write_text(noted.read_text() + "17")
    return tmp_path / "in"


def replayed(paths, out):
    told = []
    api.replay(paths, out, on_note=lambda *note: told.append(note), on_unscored=told.append)
    return told, {file.relative_to(out): file.read_bytes() for file in out.rglob("[!.]*.*")}


@pytest.mark.slow
def test_another_process_gives_the_same_files_notes_and_errors(recordings, shared, tmp_path, monkeypatch):
    archive = tmp_path / "one-run.zip"
    with (
        zipfile.ZipFile(shared / "study/stand-in/bench-a.zip") as whole,
        zipfile.ZipFile(archive, "w") as part,
    ):
        sidecar = next(name for name in whole.namelist() if "/p1/" in name and ".timeseries." in name)
        for name in (sidecar, sidecar.replace(".timeseries.json.gz", ".json")):
            part.writestr(name, whole.read(name))
    monkeypatch.setattr(cores, "usable_cores", lambda: 1)
    told, files = replayed([recordings, archive], tmp_path / "alone")
    assert len(told) >= 2
    assert sum(path.name == "scores.csv" for path in files) == 4

    out, opened_here, play = tmp_path / "shared", [], replay.play

    async def play_last(playable, folder, *others):
        opened_here.append(folder.name)
        while len(list(out.glob("*/input.json"))) < 3:
            await asyncio.sleep(0.05)
        return await play(playable, folder, *others)

    monkeypatch.setattr(replay, "play", play_last)
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    monkeypatch.setattr(cores, "WORTH_SHARING_S", 0)
    assert replayed([recordings, archive], out) == (told, files)
    assert opened_here == ["a"]


class Reader(READERS.load("folder")):
    """A plug-in."""


@pytest.mark.parametrize("plug_in", ["detector", "reader"])
def test_plug_ins_stay_in_the_calling_process(tmp_path, monkeypatch, plug_in):
    monkeypatch.setattr(batch, "on_all_cores", None)
    if plug_in == "detector":
        monkeypatch.setitem(DETECTORS.built_in, "mine", "tests.support.slow_detector:Clock")
    else:
        monkeypatch.setitem(READERS.built_in, "folder", f"{__name__}:Reader")
    folders = [runs.write_folder(tmp_path / name) for name in "ab"]
    assert api.replay(
        folders, tmp_path / "out", detectors="mine" if plug_in == "detector" else "ewma"
    ).complete
