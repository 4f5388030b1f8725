"""Recordings, published as the events of a fresh run and taken through the same streams as a live one."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.events import (
    INJECTOR,
    FaultEvent,
    Frame,
    Output,
    Progress,
    RunStarted,
    Settings,
    Source,
    SourceEvent,
    Stopped,
    Verdict,
)
from faultstream.offline.out_folder import latest_results, refuse_measurements, under
from faultstream.offline.own_files import REPORTS, RESULTS
from faultstream.offline.readers.agent_log import AgentLog
from faultstream.offline.readers.dataset import Calls, Dataset
from faultstream.offline.readers.search import Found, read_dataset
from faultstream.offline.readers.services import Spellings, mismatch_of, services_of
from faultstream.offline.recording import Recording
from faultstream.offline.results import Results, RunResult
from faultstream.offline.traces import with_traces
from faultstream.streams.runner import Runner, endings, new_run_id
from faultstream.streams.scoring import cause_of

CONTROL = "clock"
_RUNS_AT_ONCE = 3  # Enough for one run's fit, or its trip through the broker, to overlap another's reading.
_METRICS, _FAULTS = Source("metrics", "metrics"), Source("faults", "faults")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """The settings that a user chose. The rest come from the recording, or are the defaults."""

    detectors: tuple[str, ...] = ()
    baseline_s: float | None = None
    window_s: float | None = None
    hop_s: float | None = None
    service_label: str | None = None
    seed: int | None = None
    calls: Calls = ()
    false_alerts_per_hour: float | None = None
    rebaseline_after_s: float | None = None

    def applied_to(self, settings: Settings, start: float) -> Settings:
        chosen = {name: value for name, value in vars(self).items() if value not in (None, ())}
        if "baseline_s" in chosen:
            chosen["baseline_until"] = start + chosen.pop("baseline_s")
        return structs.replace(settings, **chosen)


@dataclass(frozen=True)
class Playable:
    started: RunStarted
    events: Callable[[], Iterable[SourceEvent]]
    """Each call starts again from the first."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Replayed:
    found: Found
    result: RunResult | InputError
    notes: tuple[str, ...] = ()


def make_room(claim: Claim, recordings: Sequence[Found]) -> None:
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
    recordings: Sequence[Found], out: Path, overrides: Overrides, runner: Runner
) -> AsyncIterator[Replayed]:
    """Yield each recording's result in order. One that cannot be read does not stop the others."""
    slots = asyncio.Semaphore(_RUNS_AT_ONCE)

    async def replay(found: Found) -> Replayed:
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


async def play(playable: Playable, folder: Path, overrides: Overrides, runner: Runner) -> RunResult:
    settings = overrides.applied_to(playable.started.settings, playable.started.start)
    if overrides.calls:
        settings = await asyncio.to_thread(_with_calls_matched, settings, playable)
    control = () if CONTROL in settings.detectors else (CONTROL,)
    started = structs.replace(
        playable.started, settings=structs.replace(settings, detectors=(*settings.detectors, *control))
    )
    results = Results(folder, started, control)
    try:
        await publish(started, playable.events(), results.add, runner)
    finally:
        result = results.close()
    return await asyncio.to_thread(with_traces, result, playable.events())


async def publish(
    started: RunStarted, events: Iterable[SourceEvent], sink: Callable[[Output], None], runner: Runner
) -> Verdict:
    """Take a whole run through the streams."""
    verdict = runner.start(started, sink)
    try:
        for event in events:
            runner.publish(event)
            await runner.room()
    finally:  # A recording that was cut off does not say that its sources are done.
        for ending in endings(started):
            runner.publish(ending)
    return await verdict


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


def from_recording(recording: Recording, name: str) -> Playable:
    run = new_run_id(name)
    is_cut_short = INJECTOR in recording.started.sources and not recording.has_ended()

    def events() -> Iterator[SourceEvent]:
        yield from (structs.replace(e, run=run) for e in recording.events() if not isinstance(e, RunStarted))
        if is_cut_short:
            reason = "the recording ends before the experiment did"
            yield Stopped(
                run=run,
                source=INJECTOR.name,
                time=recording.started.start,
                outcome="inconclusive",
                reason=reason,
            )

    return Playable(structs.replace(recording.started, run=run, name=name), events)


def open_found(found: Found, step_s: float | None = None) -> Playable:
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


def _with_calls_matched(settings: Settings, playable: Playable) -> Settings:
    """Match a call graph from elsewhere to the recording's services, as its own calls.csv would be."""
    series = {name for event in playable.events() if isinstance(event, Frame) for name in event.series}
    services = services_of(series, settings.service_label)
    calls = Spellings(services).of_calls(settings.calls)
    if mismatch := mismatch_of(calls, services):
        log.warning("%s: %s", playable.started.name, mismatch)
    return structs.replace(settings, calls=calls)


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
