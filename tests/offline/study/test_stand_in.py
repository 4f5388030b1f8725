"""One whole study of the stand-in archive, against what the study's own programs computed on it."""

import asyncio
import statistics
import warnings
from itertools import groupby

import pandas as pd
import pytest

from faultstream.offline.study import analysis, run_metrics
from faultstream.offline.study.components import injections
from faultstream.offline.study.components.tool_comparison import compare_tools
from faultstream.offline.study.dataframes import rows_of
from faultstream.offline.study.records import completed_runs
from faultstream.streams.kafka.broker import Broker
from tests.offline.study.findings import assert_same, differences, read_file
from tests.support.command import fresh_prefix

pytestmark = pytest.mark.slow

# These depend on PyTorch's initialisation and on the processor, and the tests' p values on all four scorers.
LOOSE = ("deep_svdd", "autoencoder", "p_adjusted_holm", "significant_after_holm")


@pytest.fixture(scope="module")
def expected(shared):
    return shared / "study/stand-in/expected"


@pytest.fixture(scope="module")
def measured():
    """The runs that the `study` fixture summarised."""
    return []


def run_study(shared, out, **options):
    zips = sorted((shared / "study/stand-in").glob("*.zip"))
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("error", RuntimeWarning)
        patch.setenv("PYTHONWARNINGS", "error::RuntimeWarning")  # For the processes that share the runs.
        return asyncio.run(analysis.run_study(zips, out, all_slots=True, detectors=["default"], **options))


def corrected_of(study):
    return {
        name: rows_of(frame) for each in study.findings.values() for name, frame in each.corrected.items()
    }


@pytest.fixture(scope="module")
def study(shared, measured, tmp_path_factory):
    """Components 1 to 4."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "compare_tools", lambda runs: measured.extend(runs) or compare_tools(runs))
        return run_study(shared, tmp_path_factory.mktemp("study"), components=(1, 2, 3, 4))


@pytest.fixture(scope="module")
def whole(shared, tmp_path_factory):
    """With Component 5 too, whose networks take a minute to train."""
    return run_study(shared, tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def corrected(study):
    return corrected_of(study)


@pytest.mark.parametrize("scope", ["study", pytest.param("whole", marks=pytest.mark.soak)])
def test_every_published_file_is_the_studys(request, scope, expected):
    published = request.getfixturevalue(scope).folder / "published"
    paths = [path for path in expected.iterdir() if scope == "whole" or "component5" not in path.name]
    assert {path.name for path in published.iterdir()} == {path.name for path in paths}
    for path in paths:
        ours, theirs = read_file(published / path.name), read_file(path)
        if "component5" in path.name:
            assert list(differences(ours, theirs, path.name, LOOSE))[:5] == []
        else:
            assert_same({path.name: ours}, {path.name: theirs})


@pytest.mark.soak
def test_the_networks_are_about_as_close_as_the_study_is_to_itself_on_another_machine(whole, expected):
    ours, theirs = (
        pd.read_csv(folder / "component5_per_run.csv") for folder in (whole.folder / "published", expected)
    )
    pd.testing.assert_series_equal(ours["autoencoder"], theirs["autoencoder"], rtol=1e-9, atol=0)
    assert (ours["deep_svdd"] - theirs["deep_svdd"]).abs().median() < 0.01
    assert ours["deep_svdd"].median() == pytest.approx(theirs["deep_svdd"].median(), abs=0.03)


def test_the_result_holds_the_files_as_tables_and_says_what_was_left_out(study):
    assert rows_of(study.headlines) == read_file(study.folder / "headlines.csv")
    assert rows_of(study.tables["published/runs_long"]) == read_file(study.folder / "published/runs_long.csv")
    assert len(study.tables) == len(list(study.folder.glob("*/*.csv*")))
    damaged = " ".join(each.path for each in study.damaged)
    assert "campaign-11" in damaged
    assert "48 of its 720" in study.notes[0]
    assert not study.failed


@pytest.mark.soak
def test_a_run_that_component_5_cannot_read_is_named(whole):
    assert "bench-a/chaos-mesh/r1/run-15.json" in " ".join(each.path for each in whole.damaged)


@pytest.mark.soak
def test_the_live_detectors_are_set_beside_the_clock(whole):
    corrected = corrected_of(whole)
    default, clock = corrected["component5_detectors.csv"]
    assert (default["detector"], clock["detector"], clock["detected"]) == ("default", "clock", 0)
    assert default["runs"] >= 40
    assert default["quiet_runs"] > 0
    aucs = {"default": [], "clock": []}
    for row in corrected["component5_per_run.csv"]:
        aucs[row["detector"]] += [] if row["auc"] is None else [row["auc"]]
    gains = [own - control for own, control in zip(*aucs.values(), strict=True)]
    assert default["median_auc_over_clock"] == pytest.approx(statistics.median(gains))
    assert {"p1", "overhead-fault"} <= {row["scenario"] for row in corrected["component5_by_scenario.csv"]}


@pytest.mark.soak
def test_a_broker_changes_no_file(whole, shared, kafka, tmp_path):
    run_study(shared, tmp_path, broker=Broker(address=kafka, prefix=fresh_prefix()))
    assert read_file(tmp_path / "summary.json") == read_file(whole.folder / "summary.json")


@pytest.mark.usefixtures("study")
def test_runs_are_put_in_the_studys_order_however_they_come(measured):
    assert injections.in_campaign_order(measured[::-1]) == injections.in_campaign_order(measured)
    for role in ("benchmark", "overhead"):
        assert completed_runs(measured[::-1], role, 1) == completed_runs(measured, role, 1)


@pytest.mark.usefixtures("study")
def test_signals_from_summaries_are_those_that_the_campaigns_stored(measured):
    runs = injections.in_campaign_order(measured)
    differing = []
    for _, campaign in groupby(
        zip(runs, injections.published_injections(runs), strict=True),
        lambda pair: (pair[1].arm, pair[1].campaign),
    ):
        earlier = []
        for run, judged in campaign:
            if not run.error and injections.published_signals(run, earlier) != judged.signals:
                differing.append(run.identity.path)
            earlier += filter(None, [run_metrics.p99_ms(run)])
    assert len(runs) == 500
    assert differing == []


def test_missing_metrics_are_empty_and_shares_are_bounded(corrected):
    runs = corrected["component1_runs.csv"]
    assert sum(run["pod_restarts"] is None for run in runs) == 124
    assert sum(run["cpu_spike_pct"] is None for run in runs) == 124
    assert all(0 <= run["failed_share"] <= 1 and run["goodput_rps"] <= run["throughput_rps"] for run in runs)
    assert {run["recovery_s"] for run in runs} <= {None, 0, 15, 30, 45, 60}


def test_the_significant_pairs_are_flagged_as_unlike_faults(corrected):
    tests = {
        test["scenario"]: test
        for test in corrected["component1_tests.csv"]
        if test["metric"] == "goodput_rps"
    }
    for scenario in ("a1", "p2"):
        assert tests[scenario]["equivalent_faults"] is False
        assert tests[scenario]["test"] == "van Elteren"
        assert 0 < tests[scenario]["p_adjusted_holm"] < 1e-5
    assert tests["n1"]["equivalent_faults"] is True


def test_a_dead_injection_is_a_failure_and_then_left_out(corrected):
    place = {"arm": "llm-llama", "campaign": 8, "injection": 1}
    (dead,) = [row for row in corrected["component3_injections.csv"] if place.items() <= row.items()]
    assert (dead["throughput_rps"], dead["error_rate_violation"], dead["already_broken"]) == (0, True, True)
    left_out = {
        row["variant"]: row["left_out"]
        for row in corrected["component3_curves.csv"]
        if place.items() <= row.items()
    }
    assert left_out == {"corrected_signals": False, "healthy_start": True}


def test_coverage_is_simulated_with_varied_sequences(corrected):
    rows = corrected["component3_simulated.csv"]
    assert [row["strategy"] for row in rows] == ["random", "coverage"] * 2
    assert all(row["auc_p2_5"] < row["auc_median"] < row["auc_p97_5"] for row in rows)


def test_resampling_candidates_keeps_the_published_score(study, corrected):
    published = study.findings[4].published["component4-scoring.json"]["results"]
    scores = {
        row["arm"]: row
        for row in corrected["component4_scores.csv"]
        if (row["variant"], row["question"]) == ("published_truth", "throughput")
    }
    assert len(scores) == 5
    for arm, row in scores.items():
        assert row["balanced_accuracy"] == published[arm]["balanced_accuracy"]
