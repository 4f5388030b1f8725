"""Defines what a watch stores in order to resume, and finds the latest point from which it can."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from faultstream.events import Alert, FaultEvent, RunStarted
from faultstream.experiments.live_results import has_reached
from faultstream.runs import recording as recordings
from faultstream.runs.own_files import OUTPUT_LOG
from faultstream.runs.recording import Place, Recording
from faultstream.runs.retention import Retention
from faultstream.runs.stored_state import DamagedState, read_state
from faultstream.runs.wording import DATED, moment
from faultstream.runs.written import Written
from faultstream.streams.runner import Bookmark, Runner, new_run_id
from faultstream.writing import sync, writing

log = logging.getLogger(__name__)


class WatchCheckpoint(msgspec.Struct):
    """All that a watch needs to resume, taken at one instant."""

    recorded: Place
    """The position that the recording had reached."""
    passed: dict[str, float]
    """For each source, the event time up to which it had sent everything."""
    bookmark: Bookmark
    open_alerts: list[Alert] = []
    stopped: bool = False
    """Whether the watch wrote this checkpoint as it stopped, and so was not killed."""
    marked_faults: list[FaultEvent] = []
    """The start of each fault that `faultstream mark` began and has not ended."""
    version: int = 1
    run: str = ""
    reached: float = -math.inf
    """The time up to which every telemetry source had sent everything."""
    written: Written | None = None
    marks_bytes: int = 0
    retention: Retention | None = None
    logged_bytes: int = 0
    """In version 1, which has none of the fields since `version`: the length of the log of outputs."""


@dataclass(frozen=True)
class ResumePoint:
    """Where a watch goes on from. Without `saved`, that is the start of its recording."""

    started: RunStarted
    saved: WatchCheckpoint | None = None
    file: Path | None = None
    hands_over: bool = False
    """Whether the runner is given the saved state, since the bookmark means nothing to it."""


def state_path(out: Path) -> Path:
    return out / "checkpoint" / "state.msgpack"


def load(path: Path, run: str | None = None) -> WatchCheckpoint | None:
    """Read a checkpoint or a stored state, if it is there and sound. One of a newer format is refused."""
    try:
        return read_state(path, WatchCheckpoint, run) if path.exists() else None
    except DamagedState as error:
        log.warning("%s; it is passed over", error)
        return None


async def resume_point(out: Path, runner: Runner) -> ResumePoint | None:
    """Choose the checkpoint, or else the newest stored state, or else the start. None if nothing will do."""
    recording, path = Recording(out / "recording"), state_path(out)
    started, saved = recording.started, load(path)
    if await runner.has_given_up(started.run, saved.bookmark if saved else None):
        log.warning("%s: the workers have given its run up, so it goes on under a new id", out)
        started = _under_new_id(started)
    elif (
        saved
        and saved.run in ("", started.run)
        and runner.can_resume(saved.bookmark)
        and _is_recorded(saved, recording)
        and _is_flawless(saved, out)
    ):
        return ResumePoint(started, saved, path)

    is_whole = recording.first_state is None
    stored = [recordings.state_path(recording.folder, segment) for segment in reversed(recording.states())]
    files = [path, *stored] if saved else stored
    # If the start has aged out, a state with flaws is better than none.
    for will_do in (_is_flawless,) if is_whole else (_is_flawless, _has_its_results, lambda saved, out: True):
        for file, saved in _with_detectors(files, started.run):
            if _is_recorded(saved, recording) and will_do(saved, out):
                if file != path:
                    since = moment(saved.reached, DATED)
                    log.warning("%s: has no checkpoint that fits, so it is scored again from %s", out, since)
                if not _has_its_results(saved, out):
                    log.warning("%s: its result files have lost lines, which stay missing", out)
                return _going_on_from(file, saved, started, runner)
    if is_whole:
        log.warning("%s: has no checkpoint that fits, so its whole recording is scored again", out)
        return ResumePoint(started)
    log.warning("%s: has no state that fits and its start has aged out, so a new run starts", out)
    return None


def drop_later_than(point: ResumePoint, out: Path) -> None:
    """Delete the states that point past the place to which resuming will cut the result files back."""
    folder, segment = out / "recording", point.saved.recorded.segment if point.saved else 0
    later = (recordings.state_path(folder, each) for each in Recording(folder).states() if each > segment)
    for path in state_path(out), *later:
        if path != point.file and path.exists():
            with writing(path):
                path.unlink()
                sync(path.parent)


def _with_detectors(files: list[Path], run: str) -> Iterator[tuple[Path, WatchCheckpoint]]:
    """Yield the checkpoints that hold the detectors' state, which those of standing workers mostly lack."""
    for path in files:
        if (saved := load(path, run)) and saved.run and saved.bookmark.pipeline:
            yield path, saved


def _going_on_from(path: Path, saved: WatchCheckpoint, started: RunStarted, runner: Runner) -> ResumePoint:
    if runner.can_resume(Bookmark({}, set(), saved.bookmark.pipeline)):
        return ResumePoint(started, saved, path)
    started = _under_new_id(started)  # Workers that know the run would ignore its state.
    return ResumePoint(started, read_state(path, WatchCheckpoint, started.run), path, hands_over=True)


def _under_new_id(started: RunStarted) -> RunStarted:
    return msgspec.structs.replace(started, run=new_run_id(started.name))


def _is_recorded(saved: WatchCheckpoint, recording: Recording) -> bool:
    return max(saved.recorded.segment, 1) >= recording.first_segment and recording.reaches(saved.recorded)


def _is_flawless(saved: WatchCheckpoint, out: Path) -> bool:
    """A detector that has failed gets another chance from an earlier point."""
    pipeline = saved.bookmark.pipeline
    return not (pipeline and pipeline.failed_detectors) and _has_its_results(saved, out)


def _has_its_results(saved: WatchCheckpoint, out: Path) -> bool:
    if saved.written:
        return has_reached(out, saved.written, saved.marks_bytes)
    return (out / OUTPUT_LOG).exists() and (out / OUTPUT_LOG).stat().st_size >= saved.logged_bytes
