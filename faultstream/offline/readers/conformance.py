"""Conformance checks for the tests of plug-in readers. Each raises `AssertionError` with the problem."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import structs

from faultstream.codec import encode
from faultstream.errors import InputError
from faultstream.events import Frame
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.search import find_recordings
from faultstream.registry import require


def check_reader(reader: Reader, sample: Path) -> None:
    """Run every check on `sample`, a small valid recording in a file or a folder. It is left unchanged."""
    for check in CHECKS:
        check(reader, sample)


def check_finds_sample(reader: Reader, sample: Path) -> None:
    """The sample is found when it is named, and when the folder around it is searched."""
    with _copy_of(sample) as copy:
        require(_found(reader, copy), "the sample is not found when it is named")
        require(_found(reader, copy.parent), "the sample is not found in a search of its folder")


def check_ignores_other_files(reader: Reader, sample: Path) -> None:
    """The reader accepts no unrelated text, CSV or JSON file, since other readers would then not see it."""
    others = {"notes.txt": "Hello\n", "people.csv": "name,city\nAda,London\n", "package.json": '{"a": 1}'}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in others.items():
            Path(folder, name).write_text(text)
        require(not _found(reader, Path(folder)), f"it takes one of these for its own: {', '.join(others)}")


def check_content(reader: Reader, sample: Path) -> None:
    """The data is well formed, and each source's frames are in order of time."""
    for recording in find_recordings([sample], [reader]):
        if isinstance(data := recording.read(), Dataset):
            require(data.values.shape == (len(data.times), len(data.series)), "values is not times by series")
            require(len(data.times), "the table has no row")
            require((np.diff(data.times) > 0).all(), "the times do not strictly increase")
            require(len(set(data.series)) == len(data.series), "two series have the same name")
            require(list(data.faults) == sorted(data.faults), "the faults are not sorted")
            require(all(fault.start <= fault.end for fault in data.faults), "a fault ends before it starts")
        run = recording.open()
        require(run.started.step_s > 0, "the step is not positive")
        require(abs(run.started.start) < 1e10, "the times are not in seconds")
        latest = {source.name: -np.inf for source in run.started.sources}
        for event in run.events():
            require(event.run == run.started.run, "an event is not of this run")
            require(event.source in latest, "an event is not from one of the run's sources")
            if isinstance(event, Frame):
                require(event.time >= latest[event.source], "a source's frames go back in time")
                latest[event.source] = event.time
        require(max(latest.values()) > -np.inf, "the recording has no frame")


def check_repeatable(reader: Reader, sample: Path) -> None:
    """Reading again, and going through the events again, give the same events."""
    for recording in find_recordings([sample], [reader]):
        first, second = recording.open(), recording.open()
        passes = {
            tuple(encode(structs.replace(event, run="")) for event in run.events())
            for run in (first, first, second)
        }
        require(len(passes) == 1, "the events differ from one pass to the next")


def check_damage(reader: Reader, sample: Path) -> None:
    """A file that is empty, cut short or garbled is either read, or refused with a one-line `InputError`."""
    with _copy_of(sample) as copy:
        for file in filter(Path.is_file, sorted(copy.parent.rglob("*"))):
            data = file.read_bytes()
            half = data[: len(data) // 2]
            for what, damaged in {"empty": b"", "cut short": half, "garbled": half + b"\xff?\n" * 9}.items():
                file.write_bytes(damaged)
                try:
                    for recording in find_recordings([copy], [reader]):
                        list(recording.open().events())
                except InputError as error:
                    require(copy.name in str(error), f"this error does not name the file: {error}")
                    require("\n" not in str(error), f"this error is not one line: {error}")
                except Exception as error:
                    raise AssertionError(f"{file.name}, {what}: {error!r} is not an InputError") from error
            file.write_bytes(data)


CHECKS = (check_finds_sample, check_ignores_other_files, check_content, check_repeatable, check_damage)


def _found(reader: Reader, path: Path) -> list[RecordingRef]:
    try:
        return find_recordings([path], [reader])
    except InputError:
        return []


@contextlib.contextmanager
def _copy_of(sample: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, sample.resolve().name)
        (shutil.copytree if sample.is_dir() else shutil.copyfile)(sample, copy)
        yield copy
