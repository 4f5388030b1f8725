"""Writes and reads a live run's recording: a manifest, and events in numbered zstd JSON-lines "segments".

Each event is flushed as it is written, so a recording that a crash cut off reads up to the cut.
"""

import contextlib
import fcntl
import itertools
import logging
import platform
from collections import deque
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import msgspec
import zstandard

from faultstream.codec import DecodeError, decode, encode
from faultstream.errors import InputError, reading
from faultstream.events import Input, Progress, RunStarted, SourceEvent
from faultstream.versioned import MALFORMED, check_version
from faultstream.writing import json_bytes, replace_file, sync, writing

RECORDING_VERSION = 1
SEGMENT_BYTES = 32 * 2**20

_MANIFEST = "manifest.json"
_SEGMENTS = "events-*.jsonl.zst"
_LIBRARIES = ("faultstream", "numpy", "scipy", "scikit-learn", "river", "torch")
_MAX_LINE_BYTES = 16 * 2**20
# Frames repeat their series names every step, so the compression window must cover a whole step's data.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(3, window_log=25, enable_ldm=True)

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """A position in a recording: a segment's number, and how many of its lines come before the position."""

    segment: int = 0
    lines: int = 0


class _Header(msgspec.Struct):
    format: Literal["faultstream-recording"]
    version: int


class _Manifest(_Header):
    run: RunStarted
    libraries: dict[str, str]


def is_recording(folder: Path) -> bool:
    try:
        msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=_Header)
    except (OSError, *MALFORMED):
        return False
    return True


def has_segments(folder: Path) -> bool:
    """Whether a folder has segment files, which identify a recording even if its manifest is unreadable."""
    return any(folder.glob(_SEGMENTS))


class Recorder:
    """Appends a run's events to its recording. A full disk ends the recording, not the run."""

    def __init__(
        self, folder: Path, started: RunStarted, segment_bytes: int = SEGMENT_BYTES, *, resume: bool = False
    ) -> None:
        """With `resume`, continue a recording in a new segment, since its last one may be truncated."""
        try:
            if not resume:
                _write_manifest(folder, started, dict(_library_versions()))
            self._lock = _lock(folder)
        except OSError as error:
            raise InputError(f"{folder}: cannot start a recording: {error.strerror}") from error
        self._folder = folder
        self._segment_bytes = segment_bytes
        self._segments = max(map(_number_of, folder.glob(_SEGMENTS)), default=0)
        self._writer: zstandard.ZstdCompressionWriter | None = None
        self.place: Place | None = Place(self._segments + 1)
        """Where the next event goes. None once a write has failed."""

    def write(self, event: SourceEvent) -> None:
        if self.place is None:
            return
        try:
            writer = self._writer = self._writer or self._open_segment()
            writer.write(encode(event) + b"\n")
            writer.flush()
            lines = self.place.lines if self.place.segment == self._segments else 0
            self.place = Place(self._segments, lines + 1)
            if writer.tell() >= self._segment_bytes:
                self._close_segment()
        except OSError as error:
            self.place = None
            log.error("%s: %s; the recording ends here and the run goes on", self._folder, error.strerror)

    def sync(self) -> None:
        """Wait until the disk holds every event so far. Another thread may call `write` meanwhile."""
        if self._writer:
            sync(_segment(self._folder, self._segments))
        sync(self._folder)

    def close(self) -> None:
        self._close_segment()
        self._lock.close()

    def _close_segment(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(OSError):  # Only the end mark is lost; every event is flushed.
                writer.close()  # type: ignore[no-untyped-call]
                sync(_segment(self._folder, self._segments))

    def _open_segment(self) -> zstandard.ZstdCompressionWriter:
        self._segments += 1
        file = _segment(self._folder, self._segments).open("xb")
        return zstandard.ZstdCompressor(compression_params=_COMPRESSION).stream_writer(file)


class Recording:
    """Reads a recording's folder: the run's start from the manifest, and its events from the segments."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / _MANIFEST
        with reading(path):
            data = path.read_bytes()
        try:
            check_version(path, msgspec.json.decode(data, type=_Header).version, RECORDING_VERSION)
            self.started = msgspec.json.decode(data, type=_Manifest).run
        except MALFORMED as error:
            raise InputError(f"{path}: is not a recording's manifest: {error}") from error

    def events(self) -> Iterator[Input]:
        """Yield the run's start, then its events as they were written."""
        yield self.started
        yield from self.events_after(Place())

    def events_after(self, place: Place) -> Iterator[SourceEvent]:
        """Yield the events after a position, without opening earlier segments."""
        for segment in sorted(self.folder.glob(_SEGMENTS)):
            if _number_of(segment) >= place.segment:
                skipped = place.lines if _number_of(segment) == place.segment else 0
                for number, line in itertools.islice(enumerate(_whole_lines(segment), 1), skipped, None):
                    event = _event(segment, number, line)
                    same = event.run == self.started.run
                    yield event if same else msgspec.structs.replace(event, run=self.started.run)

    def rename(self, run: str) -> None:
        """Give the run another id, under which its earlier events are read too."""
        self.started = msgspec.structs.replace(self.started, run=run)
        with writing(path := self.folder / _MANIFEST):
            manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
            _write_manifest(self.folder, self.started, manifest.libraries)

    def reaches(self, place: Place) -> bool:
        """Whether the recording holds every event before a position. A power cut may have lost some."""
        segment = _segment(self.folder, place.segment)
        return place.lines <= (sum(1 for _ in _whole_lines(segment)) if segment.exists() else 0)

    def has_ended(self) -> bool:
        """Whether a final event marks a source as done. A stopped or killed watch records no such event."""
        for segment in sorted(self.folder.glob(_SEGMENTS))[-1:]:
            last = deque(enumerate(_whole_lines(segment), 1), maxlen=len(self.started.sources))
            events = [_event(segment, number, line) for number, line in last]
            return any(isinstance(event, Progress) and event.done for event in events)
        return False


def _event(segment: Path, number: int, line: bytes) -> SourceEvent:
    try:
        event = decode(line)
    except DecodeError as error:
        raise InputError(f"{segment}: line {number}: {error}") from error
    if not isinstance(event, SourceEvent):
        raise InputError(f"{segment}: line {number}: is not an input event")
    return event


def _write_manifest(folder: Path, started: RunStarted, libraries: dict[str, str]) -> None:
    manifest = _Manifest("faultstream-recording", RECORDING_VERSION, started, libraries)
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / _MANIFEST, json_bytes(manifest), durable=True)


def _lock(folder: Path) -> BinaryIO:
    """Lock the manifest. The folder is locked elsewhere, but NFS shares only file locks between machines."""
    file = (folder / _MANIFEST).open("r+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"{folder}: another process is writing it; stop that one first") from None
    except OSError as error:
        log.info("%s: cannot be locked: %s", folder, error.strerror)
    return file


def _segment(folder: Path, number: int) -> Path:
    return folder / _SEGMENTS.replace("*", f"{number:06d}")


def _number_of(segment: Path) -> int:
    return int("".join(filter(str.isdecimal, segment.name)) or 0)


def _whole_lines(segment: Path) -> Iterator[bytes]:
    rest = b""
    try:
        with reading(segment), segment.open("rb") as file:
            for chunk in zstandard.ZstdDecompressor().read_to_iter(file):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines
                if len(rest) > _MAX_LINE_BYTES:
                    raise InputError(f"{segment}: has a line of more than {_MAX_LINE_BYTES:,} bytes")
    except zstandard.ZstdError as error:
        log.warning("%s: is damaged, and is read only up to the damage: %s", segment, error)


def _library_versions() -> Iterator[tuple[str, str]]:
    yield "python", platform.python_version()
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
