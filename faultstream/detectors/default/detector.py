"""The `default` detector. docs/explanation/default-detector.md gives its method in one page."""

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import (
    Assessment,
    Baseline,
    Columns,
    Condition,
    Detector,
    Floats,
    Indices,
    State,
    Window,
)
from faultstream.detectors.default.causes import Causes, Signs
from faultstream.detectors.default.drift import Drift
from faultstream.detectors.default.moves import FAINT, OUT, Moves
from faultstream.detectors.default.normal import Normal
from faultstream.detectors.default.quick import ONE, ZERO, indices
from faultstream.detectors.default.stored import upgraded
from faultstream.detectors.default.tuning import DefaultTuning

_MAX_SIZE = 20.0  # A move counts for no more beyond this, so that one series does not drown the rest.
_MAX_HINTS = 0.25  # Unconfirmed moves add at most this to the score. They order the scores below an alert.
_FRESH_WINDOWS, _FRESH_S = 6, 300  # A move's blame halves after the shorter of these.
_CLEAR = 0.4  # From this size, a delay or a count of errors is compared with its callers'.
_STALE = 0.1  # The share of its blame that an old move keeps, even after it has settled.


class DefaultDetector(Detector):
    """Scores a window by how many series have left all that is expected of them, and how far.

    One series at its bar scores 1, which is the threshold.
    """

    tuning: DefaultTuning = DefaultTuning()
    _causes_of: Columns | None = None
    _is_shared = False
    """Whether a snapshot holds the arrays of the model."""

    def fit(self, baseline: Baseline) -> None:
        self._normal = Normal.fit(baseline, self.tuning)
        self._drift = Drift.fit(baseline, self._normal.rarity, self.tuning)
        self._calls = [list(call) for call in baseline.calls]
        self._threshold = 1.0

    def calibrate(self, baseline: Baseline) -> tuple[float, float]:
        """Each series has its own bar, so no window is held out, and no burst raises the others' bars."""
        self.fit(baseline)
        return self._threshold, 0.0

    def assess(self, window: Window) -> Assessment:
        self._unshare()
        self._moves = moves = self._normal.measure(window)
        usual, conditions = self._normal.usual(moves), moves.conditions.copy()
        hints = np.square(np.minimum(moves.glimpse, 2.0))
        shares = _MAX_HINTS * hints / (hints.sum() + 4)
        if (counted := moves.counted).size:
            shares[counted] += np.log2(1 + np.square(moves.size[counted].clip(max=_MAX_SIZE) / FAINT - 1))
        strength = np.maximum(moves.size, np.minimum(moves.glimpse / 2, ONE))
        evidence, freshness = self._evidence(strength, moves)
        if self._drift.columns.size:
            self._add_drift(window, shares, evidence, usual, conditions)
            freshness[self._drift.columns] = 1.0

        if counted.size or np.count_nonzero(conditions):
            blame = self._blame(window, usual, strength, evidence, freshness)
        else:  # Most windows are calm, and have nothing to explain.
            blame = window.columns.highest_by_service(evidence)
        shares *= self._threshold
        return Assessment(float(shares.sum()), evidence * freshness, blame, shares, usual, conditions)

    def learn(self, window: Window, alarming: bool) -> None:
        self._unshare()
        if self._drift.columns.size:
            self._drift.learn(window, self._normal.step_s)
        self._normal.learn(self._moves, alarming=alarming)
        del self._moves

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._normal.keep(kept)
        self._drift.keep(kept)

    def snapshot(self) -> State:
        state, self._is_shared = self._normal.snapshot(), True
        return state | {"drift": self._drift.snapshot(), "calls": self._calls, "threshold": self._threshold}

    def restore(self, state: State) -> None:
        state = upgraded(state, self.tuning)
        self._normal = Normal.restore(state, self.tuning)
        self._drift = Drift.restore(state["drift"], self.tuning)
        self._calls, self._threshold = state["calls"], state["threshold"]

    def _unshare(self) -> None:
        if self._is_shared:
            self._normal.unshare()
            self._drift.unshare()
            self._is_shared = False

    def _evidence(self, strength: Floats, moves: Moves) -> tuple[Floats, Floats]:
        """Return each series' evidence, and the share of it that is blamed. Old moves count for less."""
        evidence, freshness = _weight(strength), np.ones(len(strength))
        if (old := moves.in_episode).size:
            half_life = min(max(_FRESH_S / self._normal.step_s, 1), _FRESH_WINDOWS)
            age = self._normal.episodes.age[old]
            freshness[old] = np.maximum(_STALE, 1 / (1 + np.square(age / half_life)))
        if (displaced := indices(moves.displacement > ONE)).size:
            displaced = displaced[strength[displaced] < FAINT]
            evidence[displaced], freshness[displaced] = _STALE * _weight(moves.displacement[displaced]), 1.0
        return evidence, freshness

    def _add_drift(
        self, window: Window, shares: Floats, evidence: Floats, usual: Floats, conditions: NDArray[np.int8]
    ) -> None:
        """A share at its CUSUM limit reaches the threshold alone, and one well under it adds little."""
        drift, columns = self._drift, self._drift.columns
        fullness = drift.fullness(window)
        score = (fullness**4).sum()
        shares[columns] += score / columns.size  # Equal shares keep them all in one alert.
        evidence[columns] += fullness**2 * _weight(drift.distance(window.values))
        usual[columns] = drift.level
        if score > OUT:
            is_due = drift.is_due(self._normal.step_s)
            conditions[columns[fullness > FAINT]] = Condition.ENDURED if is_due else Condition.HARMFUL

    def _blame(
        self, window: Window, usual: Floats, strength: Floats, evidence: Floats, freshness: Floats
    ) -> Floats:
        columns, moves = window.columns, self._moves
        if columns is not self._causes_of:
            self._causes_of, self._causes = columns, Causes(self._calls, columns)
        amount = np.fmax(np.abs(window.values.clip(-1e100, 1e100) - usual.clip(-1e100, 1e100)), ZERO)
        amount *= (strength > _CLEAR) / self._normal.levels.wholes(columns.roles)
        rising = np.where(strength < FAINT, moves.reading.displaced, moves.deviation) > 0
        return self._causes.blame(Signs(evidence, freshness, rising, amount, moves.vanished))


def _weight(size: Floats) -> Floats:
    """Almost zero for a faint move, and logarithmic for a clear one."""
    weight: Floats = 0.5 * np.log1p(np.square(np.square(np.minimum(size, _MAX_SIZE) / FAINT)))
    return weight
