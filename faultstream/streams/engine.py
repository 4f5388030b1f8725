"""Routes events to their run's pipeline, and fits detectors in threads. In-process and Kafka runs use it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from msgspec import Struct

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

MAX_EARLY_VALUES = 2_000_000
_REMEMBERED_RUNS = 1000
_SCORING_FAILED = "scoring failed"

log = logging.getLogger(__name__)


class Runs(Struct):
    """An engine's whole state."""

    pipelines: dict[str, Pipeline] = {}
    early: list[SourceEvent] = []
    """Events that arrived before their run's `RunStarted`, which is sent on another topic."""
    early_values: int = 0
    finished: list[str] = []


class Engine:
    """Holds the pipelines of several runs, and passes their outputs to `emit`."""

    def __init__(self, runs: Runs, emit: Callable[[Output], None], exporter: Exporter) -> None:
        self.runs = runs
        self._emit = emit
        self._exporter = exporter
        self._fits: dict[str, asyncio.Task[None]] = {}
        for pipeline in list(runs.pipelines.values()):
            self.resume_run(pipeline)

    def resume_run(self, pipeline: Pipeline) -> None:
        self.runs.pipelines[pipeline.started.run] = pipeline
        self._exporter.track(pipeline)
        self._step(pipeline, list)

    def push(self, event: Input) -> None:
        pipeline = self.runs.pipelines.get(event.run)
        if isinstance(event, RunStarted):
            if pipeline is None and event.run not in self.runs.finished:
                self._start(event)
        elif pipeline is not None and isinstance(event, Stopped) and event.source == WORKERS:
            self._step(pipeline, partial(pipeline.abandon, event.reason))
        elif pipeline is not None:
            self._step(pipeline, partial(pipeline.push, event))
        elif event.run in self.runs.finished:
            self._exporter.count_dropped("late")
        else:
            self._buffer_early(event)

    def release(self, run: str) -> Pipeline | None:
        """Remove an unfinished run and return its state. Any fit in progress is cancelled."""
        if fit := self._fits.pop(run, None):
            fit.cancel()
        return self.runs.pipelines.pop(run, None)

    def close(self) -> None:
        """Drop the unfinished runs, which another engine may resume from a checkpoint."""
        for fit in self._fits.values():
            fit.cancel()
        for run in self.runs.pipelines:
            self._exporter.forget(run)

    def _start(self, started: RunStarted) -> None:
        self.resume_run(Pipeline.start(started))
        early, self.runs.early, self.runs.early_values = self.runs.early, [], 0
        for event in early:
            self.push(event)

    def _buffer_early(self, event: SourceEvent) -> None:
        self.runs.early.append(event)
        self.runs.early_values += _size_in_values(event)
        while self.runs.early_values > MAX_EARLY_VALUES:
            self.runs.early_values -= _size_in_values(self.runs.early.pop(0))
            self._exporter.count_dropped("unknown_run")

    def _step(self, pipeline: Pipeline, step: Callable[[], list[Output]]) -> None:
        run, failed_before = pipeline.started.run, set(pipeline.failed_detectors)
        try:
            outputs = step()
        except Exception as error:  # One run's failure must not stop the others.
            log.error("run %s is abandoned: %s", run, error, exc_info=not isinstance(error, InputError))
            outputs = pipeline.abandon(f"{_SCORING_FAILED}: {error}")
        for name, cause in pipeline.failed_detectors.items():
            if name not in failed_before:
                log.error("run %s: the detector %s failed, and scores no more: %s", run, name, cause)
        for output in outputs:
            self._emit(output)

        if pipeline.verdict:
            del self.runs.pipelines[run]
            self.runs.finished = [*self.runs.finished[-_REMEMBERED_RUNS:], run]
            self._exporter.retire(run)
        elif run not in self._fits and (job := pipeline.fit_job()):
            self._fits[run] = asyncio.create_task(self._fit(pipeline, job))

    async def _fit(self, pipeline: Pipeline, job: FitJob | HindsightJob) -> None:
        work: Callable[[], LearnedBaseline | Hindsight] = job.run
        fit = asyncio.get_running_loop().run_in_executor(None, work)
        await asyncio.wait([fit])
        del self._fits[pipeline.started.run]
        if pipeline.verdict is None:
            self._step(pipeline, lambda: pipeline.resume(fit.result()))


def scoring_failed(verdict: Verdict) -> bool:
    """Whether a detector or a stage raised, so that the run's results are not all that was asked for."""
    return bool(verdict.failed_detectors) or any(each.startswith(_SCORING_FAILED) for each in verdict.reasons)


def _size_in_values(event: SourceEvent) -> int:
    return 100 + (len(event.values) if isinstance(event, Frame) else 0)
