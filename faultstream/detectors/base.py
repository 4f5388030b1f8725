"""The contract between the pipeline and a detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
State = dict[str, Any]
"""Plain data: None, bool, int, float, str, bytes, numpy arrays, and lists and string-keyed dicts of them."""


@dataclass(frozen=True)
class Columns:
    """What each value of a window measures. Columns are only ever appended, so positions hold."""

    series: tuple[str, ...]
    services: tuple[str, ...]
    service_index: NDArray[np.intp]
    """For each series, its place in `services`, or -1 if it belongs to none."""

    def highest_by_service(self, values: Floats) -> Floats:
        """Return each service's highest of these values, which are one a column and not negative."""
        highest = np.zeros(len(self.services) + 1)  # The last place takes the series of no service.
        np.maximum.at(highest, self.service_index[: len(values)], values)
        return highest[:-1]

    def sum_by_service(self, values: Floats) -> Floats:
        """Return each service's total of these values, which are one a column."""
        return np.bincount(self.service_index + 1, values, len(self.services) + 1)[1:].astype(np.float64)


@dataclass(frozen=True)
class Window:
    time: float
    values: Floats
    """One value a column, NaN where missing. There may be more columns than the baseline had."""
    columns: Columns


@dataclass(frozen=True)
class Baseline:
    """The windows to learn from. Any value may be NaN, a whole column too."""

    times: Floats
    values: Floats
    """A row a window."""
    columns: Columns
    calls: tuple[tuple[str, str], ...] = ()
    seed: int = 0
    false_alerts_per_hour: float = 0.04
    """What the user will put up with, for a detector that can aim its threshold."""
    drift_metrics: frozenset[str] = frozenset()
    """The names of the metrics that are shares from 0 to 1, in which a slow change is a fault."""


@dataclass(frozen=True)
class Assessment:
    score: float
    """Finite; higher is more anomalous."""
    evidence: Floats | None = None
    """For each column, how far it moved: zero or more. It may stop short of the newest columns."""
    blame: Floats | None = None
    """For each service, how suspect it is: zero or more. By default, its series' strongest evidence."""
    shares: Floats | None = None
    """For each column, its part of the score. With these, an open alert does not hide a fault elsewhere."""
    usual: Floats | None = None
    """For each column, what was expected of it. By default, its median over the baseline."""


class Detector(ABC):
    """Learns a baseline, then scores each window from the past alone.

    A detector does no I/O, reads no clock and draws random numbers only from `Baseline.seed`. It is
    built without arguments, and then either `fit` or `restore` is called once.
    """

    @abstractmethod
    def fit(self, baseline: Baseline) -> None: ...

    @abstractmethod
    def assess(self, window: Window) -> Assessment: ...

    def learn(self, window: Window, alarming: bool) -> None:  # noqa: B027 (most detectors do not adapt)
        """Adapt to the window just assessed. `alarming` is true above the threshold and in an alert."""

    def threshold(self, held_out: Floats) -> float:
        """Return the score to alert above, given those of baseline windows that `fit` did not see.

        A long run will beat the highest of a few scores by chance, so the threshold stands above it
        by half of its distance from the median.
        """
        highest = float(held_out.max())
        return highest + 0.5 * (highest - float(np.median(held_out)))

    @abstractmethod
    def snapshot(self) -> State:
        """Return all that `restore` needs to go on with exactly the same scores."""

    @abstractmethod
    def restore(self, state: State) -> None: ...
