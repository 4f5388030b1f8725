"""What holds for any log of single requests: steps, errors, hangs, pauses, and how a log is found."""

import gzip
import random

import numpy as np
import pytest

from faultstream.errors import InputError
from faultstream.events import SeriesRole
from faultstream.offline.readers.search import find_recordings
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, SERIES, THROUGHPUT
from faultstream.streams.glossary import Glossary
from tests.support.load_logs import P50, P99, START, column, jtl, says, steady

RESET = "Non HTTP response code: java.net.SocketException"


def test_the_series_are_those_of_a_live_load(read):
    samples = [(n / 100, n % 10 + 1 if n < 98 else 10, 500 if n < 5 else 200) for n in range(99)]
    data = read(jtl([*samples, (0.5, 0, RESET)]))
    assert (data.series, data.times.tolist()) == (SERIES, [START + 1])
    assert data.values.tolist() == [[99, 6, 0.06, 5, 10, 10]]
    assert {Glossary(data.roles).meaning(name).role for name in SERIES} == {"symptom"}


def test_quick_refusals_are_errors_and_have_no_latency(read):
    data = read(jtl([*steady(0, 1), *((start, 0, RESET) for start, _ in steady(1, 2)), *steady(2, 3)]))
    assert (column(data, THROUGHPUT), column(data, ERROR_RATE)) == ([20, 0, 20], [0, 20, 0])
    assert column(data, ERROR_RATIO) == [0, 1, 0]
    assert np.isnan(column(data, P50)[1])


def test_a_step_in_a_hang_has_the_age_of_the_waiting_requests(read):
    data = read(jtl([*steady(0, 2), *[(2, 3100)] * 5, *steady(5.2, 7.2)]))
    assert column(data, THROUGHPUT)[:5] == [20, 20, 0, 0, 0]
    assert column(data, P50)[:5] == [10, 10, 1000, 2000, 3000]


def test_one_long_request_among_many_moves_no_percentile(read):
    assert set(column(read(jtl([*steady(0, 6, rate=200), (1, 4000)])), P99)) == {10}


def test_partial_steps_at_the_ends_are_left_out(read):
    data = read(jtl(steady(0.6, 4.3)))
    assert (data.times - START).tolist() == [2, 3, 4]
    assert column(data, THROUGHPUT) == [20] * 3


def test_the_order_of_rows_does_not_matter(read):
    samples = [(start, int(start * 37) % 900) for start, _ in steady(0, 9)]
    shuffled = random.Random(0).sample(samples, len(samples))
    np.testing.assert_array_equal(read(jtl(shuffled)).values, read(jtl(samples)).values)


@pytest.mark.parametrize(("options", "step_s"), [({}, 10), ({"step_s": 3}, 3), ({"window_s": 30}, 30)])
def test_a_low_rate_gets_a_longer_step(read, options, step_s):
    data = read(jtl(steady(0, 700, rate=2)), **options)
    assert (data.step_s, set(column(data, THROUGHPUT))) == (step_s, {2})


def test_the_pause_between_runs_is_no_outage_and_a_wrong_time_asks_for_no_steps(read):
    data = read(jtl([(-9e8, 10), *steady(0, 3), *steady(7200, 7203)]))
    assert (data.times - START).tolist() == [1, 2, 3, 7201, 7202, 7203]
    assert says(data, "1 pause")
    assert says(data, "1 request with a time over a day")


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([(0, 5), (1, -1)], {}, 'line 3, column "elapsed": a request\'s duration'),
        ([(0, 5), (1, 10**12)], {}, 'line 3, column "elapsed": a request\'s duration'),
        ([(0, 5), (50.1, 5)], {"step_s": 1e-5}, "over the limit of 1,000,000 steps .* raise --step"),
        ([], {}, "holds no sample"),
    ],
)
def test_refusals(read, samples, options, message):
    with pytest.raises(InputError, match=message):
        read(jtl(samples), **options)


@pytest.mark.parametrize("name", ["results", "out.log.gz", "metrics.csv", "data.csv"])
def test_a_log_is_found_under_any_name_with_its_side_files(lay_out, name):
    folder = lay_out({"faults.csv": f"start,end,target\n{START + 1},{START + 2},cart\n"})
    data = jtl(steady(0, 3)).encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    for path in (folder, folder / name):
        [found] = find_recordings([path])
        assert (found.kind, found.read().series, len(found.read().faults)) == ("jmeter", SERIES, 1)


@pytest.mark.parametrize("name", ["k6-hang", "jmeter-hang", "locust-slow", "locust-full-hang"])
def test_an_alert_opens_at_the_fault(alerts, recorded, name):
    [opened] = alerts(recorded(name))
    assert 40 < opened <= 45


@pytest.mark.parametrize("name", ["k6-ramps", "locust-reset", "locust-full-workers"])
def test_a_healthy_test_opens_no_alert(alerts, recorded, name):
    assert alerts(recorded(name)) == []


@pytest.mark.parametrize(
    ("case", "fault"),
    [("k6-csv-refused/k6.csv", [81]), ("jmeter-connection-error-refused/results.jtl", [60])],
)
def test_published_cases(shared, alerts, case, fault):
    assert alerts((shared / "cases" / case).read_text()) == pytest.approx([at + 2 for at in fault], abs=2)


def test_the_user_s_roles_can_have_the_throughput_judged(read):
    roles = (*read(jtl(steady(0, 2))).roles, SeriesRole(series=THROUGHPUT, min_change=5))
    assert [Glossary(each).meaning(THROUGHPUT).min_change for each in (roles[:-1], roles)] == [40, 5]
