"""Routes events to their run's pipeline, and fits detectors in threads. In-process and Kafka runs use it."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from msgspec import Struct, field, structs

from faultstream.codec import encode
from faultstream.errors import InputError
from faultstream.events import (
    WORKERS,
    Frame,
    Hindsight,
    Input,
    Output,
    RunStarted,
    SourceEvent,
    Stopped,
    Verdict,
)
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.hindsight.job import HindsightJob
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages.scoring import FitJob, LearnedBaseline

MAX_RUNS = 1000
MAX_EARLY_BYTES = 16_000_000
MAX_VALUES_BEHIND_FIT = 8_000_000
_BYTES_AN_EARLY_EVENT = 2000  # This bounds their number too, since each new run searches them.
_FITS_AT_ONCE = 6
_REMEMBERED_RUNS = 1000
_MAX_REASON_CHARS = 1000
_SCORING_FAILED = "scoring failed"

log = logging.getLogger(__name__)


class Runs(Struct):
    """An engine's whole state."""

    pipelines: dict[str, Pipeline] = {}
    early: list[SourceEvent] = []
    """Events that arrived before their run's `RunStarted`, which is sent on another topic."""
    early_bytes: int = field(default=0, name="early_values")
    finished: list[str] = []


@dataclass
class _Fit:
    task: asyncio.Task[None]
    waiting_values: int = 0


class Engine:
    """Holds several runs' pipelines, and passes their outputs to `emit`. If that raises, the run ends."""

    def __init__(self, runs: Runs, emit: Callable[[Output], None], exporter: Exporter) -> None:
        self.runs = runs
        self._emit = emit
        self._exporter = exporter
        self._fits: dict[str, _Fit] = {}
        # Slow fits would otherwise fill the loop's own threads, which also look up the brokers' addresses.
        self._threads = ThreadPoolExecutor(_FITS_AT_ONCE)
        runs.early_bytes = sum(map(_size_in_bytes, runs.early))
        for pipeline in list(runs.pipelines.values()):
            self.resume_run(pipeline)

    def knows(self, run: str) -> bool:
        return run in self.runs.pipelines or run in self.runs.finished

    def resume_run(self, pipeline: Pipeline) -> None:
        self.runs.pipelines[pipeline.started.run] = pipeline
        self._exporter.track(pipeline)
        self._step(pipeline, list)

    def admit(self, pipeline: Pipeline) -> None:
        """Take a new run. If the engine is full, the oldest run that has had no window makes room for it."""
        run, full = pipeline.started.run, f"the worker has its limit of {MAX_RUNS:,} runs in one partition"
        if len(self.runs.pipelines) >= MAX_RUNS:
            if not (silent := next((each for each in self.runs.pipelines.values() if not each.latest), None)):
                self.refuse(run, full)
                return
            self._step(silent, partial(silent.abandon, full))
        self.resume_run(pipeline)
        for event in self._take_early(lambda event: event.run == run):
            self.push(event)

    def refuse(self, run: str, reason: str) -> None:
        """End a run that has no pipeline, so that nobody waits for its verdict."""
        log.error("run %s is refused: %s", run, reason[:_MAX_REASON_CHARS])
        self._emit(_bare_verdict(run, reason))
        self._finish(run)

    def doubt(self, run: str, reason: str) -> bool:
        """Let a run go on, but to an inconclusive verdict. Return whether that reason is new to it."""
        pipeline = self.runs.pipelines.get(run)
        if pipeline is None or ("inconclusive", reason) in pipeline.stops:
            return False
        pipeline.stops.append(("inconclusive", reason))
        return True

    def push(self, event: Input) -> None:
        pipeline = self.runs.pipelines.get(event.run)
        if isinstance(event, RunStarted):
            if not self.knows(event.run):
                self.admit(Pipeline.start(event))
        elif pipeline is not None and isinstance(event, Stopped) and event.source == WORKERS:
            self._step(pipeline, partial(pipeline.abandon, event.reason))
        elif pipeline is not None:
            if isinstance(event, Frame) and (fit := self._fits.get(event.run)):
                fit.waiting_values += len(event.values)
            self._step(pipeline, partial(pipeline.push, event))
        elif event.run in self.runs.finished:
            self._exporter.count_dropped("late")
        else:
            self._buffer_early(event)

    async def wait_for_capacity(self) -> None:
        """Wait for each fit that has too many values queued behind it."""
        if full := [fit.task for fit in self._fits.values() if fit.waiting_values > MAX_VALUES_BEHIND_FIT]:
            await asyncio.wait(full)

    def drop_early(self, is_unwanted: Callable[[SourceEvent], bool]) -> None:
        self._exporter.count_dropped("unknown_run", len(self._take_early(is_unwanted)))

    def release(self, run: str) -> Pipeline | None:
        """Remove an unfinished run and return its state. Any fit in progress is cancelled."""
        if fit := self._fits.pop(run, None):
            fit.task.cancel()
        return self.runs.pipelines.pop(run, None)

    def close(self) -> None:
        """Drop the unfinished runs, which another engine may resume from a checkpoint."""
        for fit in self._fits.values():
            fit.task.cancel()
        for run in self.runs.pipelines:
            self._exporter.forget(run)

    def _buffer_early(self, event: SourceEvent) -> None:
        self.runs.early_bytes += _size_in_bytes(event)
        self.runs.early.append(event)
        while self.runs.early_bytes > MAX_EARLY_BYTES:
            self.runs.early_bytes -= _size_in_bytes(self.runs.early.pop(0))
            self._exporter.count_dropped("unknown_run")

    def _take_early(self, is_wanted: Callable[[SourceEvent], bool]) -> list[SourceEvent]:
        taken: list[SourceEvent] = []
        early, self.runs.early = self.runs.early, []
        for event in early:
            (taken if is_wanted(event) else self.runs.early).append(event)
        self.runs.early_bytes -= sum(map(_size_in_bytes, taken))
        return taken

    def _step(self, pipeline: Pipeline, step: Callable[[], list[Output]]) -> None:
        run, failed_before = pipeline.started.run, set(pipeline.failed_detectors)
        try:
            for output in step():
                self._emit(output)
            if not pipeline.verdict and run not in self._fits and (job := pipeline.fit_job()):
                self._fits[run] = _Fit(asyncio.create_task(self._fit(pipeline, job)))
        except Exception as error:  # One run's failure must not stop the others.
            cause = str(error)[:_MAX_REASON_CHARS]
            log.error("run %s is abandoned: %s", run, cause, exc_info=not isinstance(error, InputError))
            self._abandon(pipeline, f"{_SCORING_FAILED}: {cause}")
        for name, cause in pipeline.failed_detectors.items():
            if name not in failed_before:
                log.error("run %s: the detector %s failed, and scores no more: %s", run, name, cause)
        if pipeline.verdict:
            self._finish(run)

    def _abandon(self, pipeline: Pipeline, reason: str) -> None:
        try:
            for output in pipeline.abandon(reason):
                self._emit(output)
        except Exception:  # The state that broke the run may break its verdict too.
            pipeline.verdict = _bare_verdict(pipeline.started.run, reason)
            self._emit(pipeline.verdict)

    def _finish(self, run: str) -> None:
        self.release(run)
        self.runs.finished = [*self.runs.finished[-_REMEMBERED_RUNS:], run]
        self._exporter.retire(run)

    async def _fit(self, pipeline: Pipeline, job: FitJob | HindsightJob) -> None:
        work: Callable[[], LearnedBaseline | Hindsight] = job.run
        fit = asyncio.get_running_loop().run_in_executor(self._threads, work)
        try:
            await asyncio.wait([fit])
        finally:
            fit.cancel()  # If the run has ended, a fit that has not begun never does.
        del self._fits[pipeline.started.run]
        self._step(pipeline, lambda: pipeline.resume(fit.result()))


def scoring_failed(verdict: Verdict) -> bool:
    """Whether a detector or a stage raised, so that the run's results are not all that was asked for."""
    return bool(verdict.failed_detectors) or any(each.startswith(_SCORING_FAILED) for each in verdict.reasons)


def _bare_verdict(run: str, reason: str) -> Verdict:
    reason = reason[:_MAX_REASON_CHARS].encode(errors="replace").decode()
    return Verdict(run=run, id=f"{run}/verdict", outcome="inconclusive", reasons=(reason,))


def _size_in_bytes(event: SourceEvent) -> int:
    size = _BYTES_AN_EARLY_EVENT
    if isinstance(event, Frame):  # A packed frame can stand for far more names than could be encoded.
        size += 8 * len(event.values) + sum(map(len, event.series))
        event = structs.replace(event, series=(), values=())
    return size + len(encode(event))
