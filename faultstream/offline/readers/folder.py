"""A recording folder: a table of metrics and its side files."""

from dataclasses import replace
from pathlib import Path

from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.files import FolderListing
from faultstream.offline.readers.metrics_csv import read_metrics_csv
from faultstream.offline.readers.side_files import RecordingMetadata, read_calls, read_faults, read_stated
from faultstream.quoting import counted, quoted
from faultstream.services import Spellings, mismatch_of, services_of

SIDE_FILES = ("faults.csv", "calls.csv", "recording.json")


def read_folder(metrics: Path) -> Dataset:
    return with_side_files(read_metrics_csv(metrics), FolderListing(metrics.parent))


def with_side_files(dataset: Dataset, folder: FolderListing) -> Dataset:
    notes = list(dataset.notes)
    faults = read_faults(path, notes) if (path := folder.find("faults.csv")) else dataset.faults
    calls = read_calls(path, notes) if (path := folder.find("calls.csv")) else dataset.calls
    stated = read_stated(path, notes) if (path := folder.find("recording.json")) else RecordingMetadata()

    services = services_of(dataset.series)
    spellings = Spellings(services)
    faults = tuple(replace(fault, target=spellings.of(fault.target)) for fault in faults)
    if unknown := sorted({fault.target for fault in faults}.difference(services)):
        notes.append(f"no series belongs to the target {', '.join(map(quoted, unknown))}")
    if outside := sum(fault.end < dataset.times[0] or fault.start > dataset.times[-1] for fault in faults):
        notes.append(f"the metrics do not cover {counted(outside, 'fault')}; check the times and their zone")
    calls = spellings.of_calls(calls)
    if mismatch := mismatch_of(calls, services):
        notes.append(mismatch)
    return replace(
        dataset,
        step_s=stated.step_s or dataset.step_s,
        baseline_until=stated.baseline_until,
        faults=faults,
        calls=calls,
        notes=tuple(notes),
    )
