import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.search import find_recordings

METRICS = 'time,cpu{service="web"},cpu{service="db"}\n1700000000,1,2\n1700000060,1,2\n1700000120,1,2\n'
CASE = "time,ts-auth-service_mem,carts_latency-50,time,time.1\n10,1,2,10,10\n11,1,2,11,11\n12,1,2,12,12\n"


def read_one(path):
    (found,) = find_recordings([path])
    return found.read()


def test_side_files_as_a_spreadsheet_saves_them(lay_out):
    folder = lay_out(
        {
            "Metrics.CSV": METRICS,
            "FAULTS.csv": "\ufeffGame day\n\nTarget;Start Time;End Time;Kind\n"
            "WEB;2023-11-14T22:14:50Z;1700000120000;cpu\n;;;\ndb;1700000060,5;1700000070;\n",
            "calls.csv": ",Callee,Caller\n0,db,Web\n1,db,Web\n",
            "recording.json": '{"step_s": "30s", "baseline_until": "2023-11-14T22:14:00Z", "stp": 1}',
        }
    )
    for path in (folder, folder / "Metrics.CSV"):
        dataset = read_one(path)
        assert dataset.faults == (
            Fault(1700000060.5, 1700000070, "db", "unknown"),
            Fault(1700000090, 1700000120, "web", "cpu"),
        )
        assert (dataset.calls, dataset.step_s, dataset.baseline_until) == ((("web", "db"),), 30, 1700000040)
        assert dataset.notes == ('recording.json: the unknown key "stp" was passed over',)


def test_without_side_files_only_the_step_is_supplied(lay_out):
    dataset = read_one(lay_out({"metrics.csv": METRICS, "faults.csv": ""}))
    assert (dataset.step_s, dataset.baseline_until, dataset.faults, dataset.calls) == (60, None, (), ())


def test_faults_that_miss_the_metrics_are_noted(lay_out):
    target, times = read_one(lay_out({"metrics.csv": METRICS, "faults.csv": "start,end,target\n1,2,x"})).notes
    assert '"x"' in target
    assert "do not cover 1 fault" in times


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("faults.csv", "start,target\n1,web\n", "columns start, end, target"),
        ("faults.csv", "start,end,target\n5,4,web\n", 'line 2, column "end": "4" is before the start'),
        ("faults.csv", "start,end,target\n5,,web\n", 'line 2, column "end": the time is missing'),
        ("faults.csv", "start,end,target\n4,5,\n", 'line 2, column "target": is empty'),
        ("calls.csv", "web,db\n", "columns caller, callee"),
        ("recording.json", '{"step_s": 0}', 'step_s: "0" is not a step'),
        ("recording.json", '{"baseline_until": "noon"}', 'baseline_until: "noon" is not a time'),
        ("recording.json", "[]", "is not an object"),
    ],
)
def test_a_bad_side_file_is_named(lay_out, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_one(lay_out({"metrics.csv": METRICS, name: text}))


@pytest.mark.parametrize("table", ["data.csv", "simple_metrics.csv"])
def test_an_rcaeval_case(lay_out, table):
    files = {table: CASE, "metrics.csv": METRICS, "logts.csv": METRICS, "inject_time.txt": "11\n"}
    root = lay_out({f"ts-auth-service_mem/2/{name}": text for name, text in files.items()})
    for path in (root, root / "ts-auth-service_mem" / "2" / table):
        (found,) = find_recordings([path])
        dataset = found.read()
        assert (found.name, found.kind) == ("ts-auth-service_mem-2", "rcaeval")
        assert dataset.series == ('mem{service="ts-auth-service"}', 'latency_50{service="carts"}')
        assert dataset.faults == (Fault(11, 12, "ts-auth-service", "mem"),)


@pytest.mark.parametrize("name", ["carts_cpu/1/data.csv", "copy.csv"])
def test_an_rcaeval_table_without_its_fault_keeps_its_services(lay_out, name):
    dataset = read_one(lay_out({name: CASE}))
    assert (dataset.series[1], dataset.faults) == ('latency_50{service="carts"}', ())


def test_a_bad_inject_time_is_named(lay_out):
    with pytest.raises(InputError, match=r'inject_time\.txt: line 1: "later"'):
        read_one(lay_out({"data.csv": CASE, "inject_time.txt": "later"}))
