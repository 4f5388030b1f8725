"""Names the main series that reports and comparisons show: those of load and of an LLM agent's decisions."""

from dataclasses import dataclass

from faultstream.producers.agent import confidence
from faultstream.producers.load import series as load


@dataclass(frozen=True)
class Figure:
    """A series of the load, with the name that reports give it and how to compare two of its values."""

    name: str
    series: str
    higher_is_better: bool
    noise: float
    """An absolute difference up to this size is ignored, however large it is in relative terms."""


THROUGHPUT = Figure("throughput", load.THROUGHPUT, higher_is_better=True, noise=0.5)
ERRORS = Figure("errors", load.ERROR_RATIO, higher_is_better=False, noise=0.005)
P99 = Figure("p99 latency", load.LATENCIES[0.99], higher_is_better=False, noise=5.0)
LOAD_FIGURES = (THROUGHPUT, ERRORS, P99)

TIMELINE = {figure.series: figure.name for figure in LOAD_FIGURES} | {
    series: series.replace("_", " ")
    for series in (confidence.CALIBRATION_ERROR, confidence.LAUNDERING, confidence.ACCURACY)
}
"""The title of each series that a report draws whenever the run has it."""
