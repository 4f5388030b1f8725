"""Whole files with a truth: a marked table, and the layouts of NAB, TimeEval and TSB-AD."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import faultstream
from faultstream.errors import InputError
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.search import find_recordings

START = 1_389_052_800  # 7 January 2014


def table(header, *columns):
    return "".join(f"{','.join(map(str, row))}\n" for row in (header.split(","), *zip(*columns, strict=True)))


def marks(rows, *marked):
    return [int(row in marked) for row in range(rows)]


def wobble(rows, level=10):
    return [level + row * 7 % 5 for row in range(rows)]


def read_all(*paths, **options):
    return {found.name: (found.kind, found.read(ReadOptions(**options))) for found in find_recordings(paths)}


def read_one(*paths, **options):
    [(_, dataset)] = read_all(*paths, **options).values()
    return dataset


def faulty_rows(dataset):
    return [
        row for row, time in enumerate(dataset.times) if any(f.start < time <= f.end for f in dataset.faults)
    ]


def taken_for(dataset, use):
    return [name for each in dataset.columns if each.taken_for == use for name in each.names]


MARKED = table("time,cpu,is_anomaly", range(START, START + 60), wobble(60), marks(60, 40, 41, 50))


def test_the_truth_is_no_metric(lay_out):
    path = lay_out({"export.csv": MARKED})
    dataset, unlabelled = read_one(path), read_one(path, truth="none")
    assert (dataset.series, faulty_rows(dataset)) == (("cpu",), [40, 41, 50])
    assert taken_for(dataset, "truth") == ["is_anomaly"]
    assert (unlabelled.series, unlabelled.faults) == (("cpu", "is_anomaly"), ())


def test_a_second_column_of_marks_is_no_metric_either(lay_out):
    text = table("time,changepoint,cpu,anomaly", range(60), marks(60, 30), wobble(60), marks(60, 40))
    dataset = read_one(lay_out({"export.csv": text}))
    assert (dataset.series, faulty_rows(dataset)) == (("cpu",), [40])


def test_a_faults_csv_wins_over_the_column(lay_out):
    dataset = read_one(
        lay_out({"metrics.csv": MARKED, "faults.csv": f"start,end\n{START + 30},{START + 32}\n"})
    )
    assert (dataset.series, faulty_rows(dataset)) == (("cpu",), [31, 32])
    assert taken_for(dataset, "left out") == ["is_anomaly"]


def test_a_replay_finds_the_marked_rows_and_its_auc_is_scikit_learns(tmp_path):
    flags = np.array(marks(300, 0, 1, 150, *range(200, 210), *range(260, 270)))
    latency = np.random.default_rng(0).normal(100, 2, 300) + 400 * flags * (np.arange(300) < 250)
    path = tmp_path / "export.csv"
    path.write_text(table("time,latency_ms,label", START + 10 * np.arange(300), latency, flags))

    faultstream.replay([path], out=tmp_path / "out")

    verdict = json.loads((tmp_path / "out/export/verdict.json").read_text())
    assert [(each["target"], each["detected"]) for each in verdict["faults"][::2]] == [
        ("", False),
        ("", True),
    ]
    with (tmp_path / "out/export/scores.csv").open() as file:
        scores = np.array([float(row["default"] or "nan") for row in csv.DictReader(file)])
    # A fault starts at the row before its first, so its margins are two rows before and three after.
    is_margin = (np.convolve(flags, np.ones(6))[2:302] > 0) & (flags == 0)
    counted = np.isfinite(scores) & ~is_margin
    total = json.loads((tmp_path / "out/summary.json").read_text())["total"]["default"]
    assert 0.5 < total["auc"] < 1
    assert total["auc"] == pytest.approx(roc_auc_score(flags[counted], scores[counted]))
    assert (total["false_pages"], total["top_1"]) == (0, None)


def stamp(row):
    return f"{datetime.fromtimestamp(START + 300 * row, UTC):%Y-%m-%d %H:%M:%S}"


def nab_data(rows):
    return table("timestamp,value", map(stamp, rows), wobble(len(rows)))


WINDOWS = {"real/cpu.csv": [[f"{stamp(60)}.000000", f"{stamp(62)}.000000"]], "calm/flat.csv": []}
RESULT = table(
    "timestamp,value,anomaly_score,raw_score,label,S(t)_standard",
    map(stamp, range(100)),
    *[wobble(100)] * 3,
    *[marks(100, 60, 61, 62)] * 2,
)
NAB = {
    "data/real/cpu.csv": nab_data(range(100)),
    "data/calm/flat.csv": nab_data(range(100)),
    "labels/combined_windows.json": json.dumps(WINDOWS),
    "results/htm/real/htm_cpu.csv": RESULT,
}


@pytest.mark.parametrize(
    ("part", "names"),
    [
        ("", ["flat", "cpu"]),
        ("data/real", ["cpu"]),
        ("data/real/cpu.csv", ["cpu"]),
        ("results", ["htm_cpu"]),
        ("results/htm/real/htm_cpu.csv", ["htm_cpu"]),
    ],
)
def test_nab_from_any_level(lay_out, part, names):
    found = read_all(lay_out(NAB) / part)
    kind, dataset = found[names[-1]]
    assert (list(found), kind, dataset.series) == (names, "nab", ("value",))
    assert (faulty_rows(dataset), dataset.baseline_until) == ([60, 61, 62], START + 300 * 14)


def test_nab_from_inside_its_folder(lay_out, monkeypatch):
    monkeypatch.chdir(lay_out(NAB))
    assert list(read_all(Path())) == ["flat", "cpu"]
    monkeypatch.chdir("data/real")
    assert faulty_rows(read_one(Path("cpu.csv"))) == [60, 61, 62]


def test_nabs_probation_is_at_most_750_rows(lay_out):
    root = lay_out(NAB | {"data/real/cpu.csv": table("timestamp,value", range(5100), wobble(5100))})
    assert read_one(root / "data/real").baseline_until == 749


@pytest.mark.parametrize("repeats", [range(24, 36), [35] * 11], ids=["an hour", "a time"])
def test_nabs_repeated_times_move_no_window(lay_out, repeats):
    root = lay_out(NAB | {"data/real/cpu.csv": nab_data([*range(36), *repeats, *range(36, 100)])})
    dataset = read_one(root / "data/real")
    assert (len(dataset.times), faulty_rows(dataset)) == (100, [60, 61, 62])


def test_a_nab_file_that_pandas_saved_again_keeps_its_windows(lay_out):
    text = table(",value,timestamp", range(100), wobble(100), map(stamp, range(100)))
    assert faulty_rows(read_one(lay_out(NAB | {"data/real/cpu.csv": text}) / "data/real")) == [60, 61, 62]


def test_a_file_that_nab_does_not_list_is_said_to_have_no_faults(lay_out):
    dataset = read_one(lay_out(NAB | {"data/real/new.csv": nab_data(range(100))}) / "data/real/new.csv")
    assert any("does not list it" in note for note in dataset.notes)


@pytest.mark.parametrize("windows", ['["x"]', '{"real/cpu.csv": ["x"]}', '{"real/cpu.csv": [["x", "y"]]}'])
def test_bad_windows_are_named(lay_out, windows):
    with pytest.raises(InputError, match=r"combined_windows\.json: "):
        read_one(lay_out(NAB | {"labels/combined_windows.json": windows}) / "data/real")


def test_outside_nab_an_anomaly_score_is_a_metric(lay_out):
    text = table("timestamp,value,anomaly_score,label", range(60), wobble(60), wobble(60), marks(60, 40))
    assert read_one(lay_out({"export.csv": text})).series == ("value", "anomaly_score")


def timeeval(times, level=10, *marked):
    return table("timestamp,value-0,is_anomaly", times, wobble(len(times), level), marks(len(times), *marked))


TEST = timeeval(range(50), 10, 40)
INDEX = "collection_name,dataset_name,train_path,test_path,train_is_normal,length\n"


@pytest.mark.parametrize(
    ("training", "first", "until"),
    [
        (timeeval(range(30), 20), -30, -1),
        (timeeval(range(-90, -60), 20), -90, -61),
        (timeeval(range(30)), 0, 29),
    ],
    ids=["with the same times", "earlier", "the test's first rows"],
)
def test_timeevals_training_is_the_baseline(lay_out, training, first, until):
    root = lay_out(
        {"a.test.csv": TEST, "a.train.csv": training, "a.metadata.json": "[]", "datasets.csv": INDEX}
    )
    for paths in ([root], sorted(root.glob("a.*.csv")), [root / "a.train.csv"]):
        [(name, (kind, dataset))] = read_all(*paths).items()
        assert (name, kind, dataset.times[0], dataset.baseline_until) == ("a", "timeeval", first, until)
        assert dataset.times[faulty_rows(dataset)].tolist() == [40]


def test_gutentags_training_without_anomalies_is_preferred(lay_out):
    files = {
        "test": TEST,
        "train_no_anomaly": timeeval(range(30), 20),
        "train_anomaly": timeeval(range(30), 30),
    }
    [(name, (_, dataset))] = read_all(
        lay_out({f"sine/{key}.csv": text for key, text in files.items()})
    ).items()
    assert (name, dataset.values[0, 0], len(dataset.times)) == ("sine", 20, 80)


def test_anomalies_in_the_training_are_neither_learned_nor_scored(lay_out):
    dataset = read_one(lay_out({"a.test.csv": TEST, "a.train.csv": timeeval(range(30), 20, 5, 6)}))
    assert (np.flatnonzero(np.isnan(dataset.values)).tolist(), len(dataset.faults)) == ([5, 6], 1)


def test_the_index_names_training_of_another_name(lay_out):
    index = INDEX + "c,a,multi/c/calm.train.csv,multi/c/a.test.csv,True,50\n"
    files = {
        "multi/c/a.test.csv": TEST,
        "multi/c/calm.train.csv": timeeval(range(30), 20),
        "datasets.csv": index,
    }
    assert read_one(lay_out(files)).baseline_until == -1


def test_a_header_in_another_style_keeps_its_training(lay_out):
    test = TEST.replace("value-0,is_anomaly", "Value-0,Is Anomaly")
    assert (
        read_one(lay_out({"a.test.csv": test, "a.train.csv": timeeval(range(30), 20)})).baseline_until == -1
    )


def test_training_with_other_columns_is_refused(lay_out):
    with pytest.raises(InputError, match=r'a\.train\.csv: differs from its test file in the column "cpu"'):
        read_one(lay_out({"a.test.csv": TEST, "a.train.csv": TEST.replace("value-0", "cpu")}))


@pytest.mark.parametrize("header", ["Data", "0,1"])
def test_tsb_ad_trains_on_the_rows_that_its_name_gives(lay_out, header):
    name, columns = "001_NAB_id_1_Facility_tr_25_1st_40", [wobble(60)] * len(header.split(","))
    files = {
        f"TSB-AD-U/{name}.csv": table(f"{header},Label", *columns, marks(60, 40)),
        "File_List/TSB-AD-U.csv": f"file_name\n{name}.csv\n",
    }
    [(found, (kind, dataset))] = read_all(lay_out(files)).items()
    assert (found, kind, dataset.series) == (name, "tsb-ad", tuple(header.split(",")))
    assert (dataset.times.tolist(), dataset.baseline_until, faulty_rows(dataset)) == ([*range(60)], 24, [40])


def test_a_renamed_tsb_ad_file_takes_the_users_step(lay_out):
    dataset = read_one(lay_out({"copy.csv": table("Data,Label", wobble(60), marks(60, 40))}), step_s=60)
    assert (dataset.step_s, dataset.baseline_until, faulty_rows(dataset)) == (60, None, [40])


@pytest.mark.parametrize(
    ("name", "text"),
    [("TSB-AD-M-Eva.csv", "file_name\na.csv\n"), ("datasets.csv", INDEX), ("combined_windows.json", "{}")],
)
def test_a_list_that_is_named_is_said_to_be_no_recording(lay_out, name, text):
    with pytest.raises(InputError, match=f"{name}: .*; give"):
        find_recordings([lay_out({name: text}) / name])


def test_training_before_time_zero_is_learned_like_any_other(lay_out):
    def scores(start):
        noise = np.random.default_rng(0).normal(0, 0.05, (2, 100))
        waves = np.sin(np.arange(100) * 2 * np.pi / 25) + noise
        files = {
            f"{start}/a.{part}.csv": table(
                "timestamp,value,is_anomaly", range(start, start + 100), wave, marks(100)
            )
            for part, wave in zip(("train", "test"), waves, strict=True)
        }
        root = lay_out(files)
        faultstream.replay(root / str(start), root / f"out-{start}")
        return np.genfromtxt(root / f"out-{start}/a/scores.csv", delimiter=",")[101:, 1]

    np.testing.assert_allclose(scores(0), scores(14 * 86_400), equal_nan=False)
