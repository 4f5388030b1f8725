import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from faultstream.errors import InputError
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.search import find_recordings

FIRST, INJECTED, LAST = 1693313863, 1693314223, 1693314583
TIMES = (FIRST, INJECTED, LAST)
HEADER = "time,ts-auth-service_mem,carts_latency-50,time,time.1\n"
CASE = HEADER + "".join(f"{time},1,2,{time},{time}\n" for time in TIMES)
RAW = "time,carts_container-memory-rss\n" + "".join(f"{time},7\n" for time in TIMES)
SERIES = ('mem{service="ts-auth-service"}', 'latency_50{service="carts"}')


@pytest.fixture
def case(lay_out):
    """Write a case's folder, and return what a search of the folder above finds."""

    def case(files, folder="carts_cpu/1", injected=f"{INJECTED}\n"):
        root = lay_out(
            {f"{folder}/{name}": text for name, text in {"inject_time.txt": injected, **files}.items()}
        )
        (found,) = find_recordings([root])
        return found

    return case


@pytest.mark.parametrize(
    ("folder", "name", "target", "kind"),
    [
        ("ts-auth-service_mem/2", "ts-auth-service_mem-2", "ts-auth-service", "mem"),
        ("re2ss_orders_delay_3", "re2ss_orders_delay_3", "orders", "delay"),
        ("re3tt_ts-route-service_f3_6", "re3tt_ts-route-service_f3_6", "ts-route-service", "f3"),
        ("RE1OB_Carts_loss_1", "RE1OB_Carts_loss_1", "carts", "loss"),
        ("RE3-TT/ts-route-service_f3_1/2", "ts-route-service_f3_1-2", "ts-route-service", "f3"),
        ("carts_packet_loss_2", "carts_packet_loss_2", "carts", "packet_loss"),
        ("carts_cpu/multi-source-data", "carts_cpu-multi-source-data", "carts", "cpu"),
        ("my_data/multi-source-data", "multi-source-data", "", "unknown"),
        ("my_case", "my_case", "", "unknown"),
    ],
)
def test_the_folder_names_the_fault(case, folder, name, target, kind):
    found = case({"data.csv": CASE}, folder)
    dataset = found.read()
    assert (found.name, found.kind, dataset.series) == (name, "rcaeval", SERIES)
    assert dataset.faults == (Fault(INJECTED, LAST, target, kind),)


@pytest.mark.parametrize(
    ("simple", "raw"), [("simple_data.csv", "data.csv"), ("simple_metrics.csv", "metrics.csv")]
)
def test_the_simple_table_is_read_unless_the_raw_one_is_named(case, simple, raw):
    found = case({simple: CASE, raw: RAW})
    (named,) = find_recordings([found.path / raw])
    assert found.read().series == SERIES
    assert any(note.startswith(f"{simple} was read, and not {raw}") for note in found.read().notes)
    assert named.read().series == ('container_memory_rss{service="carts"}',)


def test_logs_and_traces_are_left_out_and_listed(case):
    others = ("logs.csv", "logts.csv", "traces.parquet", "tracets_err.csv", "tracets_lat.csv")
    found = case({"metrics.csv": CASE, **dict.fromkeys(others, RAW)})
    assert others in [use.names for use in found.read().columns if use.taken_for == "left out"]
    assert [each.table for each in find_recordings([found.path / "logts.csv", found.path])] == [found.table]


def test_the_demo_is_said_to_repeat_the_first_case(lay_out):
    files = {"metrics.csv": CASE, "inject_time.txt": str(INJECTED)}
    root = lay_out(
        {f"carts_cpu/{run}/{name}": files[name] for run in ("1", "multi-source-data") for name in files}
    )
    assert [
        any("copy of case 1" in note for note in each.read().notes) for each in find_recordings([root])
    ] == [False, True]


def test_the_parquet_copy_without_its_index(lay_out):
    root = lay_out({"re2ss_carts_delay_3/inject_time.txt": str(INJECTED)})
    columns = {"time": TIMES, "ts-auth-service_mem": [1.0, 2, 1], "carts_latency-50": [1.0, None, 3]}
    parquet.write_table(pa.table(columns), root / "re2ss_carts_delay_3/metrics.parquet")
    parquet.write_table(pa.table({"case": ["re2ss_carts_delay_3"]}), root / "cases.parquet")
    (found,) = find_recordings([root])
    assert (found.read().series, found.read().faults) == (SERIES, (Fault(INJECTED, LAST, "carts", "delay"),))


@pytest.mark.parametrize("row", [",5,6,,\n", f",5,6,{LAST + 1},{LAST + 1}\n"])
def test_rows_with_no_time_are_passed_over(case, row):
    dataset = case({"data.csv": CASE.replace(f"\n{LAST},", f"\n{LAST}.0,") + 2 * row}).read()
    assert (dataset.series, tuple(dataset.times), dataset.values.max()) == (SERIES, TIMES, 2)
    assert any("2 rows" in note for note in dataset.notes)


def test_metrics_as_json(case):
    times = range(INJECTED - 2, INJECTED + 3)
    document = {
        "ts-auth-service_mem": [[time, 1.5] for time in times],
        "carts_latency-50": [[times[0], 2], [times[1], None], [times[2], float("nan")], [times[4], 3]],
        "carts_error": [],
    }
    dataset = case({"metrics.json": json.dumps(document)}, "re1ss_carts_cpu_1").read()
    assert (dataset.series, list(dataset.times)) == (SERIES, list(times))
    np.testing.assert_array_equal(dataset.values[:, 1], [2, np.nan, np.nan, np.nan, 3])
    assert dataset.faults == (Fault(INJECTED, INJECTED + 2, "carts", "cpu"),)


@pytest.mark.parametrize(
    "text", ["[]", '{"a_b": 1}', '{"a_b": [1, 2]}', '{"a_b": [[1], [2, 3]]}', '{"a_b": [[1e999, 1]]}']
)
def test_json_of_another_shape_is_refused(case, text):
    with pytest.raises(InputError, match=r"metrics\.json: .*write it like"):
        case({"metrics.json": text}).read()


def test_a_short_time_that_the_middle_of_the_data_begins_with_is_completed_aloud(case):
    dataset = case({"data.csv": CASE}, injected="16933142").read()
    assert dataset.faults[0].start == INJECTED
    assert any('"16933142" has 8 digits' in note and str(INJECTED) in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("16933144", "has 8 digits where the rows' times have 10; write the whole"),
        ("1693", "has 4 digits"),
        ("360", "has 3 digits"),
        ("1693310000", "is before the first row"),
        ("later", '"later"'),
        ("", "missing"),
    ],
)
def test_another_time_that_cannot_be_right_is_refused(case, text, cause):
    with pytest.raises(InputError, match=rf"inject_time\.txt: line 1: .*{cause}"):
        case({"data.csv": CASE}, injected=text).read()


def test_a_faults_csv_replaces_a_bad_time(case):
    files = {"data.csv": CASE, "faults.csv": f"start,end,target\n{INJECTED},{LAST},carts\n"}
    assert case(files, injected="1693").read().faults == (Fault(INJECTED, LAST, "carts", "unknown"),)


@pytest.mark.parametrize("name", ["carts_cpu/1/data.csv", "re1ss_carts_cpu_1/metrics.csv", "copy.csv"])
def test_a_table_without_its_fault_keeps_its_services(lay_out, name):
    (found,) = find_recordings([lay_out({name: CASE})])
    assert (found.read().series, found.read().faults) == (SERIES, ())
