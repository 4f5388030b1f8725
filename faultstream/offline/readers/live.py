"""The reader of the recording that a live run writes under `OUT/recording/`."""

from pathlib import Path

from faultstream.offline.readers.additions import with_additions
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.folder import TABLES
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.side_files import SIDE_FILES
from faultstream.runs.playback import Playable, from_recording
from faultstream.runs.recording import Recording, has_segments, is_recording

_FOLDER = "recording"


class LiveRunReader(Reader):
    """Finds a live run's recording by its manifest or event files, and names it after the run's folder."""

    kind = "live"
    description = "recording of a live run"

    def read(self, recording: RecordingRef, options: ReadOptions) -> Playable:
        folder = FolderListing(recording.path)
        path = recording.path if recording.path.name == _FOLDER else recording.path.resolve()
        if path.name == _FOLDER:
            folder.files += _side_files_in(path.parent)
        return with_additions(from_recording(Recording(recording.path), recording.name), folder, options)

    def find_named(self, file: Path) -> RecordingRef | None:
        if plain_name(file) in ("manifest.json", *SIDE_FILES) and is_recording(file.parent):
            return RecordingRef(self, file.parent)
        if is_recording(file.parent / _FOLDER) and file in _side_files_in(file.parent):
            return RecordingRef(self, file.parent / _FOLDER)
        return None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        found = is_recording(folder.path) or has_segments(folder.path)
        return RecordingRef(self, folder.path, owns="tree") if found else None

    def named_after(self, path: Path) -> Path:
        return path.parent if path.name == _FOLDER else path


def _side_files_in(out: Path) -> list[Path]:
    """Return the side files in a run's folder, unless they belong to a table of metrics that is there too."""
    folder = FolderListing(out)
    return [] if folder.find(*TABLES) else [file for file in folder.files if plain_name(file) in SIDE_FILES]
