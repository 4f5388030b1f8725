import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.detectors.trial import Trial, fitted, noise

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "rows",
    [noise(1), noise(2), noise(7), noise(400), noise(60).round(-1), np.ones((9, 12))],
    ids=["one row", "two", "seven", "subsampled", "repeats", "flat"],
)
def test_the_arrays_score_as_scikit_learn_does(rows):
    """`Forest` reads scikit-learn's fitted trees, so this fails if their layout changes."""
    from sklearn.ensemble import IsolationForest

    from faultstream.detectors.isolation_forest import Forest

    probes = np.r_[rows[:20], noise(20, seed=1), 3 * noise(5, seed=2)]
    forest = Forest.grow(rows, seed=42, count=100)
    expected = -IsolationForest(random_state=42).fit(rows).score_samples(probes)
    scores = [forest.score(row) for row in probes]
    # With one row scikit-learn has no average path to divide by, and all that matters is a constant.
    assert scores == pytest.approx(expected if len(rows) > 1 else np.ones(len(probes)), rel=1e-12)


def alarms_on_a_step(column, to):
    trial = Trial.start("isolation_forest", np.c_[noise(100), column])
    return trial.alarms([[100.0] * 12 + [to]])[0]


def test_a_first_restart_raises_an_alarm():
    assert alarms_on_a_step(np.zeros(100), to=1.0)


def test_a_gauge_that_happened_to_be_flat_does_not():
    assert not alarms_on_a_step(np.full(100, 23.75), to=30.0)


def test_nor_does_a_series_that_was_seen_once():
    assert not alarms_on_a_step([4.0] + [np.nan] * 99, to=9.0)


def test_a_count_that_moves_in_the_held_out_windows_neither_alarms_nor_blinds_the_forest():
    trial = Trial.start("isolation_forest", np.c_[noise(100), np.arange(100) == 80])
    assert trial.alarms([[100.0] * 12 + [1.0], [500.0] * 12 + [0.0]]).tolist() == [False, True]


def test_fits_in_several_threads_leave_the_warning_filters_alone(recwarn):
    fitted("isolation_forest", noise(20))  # Importing scikit-learn adds filters.
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fitted, ["isolation_forest"] * 4, [noise(20)] * 4))
    assert (warnings.filters, recwarn.list) == (filters, [])
