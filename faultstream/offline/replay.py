"""Recordings, published as the events of a fresh run and taken through the same streams as a live one."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.events import (
    FaultEvent,
    Frame,
    Progress,
    RunStarted,
    Settings,
    Source,
    SourceEvent,
)
from faultstream.offline.readers.agent_log import AgentLog
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.search import RecordingRef, read_dataset
from faultstream.runs.out_folder import latest_results, refuse_measurements, under
from faultstream.runs.own_files import REPORTS, RESULTS
from faultstream.runs.playback import Overrides, Playable, from_recording, play
from faultstream.runs.recording import Recording
from faultstream.runs.results import RunResult
from faultstream.streams.runner import Runner, new_run_id
from faultstream.streams.stages.scoring import cause_of

_RUNS_AT_ONCE = 3  # Enough for one run's fit, or its trip through the broker, to overlap another's reading.
_METRICS, _FAULTS = Source("metrics", "metrics"), Source("faults", "faults")


@dataclass(frozen=True)
class Replayed:
    found: RecordingRef
    result: RunResult | InputError
    notes: tuple[str, ...] = ()


def make_room(claim: Claim, recordings: Sequence[RecordingRef]) -> None:
    """Set aside the results that a replay takes the place of. Those of other recordings stay."""
    names = [*REPORTS, *(name for found in recordings for name in under(found.name, RESULTS))]
    claim.require(names)
    for found in recordings:
        refuse_measurements(replace(claim, path=claim.path / found.name))
    earlier = [*latest_results(claim), *claim.ours(names)]
    inputs = {found.path.resolve() for found in recordings}
    for file in earlier:
        read = file.parent if file.match("recording/*") else file
        if read.resolve() in inputs:
            raise InputError(
                f"{read}: is an input, and the results would take its place; choose another --out"
            )
    claim.set_aside(earlier)


async def replay_all(
    recordings: Sequence[RecordingRef], out: Path, overrides: Overrides, runner: Runner
) -> AsyncIterator[Replayed]:
    """Yield each recording's result in order. One that cannot be read does not stop the others."""
    slots = asyncio.Semaphore(_RUNS_AT_ONCE)

    async def replay(found: RecordingRef) -> Replayed:
        async with slots:
            try:
                playable = await asyncio.to_thread(open_found, found, overrides.hop_s or overrides.window_s)
                return Replayed(
                    found, await play(playable, out / found.name, overrides, runner), playable.notes
                )
            except InputError as error:
                return Replayed(found, error)
            except Exception as error:  # A defect that one recording meets must not cost the others' results.
                return Replayed(found, InputError(f"{found.path}: cannot be replayed: {cause_of(error)}"))

    tasks = [asyncio.create_task(replay(found)) for found in recordings]
    try:
        for task in tasks:
            yield await task
    finally:
        for task in tasks:
            task.cancel()


def from_dataset(dataset: Dataset, name: str) -> Playable:
    start, end = float(dataset.times[0]), float(dataset.times[-1])
    quiet_until = dataset.faults[0].start if dataset.faults else end
    baseline_until = (start + quiet_until) / 2 if dataset.baseline_until is None else dataset.baseline_until
    started = RunStarted(
        run=new_run_id(name),
        name=name,
        start=start,
        step_s=dataset.step_s,
        sources=(_METRICS, _FAULTS),
        settings=Settings(baseline_until=baseline_until, calls=dataset.calls),
    )
    return Playable(started, lambda: _dataset_events(dataset, started.run), dataset.notes)


def open_found(found: RecordingRef, step_s: float | None = None) -> Playable:
    """The step is for an agent's log, which has none of its own."""
    if found.read:
        playable = found.read()
        started = structs.replace(playable.started, name=found.name)
        return replace(playable, started=started, notes=(*found.notes, *playable.notes))
    if found.kind == "live":
        return from_recording(Recording(found.path), found.name)
    if found.kind == "agent":
        calls = AgentLog(found.path, found.name, step_s)
        return Playable(calls.started, calls.events, calls.notes)
    return from_dataset(read_dataset(found), found.name)


def _dataset_events(dataset: Dataset, run: str) -> Iterator[SourceEvent]:
    width = len(str(len(dataset.faults)))
    for number, fault in enumerate(dataset.faults, 1):
        active = FaultEvent(
            run=run,
            source=_FAULTS.name,
            fault=f"{number:0{width}d}",
            state="active",
            time=fault.start,
            target=fault.target,
            kind=fault.kind,
        )
        yield active
        yield structs.replace(active, state="cleared", time=fault.end)
    yield Progress(run=run, source=_FAULTS.name, time=float(dataset.times[-1]), done=True)
    for time, values in zip(dataset.times.tolist(), dataset.values, strict=True):
        yield from Frame.split(run, _METRICS.name, time, dataset.series, values.tolist())
