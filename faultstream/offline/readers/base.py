"""The base classes of readers. A reader finds and parses the recordings of one file format, for a replay."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.offline.readers.side_files import with_recorded_options, with_side_files, without_side_files
from faultstream.runs.playback import Playable

_USUAL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")


@dataclass(frozen=True)
class RecordingRef:
    """A recording that was found, and has not been read yet."""

    reader: Reader
    path: Path
    """The recording's folder, or its file if it has no folder of its own."""
    table: Path | None = None
    """The file in the folder that holds the metrics."""
    owns: Literal["nothing", "files", "tree"] = "nothing"
    """What else in its folder belongs to the recording, and so is not searched for other recordings."""
    is_described: bool = False
    """Whether this lone file is the only recording beside some side files, which therefore describe it."""
    name: str = ""
    """`find_recordings` sets this to a safe folder name that is unique, ignoring case, in its results."""

    @property
    def kind(self) -> str:
        return self.reader.kind

    def read(self, options: ReadOptions = NO_OPTIONS) -> Dataset | Playable:
        """Read the recording by the user's options, and by its recording.json where they are silent."""
        if self.is_described:
            folder = FolderListing(self.path.parent)
            content = self.reader.read(self, options := with_recorded_options(options, folder))
            return with_side_files(content, folder, options) if isinstance(content, Dataset) else content
        if self.table:
            return self.reader.read(self, with_recorded_options(options, FolderListing(self.path)))
        content = self.reader.read(self, options)
        return without_side_files(content, self.path) if isinstance(content, Dataset) else content

    def open(self, options: ReadOptions = NO_OPTIONS) -> Playable:
        """Read the recording as the events of a fresh run."""
        content = self.read(options)
        return content.as_run(self.name) if isinstance(content, Dataset) else content


class Reader(ABC):
    """Finds and reads one format. For a format of single files, set the attributes and define `read`."""

    kind: ClassVar[str]
    """The format's short name, as `inspect --json` prints it."""
    description: ClassVar[str]
    """What messages call one recording, such as "CSV file"."""
    needs: ClassVar[str] = ""
    """How the "holds no recording" error describes this format, if `description` is not enough."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of the format's files, in lower case and without ".gz"."""

    @abstractmethod
    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset | Playable:
        """Return a table or a run's events, or raise an `InputError` that names the file and the cause."""

    def recognizes(self, file: Path) -> bool:
        """Whether a file is a recording by itself. Override this if other formats share the suffix."""
        return plain_name(file).endswith(self.suffixes)

    def passes_over(self, file: Path, searched: Path) -> bool:
        """Whether the search of a folder should skip a file, as a part of a recording or a result of one."""
        return False

    def find_named(self, file: Path) -> RecordingRef | None:
        """Return the recording that the user means by naming a file, if it is of this format."""
        return RecordingRef(self, file) if self.recognizes(file) else None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        """Return the recording if the whole folder is one. Formats with several files override this."""
        return None

    def named_after(self, path: Path) -> Path:
        """Given a recording's absolute path, return a path whose last part is the recording's name."""
        if not self.suffixes:
            return path
        suffix = "|".join(map(re.escape, (*self.suffixes, *_USUAL_SUFFIXES)))
        return path.parent / (re.sub(rf"(?i)({suffix})?(\.gz)?$", "", path.name).strip(".") or "recording")


class CollectionReader(Reader):
    """Reads a format that spreads many recordings over several paths, which must be opened together."""

    @abstractmethod
    def holds(self, path: Path) -> bool:
        """Whether a path that the user gave, which need not be on a disk, holds part of a collection."""

    @abstractmethod
    def owns(self, path: Path) -> bool:
        """Whether a path lies inside a collection, so that no other reader may take it."""

    @abstractmethod
    def find_all(self, paths: Sequence[Path], *, required: bool) -> list[RecordingRef]:
        """Return the recordings at these paths. With `required`, raise `InputError` if there are none."""
