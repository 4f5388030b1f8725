"""The `default` detector. It scores each series' deviation: its distance from its usual level, in spreads."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Assessment, Baseline, Detector, Floats, State, Window
from faultstream.detectors.default.call_graph import CallGraph
from faultstream.detectors.default.drift import Drift
from faultstream.detectors.default.levels import Levels, LoadFactor
from faultstream.detectors.default.tuning import DefaultTuning

RECENT = 9
"""The recent level is the median of this many windows. `_median_of_nine` fixes the number."""

_Singles = NDArray[np.float32]


class DefaultDetector(Detector):
    """Scores a window by how many series have left their usual level for two windows running, and how far."""

    tuning: DefaultTuning = DefaultTuning()

    def fit(self, baseline: Baseline) -> None:
        self._levels, self._load = Levels.fit(baseline.values, self.tuning)
        self._history = RecentDeviations.empty(baseline.values.shape[1], self.tuning)
        self._calls = [list(call) for call in baseline.calls]
        self._graph = CallGraph([], (), self.tuning)
        step_s = float(np.median(np.diff(baseline.times)))
        # A false alert is allowed once in exp(rarity) windows.
        self._rarity = max(1.0, math.log(3600 / step_s) - math.log(baseline.false_alerts_per_hour))
        self._drift = Drift.fit(baseline, self._rarity, self.tuning)
        self._threshold = math.inf

        scores = []
        for time, values in zip(baseline.times, baseline.values, strict=True):
            scores.append(self.assess(Window(time, values, baseline.columns)).score)
            self._history.add(self._deviation)
        self._bursts = float(np.quantile(scores, 1 - math.exp(-self._rarity)))

    def assess(self, window: Window) -> Assessment:
        self._widen(window)
        tuning, max_z = self.tuning, self.tuning.max_evidence_z
        self._deviation = self._levels.deviation(window.values, self._load).clip(-2 * max_z, 2 * max_z)
        now, before, self._recent = self._history.compare(self._deviation)
        # A move is new if it also leaves the recent level, and lasting if the window before agrees.
        new = agreed(now, now - self._recent)
        lasting = agreed(now, before)
        new_and_lasting = agreed(new, agreed(lasting, before - self._recent))
        self._jumped = np.abs(new_and_lasting) > tuning.freeze_new_z

        # The largest of n normal values is about this z. Dividing by it offsets the number of series.
        noise_z = math.sqrt(2 * math.log(max(len(now), 100)))
        shares = _weight(np.square(lasting / noise_z))
        new_score = _weight(np.square(new_and_lasting / noise_z)).sum()
        # A "hint" is a move seen in one window only. Hints add little, but order the sub-threshold scores.
        hints = _weight(new / noise_z)
        hints *= tuning.max_hint / (hints.sum() + tuning.half_hint_at)
        # Old moves count for less, so that a new fault stands out, but they keep an alert open.
        old = shares.sum() - new_score
        old = np.clip(tuning.old_score_floor * self._threshold, tuning.old_score_share * old, old)
        score = new_score + hints.sum() + old

        exact = self._levels.exact
        cap_z = np.where(exact, 2 * max_z, max_z)
        evidence = _weight(np.minimum(np.abs(new), cap_z) / noise_z) ** 2
        evidence += tuning.old_evidence_share * _weight(np.minimum(np.abs(lasting), cap_z) / noise_z) ** 2
        # A fall in a constant series, such as a count of instances, weighs as much as a rise.
        rising, usual = (now > 0) | exact, self._levels.usual
        shares += hints
        if (drifting := self._drift.columns).size and math.isfinite(self._threshold):
            # A series at its CUSUM limit reaches the threshold alone, and one well under it adds little.
            fullness = self._drift.fullness(window.values)
            drift = self._threshold * (fullness**4).sum()
            distance = self._drift.distance(window.values).clip(max=max_z)
            score += drift
            shares[drifting] += drift / drifting.size  # Equal shares keep them all in one alert.
            evidence[drifting] += fullness**2 * _weight(distance / noise_z) ** 2
            rising[drifting], usual[drifting] = True, self._drift.level
        added, risen = np.zeros(len(now)), np.flatnonzero(now > noise_z)
        added[risen] = np.fmax(window.values[risen].clip(0, 1e100) - usual[risen].clip(0), 0.0)
        blame = self._graph.blame(evidence, rising, added, window.columns)
        return Assessment(float(score), evidence, blame, shares, usual)

    def learn(self, window: Window, alarming: bool) -> None:
        is_far = np.fmax(np.abs(self._deviation), np.abs(self._recent)) > self.tuning.freeze_in_alarm_z
        self._levels.learn(window.values, self._load, frozen=self._jumped | (is_far & alarming))
        self._history.add(self._deviation)
        if self._drift.columns.size:
            self._drift.learn(window.values)

    def threshold(self, held_out: Floats) -> float:
        """Fit an exponential tail to the top quarter of the scores, and extend it to the false alert rate."""
        high = float(np.quantile(held_out, 0.75))
        excess = held_out[held_out >= high] - high
        prior, min_tail = self.tuning.tail_prior_scores, self.tuning.min_tail_scale
        tail = (float(excess.sum()) + prior * min_tail) / (len(excess) + prior)
        limit = high + self._rarity * max(min_tail, tail)
        self._threshold = min(max(limit, self._bursts), self.tuning.max_burst_factor * limit)
        return self._threshold

    def snapshot(self) -> State:
        parts = {"normal": self._levels, "load": self._load, "history": self._history, "drift": self._drift}
        return {
            **{name: {k: v for k, v in vars(part).items() if k != "tuning"} for name, part in parts.items()},
            "calls": self._calls,
            "rarity": self._rarity,
            "bursts": self._bursts,
            "threshold": self._threshold,
        }

    def restore(self, state: State) -> None:
        self._levels = Levels(**state["normal"], tuning=self.tuning)
        self._load = LoadFactor(**state["load"], tuning=self.tuning)
        self._history = RecentDeviations(**state["history"], tuning=self.tuning)
        drift = state.get("drift")
        self._drift = Drift(**drift, tuning=self.tuning) if drift else Drift.none(self.tuning)
        self._calls, self._graph = state["calls"], CallGraph([], (), self.tuning)
        self._rarity, self._bursts, self._threshold = state["rarity"], state["bursts"], state["threshold"]

    def _widen(self, window: Window) -> None:
        if len(window.values) > len(self._levels.level):
            self._levels.widen(len(window.values))
            self._history.widen(len(window.values))
        if self._graph.size != len(window.columns.services):
            self._graph = CallGraph(self._calls, window.columns.services, self.tuning)


def _weight(distance: Floats) -> Floats:
    """Almost zero below 1 and logarithmic above it, so that no single series dominates the score."""
    weight: Floats = np.log1p(np.square(distance))
    return weight


@dataclass
class RecentDeviations:
    """Each series' last `RECENT` deviations, which tell a new move from an old. Short gaps are bridged."""

    past: _Singles
    """One row for each window, oldest first."""
    missed: NDArray[np.uint8]
    """For how many windows each series has been missing, up to `bridged_windows`."""
    tuning: DefaultTuning

    @classmethod
    def empty(cls, width: int, tuning: DefaultTuning) -> Self:
        return cls(np.zeros((RECENT, width), np.float32), np.zeros(width, np.uint8), tuning)

    def widen(self, width: int) -> None:
        extra = (0, width - len(self.missed))
        self.past, self.missed = np.pad(self.past, ((0, 0), extra)), np.pad(self.missed, extra)

    def compare(self, deviation: Floats) -> tuple[Floats, Floats, Floats]:
        """Return these deviations with gaps filled, the previous window's, and the recent median."""
        earlier, before = self.past[-2:].astype(np.float64)
        carried_over = np.where(self.missed < self.tuning.bridged_windows, agreed(before, earlier), 0.0)
        recent = _median_of_nine(self.past).astype(np.float64)
        return np.where(np.isnan(deviation), carried_over, deviation), before, recent

    def add(self, deviation: Floats) -> None:
        missing = np.isnan(deviation)
        shifted = np.vstack([self.past[1:], np.where(missing, 0.0, deviation)], dtype=np.float32)
        bridged = np.flatnonzero(missing & (self.missed < self.tuning.bridged_windows))
        shifted[:, bridged] = self.past[:, bridged]
        self.past = shifted
        self.missed = np.minimum(self.missed + 1, self.tuning.bridged_windows) * missing


def agreed(first: Floats, second: Floats) -> Floats:
    """Return the deviation nearer to zero where both have the same sign, and zero elsewhere.

    >>> agreed(np.array([5.0, -5.0, 5.0]), np.array([2.0, -7.0, -1.0])).tolist()
    [2.0, -5.0, 0.0]
    """
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), 0.0))


def _median_of_nine(rows: _Singles) -> _Singles:
    """Return each column's median by Paeth's network, which is many times faster than sorting.

    >>> _median_of_nine(np.array([[9], [1], [8], [2], [3], [7], [4], [6], [5]], np.float32)).tolist()
    [5.0]
    """
    triples = rows.reshape(3, 3, rows.shape[1])
    lows, middles, highs = triples.min(axis=0), _median_of_three(*triples), triples.max(axis=0)
    return _median_of_three(lows.max(axis=0), _median_of_three(*middles), highs.min(axis=0))


def _median_of_three(first: _Singles, second: _Singles, third: _Singles) -> _Singles:
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
