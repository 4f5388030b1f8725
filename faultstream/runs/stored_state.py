"""Reads and writes the states that a watch stores in its recording, and replays a recording from one.

A stored state is a copy of the watch's checkpoint. It takes the place of the events before it.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import zstandard
from msgspec import Struct, structs

from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.events import Alert, Output, RunStarted, SourceEvent, Verdict
from faultstream.runs.recording import Recording
from faultstream.runs.wording import moment
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.runner import Bookmark, EmbeddedRunner, endings
from faultstream.streams.stages.intake import Cursor
from faultstream.streams.state import unpack
from faultstream.versioned import check_version

T = TypeVar("T")

CHECKPOINT_VERSION = 2
"""Version 1 was not compressed, had no version key, and pointed into a log of every output."""

log = logging.getLogger(__name__)


class DamagedState(InputError):
    """A checkpoint or a stored state cannot be read."""


class _Delivered(Struct):
    seen: set[str]


class _Versioned(Struct):
    version: int = 1
    run: str = ""


class Heading(Struct):
    """The part of a state that can be read without building its detectors."""

    reached: float
    bookmark: _Delivered


class _Scoring(Struct):
    bookmark: Bookmark
    open_alerts: list[Alert]


def compressed(packed: bytes) -> bytes:
    """Return a state as it is stored. Its checksum keeps a watch from resuming with damaged numbers."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed)


def read_state(path: Path, kind: type[T], run: str | None = None) -> T:
    """Read a checkpoint or a stored state as a record with some of its fields. `run` gives it another id."""
    try:
        packed = path.read_bytes()
        if packed.startswith(zstandard.FRAME_HEADER):
            stream = zstandard.ZstdDecompressor().decompressobj()
            packed = stream.decompress(packed)
            if not stream.eof:
                raise EOFError("it is cut short")
        stored = msgspec.msgpack.decode(packed, type=_Versioned)
        check_version(path, stored.version, CHECKPOINT_VERSION)
        if run and stored.run and run != stored.run:
            packed = msgspec.msgpack.encode(_renamed(msgspec.msgpack.decode(packed), stored.run, run))
        return unpack(packed, kind)
    except (OSError, EOFError, ValueError, msgspec.DecodeError, zstandard.ZstdError) as error:
        raise DamagedState(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from error


def _renamed(value: Any, old: str, new: str) -> Any:
    """Replace a run's id wherever plain data holds it: as a `run`, or at the start of an output's id.

    >>> _renamed({"run": "a", "name": "a", "seen": ["a/verdict"]}, "a", "b")
    {'run': 'b', 'name': 'a', 'seen': ['b/verdict']}
    """
    if isinstance(value, dict):
        return {k: new if (k, v) == ("run", old) else _renamed(v, old, new) for k, v in value.items()}
    if isinstance(value, list):
        return [_renamed(each, old, new) for each in value]
    return new + value.removeprefix(old) if isinstance(value, str) and value.startswith(f"{old}/") else value


def from_time(started: RunStarted, since: float) -> RunStarted:
    """Describe only the part of a run that follows a time, so that its measures count nothing earlier."""
    if since <= started.start:
        return started
    settings = structs.replace(started.settings, baseline_until=max(started.settings.baseline_until, since))
    return structs.replace(started, start=since, settings=settings)


@dataclass(frozen=True)
class Past:
    """What a watch had learned from the part of its recording that has aged out."""

    state: Path
    until: float
    started: RunStarted

    @classmethod
    def of(cls, recording: Recording) -> Self | None:
        if (state := recording.first_state) is None:
            return None
        return cls(state, read_state(state, Heading).reached, recording.started)

    @property
    def note(self) -> str:
        until = moment(self.until, "%Y-%m-%d %H:%M:%S")
        return f"the telemetry before {until} UTC has aged out of this recording"

    @property
    def starting_afresh(self) -> RunStarted:
        """The run as one that begins where the recording does, and learns a baseline there."""
        settings = structs.replace(self.started.settings, baseline_until=self.until + self.started.baseline_s)
        return structs.replace(self.started, start=self.until, settings=settings)

    def fits(self, afresh: RunStarted) -> bool:
        """Whether a replay has the watch's own settings, so that it can use the state. Warn if it has not."""
        if afresh.settings == self.starting_afresh.settings:
            return True
        log.warning(
            "%s: has other settings than its watch, so its detectors learn a new baseline from its first %s, "
            "and their alerts may differ",
            afresh.name,
            format_duration(afresh.baseline_s),
        )
        return False

    def going_on(self, afresh: RunStarted) -> RunStarted:
        """Return a replay's run as one that goes on from the state, with its baseline behind it."""
        return from_time(
            structs.replace(afresh, start=self.started.start, settings=self.started.settings), self.until
        )

    async def publish(
        self, started: RunStarted, events: Iterable[SourceEvent], sink: Callable[[Output], None]
    ) -> Verdict:
        """Score events from the state, in this process. The verdict is about those events alone."""
        stored = read_state(self.state, _Scoring, started.run)
        if (pipeline := stored.bookmark.pipeline) is None:
            raise DamagedState(f"{self.state}: holds no detectors")
        pipeline.faults.verdicts = dict.fromkeys(pipeline.faults.pending)
        pipeline.incidents = []
        for policy in pipeline.alerts.values():
            policy.impacts_total = sum(alert.severity == "impact" for alert in policy.open)
        for source in started.sources:  # A faults.csv adds a source.
            pipeline.cursors.setdefault(source.name, Cursor(source)).gaps.clear()
        for alert in stored.open_alerts:
            sink(alert)
        runner = EmbeddedRunner(Exporter(linger_s=0))
        verdict = await runner.resume(started, Bookmark({}, set(), pipeline), sink)
        try:
            await runner.publish_all(events)
        finally:
            await runner.publish_all(endings(started))
        return await verdict
