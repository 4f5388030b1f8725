"""The figures by which a run is told: the load's throughput, errors and tail latency, and decisions."""

from dataclasses import dataclass

from faultstream.producers.agent import confidence


@dataclass(frozen=True)
class Figure:
    name: str
    series: str
    higher_is_better: bool
    noise: float
    """A difference that is too small to matter, however large a share of the figure it is."""


THROUGHPUT = Figure("throughput", "load_requests_per_s", higher_is_better=True, noise=0.5)
ERRORS = Figure("errors", "load_error_ratio", higher_is_better=False, noise=0.005)
P99 = Figure("p99 latency", 'load_latency_ms{quantile="0.99"}', higher_is_better=False, noise=5.0)
LOAD_FIGURES = (THROUGHPUT, ERRORS, P99)

TIMELINE = {figure.series: figure.name for figure in LOAD_FIGURES} | {
    series: series.replace("_", " ")
    for series in (confidence.CALIBRATION_ERROR, confidence.LAUNDERING, confidence.ACCURACY)
}
"""The title of each series that a report draws whenever the run has it."""
