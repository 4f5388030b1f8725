import numpy as np
import pytest

from faultstream.detectors.scales import RobustScale
from tests.detectors.trial import fitted, noise, window


def scale_of(column):
    return RobustScale.fit(np.array(column, dtype=float)[:, None])


def test_the_spread_of_normal_data_is_its_deviation_despite_outliers():
    values = np.random.default_rng(0).normal(10, 2, 2000)
    values[:10] = 1e9
    scale = scale_of(values)
    assert (scale.median[0], scale.spread[0]) == pytest.approx((10, 2), rel=0.05)


@pytest.mark.parametrize(
    ("column", "value", "z"),
    [
        pytest.param([2] * 20, 1, 50, id="flat"),
        pytest.param([0] * 20, 1, 100, id="always zero"),
        pytest.param([0] * 19 + [8], 8, 2, id="a step seen once"),
        pytest.param([5] * 12 + [6] * 8, 6, 1.645, id="mostly repeated"),
        pytest.param([1e9, 1e9 + 1, 1e9 + 2], 1.01e9, 1, id="nearly flat"),
        pytest.param([1, 2, 3], np.nan, 0, id="missing"),
        pytest.param([np.nan] * 3, 5, 0, id="never seen"),
    ],
)
def test_z(column, value, z):
    assert scale_of(column).z(np.array([value], dtype=float)) == pytest.approx([z], rel=1e-3)


def test_a_scale_rebuilds_from_its_arrays():
    scale = RobustScale.fit(np.c_[noise(20, width=2), np.full(20, np.nan)])
    values = np.array([90.0, 130.0, 1.0, 7.0])
    assert np.isnan(scale.median).tolist() == [False, False, True]
    assert RobustScale(scale.median, scale.spread).z(values).tolist() == scale.z(values[:3]).tolist()


def test_the_score_is_the_highest_z():
    assessment = fitted("robust_z", [[100.0, 100.0]] * 7).assess(window([103.0, 92.0]))
    assert (assessment.score, assessment.evidence.tolist()) == (8.0, [3.0, 8.0])


@pytest.mark.parametrize("name", ["robust_z", "ewma"])
def test_calm_held_out_windows_do_not_put_the_threshold_within_noise(name):
    detector = fitted(name, noise(7))
    assert detector.threshold(np.array([0.0, 0.2, 0.1])) == 4.0
    assert detector.threshold(np.array([2.0, 6.0, 2.0])) == 8.0


def test_columns_with_gaps_are_measured_as_if_each_stood_alone():
    values = noise(30, width=40)
    values[np.random.default_rng(0).random(values.shape) < 0.3] = np.nan
    alone = [scale_of(column[~np.isnan(column)]) for column in values.T]
    scale = RobustScale.fit(values)
    assert scale.median.tolist() == np.nanmedian(values, axis=0).tolist()
    assert scale.spread.tolist() == [one.spread[0] for one in alone]
