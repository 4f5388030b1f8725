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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('{"data":\n  oops}', "line 2, column 3: is not JSON"),
        ('{"status": "error", "error": "parse error"}', 'error from Prometheus: "parse error"'),
        ('{"data": {"resultType": "vector", "result": []}}', "query_range"),
        ('{"name": "shop"}', "not an answer from Prometheus"),
        (answer(), "the result is empty"),
        (answer(a=[(0, 1)]), "no series has two samples"),
        (answer(a=[(0, 1), (5, "high")]), r'result\[0\]: "high" at 1700000405'),
        (answer(a=[(0, 1), (0.001, 1), (0.002, 1), (10**9, 1)]), "over the limit"),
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
        read(answer(**{name: [(t, t * t % 97) for t in ts if t <= end] for name, ts in scrapes.items()}))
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
