"""What a load generator reports for one step. Every generator writes the same series."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from faultstream.events import Frame
from faultstream.series import format_series

QUANTILES = (0.5, 0.9, 0.99)

DEFAULT_TIMEOUT_S = 30.0
"""How long a request may wait for its answer before it is cut off and counted as an error."""

# No service label: what the client sees is a symptom, and must never be ranked as a suspect.
SERIES = (
    "load_requests_per_s",
    "load_errors_per_s",
    "load_error_ratio",
    *(format_series("load_latency_ms", {"quantile": str(quantile)}) for quantile in QUANTILES),
)


@dataclass(frozen=True, kw_only=True)
class Load:
    """What became of the requests of some span of time. A share of a span has fractional counts.

    >>> Load(duration_s=2, responses=90, error_responses=15, unanswered=10).frame("run", "load", 60).values
    (45.0, 12.5, 0.25, None, None, None)
    """

    duration_s: float
    responses: float = 0
    """Of any status."""
    error_responses: float = 0
    """The responses with a status of 400 or more."""
    unanswered: float = 0
    """Attempts that were refused, reset or left waiting."""
    latency_ms: Mapping[float, float] = field(default_factory=dict)
    """By quantile."""

    def frame(self, run: str, source: str, time: float) -> Frame:
        errors = self.error_responses + self.unanswered
        attempts = self.responses + self.unanswered
        values = (
            self.responses / self.duration_s,
            errors / self.duration_s,
            errors / attempts if attempts else None,
            *(self.latency_ms.get(quantile) if self.responses else None for quantile in QUANTILES),
        )
        return Frame(run=run, source=source, time=time, series=SERIES, values=values)
