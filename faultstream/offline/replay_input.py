"""The input.json beside a replay's results, through which its telemetry is read again without a copy."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from faultstream.errors import InputError
from faultstream.events import SourceEvent
from faultstream.offline.readers.base import CollectionReader, Reader, RecordingRef
from faultstream.offline.readers.search import find_recordings
from faultstream.runs.own_files import REPLAY_INPUT
from faultstream.runs.playback import Checksum
from faultstream.versioned import read_record, write_record

_VERSION = 1


class _ReplayInput(msgspec.Struct):
    version: int
    paths: list[str]
    name: str
    step_s: float | None
    checksum: int


def save_input(
    folder: Path,
    recording: RecordingRef,
    searched: Sequence[Path],
    step_s: float | None,
    checksum: int,
) -> None:
    """Record where a recording was found, as narrowly as possible, since its neighbours may move."""
    if not isinstance(recording.reader, CollectionReader):
        searched = [recording.table if recording.table and recording.table in searched else recording.path]
    paths = [str(path.absolute() if path.exists() else path) for path in searched]  # A URL stays as it is.
    paths = [path.encode(errors="replace").decode() for path in paths]  # JSON holds only valid Unicode.
    write_record(folder / REPLAY_INPUT, _ReplayInput(_VERSION, paths, recording.name, step_s, checksum))


def replayed_inputs(folder: Path, readers: Sequence[Reader]) -> Iterator[SourceEvent]:
    """Yield the events that were replayed into a folder. After the last, raise if the input has changed."""
    saved = read_record(folder / REPLAY_INPUT, _ReplayInput, _VERSION)
    if saved is None:
        raise InputError(f"{folder}: has neither a recording nor an {REPLAY_INPUT}; replay its input again")
    try:
        found = find_recordings([Path(path) for path in saved.paths], readers)
    except InputError as error:
        raise InputError(f"{folder}: its input is gone: {error}") from error
    # Found by itself, a recording may get a shorter name than it had among others.
    recording = next((each for each in found if each.name == saved.name), found[0])
    checksum = Checksum()
    yield from checksum.over(recording.open(saved.step_s).events())
    if checksum.value != saved.checksum:
        raise InputError(f"{recording.path}: has changed since it was replayed to {folder}; replay it again")
