"""Writes and reads a live run's recording: a manifest, and events in numbered zstd JSON-lines "segments".

Each event is flushed as it is written, so a recording that a crash cut off reads up to the cut. Each segment
can be decoded alone. A watch also stores its state at the start of some segments. Once its first segments
have aged out, its recording begins at such a state.
"""

import contextlib
import fcntl
import itertools
import logging
import platform
import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import BinaryIO, Final, Literal, NamedTuple

import msgspec
import zstandard
from msgspec import structs

from faultstream.codec import DecodeError, Decoder, Encoder
from faultstream.errors import InputError, printable, reading
from faultstream.events import Input, Progress, RunStarted, SourceEvent
from faultstream.versioned import MALFORMED, check_version
from faultstream.writing import json_bytes, make_folder, replace_file, sync

RECORDING_VERSION = 2
"""Version 2 has packed frames and stored states, and may lack its first segments."""
SEGMENT_BYTES = 32 * 2**20

MANIFEST = "manifest.json"
SEGMENTS = "events-*.jsonl.zst"
STATES = "state-*.msgpack.zst"

_FORMAT: Final = "faultstream-recording"
_LIBRARIES = ("faultstream", "numpy", "scipy", "scikit-learn", "river", "torch")
_MAX_LINE_BYTES = 16 * 2**20
# Many values repeat those of the step before, so the compression window must cover a whole step's data.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    3, window_log=25, enable_ldm=True, write_checksum=True
)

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
    inherited: int = 0
    """How many of the first segments a version 1 release wrote. They never age out."""


def is_recording(folder: Path) -> bool:
    try:
        msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Header)
    except (OSError, *MALFORMED):
        return False
    return True


def has_segments(folder: Path) -> bool:
    """Whether a folder has segment files, which identify a recording even if its manifest is unreadable."""
    return any(folder.glob(SEGMENTS))


class Recorder:
    """Appends a run's events to its recording. A full disk ends the recording, not the run."""

    def __init__(
        self, folder: Path, started: RunStarted, segment_bytes: int = SEGMENT_BYTES, *, resume: bool = False
    ) -> None:
        """With `resume`, continue a recording in a new segment, since its last one may be truncated."""
        self._folder = folder
        self._segment_bytes = segment_bytes
        self.segments = _last_segment(folder)
        """The number of the newest segment."""
        self._writer: zstandard.ZstdCompressionWriter | None = None
        self._encoder = Encoder()
        self.place: Place | None = Place(self.segments + 1)
        """Where the next event goes. None once a write has failed."""
        try:
            if resume:
                Recording(folder).upgrade(started.run)
                self.sync()  # A process that was killed has not synced its last events.
            else:
                libraries = dict(_library_versions())
                _write_manifest(folder, _Manifest(_FORMAT, RECORDING_VERSION, started, libraries))
            self._lock = _lock(folder)
        except OSError as error:
            raise InputError(f"{folder}: cannot start a recording: {error.strerror}") from error

    def write(self, event: SourceEvent) -> None:
        if self.place is None:
            return
        try:
            writer = self._writer = self._writer or self._open_segment()
            writer.write(self._encoder.encode(event) + b"\n")
            writer.flush()
            self.place = Place(self.segments, self.place.lines + 1)
            if writer.tell() >= self._segment_bytes:
                self.end_segment()
        except OSError as error:
            self._fail(error)

    def end_segment(self) -> None:
        """Let the next event begin a segment. This one is synced, so that a power cut leaves no hole."""
        writer, self._writer = self._writer, None
        if writer is None:
            return
        with contextlib.suppress(OSError):  # Only the end mark is lost; every event is flushed.
            writer.close()  # type: ignore[no-untyped-call]
        try:
            self.sync()
            self.place = self.place and Place(self.segments + 1)
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        self.end_segment()
        self._lock.close()

    def sync(self) -> None:
        """Wait until the disk holds every event so far. Another thread may call `write` meanwhile."""
        if (segment := segment_path(self._folder, self.segments)).exists():
            sync(segment)
            sync(self._folder)

    def _open_segment(self) -> zstandard.ZstdCompressionWriter:
        file = segment_path(self._folder, self.segments + 1).open("xb")
        self.segments += 1
        self._encoder = Encoder()
        return zstandard.ZstdCompressor(compression_params=_COMPRESSION).stream_writer(file)

    def _fail(self, error: OSError) -> None:
        if self.place is not None:
            log.error("%s: %s; the recording ends here and the run goes on", self._folder, error.strerror)
        self.place = None


class Recording:
    """Reads a recording's folder: the run's start from the manifest, and its events from the segments."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / MANIFEST
        with reading(path):
            data = path.read_bytes()
        try:
            check_version(path, msgspec.json.decode(data, type=_Header).version, RECORDING_VERSION)
            self._manifest = msgspec.json.decode(data, type=_Manifest)
        except MALFORMED as error:
            raise InputError(f"{path}: is not a recording's manifest: {printable(str(error))}") from error
        self.started = self._manifest.run
        self.inherited = self._manifest.inherited

    @cached_property
    def first_segment(self) -> int:
        """The segment at which the recording begins: 1, or else the oldest state that no hole follows."""
        present, last = set(_numbers(self.folder, SEGMENTS)), _last_segment(self.folder)
        missing = next((n for n in range(last, self.inherited, -1) if n not in present), None)
        if missing is None or self._manifest.version == 1:
            return 1
        if first := next((state for state in self.states() if state > missing), None):
            return first
        raise InputError(f"{segment_path(self.folder, missing)}: is missing, and no stored state follows it")

    @property
    def first_state(self) -> Path | None:
        """The state at which the recording begins, unless it still begins where its run did."""
        return state_path(self.folder, self.first_segment) if self.first_segment > 1 else None

    def states(self) -> list[int]:
        """Return the segments at whose start a state is stored."""
        return _numbers(self.folder, STATES)

    def events(self) -> Iterator[Input]:
        """Yield the run's start, then the events that have not aged out, as they were written."""
        yield self.started
        yield from self.events_after(Place())

    def events_after(self, place: Place) -> Iterator[SourceEvent]:
        """Yield the events after a position, without opening earlier segments."""
        first = max(place.segment, self.first_segment)
        # The numbers are counted out, so that a segment which a running watch deletes meanwhile is an error.
        for number in range(first, _last_segment(self.folder) + 1):
            is_optional = self._manifest.version == 1 or number <= self.inherited
            if not is_optional or segment_path(self.folder, number).exists():
                skipped = place.lines if number == place.segment else 0
                yield from itertools.islice(self.events_in(number), skipped, None)

    def events_in(self, segment: int) -> Iterator[SourceEvent]:
        path, decoder = segment_path(self.folder, segment), Decoder()
        for number, line in enumerate(_whole_lines(path), 1):
            try:
                event = decoder.decode(line)
            except DecodeError as error:
                raise InputError(f"{path}: line {number}: {error}") from error
            if not isinstance(event, SourceEvent):
                raise InputError(f"{path}: line {number}: is not an input event")
            yield event if event.run == self.started.run else structs.replace(event, run=self.started.run)

    def upgrade(self, run: str) -> None:
        """Prepare for more segments, under a run id that may be new. Earlier events are read under it too."""
        manifest = structs.replace(self._manifest, run=structs.replace(self.started, run=run))
        if manifest.version == 1:
            manifest.version = RECORDING_VERSION
            manifest.inherited = _last_segment(self.folder)
        if manifest != self._manifest:
            # Replacing the manifest would defeat a lock that another process holds on it.
            with _lock(self.folder):
                _write_manifest(self.folder, manifest)

    def reaches(self, place: Place) -> bool:
        """Whether the recording holds every event before a position. A power cut may have lost some."""
        segment = segment_path(self.folder, place.segment)
        if not place.lines:
            return place.segment <= _last_segment(self.folder) + 1
        return segment.exists() and place.lines <= sum(1 for _ in _whole_lines(segment))

    def has_ended(self) -> bool:
        """Whether a final event marks a source as done. A stopped or killed watch records no such event."""
        for segment in _numbers(self.folder, SEGMENTS)[-1:]:
            last = deque(self.events_in(segment), maxlen=len(self.started.sources))
            return any(isinstance(event, Progress) and event.done for event in last)
        return False


def segment_path(folder: Path, number: int) -> Path:
    return folder / SEGMENTS.replace("*", f"{number:06d}")


def state_path(folder: Path, segment: int) -> Path:
    """Return where the state at the start of a segment is stored."""
    return folder / STATES.replace("*", f"{segment:06d}")


def _last_segment(folder: Path) -> int:
    """Return the newest segment's number. If all have aged out, only the state that follows it tells."""
    before_states = (state - 1 for state in _numbers(folder, STATES))
    return max([*_numbers(folder, SEGMENTS), *before_states], default=0)


def _numbers(folder: Path, pattern: str) -> list[int]:
    """Return, in order, the numbers of the files that are named exactly as this module names them."""
    name = re.compile(re.escape(pattern).replace(r"\*", r"(\d{6,7})"))
    names = (file.name for file in folder.glob(pattern))
    return sorted(int(found[1]) for found in map(name.fullmatch, names) if found)


def _write_manifest(folder: Path, manifest: _Manifest) -> None:
    make_folder(folder)
    replace_file(folder / MANIFEST, json_bytes(manifest), durable=True)


def _lock(folder: Path) -> BinaryIO:
    """Lock the manifest. The folder is locked elsewhere, but NFS shares only file locks between machines."""
    file = (folder / MANIFEST).open("r+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"{folder}: another process is writing it; stop that one first") from None
    except OSError as error:
        log.info("%s: cannot be locked: %s", folder, error.strerror)
    return file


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
        if "checksum" in str(error):  # The damage lies somewhere among the lines that were read.
            raise InputError(f"{segment}: is damaged: its content does not match its checksum") from error
        log.warning("%s: is damaged, and is read only up to the damage: %s", segment, error)


def _library_versions() -> Iterator[tuple[str, str]]:
    yield "python", platform.python_version()
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
