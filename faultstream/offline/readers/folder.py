"""Reads a recording folder: a table of metrics, and optionally faults.csv, calls.csv and recording.json."""

from pathlib import Path

from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.side_files import SIDE_FILES, with_side_files
from faultstream.offline.readers.tables import read_table

TABLES = ("metrics.csv", "metrics.parquet", "metrics.feather", "data.csv")


class FolderReader(Reader):
    """Accepts a folder that has a metrics.csv, or a data.csv together with a side file."""

    kind = "folder"
    description = "recording folder"
    needs = "a metrics.csv"

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        assert recording.table
        return with_side_files(read_table(recording.table, options), FolderListing(recording.path), options)

    def find_named(self, file: Path) -> RecordingRef | None:
        if plain_name(file) in TABLES:
            return self._recording(FolderListing(file.parent), file)
        if plain_name(file) not in SIDE_FILES:
            return None
        # The shell pattern `run/*` also lists the side files, so a side file is taken to mean its folder.
        return self.find_in_folder(FolderListing(file.parent))

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        return self._recording(folder, table) if (table := folder.find(*TABLES)) else None

    def _recording(self, folder: FolderListing, table: Path) -> RecordingRef | None:
        if folder.find(*SIDE_FILES):
            return RecordingRef(self, folder.path, table, owns="files")
        # A metrics.csv without side files may be one export among many.
        return RecordingRef(self, folder.path, table) if plain_name(table) != "data.csv" else None
