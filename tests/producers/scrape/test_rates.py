import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.producers.scrape.rates import REMEMBER_S, CounterHistory, CounterReading

BOUNDS = (0.1, 0.5, 1.0, math.inf)


def histogram(*observations):
    buckets = {bound: sum(value <= bound for value in observations) for bound in BOUNDS}
    return CounterReading(len(observations), sum(observations), buckets)


def rates(ledger, now, restarted=False, **counts):
    gains = ledger.advance(
        now, {key: CounterReading(count) for key, count in counts.items()}, restarted=restarted
    )
    return {key: gain.count / elapsed_s for key, (gain, elapsed_s) in gains.items()}


def test_resets_and_churn_together():
    ledger = CounterHistory()
    assert rates(ledger, 0, a=1000, b=500) == {}
    assert rates(ledger, 2, a=1010, b=4, c=6) == {"a": 5, "b": 2, "c": 3}
    assert rates(ledger, 4, b=8) == {"b": 2}
    assert rates(ledger, 6, a=1030) == {"a": 5}
    assert rates(ledger, 8, restarted=True, a=2000) == {"a": 1000}


def test_a_series_that_stays_away_is_forgotten():
    ledger = CounterHistory()
    rates(ledger, 0, a=10)
    rates(ledger, REMEMBER_S)
    assert rates(ledger, REMEMBER_S + 1, a=12) == {"a": 12}


def test_a_histogram_is_reset_whole_when_one_bucket_falls():
    after = histogram(0.7, 0.7, 0.7)
    assert after.since(histogram(0.05)) == after


def test_new_bounds_cost_one_step_of_quantiles_and_not_the_count():
    gain = CounterReading(5, 3.0, {2.0: 5, math.inf: 5}).since(histogram(1.0))
    assert (gain.count, gain.mean()) == (4, 0.5)
    assert math.isnan(gain.quantile(0.5))


@pytest.mark.parametrize(
    ("tally", "median"),
    [
        (histogram(0.01, 0.02), 0.05),
        (histogram(30), 1.0),
        (histogram(), math.nan),
        (CounterReading(2, buckets={math.inf: 2}), math.nan),
        (CounterReading(2, buckets={-1: 2, math.inf: 2}), -1),
    ],
)
def test_quantiles_at_the_edges(tally, median):
    assert tally.quantile(0.5) == pytest.approx(median, nan_ok=True)


@given(st.lists(st.floats(0, 5)), st.lists(st.floats(0, 1), min_size=1), st.sampled_from([0.5, 0.9, 0.99]))
def test_a_quantile_lies_in_the_bucket_of_the_steps_true_one(before, step, q):
    true = sorted(step)[math.ceil(q * len(step)) - 1]
    lower, upper = next(pair for pair in itertools.pairwise((0, *BOUNDS)) if true <= pair[1])
    assert lower <= histogram(*before, *step).since(histogram(*before)).quantile(q) <= upper + 1e-12
