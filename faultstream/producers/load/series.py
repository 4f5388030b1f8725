"""The series that every load generator reports for a step: throughput, errors and latency quantiles."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from faultstream.events import Frame, Metric
from faultstream.series import format_series

QUANTILES = (0.5, 0.9, 0.99)

DEFAULT_TIMEOUT_S = 30.0
"""How long a request may wait for its answer before it is cut off and counted as an error."""
SLOW_AFTER_S = 0.5
"""A request that has waited less than this is not yet slow. It will count in a later step."""

# The series have no service label: what the client sees is a symptom, and must never be ranked as a suspect.
PREFIX = "load_"
_NAMES = THROUGHPUT, ERROR_RATE, ERROR_RATIO, LATENCY = (
    "load_requests_per_s",
    "load_errors_per_s",
    "load_error_ratio",
    "load_latency_ms",
)
MEAN_LATENCY = "load_latency_mean_ms"
"""Stands in for the quantiles where a recording has only the mean."""
LATENCIES = {q: format_series(LATENCY, {"quantile": str(q)}) for q in QUANTILES}
SERIES = (THROUGHPUT, ERROR_RATE, ERROR_RATIO, *LATENCIES.values())
DECLARED = (
    # The load is sent at a fixed rate, so fewer responses mean harm, and not less demand.
    Metric(THROUGHPUT, "Responses to the load.", "load_requests_per_second", ("source",), role="symptom"),
    Metric(ERROR_RATIO, "The share of the load that failed or went unanswered.", ERROR_RATIO, ("source",)),
    Metric(LATENCY, "The latency of the load.", "load_latency_seconds", ("source", "percentile"), 0.001),
)

MAX_MISSED_SHARE = 0.1
"""A load has missed its rate if it sent more than this share of its requests late, or never."""


def missed_rate(lower_bounds: Collection[str]) -> bool:
    """Whether a step's load missed its rate, given the series that are lower bounds and not `pending`.

    The target then met less load than was asked for, so its errors a second are only a lower bound.
    """
    return ERROR_RATE in lower_bounds


class Wait(NamedTuple):
    """How long some requests waited."""

    ms: float
    requests: float = 1
    cut_off: bool = False
    """Whether the wait ended without an answer, so that the true latency is longer."""


def quantiles(waits: Iterable[Wait]) -> tuple[dict[float, float], set[float]]:
    """Return the latency at each quantile, and the quantiles at which it is only a lower bound.

    >>> quantiles([Wait(2, requests=95), Wait(30_000, requests=5, cut_off=True)])
    ({0.5: 2, 0.9: 2, 0.99: 30000}, {0.99})
    """
    ordered = sorted(wait for wait in waits if wait.requests)
    if not ordered:
        return {}, set()
    totals = list(itertools.accumulate(wait.requests for wait in ordered))
    indexes = {q: bisect.bisect_left(totals, q * totals[-1] * (1 - 1e-12)) for q in QUANTILES}
    first_cut = next((index for index, wait in enumerate(ordered) if wait.cut_off), len(ordered))
    return (
        {q: ordered[index].ms for q, index in indexes.items()},
        {q for q, index in indexes.items() if index >= first_cut},
    )


def age_at(quantile: float, ages_s: Sequence[float], requests: int) -> float:
    """A lower bound on a latency quantile of some requests, from the waiting ones' ages, oldest first."""
    slower = requests - math.ceil(quantile * requests)
    return ages_s[slower] if slower < len(ages_s) else 0


@dataclass(frozen=True, kw_only=True)
class LoadTotals:
    """The outcomes of the requests in a span of time. Counts are fractional if prorated from a longer span.

    >>> totals = LoadTotals(duration_s=2, responses=90, error_responses=15, unanswered=10)
    >>> totals.frame("run", "load", 60).values
    (45.0, 12.5, 0.25, None, None, None)
    """

    duration_s: float
    responses: float = 0
    """Responses of any status."""
    error_responses: float = 0
    """The responses with a status of 400 or more."""
    unanswered: float = 0
    """Requests that were due and were refused, reset, cut off or never sent."""
    held_up: float = 0
    """Requests that the generator sent late or never, for lack of a free connection."""
    least_error_ratio: float = 0
    """A floor for the error ratio: timeouts in this step, as a share of one step's planned requests."""
    latency_ms: Mapping[float, float] = field(default_factory=dict)
    """The latency at each quantile."""
    lower_bounds: Collection[float] = ()
    """The quantiles whose latency is only a lower bound, because some requests have no answer."""
    pending: Collection[float] = ()
    """The quantiles in `lower_bounds` whose requests are still waiting, and were not cut off."""
    overdue: bool = False
    """Whether requests have been waiting for unusually long, and may yet turn out to be errors."""
    waiting_since: float | None = None
    range_s: float | None = None
    """How many seconds the figures cover, if that is more than a step."""

    @property
    def misses_rate(self) -> bool:
        return self.held_up > MAX_MISSED_SHARE * (self.responses + self.unanswered)

    def frame(self, run: str, source: str, time: float) -> Frame:
        errors = self.error_responses + self.unanswered
        attempts = self.responses + self.unanswered
        values = (
            self.responses / self.duration_s,
            errors / self.duration_s,
            max(errors / attempts, self.least_error_ratio) if attempts else 0.0 if self.overdue else None,
            *(
                self.latency_ms.get(q) if self.responses or q in self.lower_bounds else None
                for q in QUANTILES
            ),
        )
        open_errors = (ERROR_RATE, ERROR_RATIO) if self.overdue else ()
        least_errors = open_errors or ((ERROR_RATE,) if self.misses_rate else ())
        return Frame(
            run=run,
            source=source,
            time=time,
            series=SERIES,
            values=values,
            at_least=(*least_errors, *(LATENCIES[q] for q in QUANTILES if q in self.lower_bounds)),
            pending=(*open_errors, *(LATENCIES[q] for q in QUANTILES if q in self.pending)),
            ranges_s=dict.fromkeys(_NAMES, self.range_s) if self.range_s else {},
            waiting_since=self.waiting_since,
        )
