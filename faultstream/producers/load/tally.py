"""Turns the requests of one step, finished or still waiting, into the step's totals."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from faultstream.producers.load.series import QUANTILES, SLOW_AFTER_S, LoadTotals, Wait, age_at, quantiles


@dataclass
class StepTally:
    """The requests that ended since the last tick.

    Here ten requests a second are sent, and the target stopped answering three seconds ago:

    >>> ages_s = [tenths / 10 for tenths in range(30, 0, -1)]
    >>> load = StepTally().load(end=100, duration_s=1, rate=10, ages_s=ages_s)
    >>> load.latency_ms, load.overdue, load.waiting_since
    ({0.5: 1500.0, 0.9: 2700.0, 0.99: 3000.0}, True, 97.0)

    Four in ten of an earlier step's requests time out among this one's answers:

    >>> late = StepTally(responses=10, unanswered=4, waits=[Wait(30_000, cut_off=True)] * 4)
    >>> late.load(end=100, duration_s=1, rate=10, ages_s=[]).frame("run", "load", 100).values[2]
    0.4
    """

    responses: int = 0
    error_responses: int = 0
    unanswered: int = 0
    waits: list[Wait] = field(default_factory=list)
    whole: bool = True
    """Whether requests were sent at the planned rate for the whole step."""
    earlier_slowest_s: float = 0
    """The longest latency in the most recent step that had a response."""

    @property
    def slowest_s(self) -> float:
        answers_s = (wait.ms / 1000 for wait in self.waits if not wait.cut_off)
        return max(answers_s, default=self.earlier_slowest_s)

    def load(self, *, end: float, duration_s: float, rate: float, ages_s: Sequence[float]) -> LoadTotals:
        """Return the step's totals. `ages_s` are the ages of the requests still waiting, oldest first."""
        latency_ms, cut_off = quantiles(self.waits)
        pending = set()
        oldest_s = ages_s[0] if ages_s else 0
        # Waiting requests are ranked among all requests that were due since the oldest of them. If they were
        # ranked among one step's answers, the few that hang in each step would pile up and become the median.
        due = max(len(ages_s), round(rate * max(oldest_s, duration_s)))
        for quantile in QUANTILES:
            age_s = age_at(quantile, ages_s, due)
            if age_s > max(SLOW_AFTER_S, latency_ms.get(quantile, 0) / 1000):
                latency_ms[quantile] = 1000 * age_s
                pending.add(quantile)
        longest_s = max((wait.ms / 1000 for wait in self.waits), default=0)
        return LoadTotals(
            duration_s=duration_s,
            responses=self.responses,
            error_responses=self.error_responses,
            unanswered=self.unanswered,
            least_error_ratio=min(1, sum(wait.cut_off for wait in self.waits) / max(1, rate * duration_s)),
            latency_ms=latency_ms,
            lower_bounds=cut_off | pending,
            pending=pending - cut_off,
            overdue=oldest_s > max(SLOW_AFTER_S, 2 * self.slowest_s),
            waiting_since=end - oldest_s if ages_s else None,
            range_s=round(duration_s + longest_s, 3) if longest_s > SLOW_AFTER_S else None,
        )
