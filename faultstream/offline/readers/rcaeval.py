"""Reads cases of the RCAEval root-cause benchmark: `<service>_<fault>/<n>/data.csv` and inject_time.txt."""

from dataclasses import replace
from pathlib import Path

from faultstream.errors import InputError
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.times import TimeReader
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, plain_name, read_whole
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prefixed import SERVICE_PREFIXED, with_service_labels
from faultstream.offline.readers.side_files import SIDE_FILES, with_side_files
from faultstream.offline.readers.tables import read_table

# The names of a case's metrics file, in order of preference. RCAEval's suites 2 and 3 have no data.csv.
_TABLES = ("data.csv", "simple_metrics.csv", "metrics.csv", "simple_data.csv")
_INJECT_TIME = "inject_time.txt"


class RcaEvalReader(Reader):
    """Reads a case, whose fault has its start in inject_time.txt and its target in the folder's name."""

    kind = "rcaeval"
    description = "RCAEval case"

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        assert recording.table
        folder = FolderListing(recording.path)
        dataset = with_service_labels(read_table(recording.table, options))
        if path := folder.find(_INJECT_TIME):
            try:
                start = TimeReader().read(read_whole(path).strip().partition("\n")[0])
            except ValueError as error:
                raise InputError(f"{path}: line 1: {error}") from error
            target, kind = _target_and_kind(folder.path) or ("unknown", "unknown")
            fault = Fault(start, max(start, float(dataset.times[-1])), target, kind)
            note = f"the fault was taken to last from {path.name} to the end of the data"
            dataset = replace(dataset, faults=(fault,), notes=(*dataset.notes, note))
        return with_side_files(dataset, folder)

    def find_named(self, file: Path) -> RecordingRef | None:
        name = plain_name(file)
        if name in _TABLES:
            return self._case(FolderListing(file.parent), file)
        found = name in (*SIDE_FILES, _INJECT_TIME) and self.find_in_folder(FolderListing(file.parent))
        if name == _INJECT_TIME and not found:
            raise InputError(f"{file}: describes a recording, but no data.csv or metrics.csv lies beside it")
        return found or None

    def find_in_folder(self, folder: FolderListing) -> RecordingRef | None:
        # Without inject_time.txt, prefer metrics.csv, which marks an ordinary recording folder, not a case.
        table = folder.find(*_TABLES) if folder.find(_INJECT_TIME) else folder.find("metrics.csv", "data.csv")
        return self._case(folder, table) if table else None

    def named_after(self, path: Path) -> Path:
        return path.parent.parent / f"{path.parent.name}-{path.name}" if path.name.isdigit() else path

    def _case(self, folder: FolderListing, table: Path) -> RecordingRef | None:
        is_numbered = folder.path.resolve().name.isdigit() and _target_and_kind(folder.path)
        is_case = folder.find(_INJECT_TIME) or (is_numbered and plain_name(table) == "data.csv")
        return RecordingRef(self, folder.path, table, owns="files") if is_case else None


def _target_and_kind(case: Path) -> tuple[str, str] | None:
    case = case.resolve()
    match = SERVICE_PREFIXED.fullmatch(case.parent.name if case.name.isdigit() else case.name)
    return (match[1], match[2]) if match else None
