from faultstream.producers.load.series import SERIES, LoadTotals
from faultstream.series import fold_series


def values(load):
    frame = load.frame("run", "load", 10)
    return dict(zip(frame.series, frame.values, strict=True))


def test_a_frame_holds_rates_the_error_ratio_and_three_quantiles():
    latency_ms = {0.5: 2, 0.75: 3, 0.9: 4, 0.99: 8}
    load = LoadTotals(duration_s=5, responses=150, error_responses=30, unanswered=50, latency_ms=latency_ms)
    assert values(load) == {
        "load_requests_per_s": 30,
        "load_errors_per_s": 16,
        "load_error_ratio": 0.4,
        'load_latency_ms{quantile="0.5"}': 2,
        'load_latency_ms{quantile="0.9"}': 4,
        'load_latency_ms{quantile="0.99"}': 8,
    }


def test_without_a_response_there_is_no_latency():
    load = LoadTotals(duration_s=2, unanswered=10, latency_ms={0.5: 0})
    assert list(values(load).values()) == [0, 5, 1, None, None, None]


def test_without_an_attempt_there_is_no_error_ratio():
    assert values(LoadTotals(duration_s=1))["load_error_ratio"] is None


def test_no_series_belongs_to_a_service():
    assert [fold_series(name) for name in SERIES] == [(name, None) for name in SERIES]
