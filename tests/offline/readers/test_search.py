from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings, unique_names

METRICS = "time,cpu\n1700000000,1\n1700000001,2\n"
FAULTS = "start,end,target,kind\n1700000000,1700000001,web,cpu\n"
MATRIX = '{"data": {"resultType": "matrix", "result": []}}'


def names(*paths):
    return [found.name for found in find_recordings(paths)]


def test_every_kind_is_found_and_nothing_else(lay_out):
    recordings = {
        "a/metrics.csv": METRICS,
        "b/carts_cpu/1/data.csv": METRICS,
        "c/Export.CSV": METRICS,
        "c/query.json": MATRIX,
        "d/recording/manifest.json": '{"format": "faultstream-recording", "version": 1}',
    }
    decoys = {
        "a/faults.csv": FAULTS,
        "a/working-copy.csv": METRICS,
        "b/carts_cpu/1/simple_data.csv": METRICS,
        "c/access.csv": "time,level,message\n1700000000,info,hello\n",
        "c/orders.csv": "date,amount\n2024-01-01,5\n",
        "c/plan.csv": FAULTS,
        "c/manifest.json": '{"name": "app"}',
        "c/._Export.CSV": METRICS,
        "d/scores.csv": METRICS,
        "d/verdict.json": "{}",
        ".cache/metrics.csv": METRICS,
        "__MACOSX/a/metrics.csv": METRICS,
    }
    root = lay_out(recordings | decoys)
    (root / "c" / "loop").symlink_to(root)
    (root / "0-latest").symlink_to(root / "a")
    (root / "knot").symlink_to(root / "knot")
    assert [(found.name, found.kind) for found in find_recordings([root])] == [
        ("a", "folder"),
        ("carts_cpu-1", "rcaeval"),
        ("Export", "csv"),
        ("query", "prometheus"),
        ("d", "live"),
    ]


def test_a_bare_metrics_file_hides_no_neighbour(lay_out):
    assert names(lay_out({"x/metrics.csv": METRICS, "x/other.csv": METRICS})) == ["x", "other"]


def test_a_recording_named_twice_is_found_once(lay_out, monkeypatch):
    folder = lay_out({"run/metrics.csv": METRICS, "run/faults.csv": FAULTS}) / "run"
    monkeypatch.chdir(folder)
    assert names(Path(), folder, *folder.iterdir()) == ["run"]


def test_names_are_told_apart(lay_out):
    files = ["mon/run/metrics.csv", "tue/RUN/metrics.csv", "summary.json.csv", "x.csv", "x.csv.gz"]
    found = names(lay_out(dict.fromkeys(files, METRICS)))
    assert found == ["summary.json_", "x", "x-2", "mon-run", "tue-RUN"]


@given(st.lists(st.lists(st.text("aA-2.: \\", min_size=1, max_size=3), min_size=1, max_size=3)))
def test_any_names_are_unique_and_safe(places):
    found = unique_names([Path("/", *parts) for parts in places])
    assert len({name.lower() for name in found}) == len(places)
    assert all(name.strip(". ") == name != "" and not set(name) & set("/\\:") for name in found)


@pytest.mark.parametrize(
    ("name", "message"),
    [("nowhere", "does not exist"), ("", "holds no recording"), ("faults.csv", "no metrics.csv")],
)
def test_finding_nothing_is_an_error(lay_out, name, message):
    with pytest.raises(InputError, match=message):
        find_recordings([lay_out({"faults.csv": FAULTS}) / name])


def test_the_depth_of_a_search_is_limited(lay_out):
    with pytest.raises(InputError, match="64 folders deep"):
        find_recordings([lay_out({"d/" * 70 + "metrics.csv": METRICS})])


# Older pandas parses exactly only when asked to.
@pytest.mark.filterwarnings("ignore:The 'float_precision' argument")
@pytest.mark.slow
def test_the_published_recordings_read_as_pandas_reads_them(shared):
    recordings = find_recordings([shared / "recordings"])
    assert len(recordings) == 62
    for found in recordings[::3]:
        dataset = found.read()
        expected = pd.read_csv(found.table, index_col="time", float_precision="round_trip")
        assert (dataset.series, dataset.notes) == (tuple(expected.columns), ())
        assert_array_equal(dataset.times, expected.index)
        assert_array_equal(dataset.values, expected)
        assert dataset.baseline_until < dataset.faults[0].start
