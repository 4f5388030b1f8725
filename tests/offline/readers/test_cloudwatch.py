import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers.cloudwatch.names import names_of
from faultstream.offline.readers.cloudwatch.responses import Subject
from faultstream.series import fold_series
from faultstream.streams.conventions import conventional_meaning
from tests.offline.readers.answers import alerts_of

START = 1_700_000_400


def iso(minute, zone=UTC):
    return datetime.fromtimestamp(START + 60 * minute, zone).isoformat()


def result(label, by_minute, id="m1", write=iso, **fields):
    minutes = sorted(by_minute, reverse=True)
    points = {"Timestamps": list(map(write, minutes)), "Values": [by_minute[each] for each in minutes]}
    return {"Id": id, "Label": label, **points, "StatusCode": "Complete", **fields}


def answer(*results, **fields):
    return json.dumps({"MetricDataResults": results, "Messages": [], **fields}, indent=4)


@pytest.mark.parametrize(
    "write",
    [
        iso,
        lambda minute: iso(minute).replace("+00:00", "Z"),
        lambda minute: iso(minute, timezone(timedelta(hours=-8))),
        lambda minute: iso(minute).replace("T", " "),
        lambda minute: START + 60 * minute,
        lambda minute: 1000.0 * (START + 60 * minute),
    ],
)
def test_datapoints_are_put_in_order(read, write):
    dataset = read(answer(result("CPUUtilization", {0: 5, 1: 6, 3: 8}, write=write)), "saved")
    assert (dataset.series, dataset.step_s, dataset.times[0]) == (("CPUUtilization",), 60, START)
    assert_array_equal(dataset.values[:, 0], [5, 6, nan, 8])


PAGES = result("Load", {2: 3, 3: 4}, StatusCode="PartialData"), result("Load", {0: 1, 1: 2})


@pytest.mark.parametrize(
    "text",
    [
        answer(*PAGES),
        answer(PAGES[0], NextToken="abc") + "\n" + answer(PAGES[1]),
        f"[{answer(PAGES[0])},{answer(PAGES[1])}]",
        json.dumps(PAGES),
        answer(result("Load", {0: 1, 1: 2, 2: 0.5})) + "\n" + answer(result("Load", {1: 2, 2: 3, 3: 4})),
    ],
    ids=["joined by the CLI", "appended", "a list", "no envelope", "polled"],
)
def test_pages_make_one_series(read, text):
    dataset = read(text, "saved.json")
    assert (dataset.values.tolist(), dataset.notes) == ([[1], [2], [3], [4]], ())


def test_series_with_one_label_are_never_merged(read):
    results = (result("CPU", {0: n, 1: n}, id) for n, id in enumerate(("a", "b", "b")))
    dataset = read(answer(*results), "saved.json")
    assert dataset.series == ('CPU{query="a"}', 'CPU{number="2",query="b"}', 'CPU{number="3",query="b"}')
    assert dataset.values[0].tolist() == [0, 1, 2]


def test_what_is_missing_is_noted_and_not_taken_for_zero(read):
    text = answer(
        result("CPU", dict.fromkeys(range(4), 1)),
        result("Errors", {2: 5, 3: 5}, "m2", StatusCode="PartialData"),
        result("Latency", {}, "m3"),
        Messages=[{"Code": "MaxMetricsExceeded", "Value": "Too many metrics"}],
        NextToken="abc",
    )
    dataset = read(text, "saved.json")
    assert_array_equal(dataset.values[:, 1], [nan, nan, 5, 5])
    assert (dataset.columns[-1].taken_for, dataset.columns[-1].names) == ("left out", ("Latency",))
    assert dataset.notes[0] == 'CloudWatch warned: "Too many metrics"'
    assert "ask again with its NextToken" in dataset.notes[1]
    assert dataset.notes[2].startswith('"Errors" is incomplete, as "PartialData" says')


def test_a_longer_period_lasts_and_a_missing_count_is_zero(read):
    text = answer(
        result("RequestCount", {minute: 9 for minute in range(9) if minute != 4}),
        result("CPUUtilization", {0: 1, 5: 2}, "m2"),
        result("Errors", {1: 7, 9: 8}, "m3"),
    )
    dataset = read(text, "saved.json")
    assert_array_equal(dataset.values[:, 0], [9, 9, 9, 9, 0, 9, 9, 9, 9, nan])
    assert dataset.values.T[1:].tolist() == [[1] * 5 + [2] * 5, [0, 7, 0, 0, 0, 0, 0, 0, 0, 8]]
    assert dataset.written.samples == 12


def beside_cpu(read, label, minutes, **fields):
    cpu = result("CPUUtilization", dict.fromkeys(range(60), 1))
    return read(answer(cpu, result(label, dict.fromkeys(minutes, 3), "m2", **fields)), "saved").values[:, 1]


@pytest.mark.parametrize(("label", "every"), [("Errors", 10), ("Errors", 5), ("Invocations", 10)])
def test_a_scheduled_count_is_not_held(read, label, every):
    assert np.nansum(beside_cpu(read, label, range(0, 60, every))) == 3 * 60 / every


def test_traffic_with_a_period_of_five_minutes_is_held(read):
    assert beside_cpu(read, "RequestCount", range(0, 60, 5)).tolist() == [3] * 60


def test_traffic_that_ends_early_is_zero_unless_it_may_be_yet_to_come(read):
    assert beside_cpu(read, "RequestCount", range(30))[30:].tolist() == [0] * 30
    assert np.isnan(beside_cpu(read, "RequestCount", range(56))[56:]).all()
    assert np.isnan(beside_cpu(read, "RequestCount", range(30), StatusCode="PartialData")[30:]).all()


@pytest.mark.parametrize(
    ("label", "gap"),
    [
        ("SpilloverCount", 0),
        ("NumberOfMessagesSent", 0),
        ("NumberOfEmptyReceives", 0),
        ("HealthyHostCount", nan),
    ],
)
def test_only_a_count_is_zero_in_a_gap(read, label, gap):
    assert_array_equal(beside_cpu(read, label, {*range(60)} - {20})[19:22], [3, gap, 3])


def test_the_rows_are_the_times_of_the_shortest_period(read):
    text = answer(result("CPU", {0.5: 1, 5.5: 2}), result("Load", dict.fromkeys(range(7), 1), "m2"))
    assert (read(text, "saved.json").times - START).tolist() == list(range(0, 361, 60))


def test_errors_alone_get_a_note_that_their_baseline_is_missing(read):
    assert "FILL(m1, 0)" in read(answer(result("Errors", {0: 7, 1: 8})), "saved.json").notes[0]


def test_no_value_is_a_counter_unless_the_user_says_so(read):
    text = answer(result("orders_total", {minute: 600 * minute for minute in range(20)}))
    assert read(text, "saved.json").values[-1, 0] == 11_400
    assert read(text, "saved.json", counters=("orders_total",)).values[-1, 0] == 10


def test_each_statistic_is_a_series_with_its_role(read):
    points = [
        {"Timestamp": iso(minute), "Average": minute, "Sum": 8, "SampleCount": 4, "Unit": "Milliseconds"}
        | {"ExtendedStatistics": {"p99.9": 10 + minute}}
        for minute in (1, 2, 0)
    ]
    dataset = read(json.dumps({"Label": "Duration", "Datapoints": points}), "saved.json")
    assert dataset.values.tolist() == [[minute, 8, 4, 10 + minute] for minute in range(3)]
    assert dataset.series[3] == 'Duration_milliseconds{quantile="0.999"}'
    meanings = list(map(conventional_meaning, dataset.series))
    assert [each.role for each in meanings] == ["symptom", "resource", "traffic", "symptom"]
    assert meanings[0].unit_s == 0.001


def test_a_metric_in_two_units_is_two_series(read):
    points = [
        {"Timestamp": iso(t), "Sum": len(unit), "Unit": unit} for t in (0, 1) for unit in ("Bytes", "None")
    ]
    dataset = read(json.dumps(points), "saved.json")
    assert dataset.values.tolist() == [[5, 4], [5, 4]]


@pytest.mark.parametrize(
    ("subject", "role", "service"),
    [
        (Subject("CPUUtilization"), "resource", None),
        (Subject("AWS/ECS prod carts CPUUtilization Average"), "resource", "carts"),
        (Subject("app/shop/50dc6c targetgroup/carts/73e2d6 HTTPCode_Target_5XX_Count"), "symptom", "carts"),
        (Subject("TargetResponseTime p99"), "symptom", None),
        (Subject("RequestCountPerTarget"), "traffic", None),
        (Subject("carts Errors"), "symptom", "carts"),
        (Subject("error-handler Invocations"), "traffic", "error-handler"),
        (Subject("Errors", statistic="SampleCount"), None, None),
        (Subject("i-0a1b2c", "cpu"), "resource", "i-0a1b2c"),
        (Subject("p99 Latency"), "symptom", None),
        (Subject("Checkout API Errors"), "symptom", None),
    ],
)
def test_labels_give_roles_and_services(subject, role, service):
    [name] = names_of([subject])
    assert (conventional_meaning(name).role, fold_series(name)[1]) == (role, service)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"Label": "Errors", "Datapoints": []}', "has no datapoints; check the region"),
        (answer(result("CPU", {}, StatusCode="Forbidden")), "has no datapoints; .*check the permissions"),
        (answer(result("CPU", {0: 1})), "no series has two samples"),
        (answer(result("CPU", {0: 1}, Values=[1, 2])), '"CPU" has 1 timestamps but 2 values'),
        (answer(result("CPU", {0: "high"})), r"MetricDataResults\[0\].Values\[0\]: "),
        (answer(result("CPU", {0: 1}, Timestamps=["soon"])), 'a timestamp of "CPU": "soon"'),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=f"saved.json: {message}"):
        read(text, "saved.json")


def test_errors_that_exist_only_in_the_fault_open_an_alert(tmp_path):
    requests = dict(enumerate(np.random.default_rng(1).poisson(6000, 120).tolist()))
    errors = result("carts HTTPCode_Target_5XX_Count", dict.fromkeys(range(90, 100), 900), "m2")
    [alert] = alerts_of(tmp_path, answer(result("carts RequestCount", requests), errors), "saved.json")
    assert (90 <= (alert["opened"] - START) / 60 <= 92, alert["suspects"]) == (True, ["carts"])
