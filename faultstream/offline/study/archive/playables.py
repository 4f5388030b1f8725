"""Converts a run of the published study's data set into the events that a live run would have published.

The data set's Prometheus matrices and wrk2 reports become frames, under faultstream's own series names.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, Self

from msgspec import structs

from faultstream.detectors.registry import CLOCK
from faultstream.events import (
    FaultEvent,
    Frame,
    Metric,
    Phase,
    PhaseName,
    Progress,
    RunStarted,
    Settings,
    Source,
    SourceEvent,
)
from faultstream.offline.study.archive.documents import MatrixSeries, PhaseRecord, RunFile, SidecarFile, Wrk2
from faultstream.offline.study.design import CANDIDATES, SCENARIOS
from faultstream.offline.study.records import (
    CPU,
    ERROR_RESPONSES,
    MEMORY,
    RESPONSES,
    RESTARTS,
    SOCKET_ERRORS,
    Identity,
)
from faultstream.producers.load.series import DECLARED, ERROR_RATIO, LATENCY, MEAN_LATENCY, THROUGHPUT
from faultstream.runs.playback import Playable
from faultstream.series import format_series
from faultstream.streams.hindsight.features import COLUMNS
from faultstream.streams.runner import new_run_id

_CONTROL, _FAULTS = Source("control", "runs"), Source("faults", "faults")
# The study's restarts are totals that never fall again, and its load's totals cover a whole run.
_METRICS = Source("metrics", "metrics", (Metric(RESTARTS, role="resource", bad="up"),))
_LOAD_DURATION = "load_duration_s"
_TOTALS = (RESPONSES, SOCKET_ERRORS, ERROR_RESPONSES, _LOAD_DURATION)
_LOAD = Source("load", "load", (*DECLARED, *(Metric(name, role="ignore") for name in _TOTALS)))
_PHASE_STEP_S, _SIDECAR_STEP_S = 15.0, 5.0
_LABELS = ("role", "cluster", "tool", "scenario", "config", "arm", "campaign", "candidate", "number", "slot")

Samples = dict[str, dict[float, float]]
"""Values by series, then by time."""

_PHASE_METRICS = {
    "cpu_usage": CPU,
    "memory_usage": MEMORY,
    "pod_restarts": RESTARTS,
    "network_rx_bytes": COLUMNS["container_network_rx_bytes"],
}
_QUANTILES = {"p50": "0.5", "p99": "0.99", "p999": "0.999"}
_SOCKET_ERRORS = ("connect", "read", "write", "timeout")
_CONVERSION_ERRORS = (TypeError, ValueError, OverflowError)


class _Span(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class RunTimeline:
    """A run's identity, fault and phases, without its measurements."""

    identity: Identity
    template: str | None
    phases: dict[PhaseName, _Span]
    whole: _Span

    @classmethod
    def of(cls, identity: Identity, file: RunFile) -> Self:
        template = SCENARIOS[identity.scenario].template if identity.scenario else None
        if identity.role == "injection":  # An injection's path does not say which fault was chosen.
            metadata = file.metadata
            candidate = CANDIDATES.get(metadata.candidate_id or "")
            template = metadata.scenario_template or (candidate.template if candidate else None)
            target = metadata.target_service or (candidate.target if candidate else None)
            identity = replace(identity, candidate=metadata.candidate_id, target=target)
        phases = {name: span for name, span, _ in _timed_phases(file)}
        bounds = [time for span in phases.values() for time in span]
        if bounds != sorted(bounds):
            raise ValueError("its phases overlap or run backwards")
        bounds = bounds or [_start_time(file)]
        return cls(identity, template, phases, _Span(bounds[0], bounds[-1]))

    def started(self, start: float, step_s: float, settings: Settings, *telemetry: Source) -> RunStarted:
        name = name_of(self.identity)
        return RunStarted(
            run=new_run_id(name),
            name=name,
            start=start,
            step_s=step_s,
            sources=(_CONTROL, *telemetry, _FAULTS),
            settings=settings,
            labels={key: str(value) for key in _LABELS if (value := getattr(self.identity, key)) is not None},
        )

    def events(self, run: str, end: float) -> Iterator[SourceEvent]:
        """Yield the phases and the fault. They are published first, so that no frame has to wait for them."""
        for name, (start, stop) in self.phases.items():
            yield Phase(run=run, source=_CONTROL.name, time=start, name=name, planned_s=stop - start)
        yield _source_done(run, _CONTROL, end)
        if fault := self.phases.get("fault"):
            active = FaultEvent(
                run=run,
                source=_FAULTS.name,
                fault="1",
                state="active",
                time=fault.start,
                target=self.identity.target or "unknown",
                kind=self.template or "unknown",
            )
            yield active
            yield structs.replace(active, state="cleared", time=fault.end)
        yield _source_done(run, _FAULTS, end)


def name_of(identity: Identity) -> str:
    return identity.path.removesuffix(".json").replace("/", "-")


def from_run_file(timeline: RunTimeline, file: RunFile) -> Playable:
    """Convert a run file's 15 s metrics and load report. These are only summarised, and not scored."""
    start, end = timeline.whole
    settings = Settings(baseline_until=end + _PHASE_STEP_S, detectors=(CLOCK,), whole_run=("summary",))
    started = timeline.started(start, _PHASE_STEP_S, settings, _METRICS, _LOAD)

    def events() -> Iterator[SourceEvent]:
        run = started.run
        metrics = list(_metric_frames(run, _phase_samples(file)))
        last = max(end, metrics[-1].time) if metrics else end
        yield from timeline.events(run, last)
        yield from metrics
        yield _source_done(run, _METRICS, last)
        if file.wrk2 != Wrk2():
            last_phase = max(timeline.phases.values(), default=timeline.whole)
            time = metrics[-1].time if metrics and metrics[-1].time >= last_phase.start else end
            yield _load_frame(run, time, file.wrk2)
        yield _source_done(run, _LOAD, last)

    return Playable(started, events, tuple(_metadata_conflicts(timeline.identity, file)))


def from_sidecar(timeline: RunTimeline, sidecar: SidecarFile) -> Playable:
    """Convert 5 s telemetry for scoring. Half the baseline is held out of training, to show false alerts."""
    baseline = timeline.phases.get("baseline")
    if baseline is None:
        raise ValueError("its run has no baseline to learn from")
    notes: list[str] = []
    samples = _sidecar_samples(sidecar, notes)
    start = min([timeline.whole.start, *map(min, samples.values())])
    end = max([timeline.whole.end, *map(max, samples.values())])
    settings = Settings(baseline_from=baseline.start, baseline_until=(baseline.start + baseline.end) / 2)
    started = timeline.started(start, _SIDECAR_STEP_S, settings, _METRICS)

    def events() -> Iterator[SourceEvent]:
        yield from timeline.events(started.run, end)
        yield from _metric_frames(started.run, samples)
        yield _source_done(started.run, _METRICS, end)

    return Playable(started, events, tuple(notes))


def _timed_phases(file: RunFile) -> Iterator[tuple[PhaseName, _Span, PhaseRecord]]:
    records: dict[PhaseName, PhaseRecord | None] = {
        "baseline": file.phases.baseline or file.phases.load,
        "fault": file.phases.fault,
        "recovery": file.phases.recovery,
    }
    for name, record in records.items():
        if record and record.start is not None and record.end is not None:
            yield name, _Span(record.start, record.end), record


def _start_time(file: RunFile) -> float:
    """Return the metadata's timestamp, the only time in a run that failed before its first phase."""
    try:
        return datetime.fromisoformat(file.metadata.timestamp or "").timestamp()
    except ValueError:
        return 0.0


def _metadata_conflicts(identity: Identity, file: RunFile) -> Iterator[str]:
    for what, by_path, by_metadata in (
        ("tool", identity.tool, file.metadata.tool),
        ("scenario", identity.scenario, file.metadata.scenario),
        ("arm", identity.arm, file.metadata.strategy),
        ("campaign", identity.campaign, file.metadata.campaign),
        ("number", identity.number, file.metadata.run or file.metadata.injection),
    ):
        if by_metadata not in (None, by_path):
            yield f"its {what} was taken from its path, {by_path}, though its metadata says {by_metadata!r}"


def _source_done(run: str, source: Source, time: float) -> Progress:
    return Progress(run=run, source=source.name, time=time, done=True)


def _phase_samples(file: RunFile) -> Samples:
    """Read a run file's metrics. A value that is not a number is a missing sample."""
    samples: Samples = defaultdict(dict)
    for _, _, phase in _timed_phases(file):
        for key, metric in _PHASE_METRICS.items():
            for series in (phase.infra_metrics or {}).get(key) or ():
                points = series.values or ()
                samples[_series_name(metric, series)].update((time, _number(value)) for time, value in points)
    return samples


def _sidecar_samples(sidecar: SidecarFile, notes: list[str]) -> Samples:
    """Read a sidecar's metrics. A value that is not a number drops its whole series, as in the study."""
    samples: Samples = defaultdict(dict)
    for key, metric in COLUMNS.items():
        query = sidecar.metrics.get(key)
        if query is None or not query.result:
            notes.append(f"has no {metric}" + (", as the query failed" if query and query.error else ""))
            continue
        for series in query.result:
            try:
                if points := {time: float(value) for time, value in series.values or ()}:
                    samples[_series_name(metric, series)].update(points)
            except _CONVERSION_ERRORS:
                notes.append(f"{_series_name(metric, series)} was left out for a value that is no number")
    return samples


def _metric_frames(run: str, samples: Samples) -> Iterator[Frame]:
    """Yield a frame for each time, holding only the series that have a sample at that time."""
    # Most series share their times, so they can be turned from columns into rows together.
    groups: dict[tuple[float, ...], list[str]] = defaultdict(list)
    for name, points in samples.items():
        groups[tuple(points)].append(name)
    names: dict[float, list[str]] = defaultdict(list)
    values: dict[float, list[float]] = defaultdict(list)
    for times, group in groups.items():
        rows = zip(*(samples[name].values() for name in group), strict=True)
        for time, row in zip(times, rows, strict=True):
            names[time] += group
            values[time] += row
    for time in sorted(names):
        yield from Frame.split(run, _METRICS.name, time, names[time], values[time])


def _load_frame(run: str, time: float, report: Wrk2) -> Frame:
    socket_errors = sum(report.errors.get(kind) or 0.0 for kind in _SOCKET_ERRORS)
    error_responses = report.errors.get("http_non2xx3xx") or 0.0
    attempts = (report.requests_total or 0.0) + socket_errors
    # The study stores 0 for a latency that wrk2 did not print. Its `latency_ms` has the mean in seconds.
    mean_s = report.latency_ms.get("mean")
    values = {
        THROUGHPUT: report.throughput_rps,
        **{
            format_series(LATENCY, {"quantile": quantile}): report.latency_ms.get(key) or None
            for key, quantile in _QUANTILES.items()
        },
        MEAN_LATENCY: mean_s * 1000 if mean_s else None,
        RESPONSES: report.requests_total,
        SOCKET_ERRORS: socket_errors,
        ERROR_RESPONSES: error_responses,
        _LOAD_DURATION: report.duration_s,
        ERROR_RATIO: (socket_errors + error_responses) / attempts if attempts else None,
    }
    return Frame(run=run, source=_LOAD.name, time=time, series=tuple(values), values=tuple(values.values()))


def _number(value: Any) -> float:
    try:
        return float(value)
    except _CONVERSION_ERRORS:
        return math.nan


def _series_name(metric: str, series: MatrixSeries) -> str:
    labels: Mapping[str, str] = series.metric
    # A node's other labels describe its exporter, whose pod would be taken for a service.
    if metric.startswith("node_") and "instance" in labels:
        labels = {"instance": labels["instance"]}
    return _cached_format_series(metric, tuple(labels.items()))


@lru_cache(maxsize=2**12)
def _cached_format_series(metric: str, labels: tuple[tuple[str, str], ...]) -> str:
    return format_series(metric, dict(labels))
