"""k6's CSV and JSON lines."""

import json

import numpy as np
import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.load.k6 import FAILED_CHECKS
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, THROUGHPUT
from tests.support.load_logs import P50, START, column, k6_csv, says

HTTP = "http_req_duration"


@pytest.mark.parametrize(
    "name", ["k6-mixed.csv", "k6-mixed.json", "k6-mixed-unix_nano", "k6-mixed-rfc3339", "k6-no-tags"]
)
def test_every_form_gives_the_same_counts(read, recorded, name):
    """Three times each: a 200, a 500, a reset, a 404 that the script expects, and a timeout."""
    data = read(recorded(name), step_s=10)
    assert says(data, "15 requests, of which 9 failed")
    assert column(data, ERROR_RATIO) == [0.6]
    assert column(data, THROUGHPUT) == [1.5 if name == "k6-no-tags" else 0.9]


def test_inspect_is_told_what_was_left_out(read, recorded):
    uses = {name: use.taken_for for use in read(recorded("k6-mixed.csv")).columns for name in use.names}
    wanted = {"timestamp": "time", HTTP: "value", "basket_size": "left out", "url": "left out"}
    assert wanted.items() <= uses.items()


@pytest.mark.parametrize(
    ("metric", "statuses", "responses"),
    [
        (HTTP, (200, 302, 503.0, 0.0), 3),
        ("grpc_req_duration", (0, 0, 14, 4), 4),
        ("ws_connecting", (101, 101, 502, 0), 3),
    ],
)
def test_without_verdicts_the_status_decides(read, metric, statuses, responses):
    data = read(k6_csv((metric, 0, 7, status) for status in statuses))
    assert [column(data, name) for name in (THROUGHPUT, ERROR_RATE, P50)] == [[responses], [2], [7]]


def test_failed_checks_have_a_series_of_their_own(read):
    points = [(HTTP, 0, 7, 200), (HTTP, 1, 7, 200), ("checks", 0, 1, ""), ("checks", 1, 0, "")]
    data = read(k6_csv(points))
    assert (column(data, FAILED_CHECKS), column(data, ERROR_RATIO)) == ([0, 1], [0, 0])


def test_dropped_iterations_are_noted(read, recorded):
    data = read(recorded("k6-hang"))
    assert says(data, "dropped 196 iterations")
    assert max(column(data, ERROR_RATE)) == 0


def test_a_request_waits_while_it_cannot_connect(read):
    data = read(k6_csv([(HTTP, 0, 7, 200), (HTTP, 4, 0, 0), ("http_req_blocked", 4, 3500, 0)]))
    assert column(data, P50)[1:4] == [1000, 2000, 3000]


@pytest.mark.parametrize("is_hang", [True, False])
def test_silent_users_at_the_end_are_in_a_hang_unless_they_finish_iterations(read, is_hang):
    points = [(HTTP, second, 7, 200) for second in range(10)] + [("vus", s, 5, "") for s in range(30)]
    data = read(k6_csv(points if is_hang else [*points, ("iterations", 28, 1, "")]))
    assert (data.times[-1] - START, column(data, P50)[-1]) == pytest.approx(
        (29, 19_500) if is_hang else (10, 7), rel=1e-3
    )


def test_a_step_is_never_shorter_than_the_whole_seconds_of_the_log(read):
    assert read(k6_csv((HTTP, second, 7, 200) for second in range(9)), step_s=0.5).step_s == 1


@pytest.mark.parametrize("name", ["k6-mixed.csv", "k6-mixed.json"])
def test_a_last_line_that_is_cut_off_is_passed_over(read, recorded, name):
    data = read(recorded(name)[:-25])
    assert says(data, "cut short")
    np.testing.assert_array_equal(data.values, read(recorded(name)).values)


def test_json_among_messages_and_with_a_broken_line(read, recorded):
    text = recorded("k6-mixed.json")
    assert says(read(f"  execution: local\n{text}"), "15 requests")
    with pytest.raises(InputError, match="line 2: is not a line of k6's output"):
        read(text.replace('"value":1,', '"value":,', 1))


def test_a_summary_is_refused_with_the_flag_to_use(read):
    summary = {"root_group": {"checks": {}}, "metrics": {HTTP: {"avg": 4}}}
    with pytest.raises(InputError, match=r"end-of-test summary.* --out csv"):
        read(json.dumps(summary, indent=4), "summary.json")


def test_another_long_table_with_these_column_names_is_not_k6(read):
    rows = "".join(f"{name},{START + second},1\n" for second in range(3) for name in ("cpu", "http_requests"))
    assert read(f"metric_name,timestamp,metric_value\n{rows}").series == ("cpu", "http_requests")


def test_a_user_who_lingers_after_the_others_is_in_no_hang(read):
    users = [("vus", second, 10 if second < 20 else 1, "") for second in range(30)]
    assert column(read(k6_csv([*((HTTP, second, 7, 200) for second in range(20)), *users])), P50) == [7] * 20


def test_an_impossible_duration_is_passed_over(read):
    data = read(k6_csv([(HTTP, 0, -5, 500), *((HTTP, second, 7, 200) for second in range(30))]))
    assert says(data, "30 requests, of which 0 failed")


@pytest.mark.parametrize(("is_array", "indent"), [(True, 2), (True, None), (False, 2)])
def test_json_that_went_through_jq(read, recorded, is_array, indent):
    lines = [json.loads(line) for line in recorded("k6-mixed.json").splitlines()]
    text = "\n".join(json.dumps(each, indent=indent) for each in ([lines] if is_array else lines))
    assert says(read(text, "k6.json"), "15 requests, of which 9 failed")
    with pytest.raises(InputError, match=r"is not k6's output: .*truncated"):
        read(text[:-3], "k6.json")
