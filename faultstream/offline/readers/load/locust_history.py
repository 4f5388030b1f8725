"""Turns the running totals that Locust logged for one endpoint into the load's series for each step."""

from collections.abc import Mapping

import numpy as np

from faultstream.detectors.base import Floats, Mask
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, LATENCIES, MEAN_LATENCY, THROUGHPUT

_SPREAD_ROWS = 9
_STALL_FACTOR = 2.5
"""A count has stalled when it stands still for this many times as long as it usually does."""
_MIN_HANG_S = 3.0
_ROUNDING = 0.06
"""Locust rounds a response time to two digits before it takes percentiles."""


def evenly(ticks: Floats, interval_s: float) -> Floats:
    """Return when rows were written. Locust's sleeps add up, so its whole seconds skip one now and then."""
    skips = np.diff(ticks, prepend=ticks[0]) == interval_s + 1
    spread = np.convolve(skips, np.full(_SPREAD_ROWS, 1 / _SPREAD_ROWS))[_SPREAD_ROWS // 2 :][: len(ticks)]
    times: Floats = np.round(ticks + np.cumsum(spread - skips), 6)
    return times


class History:
    """One endpoint's rows, in order of time. A column that the file lacks is NaN throughout."""

    def __init__(self, times: Floats, columns: Mapping[str, Floats]) -> None:
        self._times, self._columns = times, columns
        self._is_reset = np.diff(columns["requests"], prepend=0) < 0
        self._counts = self._without_resets(columns["requests"])
        self._is_running = self._column("users") != 0
        self._changes = np.flatnonzero(np.diff(self._counts, prepend=-1) > 0)
        gaps_s = np.diff(times[self._changes])
        self.report_s = float(np.round(np.median(gaps_s))) if len(gaps_s) else 0
        """How often the count usually rises. The workers of a distributed test report every 3 seconds."""
        self._stall_s = _STALL_FACTOR * float(np.quantile(gaps_s, 0.9, method="lower")) if len(gaps_s) else 0

    @property
    def requests(self) -> int:
        return int(self._counts[-1])

    def step_ends(self, step_s: float) -> Floats:
        """Return the end of each whole step in which users ran, from the first finished request on."""
        times = self._times[self._is_running & (self._counts > 0)]
        # The requests after the workers' last report are unknown, unless the count has stalled.
        if len(times) and times[-1] - (reported := self._times[self._changes[-1]]) <= self._stall_s:
            times = times[times <= reported]
        runs = np.split(times, np.flatnonzero(np.diff(times) > max(step_s, self._stall_s)) + 1)
        origin = np.round(self._times[0])
        steps = [
            np.arange(np.ceil((run[0] - origin) / step_s), np.floor((run[-1] - origin) / step_s)) + 1
            for run in runs
            if len(run)
        ]
        ends: Floats = origin + step_s * np.concatenate([np.empty(0), *steps])
        return ends

    def users_at(self, times: Floats) -> Floats:
        return np.interp(times, self._times, self._column("users"))

    def has_steady_users(self) -> bool:
        """Whether the users kept one number after an early ramp-up, so that fewer responses mean harm."""
        users = self._column("users")[self._is_running]
        return bool(np.ptp(users[len(users) // 4 :]) == 0)

    def has_running_percentiles(self) -> bool:
        """Whether the percentiles only repeat the whole test's median and maximum, and so are not recent."""

        def differing(percentile: str, total: str) -> Mask:
            written, running = (self._column(key)[self._counts > 0] for key in (percentile, total))
            return np.abs(written - running) > 1 + _ROUNDING * running

        # Of two middle values, the median takes the lower and the percentile the higher.
        return not differing("100%", "max_ms").any() and bool(differing("50%", "median_ms").mean() < 0.1)

    def has_changing_latency(self) -> bool:
        """Whether any figure of the latency ever moves. If none does, the percentiles hide nothing."""
        figures = np.array([self._column(key) for key in ("50%", "99%", "max_ms", "mean_ms")])
        figures = figures[:, self._counts > 0]
        return bool((np.abs(figures - figures[:, -1:]) > _ROUNDING * figures).any())

    def has_exact_means(self) -> bool:
        """Whether the running mean gives the time of a step's requests. Locust rounded it before 1.2."""
        return bool((np.diff(self._spent_ms()) > -1e-3).all() and (self._column("mean_ms") % 1 > 0).any())

    def series(self, ends: Floats, step_s: float, *, by_mean: bool, shows_hangs: bool) -> dict[str, Floats]:
        # Each step takes whole rows, since one failure that was shared out would look like a lasting fault.
        rows = np.searchsorted(self._times, np.array([ends - step_s, ends]) + 0.5, side="right")

        def increase(totals: Floats) -> Floats:
            earlier, later = np.append(0, totals)[rows]
            added: Floats = np.maximum(later - earlier, 0)
            return added

        requests, failures = increase(self._counts), increase(self._without_resets(self._columns["failures"]))
        requests[requests == 0] = np.nan
        if by_mean:
            latencies = {MEAN_LATENCY: increase(self._spent_ms()) / requests}
        else:
            # Locust writes 0 when it has no recent response.
            written = {name: np.append(0, self._column(f"{q:.0%}"))[rows[1]] for q, name in LATENCIES.items()}
            latencies = {name: np.where(ms > 0, ms, np.nan) for name, ms in written.items()}
        if shows_hangs:
            waited_ms = self._waited_ms(ends)
            latencies = {name: np.fmax(ms, waited_ms) for name, ms in latencies.items()}
        return {
            THROUGHPUT: self._throughput(ends, step_s),
            ERROR_RATE: failures / step_s,
            ERROR_RATIO: np.minimum(failures / requests, 1),
            **latencies,
        }

    def _column(self, key: str) -> Floats:
        return self._columns.get(key, np.full(len(self._times), np.nan))

    def _without_resets(self, totals: Floats) -> Floats:
        return np.cumsum(np.where(self._is_reset, totals, np.diff(totals, prepend=0)))

    def _spent_ms(self) -> Floats:
        return self._without_resets(self._column("mean_ms") * self._columns["requests"])

    def _throughput(self, ends: Floats, step_s: float) -> Floats:
        """Workers report every few seconds, so a rise is spread over the time since the one before it."""
        before_stalls = self._changes[1:][np.diff(self._times[self._changes]) > self._stall_s] - 1
        knots = np.union1d(self._changes, before_stalls)
        earlier, later = (
            np.interp(at, self._times[knots], self._counts[knots]) for at in (ends - step_s, ends)
        )
        return np.round((later - earlier) / step_s, 6)

    def _waited_ms(self, ends: Floats) -> Floats:
        """Return how long the users had been waiting at each time within a hang, and NaN at other times."""
        starts = self._times[self._changes]
        length_s = np.diff(starts, append=self._times[self._is_running][-1])
        # Users also fall silent to think. After a hang, some response turns out to have taken that long.
        slowest_ms = np.append(self._column("max_ms")[self._changes[1:]], 0)
        is_explained = slowest_ms > 1000 * length_s / 2
        # No response ends the last silence, so it must be far longer than any in which the users thought.
        thought_s = length_s[:-1][~is_explained[:-1]].max(initial=0)
        is_explained[-1] = "users" in self._columns and length_s[-1] > 2 * thought_s
        is_long = length_s > max(self._stall_s, _MIN_HANG_S)
        is_hang = is_long & is_explained & (self._counts[self._changes] > 0)
        at = np.searchsorted(starts, ends, side="right") - 1
        return np.where(is_hang[at] & (ends > starts[at]), 1000 * (ends - starts[at]), np.nan)
