import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.readers.side_files import looks_like_faults
from tests.support.runs import START, write_recording

METRICS = 'time,cpu{service="web"},cpu{service="db"}\n1700000000,1,2\n1700000060,1,2\n1700000120,1,2\n'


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


@pytest.mark.parametrize("named", ["", "export.csv", "faults.csv"])
def test_side_files_describe_a_folders_only_recording(lay_out, named):
    folder = lay_out({"export.csv": METRICS, "faults.csv": "start,end,target\n1700000060,1700000120,db\n"})
    assert read_one(folder / named).faults == (Fault(1700000060, 1700000120, "db", "unknown"),)


def test_side_files_describe_neither_of_two_recordings(lay_out):
    folder = lay_out({"a.csv": METRICS, "b.csv": METRICS, "faults.csv": "start,end,target\n1,2,db\n"})
    for found in [*find_recordings([folder]), *find_recordings([folder / "a.csv"])]:
        assert (found.read().faults, "was not read" in found.read().notes[0]) == ((), True)


def test_recording_json_gives_the_options_that_the_user_does_not(lay_out):
    files = {"metrics.csv": 'x\n"1,234"\n7\n', "recording.json": '{"step_s": "1m", "decimal": "point"}'}
    (found,) = find_recordings([lay_out(files)])
    assert (found.read().times.tolist(), found.read().values[0, 0]) == ([0, 60], 1234)
    assert found.read(ReadOptions(decimal="comma")).values[0, 0] == 1.234


def test_faults_that_miss_the_metrics_are_noted(lay_out):
    target, times = read_one(lay_out({"metrics.csv": METRICS, "faults.csv": "start,end,target\n1,2,x"})).notes
    assert '"x"' in target
    assert "do not cover 1 fault" in times


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("faults.csv", "start,target\n1,web\n", "columns start, end"),
        ("faults.csv", "start,end,target\n5,4,web\n", 'line 2, column "end": "4" is before the start'),
        ("faults.csv", "start,end,target\n5,,web\n", 'line 2, column "end": the time is missing'),
        ("calls.csv", "caller,callee\nweb,\n", 'line 2, column "callee": is empty'),
        ("calls.csv", "web,db\n", "columns caller, callee"),
        ("recording.json", '{"step_s": 0}', 'step_s: "0" is not a step'),
        ("recording.json", '{"baseline_until": "noon"}', 'baseline_until: "noon" is not a time'),
        ("recording.json", "[]", "is not an object"),
    ],
)
def test_a_bad_side_file_is_named(lay_out, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_one(lay_out({"metrics.csv": METRICS, name: text}))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("start,end\n1700000000,1700000060\n", "unknown"),
        ("start,end,target,kind\n1700000000,1700000060,,cpu\n", "cpu"),
        ("Kind;End;Start;Service\ncpu;1700000060;1700000000;N/A\n", "cpu"),
    ],
)
def test_a_fault_needs_no_target(lay_out, text, kind):
    dataset = read_one(lay_out({"metrics.csv": METRICS, "faults.csv": text}))
    assert (dataset.faults, dataset.notes) == ((Fault(1700000000, 1700000060, "", kind),), ())


def test_side_files_are_read_in_the_recordings_zone_and_order_of_dates(lay_out):
    files = {
        "metrics.csv": METRICS,
        "faults.csv": "start,end\n01/02/2024 13:00,01/02/2024 13:05\n",
        "recording.json": '{"baseline_until": "01/02/2024 12:30", "date_order": "dmy"}',
    }
    (found,) = find_recordings([lay_out(files)])
    dataset, noon = found.read(ReadOptions(timezone="Europe/Berlin")), 1706788800
    assert (dataset.faults, dataset.baseline_until) == (
        (Fault(noon, noon + 300, "", "unknown"),),
        noon - 1800,
    )


def test_a_column_that_may_be_the_target_is_pointed_out(lay_out):
    faults = "start,end,pod\n1700000000,1700000060,web\n"
    [note] = read_one(lay_out({"metrics.csv": METRICS, "faults.csv": faults})).notes
    assert note == 'faults.csv: has no column "target"; if "pod" names the service, rename it'


def test_a_table_with_a_start_and_an_end_may_hold_metrics():
    tables = ("start,end\n1,2\n", "start,end,target,by\n1,2,web,me\n", "start,end,cpu\n1,2,3\n")
    assert list(map(looks_like_faults, tables)) == [True, True, False]


def test_a_listed_fault_with_no_target_is_the_recorded_one_at_its_time(tmp_path):
    folder = write_recording(tmp_path)
    (folder / "faults.csv").write_text(f"start,end\n{START + 55},{START + 65}\n{START + 70},{START + 72}\n")
    assert "faults.csv: 1 fault added to the run, and 1 recorded already" in read_one(folder).notes
