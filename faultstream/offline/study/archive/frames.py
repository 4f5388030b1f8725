"""Converts the archive's Prometheus matrices and wrk2 reports to frames, under faultstream's series names."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from faultstream.events import Frame
from faultstream.offline.study import figures
from faultstream.offline.study.archive.documents import MatrixSeries, PhaseRecord, SidecarFile, Wrk2
from faultstream.offline.study.records import CPU, MEMORY, RESTARTS
from faultstream.producers.load.series import ERROR_RATIO, LATENCY, THROUGHPUT
from faultstream.series import format_series

Samples = dict[str, dict[float, float]]
"""Values by series, then by time."""

_RECEIVED = "network_receive_bytes_per_s"
_PHASE_METRICS = {
    "cpu_usage": CPU,
    "memory_usage": MEMORY,
    "pod_restarts": RESTARTS,
    "network_rx_bytes": _RECEIVED,
}
_SIDECAR_METRICS = {
    "container_cpu_usage": CPU,
    "container_memory_working_set": MEMORY,
    "container_network_rx_bytes": _RECEIVED,
    "container_network_tx_bytes": "network_transmit_bytes_per_s",
    "pod_restarts_total": RESTARTS,
    "node_cpu_utilization": "node_cpu_utilization",
    "node_memory_used_bytes": "node_memory_used_bytes",
}
_QUANTILES = {"p50": "0.5", "p99": "0.99", "p999": "0.999"}
_SOCKET_ERRORS = ("connect", "read", "write", "timeout")


def phase_samples(phases: Iterable[PhaseRecord]) -> Samples:
    """Read a run file's metrics. A value that is not a number is a missing sample."""
    samples: Samples = defaultdict(dict)
    for phase in phases:
        for key, metric in _PHASE_METRICS.items():
            for series in (phase.infra_metrics or {}).get(key) or ():
                points = series.values or ()
                parsed = _parsed(points) or {time: _number(value) for time, value in points}
                samples[_name(metric, series)].update(parsed)
    return samples


def sidecar_samples(sidecar: SidecarFile, notes: list[str]) -> Samples:
    """Read a sidecar's metrics. A value that is not a number drops its whole series, as in the study."""
    samples: Samples = defaultdict(dict)
    for key, metric in _SIDECAR_METRICS.items():
        query = sidecar.metrics.get(key)
        if query is None or not query.result:
            notes.append(f"has no {metric}" + (", as the query failed" if query and query.error else ""))
            continue
        for series in query.result:
            if parsed := _parsed(series.values or ()):
                samples[_name(metric, series)].update(parsed)
            elif series.values:
                notes.append(f"{_name(metric, series)} was left out for a value that is no number")
    return samples


def metric_frames(run: str, source: str, samples: Samples) -> Iterator[Frame]:
    """Yield a frame for each time, of just the series that have a sample then."""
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
        yield from Frame.split(run, source, time, names[time], values[time])


def load_frame(run: str, source: str, time: float, report: Wrk2) -> Frame:
    socket_errors = sum(report.errors.get(kind) or 0.0 for kind in _SOCKET_ERRORS)
    error_responses = report.errors.get("http_non2xx3xx") or 0.0
    attempts = (report.requests_total or 0.0) + socket_errors
    # The study stores 0 for a latency that wrk2 did not print, and files the mean, in seconds, under ms.
    mean_s = report.latency_ms.get("mean")
    values = {
        THROUGHPUT: report.throughput_rps,
        **{
            format_series(LATENCY, {"quantile": quantile}): report.latency_ms.get(key) or None
            for key, quantile in _QUANTILES.items()
        },
        figures.MEAN_LATENCY: mean_s * 1000 if mean_s else None,
        figures.RESPONSES: report.requests_total,
        figures.SOCKET_ERRORS: socket_errors,
        figures.ERROR_RESPONSES: error_responses,
        "load_duration_s": report.duration_s,
        ERROR_RATIO: (socket_errors + error_responses) / attempts if attempts else None,
    }
    return Frame(run=run, source=source, time=time, series=tuple(values), values=tuple(values.values()))


def _parsed(points: Iterable[tuple[float, Any]]) -> dict[float, float] | None:
    try:
        return {time: float(value) for time, value in points}
    except (TypeError, ValueError, OverflowError):
        return None


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _name(metric: str, series: MatrixSeries) -> str:
    labels: Mapping[str, str] = series.metric
    # A node's other labels describe its exporter, whose pod would be taken for a service.
    if metric.startswith("node_") and "instance" in labels:
        labels = {"instance": labels["instance"]}
    return _formatted(metric, tuple(labels.items()))


@lru_cache(maxsize=2**12)
def _formatted(metric: str, labels: tuple[tuple[str, str], ...]) -> str:
    return format_series(metric, dict(labels))
