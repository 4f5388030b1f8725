"""Implements `faultstream inspect`: summarizes what was parsed from a file. `--json` prints these structs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from faultstream.documents import folded, parse_yaml, read_text
from faultstream.errors import InputError, counted
from faultstream.events import FaultEvent, Frame, Gap, Role
from faultstream.offline.readers.base import CollectionReader, Reader, RecordingRef
from faultstream.offline.readers.call_graph import looks_like_dependencies, read_call_graph
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Extent, Fault
from faultstream.offline.readers.files import opening_or_empty, plain_name, read_whole
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.readers.side_files import looks_like_calls, looks_like_faults, read_faults
from faultstream.offline.readers.tables.header import looks_like_metrics
from faultstream.producers.load.wrk.report import WrkReport, looks_like_wrk, parse_reports
from faultstream.producers.prometheus.queries import queries_of
from faultstream.runs.playback import Playable
from faultstream.series import services_of
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import MetricRole, roles_by_metric, symptom_notes
from faultstream.streams.roles import RoleEntry, roles_of


class MetricsSummary(Struct, frozen=True, kw_only=True):
    """What one recording holds."""

    kind: str
    name: str
    series: int
    samples: int
    """Like `start` and `end`, this describes the file as written, before any rates or resampling."""
    start: float
    end: float
    step_s: float
    services: list[str]
    baseline_until: float | None
    faults: tuple[Fault, ...]
    calls: tuple[tuple[str, str], ...]
    columns: tuple[ColumnUse, ...] = ()
    roles: list[MetricRole]
    notes: tuple[str, ...]


class RolesSummary(Struct, frozen=True, kw_only=True):
    """What the series of a queries file, or the selectors of a roles file, would be taken for."""

    kind: Literal["queries", "roles"]
    roles: list[MetricRole]
    notes: tuple[str, ...] = ()


class FaultsSummary(Struct, frozen=True, kw_only=True):
    """What a table of faults holds."""

    kind: Literal["faults"] = "faults"
    faults: tuple[Fault, ...]
    notes: tuple[str, ...]


class CallsSummary(Struct, frozen=True, kw_only=True):
    """What a call graph holds."""

    kind: Literal["calls"] = "calls"
    calls: tuple[tuple[str, str], ...]
    services: list[str]
    notes: tuple[str, ...]


InspectResult = MetricsSummary | RolesSummary | FaultsSummary | CallsSummary | WrkReport


def summarize(
    path: Path, readers: Sequence[Reader], options: ReadOptions = NO_OPTIONS
) -> InspectResult | list[InspectResult]:
    """Return a list for wrk's output and for a folder of several recordings, else one summary."""
    if path.is_file() and not any(isinstance(r, CollectionReader) and r.holds(path) for r in readers):
        name, opening = plain_name(path), opening_or_empty(path)
        notes: list[str] = []
        if name.endswith((".yaml", ".yml")):
            return _of_yaml(path)
        if name == "faults.csv" or looks_like_faults(opening):
            return FaultsSummary(faults=read_faults(path, notes, options), notes=tuple(notes))
        is_graph = looks_like_calls(opening) and not looks_like_metrics(opening)
        if name == "calls.csv" or is_graph or looks_like_dependencies(opening):
            calls = read_call_graph(path, notes)
            services = sorted({service for call in calls for service in call})
            return CallsSummary(calls=calls, services=services, notes=tuple(notes))
        if looks_like_wrk(opening):
            return [*parse_reports(read_whole(path), str(path))]
    summaries: list[InspectResult] = [
        _of_recording(found, options) for found in find_recordings([path], readers)
    ]
    return summaries[0] if len(summaries) == 1 else summaries


def _of_yaml(path: Path) -> RolesSummary:
    document = parse_yaml(read_text(path), str(path))
    entries = document if isinstance(document, dict) else {}
    if {"phases", "extends"} & set(map(folded, entries)):
        raise InputError(f"{path}: is an experiment; check it with `faultstream run --dry-run`")
    if any(map(_is_role, entries.values())):
        said = roles_of(document, str(path))
        return RolesSummary(
            kind="roles", roles=roles_by_metric(Glossary(said), (each.series for each in said))
        )
    metrics = [query.metric for query in queries_of(document, str(path))]
    roles = roles_by_metric(Glossary(declared=metrics), (metric.name for metric in metrics))
    return RolesSummary(kind="queries", roles=roles, notes=tuple(symptom_notes(roles)))


def _is_role(entry: object) -> bool:
    if isinstance(entry, dict):
        return bool(entry) and set(map(folded, entry)) <= set(map(folded, RoleEntry.__struct_fields__))
    return folded(entry) in get_args(Role)


def _of_recording(found: RecordingRef, options: ReadOptions) -> MetricsSummary:
    dataset = found.read(options)
    if not isinstance(dataset, Dataset):
        return _of_events(found, dataset)
    written = dataset.written or Extent.of([(dataset.times, dataset.values)])
    roles = roles_by_metric(Glossary(dataset.roles, declared=dataset.declared), dataset.series)
    return MetricsSummary(
        kind=found.kind,
        name=found.name,
        series=len(dataset.series),
        samples=written.samples,
        start=written.start,
        end=written.end,
        step_s=dataset.step_s,
        services=services_of(dataset.series),
        baseline_until=dataset.baseline_until,
        faults=dataset.faults,
        calls=dataset.calls,
        columns=dataset.columns,
        roles=roles,
        notes=(*dataset.notes, *symptom_notes(roles)),
    )


def _of_events(found: RecordingRef, recording: Playable) -> MetricsSummary:
    started = recording.started
    series: set[str] = set()
    samples: dict[tuple[str, float, int], int] = {}
    fault_events: list[FaultEvent] = []
    gaps = 0
    for event in recording.events():
        if isinstance(event, Frame):
            series.update(event.series)
            present = sum(value is not None and math.isfinite(value) for value in event.values)
            samples.setdefault((event.source, event.time, event.part), present)
        elif isinstance(event, FaultEvent):
            fault_events.append(event)
        elif isinstance(event, Gap):
            gaps += 1
    times = [time for _, time, _ in samples] or [started.start]
    faults, notes = _faults_of(fault_events, max(times))
    if gaps:
        notes.append(f"a silent source was given up {counted(gaps, 'time')}")
    roles = roles_by_metric(Glossary.of(started), series)
    return MetricsSummary(
        kind=found.kind,
        name=found.name,
        series=len(series),
        samples=sum(samples.values()),
        start=min(times),
        end=max(times),
        step_s=started.step_s,
        services=services_of(series, started.settings.service_label),
        baseline_until=started.settings.baseline_until,
        faults=faults,
        calls=started.settings.calls,
        roles=roles,
        notes=(*recording.notes, *notes, *symptom_notes(roles)),
    )


def _faults_of(events: list[FaultEvent], run_end: float) -> tuple[tuple[Fault, ...], list[str]]:
    # The events are read in reverse, so that the first of any duplicates is the one kept.
    landed = {event.fault: event for event in reversed(events) if event.state == "active"}
    ends = {event.fault: event.time for event in reversed(events) if event.state == "cleared"}
    faults = sorted(
        Fault(event.time, ends.get(fault, max(event.time, run_end)), event.target, event.kind)
        for fault, event in landed.items()
    )
    notes = []
    if never_landed := {event.fault for event in events} - landed.keys():
        notes.append(f"{counted(len(never_landed), 'fault')} never landed")
    if never_cleared := landed.keys() - ends.keys():
        notes.append(f"{counted(len(never_cleared), 'fault')} lasted to the end of the recording")
    return tuple(faults), notes
