import csv
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.errors import InputError
from faultstream.events import Gap
from faultstream.runs.results import ResultWriter
from faultstream.streams.stages.limits import MAX_LISTED
from tests.support.outputs import alert, fault, score, started, verdict

FILES = ("scores.csv", "alerts.jsonl", "verdict.json")


def write(folder, events, detectors=("default",), control=(), run="r"):
    results = ResultWriter(folder, started(detectors, run=run), control)
    for event in events:
        results.add(event)
    return results.close()


def alerts_in(folder):
    lines = map(json.loads, (folder / "alerts.jsonl").read_text().splitlines())
    return [(line["detector"], line["opened"], line["closed"]) for line in lines]


def verdict_in(folder):
    return json.loads((folder / "verdict.json").read_text())


def test_scores_have_a_row_a_window_and_are_empty_where_there_is_none(tmp_path):
    events = [score(10, None), score(10, None, "b"), score(20, 0.5, "b"), score(20, None, state="no_data")]

    result = write(tmp_path, events, ("default", "b"))

    assert (tmp_path / "scores.csv").read_text() == "time,default,b\n10.0,,\n20.0,,0.5\n"
    np.testing.assert_array_equal(result.times, [10, 20])
    np.testing.assert_array_equal(result.scores["b"], [np.nan, 0.5])
    np.testing.assert_array_equal(result.thresholds["b"], [np.nan, 1.0])


@given(values=st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5))
def test_scores_round_trip(tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("run")

    result = write(folder, [score(time, value) for time, value in enumerate(values)])

    rows = csv.DictReader((folder / "scores.csv").read_text().splitlines())
    assert [float(row["default"]) for row in rows] == result.scores["default"].tolist() == values


def test_a_control_is_in_the_result_but_in_no_file(tmp_path):
    events = [score(110, 2.0), score(110, 110.0, "clock"), alert(110, detector="clock")]

    result = write(tmp_path, events, ("default", "clock"), control=["clock"])

    assert not any("clock" in (tmp_path / name).read_text() for name in FILES)
    assert result.scores["clock"].tolist() == [110]
    assert [each.detector for each in result.alerts] == ["clock"]


def test_the_files_are_current_while_the_run_goes(tmp_path):
    results = ResultWriter(tmp_path, started(("default", "b")))
    assert verdict_in(tmp_path)["outcome"] == "inconclusive"

    for event in (score(110, 2.0), score(110, 3.0, "b"), alert(110), alert(120, detector="b")):
        results.add(event)
    assert (tmp_path / "scores.csv").read_text().endswith("110.0,2.0,3.0\n")
    assert alerts_in(tmp_path) == [("default", 110, None), ("b", 120, None)]

    results.add(alert(120, 130, "b", evidence=()))
    results.add(fault(105, 125))
    assert alerts_in(tmp_path) == [("b", 120, 130), ("default", 110, None)]
    assert len(verdict_in(tmp_path)["faults"]) == 1

    results.close()
    assert alerts_in(tmp_path) == [("default", 110, None), ("b", 120, 130)]


def test_an_alert_that_is_published_three_times_is_one_line(tmp_path):
    results = ResultWriter(tmp_path, started())
    lives = [
        (alert(110, severity="change", stands_out=False), ("change", None, None)),
        (alert(110, impact_since=120), ("impact", None, "carts")),
        (alert(110, 130, impact_since=120, ended="new_normal"), ("impact", "new_normal", "carts")),
    ]
    for record, expected in lives:
        results.add(record)
        line = json.loads((tmp_path / "alerts.jsonl").read_text())
        assert (line["severity"], line["ended"], line["culprit"]) == expected

    assert results.close().alerts == (record,)


def test_neither_the_run_id_nor_the_order_of_kinds_changes_a_byte(tmp_path):
    def outputs(run):
        settled = fault(105, 125, run=run)
        return (
            [score(time, time / 7, name, run=run) for time in (110, 120) for name in "ab"],
            [alert(110, None, "b", run=run), alert(110, None, "a", run=run), alert(110, 120, "b", run=run)],
            [settled, verdict(settled, run=run, gaps=(Gap(run=run, source="wrk", start=1, end=2),))],
        )

    write(tmp_path / "one", [event for kind in outputs("x") for event in kind], "ab", run="x")
    write(tmp_path / "two", [event for kind in outputs("y")[::-1] for event in kind], "ab", run="y")

    for name in FILES:
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
    assert alerts_in(tmp_path / "one") == [("a", 110, None), ("b", 110, 120)]
    written = verdict_in(tmp_path / "one")
    assert (written["outcome"], written["gaps"]) == ("pass", [{"source": "wrk", "start": 1, "end": 2}])
    expected = {"target": "carts", "detected": True, "delay_s": 10, "suspects": ["carts", "orders"]}
    assert written["faults"][0].items() >= expected.items()


def test_a_run_that_is_cut_short_is_inconclusive_and_keeps_what_it_had(tmp_path):
    write(tmp_path, [alert(110), verdict()])

    result = write(tmp_path, [fault(300, 320), fault(105, 400), score(110, 2.0)], ("default", "b"))

    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    assert result.verdict.outcome == verdict_in(tmp_path)["outcome"] == "inconclusive"
    assert [each["start"] for each in verdict_in(tmp_path)["faults"]] == [105, 300]
    assert (tmp_path / "scores.csv").read_text() == "time,default,b\n110.0,2.0,\n"
    assert alerts_in(tmp_path) == []


def test_faults_that_the_verdict_had_no_room_for_are_kept(tmp_path):
    early, late = fault(105, 125), fault(300, 320)

    result = write(tmp_path, [early, late, verdict(late)])

    assert result.verdict.faults == (early, late)
    assert [each["start"] for each in verdict_in(tmp_path)["faults"]] == [105, 300]


def test_a_long_run_lists_its_latest_faults_as_it_goes_and_all_at_its_end(tmp_path):
    results = ResultWriter(tmp_path, started())
    for start in range(MAX_LISTED + 5):
        results.add(fault(start, start + 1))
    assert [each["start"] for each in verdict_in(tmp_path)["faults"]] == list(range(5, MAX_LISTED + 5))

    assert len(results.close().verdict.faults) == len(verdict_in(tmp_path)["faults"]) == MAX_LISTED + 5


def test_an_alert_that_never_closes_holds_back_only_so_many_and_all_end_in_order(tmp_path):
    results = ResultWriter(tmp_path, started())
    results.add(alert(0))
    for time in range(1, MAX_LISTED + 10):
        results.add(alert(time, time + 1))
    assert len(results._files.written.unsettled) == MAX_LISTED + 1

    results.close()
    assert [opened for _, opened, _ in alerts_in(tmp_path)] == list(range(MAX_LISTED + 10))


def test_closing_twice_is_harmless(tmp_path):
    results = ResultWriter(tmp_path, started())

    assert results.close() is results.close()


def test_a_detectors_name_is_no_formula_in_a_spreadsheet(tmp_path):
    write(tmp_path, [], ("=1+1", "a,b"))

    assert (tmp_path / "scores.csv").read_text() == 'time,\'=1+1,"a,b"\n'


def test_memory_does_not_grow_with_the_run(tmp_path):
    results = ResultWriter(tmp_path, started())

    def held_after(times):
        for time in times:
            for event in (score(time, 2.0), alert(time), alert(time, time + 1)):
                results.add(event)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(300)), held_after(range(300, 1300))
    finally:
        tracemalloc.stop()

    assert late - early < 1000 * 16  # Keeping even one number for each window would take more.
    assert len(results.close().alerts) == 1300


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "taken").touch()

    with pytest.raises(InputError, match="taken: cannot be written"):
        ResultWriter(tmp_path / "taken", started())
