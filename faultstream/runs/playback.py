"""Scores recorded events by sending them through the live pipeline as a new run. Every replay uses this."""

import asyncio
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, structs

from faultstream.detectors.registry import CLOCK
from faultstream.events import (
    INJECTOR,
    AlertRate,
    Frame,
    Output,
    RunStarted,
    Seed,
    SeriesRole,
    Settings,
    SourceEvent,
    Stopped,
    Verdict,
)
from faultstream.runs.plot_series import with_plot_series
from faultstream.runs.recording import Recording
from faultstream.runs.results import ResultWriter, RunResult
from faultstream.runs.stored_state import Past
from faultstream.series import Calls, Spellings, mismatch_of, services_of
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import unused_notes
from faultstream.streams.runner import Runner, endings, new_run_id

_Seconds = Annotated[float, Meta(ge=0.001)]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """The settings that a user chose. The rest come from the recording, or are the defaults."""

    detectors: tuple[str, ...] = ()
    baseline_s: _Seconds | None = None
    window_s: _Seconds | None = None
    hop_s: _Seconds | None = None
    service_label: str | None = None
    seed: Seed | None = None
    calls: Calls = ()
    roles: tuple[SeriesRole, ...] = ()
    """These are added to the recording's own, and replace what it says of the same selector."""
    false_alerts_per_hour: AlertRate | None = None
    rebaseline_after_s: _Seconds | None = None

    def applied_to(self, settings: Settings, start: float) -> Settings:
        chosen = {name: value for name, value in vars(self).items() if value not in (None, ())}
        if "baseline_s" in chosen:
            chosen["baseline_until"] = start + chosen.pop("baseline_s")
        chosen["roles"] = (*settings.roles, *self.roles)
        return structs.replace(settings, **chosen)


@dataclass(frozen=True)
class Playable:
    """A run's start and its events, from a recording of any kind."""

    started: RunStarted
    events: Callable[[], Iterable[SourceEvent]]
    """Returns the run's events. Each call starts again from the first event."""
    notes: tuple[str, ...] = ()
    """What the user should know of how the input was read."""
    past: Past | None = None
    """For a watch's recording whose start has aged out, the state that stands in for it."""


@dataclass
class Checksum:
    """A CRC-32 of frames' times and values, which tells whether an input has changed since its replay."""

    value: int = 0

    def over(self, events: Iterable[SourceEvent]) -> Iterator[SourceEvent]:
        """Pass the events on, and add each frame to the checksum."""
        for event in events:
            if isinstance(event, Frame):
                self.value = zlib.crc32(np.float64(event.time).data, self.value)
                self.value = zlib.crc32(np.ascontiguousarray(event.values, float).data, self.value)
            yield event


async def play(playable: Playable, folder: Path, overrides: Overrides, runner: Runner) -> RunResult:
    """Score a run with its detectors and the `CLOCK` control detector, and write the results to a folder."""
    settings = overrides.applied_to(playable.started.settings, playable.started.start)
    if overrides.calls or overrides.roles:
        settings = await asyncio.to_thread(_matched, settings, overrides, playable)
    started = structs.replace(playable.started, settings=settings)
    past = playable.past if playable.past and playable.past.fits(started) else None
    control = () if past or CLOCK in settings.detectors else (CLOCK,)
    if past:
        started = past.going_on(started)
    else:
        detectors = (*settings.detectors, *control)
        started = structs.replace(started, settings=structs.replace(settings, detectors=detectors))
    results, checksum = ResultWriter(folder, started, control), Checksum()
    try:
        events = checksum.over(playable.events())
        await (
            past.publish(started, events, results.add)
            if past
            else publish(started, events, results.add, runner)
        )
    finally:
        result = replace(results.close(), checksum=checksum.value)
    return await asyncio.to_thread(with_plot_series, result, playable.events())


async def publish(
    started: RunStarted, events: Iterable[SourceEvent], sink: Callable[[Output], None], runner: Runner
) -> Verdict:
    """Send all of a run's events through the pipeline, pass each output to `sink`, and return the verdict."""
    verdict = runner.start(started, sink, live=False)
    try:
        await runner.publish_all(events)
    finally:  # A recording that was cut off does not say that its sources are done.
        for ending in endings(started):
            runner.publish(ending)
    return await verdict


def from_recording(recording: Recording, name: str | None = None) -> Playable:
    """Prepare a recording for replay under a new run id. A truncated experiment ends as inconclusive."""
    run = new_run_id(name := name or recording.started.name)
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

    past = Past.of(recording)
    started = structs.replace(past.starting_afresh if past else recording.started, run=run, name=name)
    return Playable(started, events, (past.note,) if past else (), past)


def _matched(settings: Settings, overrides: Overrides, playable: Playable) -> Settings:
    """Spell the services of `--calls` as the recording does, and warn of what matches nothing in it."""
    series = {name for event in playable.events() if isinstance(event, Frame) for name in event.series}
    services = services_of(series, settings.service_label)
    calls = Spellings(services).of_calls(settings.calls)
    unused = unused_notes(Glossary(overrides.roles, service_label=settings.service_label), series)
    for mismatch in filter(None, (mismatch_of(calls, services), *unused)):
        log.warning("%s: %s", playable.started.name, mismatch)
    return structs.replace(settings, calls=calls)
