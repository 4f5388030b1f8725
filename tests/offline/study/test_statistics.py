import numpy as np
import pytest
from scipy import stats

from faultstream.offline.study import statistics
from faultstream.offline.study.statistics import group_interval, pair_interval

pytestmark = pytest.mark.filterwarnings("error")


def test_constant_samples_do_not_differ():
    same = [2.0, 2.0, 2.0]
    assert statistics.mann_whitney(same, same) == (4.5, 1)
    assert statistics.wilcoxon([0, 0, 0]) == statistics.kruskal_wallis([same, same]) == (0, 1)
    assert statistics.van_elteren([(same, same)]) == 1
    assert statistics.median_interval(same) == (2, 2)
    assert statistics.cliffs_delta(same, same) == statistics.EffectSize(0, 0, 0, "percentile_fallback")


def test_nothing_to_test():
    assert statistics.holm([]) == []
    assert np.isnan([statistics.median([]), *statistics.quartiles([]), *statistics.median_interval([])]).all()
    assert statistics.van_elteren([([1.0], [])]) is None
    assert pair_interval([]) is group_interval([]) is None


def test_holm_never_lets_a_larger_p_overtake():
    assert statistics.holm([0.011, 0.01, 0.9, 0.8]) == pytest.approx([0.04, 0.04, 1, 1])


@pytest.mark.parametrize("seed", range(12))
def test_cliffs_delta_follows_from_u_on_small_tied_samples(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(3, size=2).tolist(), rng.integers(3, size=3).tolist()
    effect = statistics.cliffs_delta(x, y)
    assert effect.delta == pytest.approx(2 * statistics.mann_whitney(x, y)[0] / 6 - 1)
    assert -1 <= effect.low <= effect.delta <= effect.high <= 1


def test_one_stratum_is_the_rank_sum_test():
    x, y = [1, 2, 2, 5, 7], [2, 6, 8, 8]
    expected = stats.mannwhitneyu(x, y, method="asymptotic", use_continuity=False).pvalue
    assert statistics.van_elteren([(x, y)]) == pytest.approx(expected)


def test_strata_remove_a_difference_that_belongs_to_the_clusters():
    slow, fast = [1, 2], [11, 12]
    assert statistics.mann_whitney(slow * 8 + fast, slow + fast * 8)[1] < 0.001
    assert statistics.van_elteren([(slow * 8, slow), (fast, fast * 8)]) == pytest.approx(1)


def test_repeating_an_answer_narrows_only_the_interval_over_pairs():
    pairs = [(True, True), (False, False), (False, True), (False, False), (True, False)] * 4
    repeated = [[pair] * 5 for pair in pairs]
    assert group_interval(repeated) == pytest.approx(group_interval([[pair] for pair in pairs]))
    assert np.ptp(pair_interval(pairs * 5)) < 0.6 * np.ptp(group_interval(repeated))
