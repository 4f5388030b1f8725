"""A watch's state on disk, so that resuming it takes no longer after a week than after a minute."""

import logging
from pathlib import Path

import msgspec

from faultstream.events import Alert
from faultstream.runs.recording import Place
from faultstream.streams.runner import Bookmark
from faultstream.streams.state import unpack
from faultstream.writing import replace_file

log = logging.getLogger(__name__)


class WatchCheckpoint(msgspec.Struct):
    """All that a watch needs to resume, taken at one instant."""

    recorded: Place
    """How far the recording had got."""
    passed: dict[str, float]
    """Each source's watermark."""
    logged_bytes: int
    """The length of the log of outputs."""
    open_alerts: list[Alert]
    bookmark: Bookmark
    stopped: bool = False
    """Whether the watch wrote this checkpoint as it stopped, and so was not killed."""


def state_path(out: Path) -> Path:
    return out / "checkpoint" / "state.msgpack"


def save(path: Path, packed: bytes) -> None:
    """Replace the file in one step. A failure costs only time, since the recording holds everything."""
    try:
        replace_file(path, packed, durable=True)
    except OSError as error:
        log.warning("%s: cannot be written: %s", path, error.strerror)


def load(path: Path) -> WatchCheckpoint | None:
    try:
        return unpack(path.read_bytes(), WatchCheckpoint)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        log.warning("%s: is passed over: %s", path, error)
        return None
