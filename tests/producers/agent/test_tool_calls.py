import pytest

from faultstream.producers.agent.tool_calls import CallMeter


def test_each_service_gets_its_own_rate_errors_and_quantiles():
    meter = CallMeter()
    for ms in range(1, 201):
        meter.end(ms, "stock", status=500 if ms <= 50 else 200, latency_s=ms / 1000)
    meter.end(0, 'a "b"', status=200, latency_s=0)
    assert meter.take(now=2, step_s=2).values == {
        'tool_calls_per_s{service="stock"}': 100,
        'tool_error_ratio{service="stock"}': 0.25,
        'tool_latency_ms{quantile="0.5",service="stock"}': pytest.approx(100, rel=0.005),
        'tool_latency_ms{quantile="0.99",service="stock"}': pytest.approx(198, rel=0.005),
        r'tool_calls_per_s{service="a \"b\""}': 0.5,
        r'tool_error_ratio{service="a \"b\""}': 0,
        r'tool_latency_ms{quantile="0.5",service="a \"b\""}': pytest.approx(0, abs=0.002),
        r'tool_latency_ms{quantile="0.99",service="a \"b\""}': pytest.approx(0, abs=0.002),
    }


def test_calls_that_wait_raise_the_quantiles_that_they_reach_until_they_end():
    meter = CallMeter()
    for number in range(100):
        meter.begin(number, "stock", at=number / 100)
        if number % 10:
            meter.end(number, "stock", status=200, latency_s=0.001)
    step = meter.take(now=3, step_s=3)
    _, errors, _, p99 = step.values
    assert list(step.values.values()) == [30, 0, 1, pytest.approx(2900)]
    assert (step.pending, step.waiting_since) == ([errors, p99], 0)

    for number in range(0, 100, 10):
        meter.end(number, "stock", status=None, latency_s=4)
    step = meter.take(now=6, step_s=3)
    assert (step.pending, step.waiting_since, step.ranges_s["tool_error_ratio"]) == ([], None, 7)
    assert step.at_least == list(step.values)[2:]
