"""The `ewma` detector: an exponentially weighted moving average (EWMA) control chart for each series."""

from dataclasses import asdict

import numpy as np

from faultstream.detectors.base import (
    Assessment,
    Baseline,
    Columns,
    Detector,
    Floats,
    Indices,
    Share,
    State,
    Window,
)
from faultstream.detectors.robust_z import ZTuning
from faultstream.detectors.scales import StandardScale


class EwmaTuning(ZTuning, frozen=True):
    """The parameters of `Ewma`."""

    alpha: Share = 0.3
    """The weight of the latest window in the moving mean and variance."""


class Ewma(Detector):
    """Scores a window by the series that is the most deviations away from its own moving average.

    It follows slow drift, but stops learning during an alarm so that a fault never becomes normal.
    """

    tuning: EwmaTuning = EwmaTuning()

    def fit(self, baseline: Baseline) -> None:
        self._scale = StandardScale.fit(baseline.values)
        self._mean: Floats = np.zeros(baseline.values.shape[1])
        self._variance: Floats = np.ones(baseline.values.shape[1])

    def assess(self, window: Window) -> Assessment:
        z = np.fmax(np.abs(self._errors(window)) / np.sqrt(self._variance), 0.0)
        return Assessment(float(z.max(initial=0.0)), z[self._scale.places])

    def learn(self, window: Window, alarming: bool) -> None:
        if alarming:
            return
        errors, alpha = self._errors(window), self.tuning.alpha
        missing = np.isnan(errors)
        # Repeated values would shrink the variance to zero, so it stays at least the baseline's, which is 1.
        variance = np.maximum(alpha * errors**2 + (1 - alpha) * self._variance, 1.0)
        self._variance = np.where(missing, self._variance, variance)
        self._mean = np.where(missing, self._mean, self._mean + alpha * errors)

    def threshold(self, held_out: Floats) -> float:
        return max(super().threshold(held_out), self.tuning.noise_z)

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        return {"scale": asdict(self._scale), "mean": self._mean, "variance": self._variance}

    def restore(self, state: State) -> None:
        self._scale = StandardScale.restore(state["scale"])
        self._mean, self._variance = state["mean"], state["variance"]

    def _errors(self, window: Window) -> Floats:
        missing = np.isnan(self._scale.as_in_baseline(window.values))
        return np.where(missing, np.nan, self._scale.apply(window.values) - self._mean)
