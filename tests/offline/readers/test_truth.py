import numpy as np
import pytest

from faultstream.offline.readers.cells.times import CellError
from faultstream.offline.readers.clean_baseline import with_clean_baseline
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.truth import faults_of, flags_of

MARKED = [False] * 8 + [True] * 4 + [False] * 4


def column(healthy, faulty):
    return [faulty if mark else healthy for mark in MARKED]


@pytest.mark.parametrize(
    ("name", "healthy", "faulty"),
    [
        ("is_anomaly", "0", "1"),
        ("anomaly", "0.0", "1.0"),
        ("IsAnomaly", "0,0", "1,0"),
        ("attack", "False", "TRUE"),
        ("Label", "normal", "anomaly"),
        ("label", "regulär", "Anomaly"),
        ("label", "BENIGN", "DDoS"),
        ("label", "", "cpu hog"),
        ("label", "0", "3"),
        ("label", "1", "-1"),
        ("label", "-1", "1"),
        ("anomaly", "0", "-1"),
        ("Normal/Attack", "Normal", "A ttack"),
        ("fault_type", "no fault", "leak"),
        ("ATT_FLAG", "-999", "1"),
    ],
)
def test_marks_in_their_usual_forms(name, healthy, faulty):
    assert flags_of(name, column(healthy, faulty), ReadOptions()).tolist() == MARKED


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("anomaly_score", column("0", "1")),
        ("faults", column("0", "1")),
        ('anomaly{job=""}', column("0", "1")),
        ("anomaly", column("0", "0.7")),
        ("anomaly", list("0310720041")),
        ("label", column("cpu", "memory")),
        ("label", column("1", "2")),
        ("label", ["ok", "error"] * 8),
    ],
)
def test_metrics_and_names_of_series_are_no_truth(name, cells):
    assert flags_of(name, cells, ReadOptions()) is None


def test_the_times_tell_one_series_after_another_from_a_fault_in_the_second_half():
    cells = ["0"] * 4 + ["1"] * 4
    assert flags_of("label", cells, ReadOptions(), np.tile(np.arange(4.0), 2)) is None
    assert flags_of("label", cells, ReadOptions(), np.arange(8.0)).sum() == 4


def test_the_user_names_the_column_or_says_that_there_is_none():
    cells = column("0", "1")
    assert flags_of("Broken", cells, ReadOptions(truth="broken")).tolist() == MARKED
    assert flags_of("label", cells, ReadOptions(truth="broken")) is None
    assert flags_of("is_anomaly", cells, ReadOptions(truth="none")) is None
    with pytest.raises(CellError, match=r'"0\.7" does not say whether the row is faulty') as refused:
        flags_of("y", column("0", "0.7"), ReadOptions(truth="y"))
    assert refused.value.row == 8


@pytest.mark.parametrize("step_s", [0.1, 60])
def test_exactly_the_marked_rows_are_faulty(step_s):
    random = np.random.default_rng(0)
    for _ in range(50):
        times = 1.7e9 + step_s * np.cumsum(random.choice([0.5, 1, 1, 1.02, 40], 12))
        flags = random.random(12) < 0.4
        faults = faults_of(times, flags, step_s)
        assert [any(each.start < time <= each.end for each in faults) for time in times] == flags.tolist()
        assert len(faults) == np.count_nonzero(np.diff(flags.astype(int), prepend=0) == 1)


def labelled(marked, rows=100):
    times, flags = np.arange(float(rows)), np.isin(np.arange(rows), marked)
    return with_clean_baseline(
        Dataset(times, ("x",), np.ones((rows, 1)), 1, faults=faults_of(times, flags, 1))
    )


@pytest.mark.parametrize(
    ("marked", "until", "emptied"),
    [
        ([20, 21], None, []),
        ([12, 13], 11, []),
        ([0, 1, 62], 31, [0, 1]),
        ([3, 9, 70], 39, [3, 9]),
        (list(range(0, 100, 4)), 13, [0, 4, 8, 12]),
    ],
)
def test_an_early_mark_moves_the_baseline_and_is_not_learned(marked, until, emptied):
    dataset = labelled(marked)
    assert (dataset.baseline_until, np.flatnonzero(np.isnan(dataset.values)).tolist()) == (until, emptied)
    assert bool(dataset.notes) == (until is not None)


def test_too_few_healthy_rows_are_said_to_be_so():
    [note] = labelled(range(95)).notes
    assert note.startswith("a baseline needs 10 rows that are not marked")
