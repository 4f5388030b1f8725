"""Checks that a detector does what the pipeline relies on. Each raises `AssertionError` if it does not.

`check_detector(MyDetector)` runs them all. To see each as a test of its own, parametrize over `CHECKS`.
"""

import math
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.testing import assert_, assert_allclose, assert_equal
from numpy.typing import ArrayLike

from faultstream.detectors.base import (
    Assessment,
    Baseline,
    Columns,
    Detector,
    Floats,
    Indices,
    Window,
    narrowed,
)

Factory = Callable[[], Detector]
STEP_S = 5.0


def noise(rows: int, width: int = 12, seed: int = 0) -> Floats:
    """Make healthy windows: series around 100 that share one load."""
    generator = np.random.default_rng(seed)
    return 100 + 3 * generator.normal(size=(rows, 1)) + 3 * generator.normal(size=(rows, width))


def window(values: ArrayLike, time: float = 1000.0, series: tuple[str, ...] = ()) -> Window:
    """Make a `Window` of these values. The array is read-only, since a run's detectors all share it."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    indices = np.arange(array.shape[-1])
    names = series or tuple(f"metric_{index}" for index in indices)
    return Window(time, array, Columns(names, ("api", "db"), indices % 3 - 1))


def baseline(values: ArrayLike, series: tuple[str, ...] = (), **fields: Any) -> Baseline:
    rows = window(values, series=series)
    return Baseline(np.arange(len(rows.values), dtype=float) * STEP_S, rows.values, rows.columns, **fields)


@dataclass
class DetectorTrial:
    """A fitted detector that is fed windows as the pipeline feeds them, and whose assessments are checked."""

    detector: Detector
    time: float
    threshold: float = math.inf

    @classmethod
    def start(cls, make: Factory, values: Floats, **fields: Any) -> Self:
        detector = make()
        threshold, _ = detector.calibrate(baseline(values, **fields))
        assert_(math.isfinite(threshold), f"the threshold is {threshold}")
        return cls(detector, STEP_S * len(values), threshold)

    def step(self, values: ArrayLike) -> Assessment:
        current = window(values, self.time)
        self.time += STEP_S
        result = self.detector.assess(current)
        assert_(math.isfinite(result.score), f"the score is {result.score}")
        for name, array in ("evidence", result.evidence), ("shares", result.shares), ("blame", result.blame):
            assert_(array is None or bool((array >= 0).all()), f"{name} is negative or NaN")
        for name, array in ("evidence", result.evidence), ("shares", result.shares), ("usual", result.usual):
            assert_(array is None or len(array) <= len(current.values), f"{name} is longer than the window")
        assert_(result.blame is None or len(result.blame) == 2, "blame needs one value for each service")
        self.detector.learn(current, result.score > self.threshold)
        return result

    def scores(self, rows: Floats) -> Floats:
        return np.array([self.step(values).score for values in rows])

    def keep(self, kept: Indices) -> None:
        self.detector.keep(kept, window(kept).columns)

    def restored(self, make: Factory) -> Self:
        detector = make()
        detector.restore(_round_trip(self.detector.snapshot()))
        return replace(self, detector=detector)


def _round_trip(value: Any) -> Any:
    """Copy a snapshot with the type changes that saving and loading a checkpoint would make."""
    match value:
        case dict() if all(isinstance(key, str) for key in value):
            return {key: _round_trip(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_round_trip, value))
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            return value.copy() if isinstance(value, np.ndarray) else value.item()
        case None | int() | float() | str() | bytes():
            return value
    raise AssertionError(f"the snapshot holds {value!r:.80}, which is not plain data")


def eventful() -> Floats:
    """Make windows with missing values, a fault and a recovery."""
    rows = noise(50, seed=1)
    rows[::7, 2] = np.nan
    rows[20:30, :6] *= 5
    return rows


def check_is_repeatable(make: Factory) -> None:
    """The same baseline and seed give the same results, even while other fits run in other threads."""

    def run(seed: int) -> list[dict[str, Any]]:
        return list(map(asdict, map(DetectorTrial.start(make, noise(40), seed=seed).step, eventful())))

    def global_generators() -> object:
        return random.getstate(), np.random.get_state()  # noqa: NPY002

    alone, generators = run(7), global_generators()
    with ThreadPoolExecutor(2) as pool:
        _, again = pool.map(run, [-(2**63), 7])
    assert_equal(again, alone, "two runs with one seed differ", verbose=False)
    assert_equal(global_generators(), generators, "a global random generator was used", verbose=False)


def check_restores_at_any_window(make: Factory) -> None:
    """A detector that is restored from a snapshot goes on exactly as the original does."""
    steady = interrupted = DetectorTrial.start(make, noise(40))
    for values in eventful():
        interrupted = interrupted.restored(make)
        assert_equal(asdict(interrupted.step(values)), asdict(steady.step(values)), "a restored one differs")


def check_survives_awkward_series(make: Factory) -> None:
    """Series may be flat, zero, huge or never seen, and may vanish or appear after the shortest baseline."""
    trial = DetectorTrial.start(make, np.tile([3.0, 0.0, 1e18, np.nan], (10, 1)))
    for values in [3, 0, 1e18, np.nan], [np.nan, np.nan, 0, 1], [-1e18, 1, np.nan, 1], [3, 0, 1, 1, 5]:
        trial.step(values)


def check_sees_an_obvious_fault(make: Factory) -> None:
    """Most series rising fivefold crosses the threshold, and healthy windows before and after seldom do."""
    trial, fault = DetectorTrial.start(make, noise(100)), noise(40, seed=2) * np.repeat([5, 1], [10, 2])
    phases = noise(40, seed=1), fault, noise(40, seed=3)
    before, during, after = (trial.scores(rows) > trial.threshold for rows in phases)
    assert_(during[:3].any(), "no score passed the threshold in the fault's first three windows")
    assert_(max(before.mean(), after.mean()) <= 0.25, "over a quarter of healthy windows pass the threshold")


def check_frees_columns(make: Factory) -> None:
    """A detector that implements `keep` scores the remaining series as if the others were still missing."""
    if not make().can_keep:
        return
    rows = np.hstack([np.vstack([noise(10, seed=2), eventful()]), noise(60, width=3, seed=3)])
    rows[:, 3:6] = np.nan  # Services repeat every three columns, so the others keep theirs.
    kept = np.r_[:3, 6:15]
    whole = DetectorTrial.start(make, noise(40))
    whole.scores(rows[:10, :12])
    narrow = whole.restored(make)
    narrow.keep(kept)
    narrow = narrow.restored(make)
    for values in rows[10:]:
        expected, result = whole.step(values), narrow.step(values[kept])
        assert_allclose(result.score, expected.score, 0.05, 0.01, err_msg="freeing columns moved the score")
        if result.evidence is not None and expected.evidence is not None:
            evidence = narrowed(expected.evidence, kept)
            assert_allclose(result.evidence, evidence, 0.05, 0.01, err_msg="freeing columns moved evidence")


CHECKS = (
    check_is_repeatable,
    check_restores_at_any_window,
    check_survives_awkward_series,
    check_sees_an_obvious_fault,
    check_frees_columns,
)


def check_detector(make: Factory) -> None:
    """Run every check on a detector's class, or on any function that builds a new detector."""
    for check in CHECKS:
        check(make)
