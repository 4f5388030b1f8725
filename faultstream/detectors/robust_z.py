"""The `robust_z` detector: the distance from the baseline's median, in units that outliers do not inflate."""

from dataclasses import asdict

from faultstream.detectors.base import (
    Assessment,
    Baseline,
    Columns,
    Detector,
    Floats,
    Indices,
    Positive,
    State,
    Tuning,
    Window,
)
from faultstream.detectors.scales import RobustScale


class ZTuning(Tuning, frozen=True):
    """The parameter of every detector that thresholds a z-score."""

    noise_z: Positive = 4.0
    """The lowest threshold. A z-score up to this is noise, even if the held-out windows scored lower."""


class RobustZ(Detector):
    """Scores a window by the series that is the most spreads away from its baseline median."""

    tuning: ZTuning = ZTuning()

    def fit(self, baseline: Baseline) -> None:
        self._scale = RobustScale.fit(baseline.values)

    def assess(self, window: Window) -> Assessment:
        z = self._scale.z(window.values)
        return Assessment(float(z.max(initial=0.0)), z)

    def threshold(self, held_out: Floats) -> float:
        return max(super().threshold(held_out), self.tuning.noise_z)

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        return asdict(self._scale)

    def restore(self, state: State) -> None:
        self._scale = RobustScale(**state)
