"""Lets `replay` and `inspect` read the published study's data set (the "archive"), one recording per run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from faultstream.errors import InputError
from faultstream.offline.readers.base import CollectionReader, Reader, RecordingRef
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.search import registered_readers
from faultstream.offline.study.archive.layout import is_inside
from faultstream.offline.study.archive.reader import Archive, is_archive
from faultstream.runs.playback import Playable


def all_readers() -> list[Reader]:
    """Return the registered readers plus `ArchiveReader`, which the lower-level registry may not import."""
    return [*registered_readers(), ArchiveReader()]


@dataclass(frozen=True, kw_only=True)
class _ArchivedRun(RecordingRef):
    """A run in an open archive. Its `path` is just the run's name, and not a file on disk."""

    load: Callable[[], Playable]
    notes: tuple[str, ...]


class ArchiveReader(CollectionReader):
    """Opens any mix of the archive's zips, folders and buckets as one archive."""

    kind = "study"
    description = "run of the study's archive"

    def read(self, recording: RecordingRef, options: ReadOptions) -> Playable:
        assert isinstance(recording, _ArchivedRun)
        run = recording.load()
        started = structs.replace(run.started, name=recording.name)
        return replace(run, started=started, notes=(*recording.notes, *run.notes))

    def holds(self, path: Path) -> bool:
        return is_archive(_location(path))

    def owns(self, path: Path) -> bool:
        # The archive's files contain Prometheus matrices, so the Prometheus reader would otherwise take them.
        return any(is_inside(variant.as_posix()) for variant in (path.absolute(), path.resolve()))

    def find_all(self, paths: Sequence[Path], *, required: bool) -> list[RecordingRef]:
        locations = [_location(path) for path in paths]
        archive = Archive(locations)
        if not (runs := archive.recordings()) and required:
            raise InputError(
                f"{', '.join(locations)}: no run here has a sidecar with its own telemetry; "
                "`faultstream study` reads the rest of the archive"
            )
        notes = tuple(f"the archive's reader {note}" for note in archive.notes)  # Shown with the first run.
        return [
            _ArchivedRun(self, Path(name), load=load, notes=() if index else notes)
            for index, (name, load) in enumerate(runs.items())
        ]


def _location(path: Path) -> str:
    """Restore the second slash of s3://, which a `Path` drops."""
    return "s3://" + "/".join(path.parts[1:]) if path.parts[:1] == ("s3:",) else str(path)
