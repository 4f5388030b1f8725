"""Scores a window by how many series have left their normal, how far, and for two windows running."""

import math
from dataclasses import asdict

import numpy as np

from faultstream.detectors.base import Assessment, Baseline, Detector, Floats, State, Window
from faultstream.detectors.default.causes import CallGraph
from faultstream.detectors.default.drift import Drift
from faultstream.detectors.default.history import RecentDeviations, agreed
from faultstream.detectors.default.load import LoadFactor
from faultstream.detectors.default.normal import Normal

FREEZE_IN_ALARM_Z = 2.0
"""In spreads. Further out than this, a series is not learned from during an alarm."""
SUSPECT = 6.0
"""In spreads. A new move that lasts this far out is not learned from, even before an alarm."""
MAX_EVIDENCE_Z = 15.0
"""In spreads. Further out, a series grows no more suspect. An exact one may go twice as far."""
LEAST_TAIL = 0.6
"""The scale of the score's tail is taken to be at least this, as a short baseline seldom shows it."""
BURSTS = 3.0
"""By what factor bursts in the baseline may raise the threshold. One incident there must not deafen it."""

_TAIL_PRIOR = 20  # How many scores it takes to count as much as `LEAST_TAIL`.
_HINT_MOST, _HINT_HALF = 3.0, 30.0
_OLD_SHARE = 0.25
_OLD_LEAST = 1.1  # Times the threshold.
_OLD_EVIDENCE = 0.03


class Default(Detector):
    def fit(self, baseline: Baseline) -> None:
        self._normal, self._load = Normal.fit(baseline.values)
        self._history = RecentDeviations.empty(baseline.values.shape[1])
        self._calls = [list(call) for call in baseline.calls]
        self._graph = CallGraph((), ())
        step_s = float(np.median(np.diff(baseline.times)))
        self._rarity = max(1.0, math.log(3600 / step_s) - math.log(baseline.false_alerts_per_hour))
        self._drift = Drift.fit(baseline, self._rarity)
        self._threshold = math.inf

        scores = []
        for time, values in zip(baseline.times, baseline.values, strict=True):
            scores.append(self.assess(Window(time, values, baseline.columns)).score)
            self._history.add(self._deviation)
        self._bursts = float(np.quantile(scores, 1 - math.exp(-self._rarity)))

    def assess(self, window: Window) -> Assessment:
        self._widen(window)
        self._deviation = self._normal.deviation(window.values, self._load).clip(
            -2 * MAX_EVIDENCE_Z, 2 * MAX_EVIDENCE_Z
        )
        now, before, self._recent = self._history.around(self._deviation)
        # A move is new if it also leaves the recent level, and lasting if the window before agrees.
        new = agreed(now, now - self._recent)
        lasting = agreed(now, before)
        new_and_lasting = agreed(new, agreed(lasting, before - self._recent))
        self._suspect = np.abs(new_and_lasting) > SUSPECT

        # The furthest of n normal values lies about this far out, so more series raise no more alarms.
        edge = math.sqrt(2 * math.log(max(len(now), 100)))
        shares = _weight(np.square(lasting / edge))
        fresh = _weight(np.square(new_and_lasting / edge)).sum()
        # One window alone is a hint: it orders the scores under the threshold, and adds little.
        hints = _weight(new / edge)
        hints *= _HINT_MOST / (hints.sum() + _HINT_HALF)
        # Old trouble counts for less, so that new trouble stands out, but stays above the threshold.
        old = shares.sum() - fresh
        score = fresh + hints.sum() + np.clip(_OLD_LEAST * self._threshold, _OLD_SHARE * old, old)

        exact = self._normal.exact
        most = np.where(exact, 2 * MAX_EVIDENCE_Z, MAX_EVIDENCE_Z)
        evidence = _weight(np.minimum(np.abs(new), most) / edge) ** 2
        evidence += _OLD_EVIDENCE * _weight(np.minimum(np.abs(lasting), most) / edge) ** 2
        # Whatever never moved, such as a count of instances, is as telling when it falls.
        telling, usual = (now > 0) | exact, self._normal.usual
        shares += hints
        if (drifting := self._drift.columns).size and math.isfinite(self._threshold):
            # A series at its limit reaches the threshold by itself, and one well under it adds little.
            pressure = self._drift.pressure(window.values)
            drift = self._threshold * (pressure**4).sum()
            distance = self._drift.distance(window.values).clip(max=MAX_EVIDENCE_Z)
            score += drift
            shares[drifting] += drift / drifting.size  # They give way one by one, and make one alert.
            evidence[drifting] += pressure**2 * _weight(distance / edge) ** 2
            telling[drifting], usual[drifting] = True, self._drift.level
        blame = self._graph.blame(evidence, telling, window.columns)
        return Assessment(float(score), evidence, blame, shares, usual)

    def learn(self, window: Window, alarming: bool) -> None:
        astray = (np.abs(self._deviation) > FREEZE_IN_ALARM_Z) | (np.abs(self._recent) > FREEZE_IN_ALARM_Z)
        self._normal.learn(window.values, self._load, spared=self._suspect | (astray & alarming))
        self._history.add(self._deviation)
        if self._drift.columns.size:
            self._drift.learn(window.values)

    def threshold(self, held_out: Floats) -> float:
        """Fit an exponential tail to the top quarter of the scores, and follow it to the rate asked for."""
        high = float(np.quantile(held_out, 0.75))
        excess = held_out[held_out >= high] - high
        tail = (float(excess.sum()) + _TAIL_PRIOR * LEAST_TAIL) / (len(excess) + _TAIL_PRIOR)
        aimed = high + self._rarity * max(LEAST_TAIL, tail)
        self._threshold = min(max(aimed, self._bursts), BURSTS * aimed)
        return self._threshold

    def snapshot(self) -> State:
        return {
            "normal": asdict(self._normal),
            "load": asdict(self._load),
            "history": asdict(self._history),
            "drift": asdict(self._drift),
            "calls": self._calls,
            "rarity": self._rarity,
            "bursts": self._bursts,
            "threshold": self._threshold,
        }

    def restore(self, state: State) -> None:
        self._normal, self._load = Normal(**state["normal"]), LoadFactor(**state["load"])
        self._history = RecentDeviations(**state["history"])
        self._drift = Drift(**state["drift"]) if "drift" in state else Drift.none()
        self._calls, self._graph = state["calls"], CallGraph((), ())
        self._rarity, self._bursts, self._threshold = state["rarity"], state["bursts"], state["threshold"]

    def _widen(self, window: Window) -> None:
        if len(window.values) > len(self._normal.level):
            self._normal.widen(len(window.values))
            self._history.widen(len(window.values))
        if self._graph.size != len(window.columns.services):
            self._graph = CallGraph(self._calls, window.columns.services)


def _weight(distance: Floats) -> Floats:
    """Next to nothing under 1, and slow to grow past it, so that no one series drowns the rest."""
    weight: Floats = np.log1p(np.square(distance))
    return weight
