"""Which falls in throughput, and which errors, may open an alert."""

import numpy as np
import pytest

from faultstream.offline.readers.load.k6 import FAILED_CHECKS
from faultstream.producers.load.series import ERROR_RATIO, THROUGHPUT
from faultstream.streams.glossary import Glossary
from tests.support.load_logs import START, column, jtl, k6_csv, says, steady

FULL, USERS = [10] * 20, [5] * 48


def k6_log(rates, users):
    points = [("http_req_duration", s, 7, 200) for s, rate in enumerate(rates) for _ in range(rate)]
    return k6_csv(points + [("vus", s, count, "") for s, count in enumerate(users) if count is not None])


def jmeter_log(rates, users):
    rows = (
        f"{1000 * (START + s) + 90 * n + 1},7,cart,true,{users[s] if users else ''}\n"
        for s, rate in enumerate(rates)
        for n in range(rate)
    )
    return "timeStamp,elapsed,label,success,allThreads\n" + "".join(rows)


def locust_log(rates, users):
    rows = (
        f"{START + s},{users[s] if users else ''},Aggregated,0,{total},0\n"
        for s, total in enumerate(np.cumsum(rates))
    )
    return "Timestamp,User Count,Name,Requests/s,Total Request Count,Total Failure Count\n" + "".join(rows)


def is_judged(data, series):
    return (Glossary(data.roles).meaning(series).min_change or 0) < np.nanmax(column(data, series))


@pytest.mark.parametrize("log", [k6_log, jmeter_log, locust_log])
@pytest.mark.parametrize(
    ("low", "users", "is_harm"),
    [
        (0, USERS, True),
        (1, USERS, True),
        (1, [*USERS[:45], 3, 2, 1], True),
        (1, [5] * 20 + [1] * 8 + [5] * 20, False),
        (0, [], True),
        (1, [], False),
    ],
)
def test_a_drop_is_harm_if_the_users_stay(read, log, low, users, is_harm):
    assert is_judged(read(log(FULL + [low] * 8 + FULL, users)), THROUGHPUT) == is_harm


@pytest.mark.parametrize("log", [k6_log, jmeter_log])
@pytest.mark.parametrize(
    "rates",
    [
        [*FULL, *range(9, 0, -1), *range(1, 10), *FULL],
        [*FULL, *[1] * 20],
        [1] * 10 + [10] * 10 + [1] * 10 + [10] * 10 + [1] * 10,
    ],
    ids=["ramps", "new rate", "spikes"],
)
def test_a_planned_rate_with_constant_users_is_no_harm(read, log, rates):
    assert not is_judged(read(log(rates, [5] * len(rates))), THROUGHPUT)


@pytest.mark.parametrize(
    ("log", "users", "is_pause"),
    [
        (k6_log, [5] * 230, False),
        (k6_log, [5] * 80 + [None] * 70 + [5] * 80, True),
        (jmeter_log, [5] * 230, False),
        (jmeter_log, [5] * 79 + [1] * 72 + [5] * 79, True),
        (jmeter_log, [], False),
    ],
)
def test_a_long_silence_is_a_pause_only_if_the_users_left(read, log, users, is_pause):
    data = read(log([2] * 80 + [0] * 70 + [2] * 80, users))
    assert (says(data, "1 pause"), 0 in column(data, THROUGHPUT)) == (is_pause, not is_pause)


def test_an_alert_opens_when_the_traffic_drops(alerts):
    [opened] = alerts(k6_log([10] * 42 + [1] * 9 + [10] * 9, [5] * 60))
    assert 42 < opened <= 46


def with_errors(failing):
    return jtl((*sample, 500 if n in failing else 200) for n, sample in enumerate(steady(0, 60, rate=10)))


def test_a_few_errors_that_miss_the_baseline_open_no_alert(alerts):
    assert alerts(with_errors({380, 495, 502, 535, 537})) == []


@pytest.mark.parametrize(
    ("failing", "is_harm"),
    [
        (range(50, 600, 100), False),
        (range(420, 510, 10), True),
        (range(420, 426), True),
        (range(100, 600, 5), True),
    ],
)
def test_errors_and_failed_checks_are_judged_if_they_come_together(read, failing, is_harm):
    checks = k6_csv(("checks", n // 10, n not in failing, "") for n in range(600))
    totals = "".join(
        f"{START + s},Aggregated,0,{10 * s + 1},{sum(n < 10 * s for n in failing)}\n" for s in range(61)
    )
    for text, series in (
        (with_errors(failing), ERROR_RATIO),
        (k6_log([1] * 60, []) + checks.partition("\n")[2], FAILED_CHECKS),
        (f"Timestamp,Name,Requests/s,Total Request Count,Total Failure Count\n{totals}", ERROR_RATIO),
    ):
        assert is_judged(read(text), series) == is_harm
