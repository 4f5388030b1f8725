"""Tables in layouts other than a time column beside a column for each series."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.inspect import summarize
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.search import registered_readers
from tests.support.tables import HIGH, LOW, NOISE, T0, TIMES, columns_of, long_table, table, uses_of

LONG = {
    "a service": ("time,Service,cpu", ["carts"], ["db"], 'cpu{service="carts"}', 'cpu{service="db"}'),
    "any word": ("time,box,cpu", ["a"], ["b"], 'cpu{box="a"}', 'cpu{box="b"}'),
    "an address": ("time,at,cpu", ["10.0.0.1"], ["10.0.0.2"], 'cpu{at="10.0.0.1"}', 'cpu{at="10.0.0.2"}'),
    "a class": ("time,kind,n", ["2xx"], ["5xx"], 'n{kind="2xx"}', 'n{kind="5xx"}'),
    "a code": ("time,status,n", [200], [500], 'n{status="200"}', 'n{status="500"}'),
    "a code with a point": ("time,status,n", [200.0], [500.0], 'n{status="200"}', 'n{status="500"}'),
    "a number or a word": ("time,cpu,n", [0], ["all"], 'n{cpu="0"}', 'n{cpu="all"}'),
    "a date": ("time,of,n", ["2026-01-01"], ["2026-02-01"], 'n{of="2026-01-01"}', 'n{of="2026-02-01"}'),
    "a range": ("time,over,n", ["1m"], ["5m"], 'n{over="1m"}', 'n{over="5m"}'),
    "a stage": ("time,stage,n", ["prod"], ["dev"], 'n{stage="prod"}', 'n{stage="dev"}'),
    "not the truth": ("time,class,n", ["normal"], ["batch"], 'n{class="normal"}', 'n{class="batch"}'),
    "a code or a word": ("time,code,n", [200], ["late"], 'n{code="200"}', 'n{code="late"}'),
    "a quantile": ("time,quantile,n", [0.5], [0.99], 'n{quantile="0.5"}', 'n{quantile="0.99"}'),
    "a metric": ("time,metric,value", ["cpu"], ["memory"], "cpu", "memory"),
    "a statistic": ("time,metric,avg", ["cpu"], ["memory"], "cpu_avg", "memory_avg"),
    "whole names": ("Time,Series,Value", ['x{a="1"}'], ['{__name__="x",a="2"}'], 'x{a="1"}', 'x{a="2"}'),
    "a name that is no metric": ("time,name,cpu", ["a"], ["b"], 'cpu{name="a"}', 'cpu{name="b"}'),
    "a region": ("time,dc,box,n", ["eu", "a"], ["us", "b"], 'n{box="a",dc="eu"}', 'n{box="b",dc="us"}'),
    "a constant": ("time,job,by,n", ["a", "me"], ["b", "me"], 'n{job="a"}', 'n{job="b"}'),
    "an empty label": ("time,job,mode,n", ["a", ""], ["a", "x"], 'n{job="a"}', 'n{job="a",mode="x"}'),
    "two cases": ("time,path,n", ["/a"], ["/A"], 'n{path="/a"}', 'n{path="/A"}'),
    "InfluxDB": (
        "_time,_measurement,_field,_value",
        ["cpu", "user"],
        ["cpu", "idle"],
        "cpu_user",
        "cpu_idle",
    ),
}


@pytest.mark.parametrize(("header", "one", "other", "low", "high"), LONG.values(), ids=LONG)
def test_a_long_table_has_a_series_for_each_combination_of_labels(read, header, one, other, low, high):
    dataset = read(long_table(header, one, other))
    assert (columns_of(dataset), dataset.times.tolist()) == ({low: LOW, high: HIGH}, TIMES)


@pytest.mark.parametrize(
    ("name", "offset"),
    [("a code", 3), *product(["a service", "any word", "a metric", "a stage", "not the truth"], [3, 30])],
)
def test_series_with_times_of_their_own_are_not_merged(read, name, offset):
    header, one, other, low, high = LONG[name]
    dataset = read(long_table(header, one, other, offset))
    assert (set(dataset.series), dataset.step_s, dataset.written.samples) == ({low, high}, 60, 24)
    assert np.nanmax(columns_of(dataset)[low]) < 11 < 90 < np.nanmin(columns_of(dataset)[high])


def test_a_rare_series_beside_a_frequent_one_is_not_merged(read):
    rows = [(T0 + 10 * n, "fast", n % 7) for n in range(200)] + [
        (T0 + 3 + 300 * n, "slow", 99) for n in range(7)
    ]
    assert set(read(table("time,box,n", rows)).series) == {'n{box="fast"}', 'n{box="slow"}'}


@given(st.permutations(range(24)))
def test_the_order_of_a_long_tables_rows_does_not_matter(read, order):
    header, *rows = long_table("time,box,cpu", ["a"], ["b"]).splitlines()
    dataset = read("\n".join([header, *(rows[index] for index in order)]))
    assert columns_of(dataset) == {'cpu{box="a"}': LOW, 'cpu{box="b"}': HIGH}


@pytest.mark.parametrize("offset", [0, 0.003])
def test_numbers_that_complete_the_key_are_a_label(read, offset):
    assert read(long_table("time,gpu,busy", [0], [1], offset)).series == ('busy{gpu="0"}', 'busy{gpu="1"}')


def test_two_columns_of_numbers_complete_the_key_together(read):
    rows = [(time, rack, gpu, 20 + 10 * gpu) for time, rack, gpu in product(TIMES, (0, 1), (0, 1))]
    assert columns_of(read(table("time,rack,gpu,n", rows)))['n{gpu="1",rack="0"}'] == [30] * 12


def test_a_label_may_begin_like_a_comment(read):
    rows = [
        (channel, time, noise) for time, noise in zip(TIMES, NOISE, strict=True) for channel in ("#a", "b")
    ]
    text = table("channel,time,n", rows) + "# exported,by,hand\n"
    assert columns_of(read(text)) == {'n{channel="#a"}': NOISE, 'n{channel="b"}': NOISE}


@pytest.mark.parametrize(("name", "series"), [("box", 2), ("level", 1)])
def test_words_that_change_in_rows_with_no_step_are_series_unless_named_like_a_state(read, name, series):
    random = np.random.default_rng(0)
    columns = T0 + random.integers(10, 99, 80).cumsum(), random.choice(["a", "b"], 80), random.random(80)
    assert len(read(table(f"time,{name},n", zip(*columns, strict=True))).series) == series


def test_a_time_in_merged_cells_stands_for_the_rows_below_it(read):
    text = re.sub(r"\d+,b,", ",b,", long_table("time,box,cpu", ["a"], ["b"]))
    assert columns_of(read(text)) == {'cpu{box="a"}': LOW, 'cpu{box="b"}': HIGH}


def test_the_only_column_of_numbers_is_never_a_label(read):
    rows = [(time, *row) for time in TIMES for row in (("a", 2), ("b", 4))]
    assert read(table("time,job,shard", rows)).series == ('shard{job="a"}', 'shard{job="b"}')


@pytest.mark.parametrize(("name", "calm", "hit"), [("errors", 0, 5), ("mode", "a", "b"), ("label", 0, 1)])
def test_what_changes_between_the_passes_of_an_autumn_hour_is_no_label(read, name, calm, hit):
    moments = pd.date_range("2026-10-24T23:30Z", periods=15, freq="10min")
    clocks = moments.tz_convert("Europe/Berlin").tz_localize(None)
    text = table(f"time,{name},cpu", zip(clocks, [calm] * 9 + [hit] * 6, [*LOW, *NOISE[:3]], strict=True))
    dataset = read(text, timezone="Europe/Berlin")
    assert (dataset.times.tolist(), dataset.series[-1]) == ([each.timestamp() for each in moments], "cpu")
    with pytest.raises(InputError, match="--timezone"):
        read(text)


def test_a_flapping_gauge_stays_a_value(read):
    assert read(table("time,status,n", zip(TIMES, [0, 1] * 6, LOW, strict=True))).series == ("status", "n")


def test_a_label_that_begins_late_in_the_file_is_found(read):
    rows = [(T0 + n, mode, n % 5) for mode in ("", "x") for n in range(300)]
    assert read(table("time,mode,n", rows)).series == ("n", 'n{mode="x"}')


@pytest.mark.parametrize(
    "cells",
    [
        ["calm"] * 4 + ["storm"] * 4 + ["calm"] * 4,
        ["ok", "bad", "bad", "ok", "bad", "ok", "ok", "ok", "bad", "ok", "bad", "bad"],
        [f"request {n}" for n in range(12)],
    ],
    ids=["phases", "states", "free text"],
)
def test_words_that_describe_one_series_do_not_split_it(read, cells):
    dataset = read(table("time,weather,cpu", zip(TIMES, cells, LOW, strict=True)))
    assert (columns_of(dataset), uses_of(dataset)["left out"]) == ({"cpu": LOW}, ("weather",))


@pytest.mark.parametrize(("name", "calm"), [("service", ""), ("target", "nobody")])
def test_a_column_that_names_who_was_hit_does_not_split_the_series(read, name, calm):
    cells = [calm] * 8 + ["db"] * 2 + [calm] * 2
    assert read(table(f"time,{name},cpu", zip(TIMES, cells, LOW, strict=True))).series == ("cpu",)


def test_inspect_takes_a_long_table_of_calls_for_metrics(lay_out):
    path = lay_out({"x.csv": long_table("time,caller,callee,ms", ["web", "a"], ["web", "b"])}) / "x.csv"
    assert summarize(path, registered_readers()).services == ["a", "b"]


def test_a_state_does_not_split_the_series_of_a_long_table(read):
    states = ["ok", "bad", "bad", "ok", "bad", "ok", "ok", "ok", "bad", "ok", "bad", "bad"]
    rows = [(t, states[(n + k) % 12], box, n % 5) for n, t in enumerate(TIMES) for k, box in enumerate("ab")]
    assert read(table("time,state,box,n", rows)).series == ('n{box="a"}', 'n{box="b"}')


def test_a_gauge_named_like_a_code_stays_a_value(read):
    dataset = read(table("time,status,cpu", zip(TIMES, [200] * 6 + [500] * 3 + [200] * 3, LOW, strict=True)))
    assert dataset.series == ("status", "cpu")


def test_the_user_chooses_the_labels(read):
    text = table("time,box,cpu", zip(TIMES, "a" * 6 + "b" * 6, LOW, strict=True))
    assert read(text, labels=("BOX",)).series == ('cpu{box="a"}', 'cpu{box="b"}')
    assert read(text.replace("box", "pod"), labels=("none",)).series == ("cpu",)
    with pytest.raises(InputError, match='has no column "bx", which --labels names; it has "time", "box"'):
        read(text, labels=("bx",))


def test_a_slip_in_a_labels_spelling_makes_no_series(read):
    dataset = read(long_table("time,service,cpu", ["carts"], ["db"]).replace("carts", "CARTS", 1))
    assert columns_of(dataset) == {'cpu{service="carts"}': LOW, 'cpu{service="db"}': HIGH}


def test_each_series_of_a_long_table_keeps_its_own_unit(read):
    cells = [("a", "900 ms"), ("b", "2 s"), ("c", "5%"), ("a", "1.1 s"), ("b", "500 ms"), ("c", "7%")]
    dataset = read(table("Time,Metric,Value", [(TIMES[n // 3], *row) for n, row in enumerate(cells)]))
    assert columns_of(dataset) == {"a": [900, 1100], "b": [2, 0.5], "c": [5, 7]}


def test_grafanas_series_as_rows(read):
    rows = [
        f'"{name}";"2026-03-02T01:0{n}:00+01:00";{v}'
        for name in ("a", "total")
        for n, v in enumerate(("1,721,992.25", "null", "7"))
    ]
    dataset = read('sep=;\r\n"Series";"Time";"Value"\r\n' + "\r\n".join(rows))
    assert (dataset.series, dataset.times.tolist()) == (("a", "total"), TIMES[:3])
    assert_array_equal(dataset.values.T, [[1721992.25, nan, 7]] * 2)


@pytest.mark.parametrize("corner", ["", "Metric", "Field"])
def test_times_across_the_top(read, corner):
    frame = pd.DataFrame([LOW, HIGH], pd.Index(["a", "b"], name=corner), pd.to_datetime(TIMES, unit="s"))
    dataset = read(frame.assign(Total=1).to_csv())
    assert (columns_of(dataset), dataset.times.tolist()) == ({"a": LOW, "b": HIGH}, TIMES)


def test_elapsed_seconds_across_the_top(read):
    dataset = read("metric,0,15,30\na,1,3,2\nb,6,4,5\n")
    assert (columns_of(dataset), dataset.times.tolist()) == ({"a": [1, 3, 2], "b": [6, 4, 5]}, [0, 15, 30])


def test_a_slip_in_one_of_two_labels_makes_no_series(read):
    text = long_table("time,job,mode,n", ["api", "a"], ["api", "b"]).replace("api", "API", 1)
    assert read(text).series == ('n{job="api",mode="a"}', 'n{job="api",mode="b"}')


def test_a_rare_spelling_beside_the_usual_one_is_a_series(read):
    rows = [*zip(TIMES, ["/a"] * 12, LOW, strict=True), (T0, "/A", 1)]
    assert len(read(table("time,endpoint,n", rows)).series) == 2


def test_many_values_at_each_time_are_averaged_only_when_asked(read):
    text = table("time,ms", [(T0 + n // 3, value) for n, value in enumerate(LOW)])
    with pytest.raises(InputError, match=r"line 3: repeats an earlier time.*--labels.*--step"):
        read(text)
    assert read(text, step_s=1).values[:, 0] == pytest.approx(np.reshape(LOW, (4, 3)).mean(axis=1))


def test_rows_that_complete_each_other_lose_no_value(read):
    assert read("time,a,b\n1,5,\n1,,6\n2,,8\n2,7,\n").values.tolist() == [[5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("text", "series"),
    [
        ("cpu,memory\n0.5,7\n0.25,6\n0.75,7\n", ("cpu", "memory")),
        (",cpu\n0,0.5\n1,0.25\n2,0.75\n", ("cpu",)),
        ("Exported\ncpu\n0,5\n0,25\n0,75\n", ("cpu",)),
        ("0,1\n0.5,7\n0.25,6\n0.75,7\n", ("0", "1")),
        ("0.5,7\n0.25,6\n0.75,7\n", ("column_1", "column_2")),
        ("0.5\n0.25\n0.75\n", ("column_1",)),
    ],
)
def test_a_table_without_times_needs_a_step(read, text, series):
    dataset = read(text, step_s=15)
    assert (dataset.series, dataset.times.tolist(), dataset.step_s) == (series, [0, 15, 30], 15)
    assert dataset.values[:, 0].tolist() == [0.5, 0.25, 0.75]
    with pytest.raises(InputError, match="--step"):
        read(text)


def test_an_amount_of_memory_is_not_taken_for_the_time(read):
    text = table("memory,cpu", [(int(1.7e9 + 1e6 * noise), noise) for noise in NOISE])
    assert read(text, step_s=1).series == ("memory", "cpu")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,seen\n1,2026-03-02 00:00\n2,2026-03-02 00:01\n", {}),
        (f"x,t\n1,{T0}\n2,{T0 + 60}\n", {"time_column": "T"}),
        (f"{T0},1\n{T0 + 60},2\n", {}),
        ("Datum;Zeit;x\n2.3.2026;00:00;1\n2.3.2026;00:01;2\n", {}),
        ("Date,Time,x\n46083,0,1\n46083,0.000694444,2\n", {}),
        ("Time (EST),x\n2026-03-01 19:00,1\n2026-03-01 19:01,2\n", {}),
        ("Generated [UTC],x\n2026-03-02 00:00,1\n2026-03-02 00:01,2\n", {"timezone": "Asia/Tokyo"}),
        ("time,tz,x\n2026-03-02 01:00,Europe/Berlin,1\n2026-03-02 09:01,Asia/Tokyo,2\n", {}),
        (f"Time,x\nmin,1/s\n{T0 // 60},1\n{T0 // 60 + 1},2\n", {}),
        (f"time,timestamp\n1,{T0}\n2,{T0 + 60}\n", {}),
    ],
)
def test_the_time_may_be_in_any_column(read, text, options):
    dataset = read(text, **options)
    assert (dataset.times.tolist(), dataset.values.tolist()) == (TIMES[:2], [[1], [2]])


@pytest.mark.parametrize(
    ("text", "step_s"),
    [(",x\n2026-03-02,1\n2026-03-03,2\n", 86_400), ("Day,Hour,x\n2026-03-02,0,1\n2026-03-02,1,2\n", 3600)],
)
def test_dates_without_a_clock(read, text, step_s):
    assert read(text).times.tolist() == [T0, T0 + step_s]


def test_a_latency_named_time_is_not_the_time(read):
    dataset = read(table("created,time", zip(TIMES, LOW, strict=True)))
    assert (dataset.times.tolist(), columns_of(dataset)) == (TIMES, {"time": LOW})


@pytest.mark.parametrize("footer", ["Overall,10.5", "P95,10.9", "(12 rows)", "Source: the dashboard,"])
def test_a_footer_is_passed_over(read, footer):
    dataset = read(table("time,x", zip(TIMES, LOW, strict=True)) + f"{footer}\n")
    assert (columns_of(dataset), "from line 14" in dataset.notes[0]) == ({"x": LOW}, True)


def test_of_two_columns_of_marks_the_one_that_has_some_counts(read):
    rows = [(time, LOW[row], 0, int(row == 9)) for row, time in enumerate(TIMES)]
    assert read(table("time,x,fault,is_anomaly", rows)).faults == (Fault(TIMES[8], TIMES[9], "", "anomaly"),)


def test_tables_side_by_side_do_not_get_the_firsts_times(read):
    with pytest.raises(InputError, match="columns 1 and 3 hold different times"):
        read("Time 1,a,Time 2,b\n10,1,15,2\n20,1,25,2\n")


def test_marks_on_one_service_of_a_long_table_give_the_faults_target(read):
    rows = [(t, s, n % 5, int(s == "db" and n in (8, 9))) for n, t in enumerate(TIMES) for s in ("web", "db")]
    dataset = read(table("time,service,cpu,is_anomaly", rows))
    assert dataset.faults == (Fault(TIMES[7], TIMES[9], "db", "anomaly"),)
    assert uses_of(dataset) == {
        "time": ("time",),
        "label": ("service",),
        "truth": ("is_anomaly",),
        "value": ("cpu",),
    }
