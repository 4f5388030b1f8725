"""Runs go into the streams, and their summaries come out."""

from collections.abc import AsyncIterator, Iterable
from functools import partial

from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import Output, RunSummary
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS, Measured, StudyRun
from faultstream.runs.playback import publish
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner
from faultstream.tasks import in_order

_RUNS_AT_ONCE = 16  # Enough to hide the trip through a broker.
# What faultstream's own runs may call the metrics that the statistics read.
_ALSO_KNOWN_AS = {
    "cpu_seconds:rate": CPU,
    "process_cpu_seconds:rate": CPU,
    "process_resident_memory_bytes": MEMORY,
    "recent_restarts": RESTARTS,
}


def measure(runs: Iterable[StudyRun], runner: Runner) -> AsyncIterator[Measured]:
    return in_order(partial(_measure, runner=runner), runs, _RUNS_AT_ONCE)


async def measure_one(run: StudyRun) -> Measured:
    async with open_runner(None) as runner:
        return await _measure(run, runner)


async def _measure(run: StudyRun, runner: Runner) -> Measured:
    summaries = []

    def keep(output: Output) -> None:
        if isinstance(output, RunSummary):
            summaries.append(output)

    verdict = await publish(run.playable.started, run.playable.events(), keep, runner)
    if not summaries:
        raise InputError(f"{run.identity.path}: {'; '.join(verdict.reasons)}")
    pooled = {
        phase: {usual: metrics[own] for own, usual in _ALSO_KNOWN_AS.items() if own in metrics} | metrics
        for phase, metrics in summaries[0].pooled.items()
    }
    summary = structs.replace(summaries[0], pooled=pooled)
    return Measured(identity=run.identity, summary=summary, error=run.error, stored=run.stored)
