"""The fixed rule that an operator might write by hand."""

import numpy as np

from faultstream.detectors.base import Assessment, Baseline, Detector, Floats, Positive, State, Tuning, Window
from faultstream.series import parse_series


class StaticTuning(Tuning, frozen=True):
    """The parameters of `StaticThreshold`."""

    factor: Positive = 3.0
    """The limit of a series, as a multiple of its baseline mean."""


class StaticThreshold(Detector):
    """Scores 0, 1 or 2: a point for a restart, and a point for any series far above its mean.

    A series counts restarts if its metric has "restart" in its name.
    """

    tuning: StaticTuning = StaticTuning()

    def fit(self, baseline: Baseline) -> None:
        values = baseline.values
        metrics = (parse_series(name)[0] for name in baseline.columns.series)
        self._restarts = np.array(["restart" in metric.lower() for metric in metrics], dtype=bool)
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        # A limit that overflows is infinite, and so rightly out of reach.
        with np.errstate(over="ignore", invalid="ignore"):
            limits = self.tuning.factor * np.abs(np.nansum(values / counts, axis=0))
        # A counter that rose during the baseline stays above its mean for good, but not above its peak.
        peak = np.fmax.reduce(np.abs(values), axis=0)
        self._limits = np.where(self._restarts | (counts == 0), peak, limits)

    def assess(self, window: Window) -> Assessment:
        over = np.abs(window.values[: len(self._limits)]) > self._limits
        return Assessment(float(over[self._restarts].any()) + float(over[~self._restarts].any()))

    def threshold(self, held_out: Floats) -> float:
        """Alert one point above the baseline's usual score, and always at two points."""
        return 0.5 if np.median(held_out) < 1 else 1.5

    def snapshot(self) -> State:
        return {"restarts": self._restarts, "limits": self._limits}

    def restore(self, state: State) -> None:
        self._restarts, self._limits = state["restarts"], state["limits"]
