"""Defines `Detector`, the interface of every anomaly detector, and the data that it takes and returns."""

import math
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from faultstream.detectors.meaning import Meaning, Roles

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
State = dict[str, Any]
"""Plain data: None, bool, int, float, str, bytes, numpy arrays, and lists and string-keyed dicts of them."""

_Scalar = TypeVar("_Scalar", bound=np.generic)

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(gt=0, le=1)]

HELD_OUT_SHARE = 0.3
# scikit-learn swaps the process's warning filters as it works, which goes wrong in two threads at once.
SKLEARN_LOCK = threading.Lock()


class Tuning(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a detector's parameters. Each field needs a default, and users can set it by its name."""


@dataclass(frozen=True)
class Columns:
    """What each value of a window measures. A series keeps its position until `Detector.keep` is called."""

    series: tuple[str, ...]
    services: tuple[str, ...]
    service_index: Indices
    """For each series, its index in `services`, or -1 if it belongs to none. A call belongs to its callee."""
    meanings: tuple[Meaning, ...] = ()
    """What each series means. If empty, nothing is known of any."""
    callers: dict[int, int] = field(default_factory=dict)
    """For each series that measures a call, by its position, the caller's index in `services`."""
    reporters: dict[int, int] = field(default_factory=dict)
    """The same, for the calls that the caller measures, and not the callee."""

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(self.meanings or (Meaning(),) * len(self.series))

    @cached_property
    def reporter_index(self) -> Indices:
        """Like `service_index`, but for the service that measures each series."""
        index = self.service_index.copy()
        index[list(self.reporters)] = list(self.reporters.values())
        return index

    def highest_by_service(self, values: Floats | Mask) -> Floats:
        """Return each service's maximum of `values`, which holds one non-negative number per column."""
        highest = np.zeros(len(self.services) + 1)  # The extra slot is for series with no service.
        np.maximum.at(highest, self.service_index[: len(values)], values.astype(float, copy=False))
        return highest[:-1]


@dataclass(frozen=True)
class Window:
    """The values of all series for one step of a run."""

    time: float
    values: Floats
    """One value for each column, NaN where missing. There may be more columns than the baseline had."""
    columns: Columns
    ranges_s: dict[str, float] = field(default_factory=dict)
    """By metric, the seconds that each value covers, if more than a step: 60 for `rate(...[1m])`."""
    length_s: float = 0.0
    """The seconds that the window averages over, if it is on a grid."""
    deployed: tuple[int, ...] = ()
    """The services that have been marked as deployed since the last window."""
    unread: tuple[int, ...] = ()
    """The columns that are missing because they could not be read, which says nothing about the system."""


@dataclass(frozen=True)
class Baseline:
    """The windows to learn from. Any value may be NaN, a whole column too."""

    times: Floats
    values: Floats
    """One row for each window."""
    columns: Columns
    calls: tuple[tuple[str, str], ...] = ()
    seed: int = 0
    false_alerts_per_hour: float = 0.04
    """The false alert rate that the user accepts. A detector may derive its threshold from it."""


class Condition(IntEnum):
    """How one series stands in one window. A higher value is worse."""

    USUAL = 0
    ELSEWHERE = 1
    """It is away from the level that it used to have, which harms nobody."""
    SETTLED = 2
    """Its new level became its normal in this window."""
    ENDURED = 3
    """Like `SETTLED`, for a symptom that was still ailing. That is no recovery."""
    RESTING = 4
    """A symptom that is back for now, between two flaps. It neither ends its alert nor shows a recovery."""
    AILING = 5
    """A symptom that has vanished, or has gone the bad way by enough to matter. It holds back a recovery."""
    HARMFUL = 6
    """A symptom that has been ailing for long enough to page someone."""


@dataclass(frozen=True)
class Assessment:
    """A detector's result for one window. Only the score is required."""

    score: float
    """A finite number, which is higher the more anomalous the window is."""
    evidence: Floats | None = None
    """For each column, how far it moved: zero or more. The newest columns may be omitted."""
    blame: Floats | None = None
    """For each service, how suspect it is: zero or more. By default, its series' strongest evidence."""
    shares: Floats | None = None
    """For each column, its part of the score. With these, an open alert does not hide a fault elsewhere."""
    usual: Floats | None = None
    """For each column, what was expected of it. By default, its median over the baseline."""
    conditions: NDArray[np.int8] | None = None
    """For each column, its `Condition`. By default, a symptom far on its bad side does harm."""


class Detector(ABC):
    """Learns a baseline, then scores each window from the past alone.

    A detector does no I/O, reads no clock and draws random numbers only from `Baseline.seed`. It is
    built without arguments, and then either `fit` or `restore` is called once.
    """

    tuning: Tuning = Tuning()
    can_keep: ClassVar[bool] = False
    """Whether the class implements `keep`. No column of a run is freed unless all of its detectors do."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # An inherited `keep` knows nothing of what a subclass fits or stores.
        if "can_keep" not in vars(cls) and vars(cls).keys() & {"keep", "fit", "snapshot"}:
            cls.can_keep = "keep" in vars(cls)

    @abstractmethod
    def fit(self, baseline: Baseline) -> None: ...

    @abstractmethod
    def assess(self, window: Window) -> Assessment: ...

    def learn(self, window: Window, alarming: bool) -> None:  # noqa: B027 (most detectors do not adapt)
        """Adapt to the window just assessed. `alarming` is true above the threshold and in an alert."""

    def keep(self, kept: Indices, columns: Columns) -> None:
        """Forget the series that have had no value for days. This is called between two windows.

        From now on, column `i` is the old column `kept[i]`. `kept` ascends, and may go on past the columns
        that the detector has met. In `columns`, the new layout, services may have gone or been renumbered.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot free columns")

    def threshold(self, held_out: Floats) -> float:
        """Return the score to alert above, given the scores of baseline windows that `fit` did not see.

        A long run will exceed the highest of a few scores by chance, so the threshold is that score plus
        half of its distance from the median.
        """
        highest = float(held_out.max())
        return highest + 0.5 * (highest - float(np.median(held_out)))

    def calibrate(self, baseline: Baseline) -> tuple[float, float]:
        """Fit on the early baseline, and score the rest as if live. Return the threshold and median score."""
        times, values = baseline.times, baseline.values
        fit_rows = len(values) - math.ceil(HELD_OUT_SHARE * len(values))
        self.fit(replace(baseline, times=times[:fit_rows], values=values[:fit_rows]))
        scores = []
        for time, row in zip(times[fit_rows:].tolist(), values[fit_rows:], strict=True):
            window = Window(time, row, baseline.columns)
            scores.append(finite_score(self.assess(window)))
            self.learn(window, False)
        return float(self.threshold(np.array(scores))), float(np.median(scores))

    @abstractmethod
    def snapshot(self) -> State:
        """Return all that `restore` needs to go on with exactly the same scores."""

    @abstractmethod
    def restore(self, state: State) -> None: ...


def narrowed(values: NDArray[_Scalar], kept: Indices) -> NDArray[_Scalar]:
    """Return the `kept` columns of an array, which may lack the newest of them.

    >>> narrowed(np.array([10, 11, 12]), np.array([0, 2, 3])).tolist()
    [10, 12]
    """
    return values.take(kept[: np.searchsorted(kept, values.shape[-1])], axis=-1)


def finite_score(assessment: Assessment) -> float:
    if not math.isfinite(assessment.score):
        raise ValueError(f"it gave the score {assessment.score}")
    return float(assessment.score)
