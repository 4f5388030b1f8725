"""Runs `faultstream watch`: a live run that scores telemetry and injects nothing, until it is stopped."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from faultstream.claim import Claim
from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.events import Rebaseline, RunStarted, Settings
from faultstream.experiments import checkpoint, mark_socket
from faultstream.experiments.checkpoint import ResumePoint
from faultstream.experiments.live import CONTROL, EndedEarly, LiveRun
from faultstream.experiments.marks import Known, Marker
from faultstream.experiments.schedule import earlier_runs
from faultstream.experiments.session import Session
from faultstream.producers.base import Producer, Sample
from faultstream.producers.load.series import SERIES as LOAD_SERIES
from faultstream.runs.out_folder import LIVE_RUNS, claimed
from faultstream.runs.own_files import INCIDENTS, LIVE_RUN
from faultstream.runs.playback import Overrides
from faultstream.runs.recording import Recording, is_recording
from faultstream.runs.results import RunResult
from faultstream.runs.retention import DEFAULT_RETAIN_S
from faultstream.runs.upload import Destination, uploading_live
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import unused_notes
from faultstream.streams.runner import Runner, new_run_id
from faultstream.tasks import all_of, first_of

_BASELINE_WINDOWS = 60
_RECHECK_TIMEOUT_S = 10
_LEAST_REPORT_INTERVAL_S = 10
_REPORTS_SHARE = 0.03
"""The most of a watch's time that goes into refreshing its reports."""

log = logging.getLogger(__name__)


class WatchResult(NamedTuple):
    """Where a watch wrote, what it found, and whether every detector scored it to its end."""

    folder: Path
    result: RunResult
    complete: bool


@dataclass(frozen=True, kw_only=True)
class Watch:
    """The settings of a watch, and `run`, which starts or resumes it in a folder."""

    name: str
    producers: Sequence[Producer]
    step_s: float
    grace_s: float = 60.0
    since_s: float = 0.0
    """How far in the past to start, for producers that can read past data."""
    duration_s: float | None = None
    checkpoint_interval_s: float = 60.0
    retain_s: float | None = None
    """How long telemetry and scores stay. None keeps a resumed run's own, and is otherwise a week."""
    overrides: Overrides

    @property
    def baseline_s(self) -> float:
        hop_s = self.overrides.hop_s or self.overrides.window_s or self.step_s
        return self.overrides.baseline_s or max(_BASELINE_WINDOWS * hop_s, self.since_s)

    async def run(
        self,
        session: Session,
        out: Path | None,
        *,
        resume: bool = False,
        destination: Destination | None = None,
        rebaseline: asyncio.Event | None = None,
    ) -> WatchResult:
        """Watch until the time is up or the session is interrupted. `rebaseline` asks for a new baseline."""
        with claimed(out, self.name, *LIVE_RUNS) as claim, mark_socket.listening(claim.path) as listener:
            async with session.open():
                started, point = await self._prepare(claim, session.runner, resume=resume)
                known = Known(started)
                async with (
                    uploading_live(destination, claim.path, started) as upload,
                    session.live(started, claim.path, self.grace_s, [known], resume=point) as live,
                ):
                    live.retention.retain_s = self._retain_s(point)
                    if upload:
                        live.upkeep.may_delete = upload.has_sent
                    with session.interrupted_by(stop := asyncio.Event()):
                        marker = Marker(live, known, listener)
                        scored = await self._follow(live, marker, stop, rebaseline or asyncio.Event())
        return WatchResult(claim.path, live.result, scored and live.result.fully_scored)

    async def _prepare(
        self, claim: Claim, runner: Runner, *, resume: bool
    ) -> tuple[RunStarted, ResumePoint | None]:
        """Check the sources and move old results away. Return the run, and where it resumes if it does."""
        claim.require(LIVE_RUN)
        claim.require_folder(claim.path / INCIDENTS)
        if resume and self._is_unfinished_in(claim.path):
            await first_of(all_of(map(_check_or_warn, self.producers)), asyncio.sleep(_RECHECK_TIMEOUT_S))
            if point := await checkpoint.resume_point(claim.path, runner):
                return point.started, point
        await self._check_sources()
        claim.set_aside(earlier_runs(claim))
        return self._starting_at(round(time.time() - self.since_s, 3)), None

    def _retain_s(self, point: ResumePoint | None) -> float:
        """A run that was told to keep more than the default does not lose it because a flag was left out."""
        kept = point and point.saved and point.saved.retention
        return self.retain_s or (kept.retain_s if kept else DEFAULT_RETAIN_S)

    async def _check_sources(self) -> None:
        """Raise `InputError` if a source cannot be read, and warn of roles that match none of the series."""
        found = Sample.of(filter(None, await all_of(producer.check() for producer in self.producers)))
        glossary = Glossary(self.overrides.roles, service_label=self.overrides.service_label)
        for note in unused_notes(glossary, [*found.values, *found.optional, *LOAD_SERIES]):
            log.warning("%s yet", note)

    def _is_unfinished_in(self, out: Path) -> bool:
        if not is_recording(out / "recording"):
            return False
        recording = Recording(out / "recording")
        if recording.has_ended():
            log.warning("%s: its run has ended, so a new one starts", out)
            return False
        started, asked = recording.started, self._starting_at(recording.started.start)
        if (set(started.sources), started.step_s) != (set(asked.sources), asked.step_s):
            names = ", ".join(source.name for source in started.sources if source != CONTROL)
            held = f"{out}: its run has the sources {names} and a step of {format_duration(started.step_s)}"
            saved = checkpoint.load(checkpoint.state_path(out))
            if not (saved and saved.stopped):
                raise InputError(f"{held}; give the same, or leave out --resume")
            # The watch was stopped and redeployed with other sources. Refusing would leave none running.
            log.warning("%s, so a new one starts", held)
            return False
        if started.settings != asked.settings:
            log.warning(
                "%s: its run keeps the scoring settings that it began with; another --out starts a new one",
                out,
            )
        return True

    def _starting_at(self, start: float) -> RunStarted:
        # Each step gets a window, so that a step without data shows as an empty window.
        window_s = self.overrides.hop_s or self.step_s
        settings = Settings(baseline_until=start + self.baseline_s, window_s=window_s)
        return RunStarted(
            run=new_run_id(self.name),
            name=self.name,
            start=start,
            step_s=self.step_s,
            sources=(CONTROL, *(producer.source for producer in self.producers)),
            settings=self.overrides.applied_to(settings, start),
        )

    async def _follow(
        self, live: LiveRun, marker: Marker, stop: asyncio.Event, rebaseline: asyncio.Event
    ) -> bool:
        """Feed the run until its time is up. Return False if the pipeline ended before that.

        If `stop` or an error comes first, the run can be resumed.
        """
        live.open_ended = True
        try:
            async with live.fed_by(self.producers):
                jobs = [stop.wait(), self._keep_checkpoints(live), self._rebaseline_on(rebaseline, live)]
                jobs.append(marker.run())
                if self.duration_s is not None:
                    jobs.append(self._end_at(live.started.start + self.since_s + self.duration_s, live))
                await first_of(*jobs)
        except EndedEarly as error:
            log.error("%s", error)
            return False
        return True

    async def _end_at(self, moment: float, live: LiveRun) -> None:
        await live.reach(moment)
        live.open_ended = False

    async def _keep_checkpoints(self, live: LiveRun) -> None:
        reports_due = time.monotonic() + _LEAST_REPORT_INTERVAL_S
        while True:
            await live.save_checkpoint()
            if (began := time.monotonic()) >= reports_due:
                await live.refresh_reports()
                reports_due = began + max(
                    _LEAST_REPORT_INTERVAL_S, (time.monotonic() - began) / _REPORTS_SHARE
                )
            await asyncio.sleep(self.checkpoint_interval_s)

    async def _rebaseline_on(self, asked: asyncio.Event, live: LiveRun) -> None:
        while await asked.wait():
            asked.clear()
            run, now = live.started.run, live.now()
            live.publish(Rebaseline(run=run, source=CONTROL.name, time=now, until=now + self.baseline_s))


async def _check_or_warn(producer: Producer) -> None:
    """Check a source on resuming. Only warn, since the outage being watched may have taken it down."""
    try:
        await producer.check()
    except InputError as error:
        log.warning("%s; the run goes on", error)
