"""Summarises a run's telemetry and load by phase, for campaigns and for recomputing the published study."""

import sys
from statistics import fmean
from typing import TypeVar

from msgspec import Struct, structs

from faultstream.detectors.registry import CLOCK
from faultstream.errors import InputError
from faultstream.events import Hindsight, Output, PhaseName, RunSummary
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, LATENCIES, THROUGHPUT
from faultstream.runs.playback import Playable, from_recording, publish
from faultstream.runs.recording import Recording
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner

_WholeRun = TypeVar("_WholeRun", RunSummary, Hindsight)


class LoadMeans(Struct, frozen=True, kw_only=True):
    """The load's averages in one phase, each None if unmeasured. outcome.json stores these fields."""

    throughput_rps: float | None = None
    """Responses per second, of any status."""
    goodput_rps: float | None = None
    """Responses per second that were not errors."""
    failed_share: float | None = None
    """The share of all attempts that failed, from 0 to 1. It is 1 if nothing was answered."""
    p99_ms: float | None = None


async def whole_run_output(kind: type[_WholeRun], playable: Playable, runner: Runner) -> _WholeRun:
    """Replay a run only to get its `RunSummary` or its `Hindsight` scores, which need the whole run.

    Raises `InputError` with the verdict's reasons if the pipeline does not produce that output.
    """
    settings = structs.replace(
        playable.started.settings,
        detectors=(CLOCK,),
        baseline_until=sys.float_info.max,  # The baseline never ends, so no detector is fitted.
        whole_run=("summary" if kind is RunSummary else "hindsight",),
    )
    found: list[_WholeRun] = []

    def keep(output: Output) -> None:
        if isinstance(output, kind):
            found.append(output)

    started = structs.replace(playable.started, settings=settings)
    verdict = await publish(started, playable.events(), keep, runner)
    if not found:
        raise InputError("; ".join(verdict.reasons))
    return found[0]


async def summarise_recording(recording: Recording) -> RunSummary:
    """Summarise a recorded run by phase, in this process."""
    async with open_runner(None) as runner:
        try:
            return await whole_run_output(RunSummary, from_recording(recording), runner)
        except InputError as error:
            raise InputError(f"{recording.folder.parent}: {error}") from error


def load_means(summary: RunSummary, phase: PhaseName) -> LoadMeans:
    """Average the load's series over the steps of one phase."""
    pooled = summary.pooled.get(phase, {})
    responses, errors, ratios = (
        dict(zip(pooled[series].times, pooled[series].means, strict=True)) if series in pooled else {}
        for series in (THROUGHPUT, ERROR_RATE, ERROR_RATIO)
    )
    if not responses:
        return LoadMeans()
    # Errors include unanswered attempts, so successes come from the error ratio, not responses minus errors.
    goodput = fmean(
        errors[time] * (1 / ratios[time] - 1) if ratios.get(time) and time in errors else rps
        for time, rps in responses.items()
    )
    failures = sum(errors.values()) / len(responses)
    return LoadMeans(
        throughput_rps=fmean(responses.values()),
        goodput_rps=goodput,
        failed_share=failures / (failures + goodput) if goodput else 1.0,
        p99_ms=pooled[LATENCIES[0.99]].mean if LATENCIES[0.99] in pooled else None,
    )
