import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from faultstream.series import services_of
from faultstream.streams.conventions import conventional_meaning

START = 1_700_000_400


def result(**series):
    return [
        {"metric": {"__name__": name}, "values": [[START + time, str(value)] for time, value in samples]}
        for name, samples in series.items()
    ]


def answer(**series):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result(**series)}})


def test_a_range_query_keeps_its_times_and_its_holes(read):
    dataset = read(answer(a=[(3, 1), (10, 2), (17, "NaN"), (24, 4)], b=[(3, 5), (24, "+Inf")]), "q.json")
    assert ((dataset.times - START).tolist(), dataset.step_s, dataset.notes) == ([3, 10, 17, 24], 7, ())
    assert_array_equal(dataset.values, [[1, 5], [2, nan], [nan, nan], [4, nan]])


def test_the_envelope_and_the_ending_may_be_missing(read):
    assert read(json.dumps(result(a=[(0, 1), (5, 2)])), "answer").values.tolist() == [[1], [2]]


def test_victoriametrics_buckets_are_counters_and_no_latency(read):
    [series] = result(request_duration_seconds_bucket=[(0, 10), (5, 20)])
    series["metric"]["vmrange"] = "1.000e-01...1.136e-01"
    dataset = read(json.dumps([series]), "q.json")
    assert (dataset.values[1, 0], conventional_meaning(dataset.series[0]).role) == (2, None)


def test_joined_answers_make_one_series(read):
    joined = result(a=[(10, 3), (15, 4)]) + result(a=[(0, 1), (5, 2), (10, 3)])
    assert read(json.dumps(joined), "q.json").values[:, 0].tolist() == [1, 2, 3, 4]


def test_raw_scrapes_use_no_later_sample_and_go_stale(read):
    lasting = [(time + 0.3, time) for time in range(0, 80, 10)]
    dataset = read(answer(a=lasting, b=[(4.1, 1), (14.2, 2)]), "q.json")
    assert (dataset.times - START).tolist() == [10, 20, 30, 40, 50, 60, 70]
    assert_array_equal(dataset.values.T, [[0, 10, 20, 30, 40, 50, 60], [1, 2, 2, 2, nan, nan, nan]])
    assert (dataset.written.samples, dataset.written.start) == (10, START + 0.3)


def test_a_counter_that_resets_has_no_negative_rate(read):
    dataset = read(answer(n_total=[(0, 100), (10, 150), (20, 20), (30, 40)]), "q.json")
    assert_array_equal(dataset.values[:, 0], [nan, 5, 2, 2])


def test_a_sum_of_counters_has_no_name_and_becomes_a_rate(read):
    values = [[START + 10 * row, str(5000 + 400 * row + row % 2 * 10)] for row in range(20)]
    dataset = read(json.dumps([{"metric": {"job": "api"}, "values": values}]), "q.json")
    assert (dataset.series, dataset.values[1:3, 0].tolist()) == (('value{job="api"}',), [41, 39])


def test_a_series_that_is_sampled_less_often_lasts_until_its_next_sample(read):
    slow = [(time, time) for time in range(0, 181, 60)]
    dataset = read(answer(fast=[(time, 1) for time in range(0, 271, 30)], slow=slow), "q.json")
    assert_array_equal(dataset.values[4:, 1], [120, 120, 180, 180, nan, nan])


def test_raw_scrapes_take_the_users_step(read):
    dataset = read(
        answer(a=[(time + time % 20 / 100, time) for time in range(0, 100, 10)]), "q.json", step_s=30
    )
    assert (dataset.step_s, dataset.values[:, 0].tolist()) == (30, [0, 20, 60, 80])


@pytest.mark.parametrize("wrong", [-START, 10**9])
def test_one_wrong_timestamp_is_passed_over(read, wrong):
    dataset = read(answer(a=[(wrong, 9), *((time, time) for time in range(6))]), "q.json")
    assert (dataset.times - START).tolist() == dataset.values[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert "passed over 1 time far from all others" in dataset.notes[0]


def test_a_long_silence_gets_no_rows(read):
    dataset = read(answer(a=[(time, 1) for time in (0, 1, 2, 3, 10**6, 10**6 + 1)]), "q.json")
    assert (dataset.times - START).tolist() == [0, 1, 2, 3, 10**6, 10**6 + 1]
    assert dataset.notes == ("there is no sample between 2023-11-14T22:20:03Z and 2023-11-26T12:06:40Z",)


def test_a_series_without_samples_is_listed_as_left_out(read):
    dataset = read(answer(a=[(0, 1), (5, 2)], b=[]), "q.json")
    assert [(use.taken_for, use.names) for use in dataset.columns] == [
        ("value", ("a",)),
        ("left out", ("b",)),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('{"data":\n  oops}', "line 2, column 3: is not JSON"),
        ('{"status": "error", "error": "parse error"}', 'error from Prometheus: "parse error"'),
        ('{"data": {"resultType": "vector", "result": []}}', "query_range"),
        (
            '[{"metric": {}, "value": [1700000000, "1"]}]',
            "one instant; save the answer of /api/v1/query_range",
        ),
        ('{"name": "shop"}', "not an answer from Prometheus"),
        (answer(), "the result is empty"),
        (answer(a=[(0, 1)]), "no series has two samples"),
        (answer(a=[(0, 1), (5, "high")]), r'result\[0\]: "high" at 1700000405'),
        pytest.param(
            answer(**{f"s{n}": [(n * 900 + t, 1) for t in range(4)] for n in range(400)}),
            "over the limit",
            id="sparse",
        ),
        pytest.param("[" * 100_000, "nested too deeply", id="nested"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=rf"q\.json: .*{message}"):
        read(content, "q.json")


@given(st.lists(st.lists(st.integers(4, 40), min_size=6, max_size=20), min_size=1, max_size=3), st.data())
def test_cutting_the_answer_short_changes_no_earlier_value(read, gaps, data):
    scrapes = {f"s{n}_total": list(itertools.accumulate(own)) for n, own in enumerate(gaps)}
    cut = data.draw(st.integers(max(times[3] for times in scrapes.values()), 800))
    whole, short = (
        read(answer(**{name: [(t, t * t % 99_991) for t in ts if t <= end] for name, ts in scrapes.items()}))
        for end in (800, cut)
    )
    assert_array_equal(short.times, whole.times[: len(short.times)])
    assert_array_equal(short.values, whole.values[: len(short.times)])


def test_real_scrapes_become_plausible_cpu_rates(shared):
    recordings = find_recordings([shared / "samples" / "prometheus"])
    assert len(recordings) == 3
    for found in recordings:
        dataset, written = (
            found.read(),
            json.loads(found.path.read_text())["data"]["result"],
        )
        assert dataset.written.samples == sum(len(series["values"]) for series in written)
        assert 0 <= np.nanmin(dataset.values) < np.nanmax(dataset.values) < 8
        assert "user-service" in services_of(dataset.series)
