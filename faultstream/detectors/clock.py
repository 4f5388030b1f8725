"""A control detector, which shows what AUC can be had without looking at the data."""

from faultstream.detectors.base import Assessment, Baseline, Columns, Detector, Indices, State, Window


class Clock(Detector):
    """Scores a window by the seconds since the baseline began, and never looks at its values.

    Faults tend to come late in a run, so this earns a high AUC. A real detector's AUC means something
    only if it is higher.
    """

    def fit(self, baseline: Baseline) -> None:
        self._start = float(baseline.times[0])

    def assess(self, window: Window) -> Assessment:
        return Assessment(window.time - self._start)

    def keep(self, kept: Indices, columns: Columns) -> None:
        """It holds nothing for any column."""

    def snapshot(self) -> State:
        return {"start": self._start}

    def restore(self, state: State) -> None:
        self._start = state["start"]
