import pytest

from faultstream.agent_bench.judging.rates import Rate, rates_of, summarise
from tests.support.bench import judged


@pytest.mark.parametrize(
    ("correct", "different", "timeouts", "errors", "percents"),
    [
        (48, 14, 12, 1, [64.0, 18.7, 16.0]),
        (41, 17, 12, 5, [54.7, 22.7, 16.0]),
        (59, 11, 5, 0, [78.7, 14.7, 6.7]),  # Given as 5.3, which is 4 of 75; its counts say 5.
    ],
)
def test_the_rates_that_chaosllm_published_for_its_models(correct, different, timeouts, errors, percents):
    rates = rates_of(
        [judged()] * correct
        + [judged("fail")] * different
        + [judged("unknown", "none", ending="timeout")] * timeouts
        + [judged("fail", "failure")] * errors
    )
    three = (rates.task_success, rates.hallucination, rates.timeout)
    assert [(round(100 * rate.value, 1), rate.runs) for rate in three] == [(p, 75) for p in percents]


@pytest.mark.parametrize(("count", "runs"), [(0, 20), (1, 29), (81, 263), (4, 4)])
def test_intervals_are_wilsons(count, runs):
    z = 1.959964
    centre = (count + z**2 / 2) / (runs + z**2)
    half = z * (count * (runs - count) / runs + z**2 / 4) ** 0.5 / (runs + z**2)
    rate = Rate.of(count, runs)
    assert (rate.low, rate.high) == pytest.approx((centre - half, centre + half), abs=1e-6)


def test_recovery_counts_only_the_runs_that_show_something():
    baselines = [judged(baseline=True), judged("fail", baseline=True, task="too hard")]
    counted = [judged(), judged(), judged("fail"), judged("fail", "failure"), judged("pass", "none")]
    excluded = {
        "inconclusive": judged("unknown"),
        "unreadable": judged("pass", "unreadable"),
        "no_baseline": judged(task="untried"),
        "baseline_failed": judged(task="too hard"),
        "not_exercised": judged("fail", hit=False),
        "overflow": judged("fail", "none", ending="overflow"),
    }
    rates = rates_of([*baselines, *counted, *excluded.values()])
    assert (rates.recovery, rates.silent_failure) == (Rate.of(2, 5), Rate.of(1, 5))
    assert rates.baseline == Rate.of(1, 2)
    assert rates.excluded == dict.fromkeys(excluded, 1)


@pytest.mark.parametrize(("checks", "counted"), [(["pass", "fail"], 0), (["pass", "fail", "pass"], 1)])
def test_most_baselines_of_a_task_must_pass(checks, counted):
    assert rates_of([judged(), *(judged(check, baseline=True) for check in checks)]).recovery.runs == counted


def test_one_agents_baseline_is_not_anothers():
    runs = [judged(agent="a", baseline=True), judged(agent="a"), judged(agent="b")]
    a, b = summarise(runs).agents.values()
    assert (a.recovery.value, b.recovery.value, str(b.recovery)) == (1, None, "no run counts")


def test_a_failed_run_with_an_unreadable_claim_did_not_recover_and_is_not_blamed():
    rates = rates_of([judged(baseline=True), judged(), judged("fail", "unreadable")])
    assert (rates.recovery, rates.silent_failure) == (Rate.of(1, 2), Rate.of(0, 1))
