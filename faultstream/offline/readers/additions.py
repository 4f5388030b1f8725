"""Adds what side files say to a live run's recording: more faults and calls, roles, and another baseline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from faultstream.errors import counted
from faultstream.events import FaultEvent, Frame, Progress, Source, SourceEvent
from faultstream.offline.readers.dataset import Dataset, Fault
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.offline.readers.side_files import SIDE_FILES, with_side_files
from faultstream.runs.playback import Playable
from faultstream.series import fold_series

ADDED = Source("faults.csv", "faults")

_ROUNDING_S = 1.0  # People write times to the second.


def with_additions(run: Playable, folder: FolderListing, options: ReadOptions = NO_OPTIONS) -> Playable:
    """Return the run with the folder's side files applied. Of two files with one name, the first counts."""
    files = [file for file in folder.files if plain_name(file) in SIDE_FILES]
    if not files:
        return run
    started, settings = run.started, run.started.settings
    outline, recorded = _outline(run)
    said = with_side_files(outline, folder, options)
    notes = [*run.notes, *said.notes]
    for file in files:
        if file != (first := folder.find(plain_name(file))):
            notes.append(f"{file} was not read, as there is also {first}")
    if said.step_s != started.step_s:
        notes.append("recording.json: step_s was passed over, as a live run has its own step; use --window")
    settings = structs.replace(
        settings,
        baseline_until=settings.baseline_until if said.baseline_until is None else said.baseline_until,
        calls=tuple(dict.fromkeys((*settings.calls, *said.calls))),
        roles=(*settings.roles, *said.roles),
    )
    added = [
        structs.replace(event, source=ADDED.name) for event in _missing(said.faults, recorded, started.run)
    ]
    if said.faults:
        new = sum(event.state == "active" for event in added)
        known = f", and {len(said.faults) - new} recorded already" if new < len(said.faults) else ""
        notes.append(f"faults.csv: {counted(new, 'fault')} added to the run{known}")

    def events() -> Iterator[SourceEvent]:
        yield from added
        yield Progress(run=started.run, source=ADDED.name, time=started.start, done=True)
        yield from run.events()

    started = structs.replace(started, sources=(*started.sources, ADDED), settings=settings)
    return replace(run, started=started, events=events, notes=tuple(notes))


def _outline(run: Playable) -> tuple[Dataset, dict[str, Fault]]:
    """Return a run's series and span as a table without values, and the faults that took effect, by id."""
    series: set[str] = set()
    faults: dict[str, Fault] = {}
    end = run.started.start
    for event in run.events():
        match event:
            case Frame():
                series.update(event.series)
                end = max(end, event.time)
            case FaultEvent(state="active"):
                faults.setdefault(event.fault, Fault(event.time, math.inf, event.target, event.kind))
            case FaultEvent(state="cleared" | "failed") if fault := faults.get(event.fault):
                faults[event.fault] = replace(fault, end=min(fault.end, event.time))
    if label := run.started.settings.service_label:
        series |= {fold_series(name, label)[0] for name in series}
    times, values = np.array([run.started.start, end]), np.broadcast_to(np.nan, (2, len(series)))
    return Dataset(times, tuple(sorted(series)), values, run.started.step_s), faults


def _missing(listed: Sequence[Fault], recorded: dict[str, Fault], run: str) -> Iterator[FaultEvent]:
    """Yield the events that the recording lacks: those of new faults, and the end of one that has none."""
    for number, fault in enumerate(listed, 1):
        twin = next((key for key, other in recorded.items() if _is_same(fault, other)), None)
        if twin is None:
            yield fault.event(run, f"added-{number}", "active")
            yield fault.event(run, f"added-{number}", "cleared")
        elif recorded[twin].end == math.inf:
            recorded[twin] = replace(recorded[twin], end=max(fault.end, recorded[twin].start))
            yield recorded[twin].event(run, twin, "cleared")


def _is_same(listed: Fault, recorded: Fault) -> bool:
    """Whether two faults share half of the shorter one, and any listed target. Kinds are worded too freely.

    >>> recorded = Fault(0.3, 10.3, "db", "latency")
    >>> [_is_same(Fault(start, start + 10, "db", "slow"), recorded) for start in (0, 10)]
    [True, False]
    """
    length_s = listed.end - listed.start
    end = recorded.start + length_s if recorded.end == math.inf else recorded.end
    shared_s = min(listed.end, end) - max(listed.start, recorded.start)
    overlaps = shared_s + _ROUNDING_S >= min(length_s, end - recorded.start) / 2
    return overlaps and listed.target in ("", recorded.target)
