"""Finds the recordings at or under some paths, and reads them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from faultstream.claim import is_earlier
from faultstream.errors import InputError
from faultstream.offline.readers import rcaeval
from faultstream.offline.readers.agent_log import looks_like_agent_log
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.files import FolderListing, plain_name, read_opening
from faultstream.offline.readers.folder import SIDE_FILES, read_folder
from faultstream.offline.readers.layout import looks_like_metrics
from faultstream.offline.readers.limits import MAX_FOLDER_DEPTH
from faultstream.offline.readers.metrics_csv import read_metrics_csv
from faultstream.offline.readers.naming import unique_names
from faultstream.offline.readers.prometheus import looks_like_json, looks_like_matrix, read_prometheus
from faultstream.runs.recording import has_segments, is_recording

if TYPE_CHECKING:
    from faultstream.runs.playback import Playable

Kind = Literal["folder", "rcaeval", "csv", "prometheus", "live", "study", "agent"]

# A recording folder's files, our own results, and what RCAEval keeps beside a case.
_NEVER_LONE = (
    *("metrics.csv", *SIDE_FILES),
    *("scores.csv", "summary.json", "verdict.json"),
    *("logs.csv", "traces.csv", "simple_data.csv"),
)
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|jsonl?))?(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class RecordingRef:
    name: str
    """Unique in one search, even ignoring case, and safe as the name of a folder."""
    path: Path
    """The recording's folder, or its file if it is a lone one."""
    kind: Kind
    table: Path | None = None
    """Which of a folder's files holds the metrics."""
    read: "Callable[[], Playable] | None" = None
    """For a run of the study's archive, whose `path` is only its name."""
    notes: tuple[str, ...] = ()


class _Hit(NamedTuple):
    path: Path
    kind: Kind
    table: Path | None = None
    read: "Callable[[], Playable] | None" = None
    notes: tuple[str, ...] = ()


def find_recordings(paths: Sequence[Path]) -> list[RecordingRef]:
    """Return each recording once, in the order of the paths and then of names. The study's come last."""
    archives = {path: place for path in paths if (place := archive_at(path))}
    hits: dict[Path, _Hit] = {}
    for path in paths:
        for hit in _beside_archive(path) if path in archives else _search(path):
            hits.setdefault((hit.table or hit.path).resolve(), hit)
    every = [*hits.values(), *_archived(list(archives.values()))]
    if archives and not every:
        raise InputError(
            f"{', '.join(archives.values())}: no run here has a sidecar with its own telemetry; "
            "`faultstream study` reads the rest of the archive"
        )
    names = unique_names([_place(hit) for hit in every])
    return [RecordingRef(name, *hit) for name, hit in zip(names, every, strict=True)]


def archive_at(path: Path) -> str | None:
    """Return the place to open, if the path holds some of the study's archive."""
    # The archive's reader makes what `replay` plays, and `replay` imports this module.
    from faultstream.offline.study.archive.reader import is_archive

    # A Path keeps only one of the slashes in s3://.
    place = "s3://" + "/".join(path.parts[1:]) if path.parts[:1] == ("s3:",) else str(path)
    return place if is_archive(place) else None


def read_dataset(found: RecordingRef) -> Dataset:
    match found:
        case RecordingRef(kind="folder", table=Path() as table):
            return read_folder(table)
        case RecordingRef(kind="rcaeval", table=Path() as table):
            return rcaeval.read_case(table)
        case RecordingRef(kind="csv"):
            return _read_lone(found.path, rcaeval.with_services_if_usual(read_metrics_csv(found.path)))
        case RecordingRef(kind="prometheus"):
            return _read_lone(found.path, read_prometheus(found.path))
    raise ValueError(f"{found.path} holds events, not a table; read it with Recording")


def _read_lone(path: Path, dataset: Dataset) -> Dataset:
    if not path.with_name("faults.csv").exists():
        return dataset
    note = "the faults.csv beside it was not read, as it belongs only to a metrics.csv"
    return replace(dataset, notes=(*dataset.notes, note))


def _archived(places: Sequence[str]) -> Iterator[_Hit]:
    from faultstream.offline.study.archive.reader import keep_open

    archive = keep_open(places)
    notes = tuple(f"the archive's reader {note}" for note in archive.notes)
    for name, read in archive.recordings().items():
        yield _Hit(Path(name), "study", read=read, notes=notes)
        notes = ()


def _beside_archive(path: Path) -> Iterator[_Hit]:
    """The archive's own files hold matrices, and would pass for answers from Prometheus."""
    from faultstream.offline.study.archive.layout import is_inside

    for hit in _walk(path, path, set(), MAX_FOLDER_DEPTH) if path.is_dir() else ():
        if not any(is_inside(spelling.as_posix()) for spelling in (hit.path.absolute(), hit.path.resolve())):
            yield hit


def _search(path: Path) -> list[_Hit]:
    try:
        path.stat()
    except OSError as error:
        cause = "does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}") from error
    if not path.is_dir():
        return [_named_file(path)]
    if hits := list(_walk(path, path, set(), MAX_FOLDER_DEPTH)):
        return hits
    raise InputError(
        f"{path}: holds no recording; it needs a metrics.csv, another CSV file with a time column, "
        "an RCAEval case, Prometheus range-query JSON, the study's archive, a run's recording "
        "or an agent's faults.jsonl"
    )


def _named_file(path: Path) -> _Hit:
    """A file that the user names is never passed over: if it is no recording, its reader says why."""
    if not path.is_file():
        raise InputError(f"{path}: is a pipe or a device; save its contents to a file")
    name = plain_name(path)
    if name == "manifest.json" and is_recording(path.parent):
        return _Hit(path.parent, "live")
    if name in rcaeval.CASE_TABLES and (hit := _folder_recording(FolderListing(path.parent), path)):
        return hit
    # A shell's `run/*` names the side files too.
    if name in (*SIDE_FILES, rcaeval.INJECT_TIME):
        if hit := _folder_recording(FolderListing(path.parent)):
            return hit
        raise InputError(f"{path}: describes a recording, but no metrics.csv lies beside it")
    opening = read_opening(path)
    if name.endswith(".jsonl") or looks_like_agent_log(opening):
        return _Hit(path, "agent")
    is_json = name.endswith(".json") or looks_like_json(opening)
    return _Hit(path, "prometheus" if is_json else "csv")


def _walk(path: Path, top: Path, seen: set[Path], depth: int) -> Iterator[_Hit]:
    if path.resolve() in seen or is_earlier(path, top):
        return
    seen.add(path.resolve())
    if depth < 0:
        raise InputError(f"{path}: is over the limit of {MAX_FOLDER_DEPTH} folders deep; name it directly")
    folder = FolderListing(path)
    if is_recording(path) or has_segments(path):
        yield _Hit(path, "live")
        return
    own = _folder_recording(folder)
    if own:
        yield own
    # Whatever else lies in a recording's own folder belongs to it. A bare metrics.csv may be one of many.
    if not own or (own.kind == "folder" and not folder.find(*SIDE_FILES)):
        yield from filter(None, map(_lone_recording, folder.files))
    # Links come last, so that a folder goes by its real name. One that leads upward is a loop.
    for child in sorted(folder.folders, key=Path.is_symlink):
        if not path.resolve().is_relative_to(child.resolve()):
            yield from _walk(child, top, seen, depth - 1)


def _folder_recording(folder: FolderListing, named: Path | None = None) -> _Hit | None:
    def table(*names: str) -> Path | None:
        return folder.find(*names) if named is None else named if plain_name(named) in names else None

    if folder.find(rcaeval.INJECT_TIME) and (file := table(*rcaeval.CASE_TABLES)):
        return _Hit(folder.path, "rcaeval", file)
    if file := table("metrics.csv"):
        return _Hit(folder.path, "folder", file)
    if file := table("data.csv"):
        if rcaeval.is_numbered_case(folder.path):
            return _Hit(folder.path, "rcaeval", file)
        if folder.find(*SIDE_FILES):
            return _Hit(folder.path, "folder", file)
    return None


def _lone_recording(path: Path) -> _Hit | None:
    name = plain_name(path)
    if name in _NEVER_LONE or not name.endswith((".csv", ".json", ".jsonl")):
        return None
    try:
        opening = read_opening(path)
    except InputError:  # A table that cannot be opened may be a recording, and reading it names the cause.
        return _Hit(path, "csv") if name.endswith(".csv") else None
    if name.endswith(".jsonl"):
        is_recorded = is_recording(path.parent / "recording")  # A live run's log repeats its recording.
        return _Hit(path, "agent") if looks_like_agent_log(opening) and not is_recorded else None
    if name.endswith(".json"):
        return _Hit(path, "prometheus") if looks_like_matrix(opening) else None
    return _Hit(path, "csv") if looks_like_metrics(opening) else None


def _place(hit: _Hit) -> Path:
    """Return an absolute path whose last part is what the recording should be called."""
    path = hit.path.resolve() if hit.path.name in ("", "..") else hit.path.parent.resolve() / hit.path.name
    if hit.kind in ("csv", "prometheus", "agent"):
        return path.parent / (_ENDINGS.sub("", path.name).strip(".") or "recording")
    if hit.kind == "live" and path.name == "recording":
        return path.parent
    if hit.kind == "rcaeval" and path.name.isdigit():
        return path.parent.parent / f"{path.parent.name}-{path.name}"
    return path
