"""Locust's history, with and without --csv-full-history."""

import numpy as np
import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, MEAN_LATENCY, SERIES, THROUGHPUT
from faultstream.streams.glossary import Glossary
from tests.support.load_logs import P50, START, column, says

HEADER = (
    "Timestamp,User Count,Type,Name,Requests/s,50%,90%,99%,100%,"
    "Total Request Count,Total Failure Count,Total Max Response Time\n"
)
OTHER_FILES = {
    "run_stats.csv": "Type,Name,Request Count,Failure Count,Requests/s\nGET,/cart,9,0,1.5\n",
    "run_failures.csv": "Method,Name,Error,Occurrences,First Seen\nGET,/a,x,1,2027-01-01T04:34:15Z\n",
    "run_exceptions.csv": "Count,Message,Traceback,Nodes\n",
}


def row(second, requests, failures=0, users=5, name="Aggregated", slowest_ms=500):
    method = "" if name == "Aggregated" else "GET"
    return f"{START + second},{users},{method},{name},99,40,50,60,70,{requests},{failures},{slowest_ms}\n"


def test_running_totals_become_rates_across_a_reset(read):
    totals = [(10, 0), (20, 0), (30, 5), (10, 1), (20, 1)]
    data = read(HEADER + "".join(row(second, *each) for second, each in enumerate(totals)))
    assert data.series == SERIES
    assert (column(data, THROUGHPUT), column(data, P50)) == ([10] * 4, [40] * 4)
    assert (column(data, ERROR_RATE), column(data, ERROR_RATIO)) == ([0, 5, 1, 0], [0, 0.5, 0.1, 0])


def test_a_slip_in_a_name_makes_no_endpoint(read):
    text = HEADER + "".join(row(second, 10 * second) for second in range(20))
    assert read(text.replace("Aggregated", "AGGREGATED", 1)).series == SERIES


def test_each_endpoint_has_its_series_over_the_whole_test(shared):
    [found] = find_recordings([shared / "cases/locust-full-history-refused"])
    data = found.read()
    labels = ("", '{endpoint="/cart",method="GET"}', '{endpoint="/pay",method="POST"}')
    assert [np.mean(column(data, THROUGHPUT + each)) for each in labels] == pytest.approx([50, 30, 20], 0.01)
    assert data.written.end - data.written.start == 299


@pytest.mark.parametrize("name", ["locust-slow", "locust-1.4-full-slow"])
def test_percentiles_of_the_whole_test_give_way_to_each_step_s_mean(read, recorded, name):
    data = read(recorded(name))
    assert P50 not in data.series
    means = column(data, MEAN_LATENCY)
    assert (np.median(means[10:35]), np.median(means[41:47])) == pytest.approx((42, 442), abs=10)


def test_a_hang_shows_although_locust_s_own_rate_stands_still(read, recorded):
    data = read(recorded("locust-full-hang"))
    assert column(data, THROUGHPUT)[42:47] == [0] * 5
    assert np.diff(column(data, P50)[42:47]).tolist() == [1000] * 4


@pytest.mark.parametrize(("slowest_ms", "latency_ms"), [(9000, 6000), (500, 40)])
def test_a_silence_is_a_hang_only_if_a_response_took_that_long(read, slowest_ms, latency_ms):
    rows = [row(second, 10 * min(second, 20) + 10) for second in range(29)]
    data = read(HEADER + "".join(rows) + row(29, 220, slowest_ms=slowest_ms) + row(30, 230))
    assert column(data, P50)[25] == latency_ms


def test_workers_that_report_every_three_seconds_give_an_even_rate(read, recorded):
    data = read(recorded("locust-full-workers"), step_s=1)
    assert column(data, THROUGHPUT)[12:50] == pytest.approx([23] * 38, rel=0.2)


def test_a_second_that_the_stamps_skip_is_no_dip(read):
    data = read(HEADER + "".join(row(n + (n > 10), 100 * n + 100) for n in range(22)))
    assert min(column(data, THROUGHPUT)) == pytest.approx(90, abs=1)


@pytest.mark.parametrize(("last_users", "is_judged"), [(5, True), (2, False)])
def test_throughput_is_judged_only_if_the_users_are_steady(read, last_users, is_judged):
    data = read(HEADER + "".join(row(n, 10 * n + 1, users=5 if n < 8 else last_users) for n in range(12)))
    assert (Glossary(data.roles).meaning(THROUGHPUT).min_change is None) == is_judged


def test_only_the_busiest_endpoints_get_series(read):
    names = [*(f"/item/{n}" for n in range(50)), "Aggregated"]
    data = read(
        HEADER + "".join(row(s, (s + 1) * n, name=name) for s in range(3) for n, name in enumerate(names))
    )
    assert len(data.series) == 21 * len(SERIES)
    assert f'{THROUGHPUT}{{endpoint="/item/49",method="GET"}}' in data.series
    assert says(data, "30 endpoints beyond")


def test_the_columns_of_locust_0_14(read):
    header = '"Type","Name","Timestamp","# requests","# failures","Requests/s","50%","90%","99%"\n'
    rows = "".join(f'"None","Aggregated","{START + 2 * n}",{20 * n + 5},{n},9.5,40,50,60\n' for n in range(4))
    data = read(header + rows)
    assert (data.step_s, data.values.tolist()) == (2, [[10, 0.5, 0.05, 40, 50, 60]] * 3)


def test_the_other_files_of_a_test_stand_for_its_history(lay_out):
    folder = lay_out(OTHER_FILES)
    with pytest.raises(InputError, match=r"summary of a whole test; give the run_stats_history\.csv"):
        find_recordings([folder / "run_stats.csv"])
    (history := folder / "run_stats_history.csv").write_text(HEADER + row(0, 1) + row(1, 2))
    for paths in ([folder], sorted(folder.iterdir())):
        assert [found.path for found in find_recordings(paths)] == [history]


def test_without_the_totals_locust_s_own_rates_are_used(read):
    rows = "".join(f"{START + second},5,,Aggregated,10,1,40\n" for second in range(4))
    data = read(f"Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%\n{rows}")
    assert [column(data, name) for name in (THROUGHPUT, ERROR_RATIO, P50)] == [[10] * 3, [0.1] * 3, [40] * 3]
    assert says(data, "lacks the running totals")


@pytest.mark.parametrize(("slowest_ms", "may_hide"), [(70, False), (900, True)])
def test_percentiles_are_doubted_only_if_they_have_a_change_to_hide(read, slowest_ms, may_hide):
    last = row(2, 30, slowest_ms=slowest_ms).replace(",70,", f",{slowest_ms},", 1)
    data = read(HEADER + row(0, 10, slowest_ms=70) + row(1, 20, slowest_ms=70) + last)
    assert says(data, "may cover the whole test") == may_hide
