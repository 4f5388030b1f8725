"""Passes the events of an experiment or a watch to the recording and the scoring pipeline as they come."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import (
    ALERT_RULES,
    Alert,
    FaultEvent,
    Frame,
    Gap,
    Input,
    Output,
    Progress,
    RuleReading,
    RunStarted,
    Source,
    SourceEvent,
    Verdict,
)
from faultstream.experiments import checkpoint
from faultstream.experiments.checkpoint import ResumePoint, WatchCheckpoint
from faultstream.experiments.live_results import LiveResults, MarkEvent
from faultstream.experiments.upkeep import Upkeep
from faultstream.producers.base import Producer, TickGrid
from faultstream.runs.recording import Place, Recorder, Recording
from faultstream.runs.results import RunResult
from faultstream.runs.retention import Cut, Retention
from faultstream.runs.stored_state import CHECKPOINT_VERSION
from faultstream.streams.runner import HANDOVER_PATIENCE_S, Bookmark, Runner
from faultstream.streams.state import pack
from faultstream.writing import writing

CONTROL = Source("control", "runs")
"""The source of the events that the run itself decides: phases, stops, new baselines and marks."""

_WORKER_PATIENCE_S = 120
_FARTHEST_AHEAD_S = 86_400
"""A later watermark is a mistake, such as milliseconds for seconds, and would make all that follows late."""

Observer = Callable[[Input | Output], None]
"""An observer is called with every event of a run, in order. It must not block."""

log = logging.getLogger(__name__)


class EndedEarly(InputError):
    """The pipeline gave a run's verdict while the run's sources were still sending."""


@dataclass
class _SourceState:
    """How far one source has got, and whether it has gone silent."""

    passed: float
    """Its watermark: the event time up to which it has sent everything."""
    grid: TickGrid
    """The times at which the source's producer is asked for readings."""
    producer: Producer | None = None
    heard_at: float = field(default_factory=time.monotonic)
    backpressured: bool = False
    """Whether its producer is waiting for the broker, in which case silence is no outage."""

    @property
    def extra_delay_s(self) -> float:
        return self.producer.extra_delay_s if self.producer else 0.0


class LiveRun:
    """Sends each input event to the recording, the runner and the observers, and each output to the files.

    The caller must hold the claim on the folder `out`. Call `begin` or `resume` first, and `finish` last.
    """

    def __init__(
        self, started: RunStarted, out: Path, runner: Runner, grace_s: float, observers: Sequence[Observer]
    ) -> None:
        self.started = started
        self.grid = TickGrid(started.start, started.step_s, grace_s)
        self._runner = runner
        self._grace_s = grace_s
        self._observers = observers
        before_start = next(self.grid.ticks()) - started.step_s
        self._sources = {source.name: _SourceState(before_start, self.grid) for source in started.sources}
        self._telemetry = [
            s.name for s in started.sources if s.topic in ("metrics", "load") or s == ALERT_RULES
        ]
        self._advanced = asyncio.Event()
        self._output_at = time.monotonic()
        self._out = out
        self._folder = out / "recording"
        self._open_alerts: dict[tuple[str, float], Alert] = {}
        self.marked_faults: dict[str, FaultEvent] = {}
        """The start of each fault that was marked and has not ended, by its id."""
        self._takes_outputs = True
        self.open_ended = False
        """While this is True, `finish` writes the results so far and leaves the run resumable."""
        self._recorder: Recorder
        self._results: LiveResults
        self.upkeep: Upkeep
        self._verdict: asyncio.Future[Verdict]
        self.result: RunResult
        """The run's result, which `finish` sets."""

    def begin(self) -> None:
        self._open(Recorder(self._folder, self.started), None)
        self._verdict = self._runner.start(self.started, self._take_output)

    async def resume(self, point: ResumePoint) -> None:
        """Go on from a point, and replay the events that followed it."""
        saved = point.saved
        checkpoint.drop_later_than(point, self._out)
        self._open(Recorder(self._folder, self.started, resume=True), saved)
        if saved:
            if saved.logged_bytes:
                await self._results.add_logged(saved.logged_bytes)
            for name, passed in saved.passed.items():
                self._sources[name].passed = passed
            for alert in saved.open_alerts:
                self._observe_output(alert)
            for fault in saved.marked_faults:
                self._observe_input(fault)
            past = self._replay_recording(saved.recorded)
            if point.hands_over:
                self._verdict = await self._runner.start_from(saved.bookmark, past, self._take_output)
            else:
                self._verdict = await self._runner.resume(self.started, saved.bookmark, self._take_output)
                await self._runner.publish_all(past)
        else:
            past = self._replay_recording(Place())
            self._verdict = await self._runner.start_again(self.started, past, self._take_output)
        if Recording(self._folder).inherited and not (saved and saved.retention):
            self.retention.inherited_until = max(self._sources[name].passed for name in self._telemetry)
        for name, state in self._sources.items():
            state.heard_at = time.monotonic()
            if name in self._telemetry:  # Fault sources keep the run's start, to see older faults.
                state.grid = replace(self.grid, start=state.passed + self.grid.step_s / 2)

    async def save_checkpoint(self, *, stopped: bool = False) -> None:
        """Serialise the current state, and store it once the runner has received all earlier inputs.

        Once a segment is long enough, the state is also stored before the next, and old segments age out.
        """
        await self.upkeep.wait()
        bookmark = await self._runner.bookmark(self.started.run)
        if bookmark is None or self._results.failure:
            return
        if is_cut := not stopped and self.retention.is_cut_due(self.reached):
            self._recorder.end_segment()
        if (place := self._recorder.place) is None:
            return
        if is_cut:
            self.retention.cuts.append(Cut(place.segment, self.reached))
        state = WatchCheckpoint(
            version=CHECKPOINT_VERSION,
            run=self.started.run,
            recorded=place,
            reached=self.reached,
            passed={name: state.passed for name, state in self._sources.items()},
            marked_faults=list(self.marked_faults.values()),
            marks_bytes=self._results.marks_bytes,
            bookmark=bookmark,
            stopped=stopped,
        )
        if is_cut and not bookmark.pipeline:
            state.bookmark = bookmark = await self._bookmark_with_workers_state() or bookmark
        # The outputs' part is taken last, since it must not be behind the detectors' state.
        state.open_alerts = list(self._open_alerts.values())
        state.written, state.retention = self._results.files.written, self.retention
        try:
            packed = pack(state)
        except Exception as error:  # A plug-in's snapshot may fail, which must not end the run.
            log.warning("no checkpoint can be made: %s", error)
            return
        scored = min(bookmark.scored_until.values(), default=self.started.start)
        if bookmark.pipeline:
            self._results.show(bookmark.pipeline.verdict_so_far(), scored)
        await self._runner.flush()
        await self.upkeep.store(packed, place.segment if is_cut and bookmark.pipeline else None)
        if is_cut:  # The runner shares `seen`, and never repeats an output that has aged out.
            await self.upkeep.prune(scored, self.started.run, bookmark.seen)

    async def refresh_reports(self) -> None:
        """Write the reports of the run so far, in a thread."""
        if self.is_recorded and not self._results.failure:
            await self.upkeep.write_reports(self._end_of_recording())

    @property
    def retention(self) -> Retention:
        return self._results.retention

    @property
    def reached(self) -> float:
        """The time up to which every telemetry source has sent its data or has a recorded gap."""
        return min(self._sources[name].passed for name in self._telemetry)

    @property
    def extra_delay_s(self) -> float:
        """How far the slowest source is behind the others by design."""
        return max(state.extra_delay_s for state in self._sources.values())

    @property
    def is_recorded(self) -> bool:
        """Whether every event so far was written to the recording."""
        return self._recorder.place is not None

    def now(self) -> float:
        """Return the time for a control event, which must not be before the control source's watermark."""
        return max(time.time(), self.passed_by(CONTROL))

    def passed_by(self, source: Source) -> float:
        """Return a source's watermark."""
        return self._sources[source.name].passed

    def publish(self, event: SourceEvent) -> None:
        """Record an event, and only then pass it to the runner and the observers."""
        self._recorder.write(event)
        self._runner.publish(event)
        self._take_input(event)
        if event.source in self._telemetry:
            passed = self._sources[event.source].passed
            if passed > self._sources[CONTROL.name].passed:
                self.publish(Progress(run=self.started.run, source=CONTROL.name, time=passed))

    async def publish_durably(self, event: SourceEvent) -> None:
        """Publish an event at once, and wait until the disk has it. Raise `InputError` if it cannot."""
        self.publish(event)
        with writing(self._folder):
            await asyncio.to_thread(self._recorder.sync)
        if not self.is_recorded:
            raise InputError("the run has the event, but its recording has stopped; make room on the disk")

    async def reach(self, moment: float, *, or_its_delay: bool = False) -> None:
        """Wait until the telemetry covers everything up to a moment.

        With `or_its_delay`, a source that is read late need only have got as far as it can by that moment.
        """
        states = [self._sources[name] for name in self._telemetry]
        while any(
            each.passed < self.grid.floor(moment - or_its_delay * each.extra_delay_s) for each in states
        ):
            self._advanced.clear()
            await self._advanced.wait()

    @contextlib.asynccontextmanager
    async def fed_by(self, producers: Sequence[Producer]) -> AsyncIterator[None]:
        """Run the producers during a block. If one of them or the runner fails, so does the block."""
        for producer in producers:
            self._sources[producer.source.name].producer = producer
        try:
            async with asyncio.TaskGroup() as group:
                watchers = self._record_gaps(producers), self._fail_if_run_ends()
                tasks = [group.create_task(job) for job in (*map(self._publish_from, producers), *watchers)]
                yield
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def finish(self) -> None:
        """Wait for the verdict and close the result files, which are written even if no verdict comes."""
        if self._verdict.done() and not self._verdict.exception():
            self.open_ended = False
        with contextlib.closing(self._results):
            try:
                await (self._suspend() if self.open_ended else self._end())
                await self.upkeep.wait()
            finally:
                self._recorder.close()
                self._results.finish(resumable=self.open_ended)
            self.result = await asyncio.to_thread(
                self._results.reader(self._end_of_recording(), is_final=True)
            )
        if not self.open_ended:
            self.upkeep.remove_checkpoint()

    def unhealthy_reason(self) -> str | None:
        """Report a stalled pipeline. A healthy one closes windows after the grace period, data or not."""
        idle_s = time.monotonic() - self._output_at
        limit_s = self._grace_s + self.extra_delay_s + 2 * self.started.window_step_s + _WORKER_PATIENCE_S
        return f"no window has closed for {idle_s:.0f} s" if idle_s > limit_s else None

    def _open(self, recorder: Recorder, saved: WatchCheckpoint | None) -> None:
        position = (saved.written, saved.marks_bytes, saved.retention) if saved else (None, 0, None)
        self._recorder, self._results = recorder, LiveResults(self._out, self.started, *position)
        self.upkeep = Upkeep(self._out, recorder, self._results)

    async def _end(self) -> None:
        for name, state in self._sources.items():
            self.publish(Progress(run=self.started.run, source=name, time=state.passed, done=True))
        await asyncio.wait([self._verdict], timeout=_WORKER_PATIENCE_S)
        if not self._verdict.done():
            log.error("no verdict came from the workers; `faultstream replay` gets it from the recording")

    async def _suspend(self) -> None:
        """Stop without ending the run. `resume` drops the outputs that follow the checkpoint."""
        if self._verdict.done():  # The runner has failed, so the last checkpoint is kept.
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_PATIENCE_S):
                await self.save_checkpoint(stopped=True)
        await self._runner.leave(self.started.run, self._whole_past())

    def _whole_past(self) -> Iterator[SourceEvent]:
        """Yield every event, for a verdict without the workers' state. A part of them would mislead."""
        if (recording := Recording(self._folder)).first_state:
            log.error("%s: has no verdict so far, since the workers' state could not be read", self._out)
            self._takes_outputs = False
        else:
            yield from recording.events_after(Place())

    async def _bookmark_with_workers_state(self) -> Bookmark | None:
        """Fetch the run's state from standing workers. It is a little ahead, and drops what it has seen."""
        pipeline = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WORKER_PATIENCE_S):
                pipeline = await self._runner.state_of(self.started.run)
        if pipeline is None:
            log.warning("%s: nothing more can age out until the workers' state can be read", self._out)
        bookmark = await self._runner.bookmark(self.started.run)
        return bookmark and structs.replace(bookmark, pipeline=pipeline)

    def _end_of_recording(self) -> Cut:
        return Cut(self._recorder.segments + 1, max(self._sources[name].passed for name in self._telemetry))

    def _replay_recording(self, after: Place) -> Iterator[SourceEvent]:
        for event in Recording(self._folder).events_after(after):
            self._take_input(event)
            yield event

    def _take_input(self, event: SourceEvent) -> None:
        if isinstance(event, FaultEvent):
            self.retention.note(event)
        if event.source == CONTROL.name and isinstance(event, MarkEvent):
            self._results.add_mark(event)
        self._observe_input(event)

    def _observe_input(self, event: SourceEvent) -> None:
        for observe in self._observers:
            observe(event)
        if isinstance(event, FaultEvent) and event.source == CONTROL.name:
            self.marked_faults[event.fault] = event
            if event.state != "active":
                del self.marked_faults[event.fault]
        passed = _watermark_of(event)
        if passed is not None and passed > self._sources[event.source].passed:
            self._sources[event.source].passed = passed
            self._advanced.set()

    def _take_output(self, output: Output) -> None:
        self._output_at = time.monotonic()
        if self._takes_outputs:
            self._results.add(output)
            self._observe_output(output)

    def _observe_output(self, output: Output) -> None:
        if isinstance(output, Alert):
            self._open_alerts[output.detector, output.opened] = output
            if output.closed is not None:
                del self._open_alerts[output.detector, output.opened]
        for observe in self._observers:
            observe(output)

    async def _publish_from(self, producer: Producer) -> None:
        state = self._sources[producer.source.name]
        async with contextlib.aclosing(producer.events(self.started.run, state.grid)) as events:
            async for event in events:
                if (_watermark_of(event) or 0) > time.time() + _FARTHEST_AHEAD_S:
                    log.warning("%s: sent an event dated far ahead, which is dropped", event.source)
                    continue
                self.publish(event)
                state.backpressured = True
                await self._runner.wait_for_capacity()
                state.backpressured, state.heard_at = False, time.monotonic()

    async def _record_gaps(self, producers: Sequence[Producer]) -> None:
        while True:
            await asyncio.sleep(min(self.started.step_s, 1.0))
            for producer in producers:
                name, state = producer.source.name, self._sources[producer.source.name]
                end = self.grid.floor(time.time() - state.extra_delay_s - self._grace_s)
                silent_s = time.monotonic() - state.heard_at - self.started.step_s
                if silent_s > self._grace_s and not state.backpressured and end > state.passed:
                    self.publish(Gap(run=self.started.run, source=name, start=state.passed, end=end))

    async def _fail_if_run_ends(self) -> None:
        verdict = await asyncio.shield(self._verdict)
        raise EndedEarly(f"the run ended early: {'; '.join(verdict.reasons)}")


def _watermark_of(event: SourceEvent) -> float | None:
    match event:
        case Frame() if event.part == event.parts - 1:
            return event.time
        case Progress() | RuleReading():
            return event.time
        case Gap():
            return event.end
    return None
