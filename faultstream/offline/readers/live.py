"""The reader of the recording that a live run writes under `OUT/recording/`."""

from pathlib import Path

from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.runs.playback import Playable, from_recording
from faultstream.runs.recording import Recording, has_segments, is_recording


class LiveRunReader(Reader):
    """Finds a live run's recording by its manifest or event files, and names it after the run's folder."""

    kind = "live"
    description = "recording of a live run"

    def read(self, recording: RecordingRef, step_s: float | None) -> Playable:
        return from_recording(Recording(recording.path), recording.name)

    def find_named(self, file: Path) -> RecordingRef | None:
        is_manifest = plain_name(file) == "manifest.json" and is_recording(file.parent)
        return RecordingRef(self, file.parent) if is_manifest else None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        found = is_recording(folder.path) or has_segments(folder.path)
        return RecordingRef(self, folder.path, owns="tree") if found else None

    def named_after(self, path: Path) -> Path:
        return path.parent if path.name == "recording" else path
