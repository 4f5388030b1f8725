import numpy as np
import pytest

from tests.detectors.trial import Trial, fitted, noise, window

pytestmark = pytest.mark.slow


def test_it_is_ready_after_the_shortest_baseline():
    detector = fitted("half_space_trees", noise(7))
    assert detector.assess(window([500.0] * 12)).score > detector.assess(window(noise(7)[0])).score > 0


def test_a_new_level_becomes_normal_unless_it_alarms():
    shifted = np.full((60, 12), 500.0)
    calm = Trial(fitted("half_space_trees", noise(20)), time=0.0).scores(shifted)
    alarmed = Trial(fitted("half_space_trees", noise(20)), time=0.0, threshold=0.0).scores(shifted)
    assert calm[-1] < calm[0] == alarmed[0] == alarmed[-1]


def test_rivers_trees_hold_nothing_that_a_snapshot_leaves_out():
    """river has no public way to save or load trees, so this fails when their private layout changes."""
    detector = fitted("half_space_trees", noise(20))
    nodes, _ = detector._nodes()
    masses = frozenset({"l_mass", "r_mass"})
    assert {frozenset(vars(node)) for node in nodes} == {
        masses,
        masses | {"children", "feature", "threshold"},
    }
    state = {"trees", "counter", "_first_window", "rng", "_tree_nodes"}
    assert vars(detector._model).keys() <= state | {"n_trees", "height", "window_size", "limits", "seed"}
