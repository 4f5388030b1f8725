"""What /metrics says of one run. The names and labels are a promise to users; see docs/metrics.md."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from faultstream.events import FaultVerdict
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.load.series import QUANTILES, SERIES
from faultstream.series import parse_series
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages.alerts import AlertPolicy, AlertSpan
from faultstream.streams.stages.intake import Row

LINGER_S = 300.0
"""How long a finished run or a closed alert stays, so that it is scraped."""

_ALERT = ("detector", "suspect", "cause")
_FAULT = ("fault", "target", "kind")
FAMILIES: dict[str, tuple[str, tuple[str, ...]]] = {
    "run_info": ("A run, its name and its first detector.", ("name", "detector")),
    "phase": ("1 for the phase that an experiment is in.", ("phase",)),
    "step_seconds": ("The time from one window to the next.", ()),
    "window_timestamp_seconds": ("The end of the latest window.", ()),
    "lag_seconds": ("The age of the latest window of an unfinished run.", ()),
    "source_timestamp_seconds": ("The time of the latest value from a source of telemetry.", ("source",)),
    "dropped_records_total": ("A run's records that were not used, by reason.", ("reason",)),
    "verdict": ("1 for a finished run's outcome.", ("outcome",)),
    "load_requests_per_second": ("Responses to the load.", ("source",)),
    "load_error_ratio": ("The share of the load that failed or went unanswered.", ("source",)),
    "load_latency_seconds": ("The latency of the load.", ("source", "percentile")),
    "tool_calls_per_second": ("An agent's calls to a tool.", ("service",)),
    "tool_error_ratio": ("The share of the calls to a tool that failed.", ("service",)),
    "tool_latency_seconds": ("The latency of a tool, as the agent sees it.", ("service", "percentile")),
    "decisions_per_second": ("The decisions that a pipeline reports.", ()),
    "calibration_error": ("How far a pipeline's final confidence is from its accuracy.", ()),
    "confidence_laundering": ("How far the final confidence is above the least sure earlier stage's.", ()),
    "decision_accuracy": ("The share of a pipeline's labelled decisions that were correct.", ()),
    "stage_confidence": ("The mean confidence of a pipeline's stage.", ("service",)),
    "score": ("The latest window's score. Absent unless the detector is ready.", ("detector",)),
    "threshold": ("The score above which an alert opens.", ("detector",)),
    "detector_state": ("1 for the detector's state: ready, not_ready or no_data.", ("detector", "state")),
    "alert_open": ("1 while an alert is open.", ("detector",)),
    "alert_suspect": ("1 for the first suspect of an open alert, until the run ends.", _ALERT),
    "alert_start_timestamp_seconds": ("When the latest open or lately closed alert opened.", _ALERT),
    "alerts_total": ("Alerts opened.", ("detector",)),
    "fault_active": ("1 while a fault is in effect.", _FAULT),
    "fault_start_timestamp_seconds": ("When a fault took effect.", _FAULT),
    "fault_end_timestamp_seconds": ("When a fault was cleared.", _FAULT),
    "fault_overdue_seconds": ("How long a fault has been in effect beyond its duration.", _FAULT),
    "fault_detected": ("1 once a fault is noticed, and 0 once it is too late for that.", _FAULT),
    "fault_detection_delay_seconds": ("From a fault's start to a detector's alert.", (*_FAULT, "detector")),
    "fault_recovery_seconds": ("From a fault's end to the return to the baseline.", _FAULT),
    "fault_unrecovered_seconds": (
        "The time since a fault's end, while the system has not recovered.",
        _FAULT,
    ),
}
"""Each metric's meaning, and its labels besides `run`."""

_LOAD = {
    "load_requests_per_s": ("load_requests_per_second", (), 1.0),
    "load_error_ratio": ("load_error_ratio", (), 1.0),
} | {
    series: ("load_latency_seconds", (f"{100 * quantile:g}",), 0.001)
    for series, quantile in zip(SERIES[-len(QUANTILES) :], QUANTILES, strict=True)
}
_AGENT = {metric: (metric, 1.0) for metric in (tool_calls.ERROR_RATIO, *confidence.METRICS)} | {
    confidence.RATE: ("decisions_per_second", 1.0),
    tool_calls.RATE: ("tool_calls_per_second", 1.0),
    tool_calls.LATENCY: ("tool_latency_seconds", 0.001),
}
_PERCENTILES = {str(quantile): f"{100 * quantile:g}" for quantile in tool_calls.QUANTILES}
_LISTED_FAULTS = 20
_AFTERMATH_STEPS = 3  # As in an evaluation, where an alert this soon after a fault is not a stray one.

Sample = tuple[str, tuple[str, ...], float]


def samples_of(pipeline: Pipeline, now: float) -> Iterator[Sample]:
    latest = max((score.time for score in pipeline.latest.values()), default=pipeline.started.start)
    faults = [
        settled or pipeline.faults.cases[key].verdict(pipeline.fold.columns)
        for key, settled in pipeline.faults.verdicts.items()
    ]
    yield from _run(pipeline, latest)
    if not pipeline.verdict:
        yield "lag_seconds", (), now - latest
        yield from _progress(pipeline)
    episodes = {name: policy.episodes(pipeline.fold.columns) for name, policy in pipeline.alerts.items()}
    for name, policy in pipeline.alerts.items():
        yield from _detector(pipeline, policy)
        yield from _alerts(pipeline, name, episodes[name], faults, since=latest - LINGER_S)
    for fault in faults[-_LISTED_FAULTS:]:
        yield from _fault(pipeline, fault, episodes, is_last=fault is faults[-1])


def _run(pipeline: Pipeline, latest: float) -> Iterator[Sample]:
    started = pipeline.started
    yield "run_info", (started.name, started.settings.detectors[0]), 1
    yield "step_seconds", (), started.window_step_s
    yield "window_timestamp_seconds", (), latest
    if pipeline.verdict:
        yield "verdict", (pipeline.verdict.outcome,), 1
    for reason, count in {"late": 0, "repeated": 0, **pipeline.dropped}.items():
        yield "dropped_records_total", (reason,), count


def _progress(pipeline: Pipeline) -> Iterator[Sample]:
    if pipeline.phases:
        yield "phase", (pipeline.phases[-1].name,), 1
    for source, cursor in pipeline.cursors.items():
        if cursor.source.topic in ("metrics", "load") and not cursor.done:
            yield "source_timestamp_seconds", (source,), max(cursor.heard, pipeline.started.start)
    for source, row in pipeline.load.items():
        for series, value in zip(row.series, row.values.tolist(), strict=True):
            if series in _LOAD and math.isfinite(value):
                name, labels, scale = _LOAD[series]
                yield name, (source, *labels), value * scale
    for row in pipeline.agent.values():
        yield from _agent(row)


def _agent(row: Row) -> Iterator[Sample]:
    for series, value in zip(row.series, row.values.tolist(), strict=True):
        metric, labels = parse_series(series)
        name, scale = _AGENT.get(metric, (None, 0))
        if "quantile" in labels:
            labels["percentile"] = _PERCENTILES.get(labels["quantile"], "")
        if name and math.isfinite(value):
            yield name, tuple(labels.get(key, "") for key in FAMILIES[name][1]), value * scale


def _detector(pipeline: Pipeline, policy: AlertPolicy) -> Iterator[Sample]:
    name = policy.detector
    score = pipeline.latest.get(name)
    yield "detector_state", (name, score.state if score else "not_ready"), 1
    if score and score.value is not None and score.threshold is not None:
        yield "score", (name,), score.value
        yield "threshold", (name,), score.threshold
    yield "alerts_total", (name,), policy.opened_total
    yield "alert_open", (name,), bool(policy.open)


def _alerts(
    pipeline: Pipeline,
    detector: str,
    episodes: Sequence[AlertSpan],
    faults: Sequence[FaultVerdict],
    since: float,
) -> Iterator[Sample]:
    starts, still_open = {}, set()
    for alert in episodes:
        if alert.closed is None or alert.closed > since:
            labels = (detector, alert.suspect, _cause(pipeline, alert, faults))
            starts[labels] = alert.opened
            if alert.closed is None and not pipeline.verdict:
                still_open.add(labels)
    yield from (("alert_suspect", labels, 1) for labels in still_open)
    yield from (("alert_start_timestamp_seconds", labels, start) for labels, start in starts.items())


def _cause(
    pipeline: Pipeline, alert: AlertSpan, faults: Sequence[FaultVerdict]
) -> Literal["fault", "none", "pending"]:
    """Go by event time, so that an injector that reports late never makes an impact look like an incident."""
    aftermath_s = _AFTERMATH_STEPS * pipeline.started.window_step_s
    if pipeline.faults.reached < alert.opened:
        return "pending"
    return "fault" if any(_covers(fault, alert.opened, aftermath_s) for fault in faults) else "none"


def _covers(fault: FaultVerdict, time: float, margin_s: float) -> bool:
    return (
        fault.start is not None
        and fault.start <= time
        and (fault.end is None or time <= fault.end + margin_s)
    )


def _fault(
    pipeline: Pipeline, fault: FaultVerdict, episodes: Mapping[str, Sequence[AlertSpan]], is_last: bool
) -> Iterator[Sample]:
    labels = (fault.fault, fault.target, fault.kind)
    case, reached = pipeline.faults.cases.get(fault.fault), pipeline.faults.reached
    yield "fault_active", labels, fault.landed and fault.end is None
    if fault.start is None:
        return
    yield "fault_start_timestamp_seconds", labels, fault.start
    if fault.detected or case is None or case.decided:
        yield "fault_detected", labels, fault.detected
    for detector, policy in pipeline.alerts.items():
        if fault.start <= policy.forgotten_until:
            continue
        if (opened := _noticed_at(pipeline, episodes[detector], fault, fault.start)) is not None:
            yield "fault_detection_delay_seconds", (*labels, detector), max(0.0, opened - fault.start)

    if fault.end is None:
        if (duration_s := pipeline.faults.durations_s.get(fault.fault)) is not None:
            yield "fault_overdue_seconds", labels, max(0.0, reached - fault.start - duration_s)
        return
    yield "fault_end_timestamp_seconds", labels, fault.end
    if fault.recovery_s is not None:
        yield "fault_recovery_seconds", labels, fault.recovery_s
    # Once another fault or a new baseline has settled the case, its recovery is no longer awaited.
    elif fault.recovered is False and (case or (is_last and pipeline.verdict)):
        yield "fault_unrecovered_seconds", labels, reached - fault.end


def _noticed_at(
    pipeline: Pipeline, episodes: Sequence[AlertSpan], fault: FaultVerdict, start: float
) -> float | None:
    for alert in episodes:
        # A ramp's steps make one alert between them.
        inherited = fault.step and alert.opened < start < (alert.closed or math.inf)
        if inherited or _covers(fault, alert.opened, pipeline.started.window_step_s):
            return alert.opened
    return None
