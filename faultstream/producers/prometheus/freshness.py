"""Detects answers that Prometheus computed from stale samples.

Prometheus repeats a series' last sample for five minutes, so stopped scrapes would look like steady values.
"""

import contextlib
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from faultstream.producers.prometheus.api import PrometheusApi, QueryError
from faultstream.producers.prometheus.queries import Query

_COUNTED_SPANS_S = (5, 20, 80, 320, 1280)
_MIN_SAMPLES = 3
"""How many samples, or gaps between them, are needed to estimate the scrape interval."""
_OLDEST_S = 3600


@dataclass(frozen=True)
class SampleAge:
    """How old the newest sample was at a tick."""

    seconds: float
    interval_s: float | None
    """The usual time between samples, if it is known yet."""

    @property
    def is_stale(self) -> bool:
        # A scrape that hangs can take a whole interval, and its sample is stored only then.
        return self.interval_s is not None and self.seconds > 2 * self.interval_s + 1


class FreshnessTracker:
    """Follows the timestamps of one selector's samples, and learns their scrape interval."""

    def __init__(self, selector: str, *, permanent: bool = False) -> None:
        """If a `permanent` selector stops matching, its data count as stale and not as ended."""
        self._selector = selector
        self._permanent = permanent
        self._newest: float | None = None
        self._tick = -math.inf
        self._interval_s: float | None = None
        self._long_gaps_s: deque[float] = deque(maxlen=_MIN_SAMPLES)

    async def ask(self, api: PrometheusApi, ticks: Sequence[float], step_s: float) -> list[float | None]:
        """Return the newest sample's time at each tick. Pass each of them to `age`, once."""
        found = await self._values(api, f"max(timestamp({self._selector}))", ticks, step_s)
        times = [at if -1 < tick - at < _OLDEST_S else None for tick, at in zip(ticks, found, strict=True)]
        if self._interval_s is None and set(times) - {None, self._newest}:
            estimate = await self._estimate_interval(api, time.time())
            self._interval_s = estimate or await self._estimate_interval(api, ticks[-1])
        return times

    async def width(self, api: PrometheusApi) -> float:
        """Return how many series the selector matches now, or NaN for none."""
        return (await self._values(api, f"count({self._selector})", [time.time()], 1))[0]

    def age(self, tick: float, newest: float | None) -> SampleAge | None:
        if newest is not None and self._newest is not None and newest > self._newest:
            self._note_gap(newest - self._newest, reached_s=self._tick - self._newest)
        self._tick = tick
        if newest is not None or not self._permanent:
            self._newest = newest
        return None if self._newest is None else SampleAge(tick - self._newest, self._interval_s)

    def _note_gap(self, gap_s: float, reached_s: float) -> None:
        """Take one long gap for an outage, and several in a row for a longer scrape interval."""
        if self._interval_s is not None and not SampleAge(reached_s, self._interval_s).is_stale:
            self._long_gaps_s.clear()
            return
        self._long_gaps_s.append(gap_s)
        if len(self._long_gaps_s) == _MIN_SAMPLES:
            self._interval_s = sorted(self._long_gaps_s)[1]

    async def _estimate_interval(self, api: PrometheusApi, moment: float) -> float | None:
        """Count samples over the shortest span that has enough, since the server may have just started."""
        for span_s in _COUNTED_SPANS_S:
            promql = f"max(count_over_time({self._selector}[{span_s}s]))"
            [count] = await self._values(api, promql, [moment], 1)
            if count >= _MIN_SAMPLES:
                return span_s / (count - 1)
        return None

    async def _values(
        self, api: PrometheusApi, promql: str, ticks: Sequence[float], step_s: float
    ) -> list[float]:
        with contextlib.suppress(QueryError):
            rows = await api.rows(Query("value", promql), ticks, step_s)
            return [row.get("value", math.nan) for row in rows]
        return [math.nan] * len(ticks)
