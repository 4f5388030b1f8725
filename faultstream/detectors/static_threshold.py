"""The `static_threshold` detector: a fixed rule like a hand-written alert, to compare others with."""

import numpy as np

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
    narrowed,
)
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
        self._is_restart = np.array(["restart" in metric.lower() for metric in metrics], dtype=bool)
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        # A limit that overflows becomes infinite, which is correct: no value can exceed it.
        with np.errstate(over="ignore", invalid="ignore"):
            limits = self.tuning.factor * np.abs(np.nansum(values / counts, axis=0))
        # A restart counter that rose in the baseline stays above its mean, so its limit is its peak.
        peak = np.fmax.reduce(np.abs(values), axis=0)
        self._limits = np.where(self._is_restart | (counts == 0), peak, limits)

    def assess(self, window: Window) -> Assessment:
        over = np.abs(window.values[: len(self._limits)]) > self._limits
        return Assessment(float(over[self._is_restart].any()) + float(over[~self._is_restart].any()))

    def threshold(self, held_out: Floats) -> float:
        """Alert at a score of 1, or at 2 if the baseline's median score is already 1 or more."""
        return 0.5 if np.median(held_out) < 1 else 1.5

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._is_restart, self._limits = narrowed(self._is_restart, kept), narrowed(self._limits, kept)

    def snapshot(self) -> State:
        return {"restarts": self._is_restart, "limits": self._limits}

    def restore(self, state: State) -> None:
        self._is_restart, self._limits = state["restarts"], state["limits"]
