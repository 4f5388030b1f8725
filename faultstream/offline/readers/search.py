"""Finds the recordings at or under the paths that a user gave, by asking each registered reader in turn."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from faultstream.claim import is_earlier
from faultstream.errors import InputError
from faultstream.offline.readers.base import CollectionReader, Reader, RecordingRef
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.side_files import SIDE_FILES
from faultstream.registry import Registry

READERS: Registry[Reader] = Registry(
    "reader",
    Reader,
    "faultstream.offline.readers",
    {  # The first reader that accepts a file reads it, so the most specific formats come first.
        "live": "faultstream.offline.readers.live:LiveRunReader",
        "rcaeval": "faultstream.offline.readers.rcaeval:RcaEvalReader",
        "k6": "faultstream.offline.readers.load.k6:K6Reader",
        "jmeter": "faultstream.offline.readers.load.jmeter:JMeterReader",
        "locust": "faultstream.offline.readers.load.locust:LocustReader",
        "folder": "faultstream.offline.readers.folder:FolderReader",
        "nab": "faultstream.offline.readers.labelled.nab:NabReader",
        "timeeval": "faultstream.offline.readers.labelled.timeeval:TimeEvalReader",
        "tsb-ad": "faultstream.offline.readers.labelled.tsb_ad:TsbAdReader",
        "arrow": "faultstream.offline.readers.tables.reader:ArrowReader",
        "agent": "faultstream.offline.readers.agent_log:AgentLogReader",
        "cloudwatch": "faultstream.offline.readers.cloudwatch.reader:CloudWatchReader",
        "promtool": "faultstream.offline.readers.promtool:PromtoolReader",
        "prometheus": "faultstream.offline.readers.prometheus:PrometheusReader",
        "csv": "faultstream.offline.readers.tables.reader:CsvReader",
    },
)
MAX_FOLDER_DEPTH = 64

_MAX_NAME_BYTES = 200
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\ud800-\udfff]')
# A recording cannot be named like a replay's own report files, or like a Windows device.
_RESERVED = re.compile(r"summary\.json|report\.html|con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)

log = logging.getLogger(__name__)


def registered_readers() -> list[Reader]:
    """Return the plug-in readers, then the built-in ones. The last reader accepts any file the user names."""
    readers = []
    for name in sorted(READERS.names(), key=lambda name: name in READERS.built_in):
        try:
            readers.append(READERS.load(name)())
        except InputError as error:  # A broken plug-in must not stop the reading of other formats.
            log.warning("%s", error)
    return readers


def find_recordings(paths: Sequence[Path], readers: Sequence[Reader] | None = None) -> list[RecordingRef]:
    """Return each recording once, in the order of the paths and then of names, with collections last.

    The readers are asked in order. By default they are the registered ones.
    """
    readers = registered_readers() if readers is None else readers
    collections = [reader for reader in readers if isinstance(reader, CollectionReader)]
    collection_paths: dict[CollectionReader, list[Path]] = {}
    by_file: dict[Path, RecordingRef] = {}
    for path in dict.fromkeys(paths):
        if collection := next((each for each in collections if each.holds(path)), None):
            collection_paths.setdefault(collection, []).append(path)
            beside = _walk(path, path, readers, set()) if path.is_dir() else ()
            found = [each for each in beside if not collection.owns(each.path)]
        else:
            found = _search(path, readers)
        for each in found:
            by_file.setdefault((each.table or each.path).resolve(), each)
    recordings = list(by_file.values())
    for collection, its_paths in collection_paths.items():
        recordings += collection.find_all(its_paths, required=not recordings)
    names = unique_names([each.reader.named_after(_absolute(each.path)) for each in recordings])
    return [replace(each, name=name) for each, name in zip(recordings, names, strict=True)]


def _search(path: Path, readers: Sequence[Reader]) -> list[RecordingRef]:
    try:
        path.stat()
    except OSError as error:
        cause = "does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}") from error
    if path.is_dir():
        if found := list(_walk(path, path, readers, set())):
            return found
    elif not path.is_file():
        raise InputError(f"{path}: is a pipe or a device; save its contents to a file")
    elif named := next(filter(None, (reader.find_named(path) for reader in readers)), None):
        return [named if named.path != path else _lone(named, readers)]
    wanted = ", ".join(reader.needs or reader.description for reader in readers)
    raise InputError(f"{path}: holds no recording; it needs one of these: {wanted}")


def _walk(path: Path, top: Path, readers: Sequence[Reader], seen: set[Path]) -> Iterator[RecordingRef]:
    if path.resolve() in seen or is_earlier(path, top):
        return
    seen.add(path.resolve())
    if len(path.relative_to(top).parts) > MAX_FOLDER_DEPTH:
        raise InputError(f"{path}: is over the limit of {MAX_FOLDER_DEPTH} folders deep; name it directly")
    folder = FolderListing(path)
    whole = next(filter(None, (reader.find_in_folder(folder) for reader in readers)), None)
    if whole:
        yield whole
    owned = whole.owns if whole else "nothing"
    if owned == "nothing":
        files = list(_files_in(folder, top, readers))
        is_described = len(files) == 1 and not whole and folder.find(*SIDE_FILES) is not None
        yield from (replace(each, is_described=is_described) for each in files)
    # Symbolic links come last, so that a folder keeps its real name. A link to an ancestor would loop.
    for child in sorted(folder.folders, key=Path.is_symlink) if owned != "tree" else ():
        if not path.resolve().is_relative_to(child.resolve()):
            yield from _walk(child, top, readers, seen)


def _files_in(folder: FolderListing, top: Path, readers: Sequence[Reader]) -> Iterator[RecordingRef]:
    for file in folder.files:
        if any(reader.passes_over(file, top) for reader in readers):
            continue
        if reader := next((reader for reader in readers if reader.recognizes(file)), None):
            yield RecordingRef(reader, file)


def _lone(named: RecordingRef, readers: Sequence[Reader]) -> RecordingRef:
    """Give a file that the user named the side files beside it, unless they may be another recording's."""
    folder = FolderListing(named.path.parent)
    if not folder.find(*SIDE_FILES):
        return named
    files = _files_in(folder, folder.path, readers)
    if plain_name(named.path) in SIDE_FILES:
        # The shell pattern `run/*` also lists the side files, so a side file is taken to mean its recording.
        if len(found := list(files)) != 1:
            raise InputError(f"{named.path}: describes a recording, but no metrics.csv lies beside it")
        return replace(found[0], is_described=True)
    is_whole = any(reader.find_in_folder(folder) for reader in readers)
    return replace(
        named, is_described=not is_whole and all(each.path.name == named.path.name for each in files)
    )


def _absolute(path: Path) -> Path:
    """Resolve a path, but keep its own name if it is a symbolic link."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Make a safe folder name from each path: its last part, and enough parents to tell it from the others.

    >>> unique_names([Path("/x/mon/run"), Path("/x/tue/Run"), Path("/x/tue/3"), Path("/x/tue/3")])
    ['mon-run', 'tue-Run', '3', '3-2']
    """
    names = []
    paths_by_name: dict[str, set[Path]] = {}
    for path in paths:
        paths_by_name.setdefault(_name(path, 1).casefold(), set()).add(path)
    depths = {key: _distinguishing_depth(group) for key, group in paths_by_name.items()}
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for path in paths:
        name = base = _name(path, depths[_name(path, 1).casefold()])
        while name.casefold() in taken:
            repeats[base] += 1
            name = f"{base}-{repeats[base] + 1}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _distinguishing_depth(paths: set[Path]) -> int:
    depths = range(1, max(len(path.parts) for path in paths) + 1)
    return max(depths, key=lambda depth: len({_name(path, depth).casefold() for path in paths}))


def _name(path: Path, depth: int) -> str:
    name = _UNSAFE.sub("_", "-".join(path.parts[1:][-depth:]))
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "recording"
    return f"{name}_" if _RESERVED.fullmatch(name) else name
