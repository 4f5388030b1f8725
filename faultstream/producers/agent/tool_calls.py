"""Measures an agent's tool calls, and gives each service's call rate, error ratio and latency per step."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from faultstream.events import Metric, Source
from faultstream.producers.load.series import SLOW_AFTER_S, age_at
from faultstream.series import format_series

METRICS = RATE, ERROR_RATIO, LATENCY = "tool_calls_per_s", "tool_error_ratio", "tool_latency_ms"
_DECLARED = (
    Metric(RATE, "An agent's calls to a tool.", "tool_calls_per_second", ("service",)),
    Metric(ERROR_RATIO, "The share of the calls to a tool that failed.", ERROR_RATIO, ("service",)),
    Metric(
        LATENCY,
        "The latency of a tool, as the agent sees it.",
        "tool_latency_seconds",
        ("service", "percentile"),
        1e-3,
    ),
)
SOURCE = Source("tool-calls", "metrics", _DECLARED)
QUANTILES = (0.5, 0.99)

_BUCKET_RATIO = 1.01  # Latencies within 1% share a count, so memory does not grow with the calls.
_FASTEST_MS = 0.001


@dataclass
class CallSample:
    """One step's series. The other fields are those of a `Frame`."""

    values: dict[str, float | None] = field(default_factory=dict)
    at_least: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    waiting_since: float | None = None
    ranges_s: dict[str, float] = field(default_factory=dict)


class _Waiting(NamedTuple):
    since: float
    earlier_calls: int
    """How many calls to the same service began before this one."""


@dataclass
class _Service:
    begun: int = 0
    waiting: dict[int, _Waiting] = field(default_factory=dict)
    """The unfinished calls, keyed by call number, oldest first."""
    failed: int = 0
    cut_off: int = 0
    """How many calls were abandoned with no reply, and would have taken longer."""
    buckets: Counter[int] = field(default_factory=Counter)
    """A histogram, with logarithmic buckets, of the latencies of the calls that ended in this step."""
    slowest_s: float = 0
    """The longest latency in the last step in which a call ended."""

    def latency_ms(self, quantile: float) -> float | None:
        left = math.ceil(quantile * self.buckets.total())
        for bucket in sorted(self.buckets):
            if (left := left - self.buckets[bucket]) <= 0:
                return _BUCKET_RATIO**bucket
        return None

    def age_s(self, quantile: float, now: float) -> float:
        """A lower bound on a latency quantile, over all calls since the oldest one that still waits."""
        waiting = list(self.waiting.values())
        calls = max(self.begun - waiting[0].earlier_calls, self.buckets.total()) if waiting else 0
        return age_at(quantile, [now - each.since for each in waiting], calls)


class CallMeter:
    """Counts calls as they end. One that is still waiting has a latency of at least its age.

    >>> meter = CallMeter()
    >>> meter.begin(1, "stock", at=100), meter.begin(2, "stock", at=101)
    (None, None)
    >>> meter.end(1, "stock", status=500, latency_s=0.001)
    >>> [list(meter.take(now, step_s=4).values.values()) for now in (101, 105)]
    [[0.25, 1.0, 1.0, 1.0], [0.0, None, 4000, 4000]]
    """

    def __init__(self) -> None:
        self._services: dict[str, _Service] = defaultdict(_Service)

    def begin(self, number: int, service: str, at: float) -> None:
        calls = self._services[service]
        calls.waiting[number] = _Waiting(at, calls.begun)
        calls.begun += 1

    def end(self, number: int, service: str, *, status: int | None, latency_s: float) -> None:
        calls = self._services[service]
        calls.waiting.pop(number, None)
        calls.failed += status is None or status >= 400
        calls.cut_off += status is None and latency_s > SLOW_AFTER_S
        calls.slowest_s = max(calls.slowest_s if calls.buckets else 0, latency_s)
        calls.buckets[round(math.log(max(1000 * latency_s, _FASTEST_MS), _BUCKET_RATIO))] += 1

    def take(self, now: float, step_s: float | None) -> CallSample:
        """Return a step's series, and begin the next step. A step of unknown length has no rate."""
        services = self._services.values()
        step = CallSample(
            waiting_since=min((w.since for s in services for w in s.waiting.values()), default=None)
        )
        longest_s = max((each.slowest_s for each in services if each.buckets), default=0)
        if step_s and longest_s > SLOW_AFTER_S:  # Cover a slow call's start, when its fault was on.
            step.ranges_s = dict.fromkeys((ERROR_RATIO, LATENCY), round(step_s + longest_s, 3))
        pending, cut_off = [], []
        for service, calls in self._services.items():
            labels, count = {"service": service}, calls.buckets.total()
            step.values[format_series(RATE, labels)] = count / step_s if step_s else None
            step.values[name := format_series(ERROR_RATIO, labels)] = calls.failed / count if count else None
            if calls.age_s(1, now) > max(SLOW_AFTER_S, 2 * calls.slowest_s):  # It may never be answered.
                pending.append(name)
            for quantile in QUANTILES:
                name = format_series(LATENCY, labels | {"quantile": str(quantile)})
                step.values[name] = latency_ms = calls.latency_ms(quantile)
                if (age_s := calls.age_s(quantile, now)) > max(SLOW_AFTER_S, (latency_ms or 0) / 1000):
                    step.values[name] = 1000 * age_s
                    pending.append(name)
                if calls.cut_off > count - math.ceil(quantile * count):
                    cut_off.append(name)
            calls.failed, calls.cut_off, calls.buckets = 0, 0, Counter()
        step.at_least = sorted({*pending, *cut_off})
        step.pending = [name for name in pending if name not in cut_off]
        return step
