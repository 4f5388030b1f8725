"""The study's published per-run tables give its published statistics."""

import pytest

from faultstream.offline.study.components import fault_selection, tool_comparison
from faultstream.offline.study.components.detection_published import SCORERS, published_files
from faultstream.offline.study.dataframes import rows_of, table
from faultstream.offline.study.output.tables import published_tables
from faultstream.offline.study.records import Findings
from tests.offline.study.findings import assert_same, differences, read_file

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.slow
def test_the_published_runs_give_the_published_tests(shared):
    tables = tool_comparison.published_tables(table(read_file(shared / "study/published/runs_long.csv")))
    for name in ("statistical_tests.csv", "cluster_robustness.csv"):
        assert_same(rows_of(tables[name]), read_file(shared / "study/published" / name))
    differing = {
        test["scenario"]: (round(test["cm_median"], 1), round(test["lt_median"], 1))
        for test in rows_of(tables["statistical_tests.csv"])
        if test["is_primary_family"] and test["significant_after_holm"]
    }
    assert differing == {"a1": (77.5, 115.6), "p2": (119.6, 103.8)}


def test_the_published_campaigns_give_the_published_tests(shared):
    scoring = fault_selection.compare_arms(read_file(shared / "study/published/component3_per_campaign.csv"))
    expected = read_file(shared / "study/published/component3-scoring.json")
    assert round(scoring["kruskal_wallis"]["statistic"], 2) == 24.39
    for part in ("auc_by_arm_summary", "kruskal_wallis", "pairwise_mann_whitney"):
        assert_same(scoring[part], expected[part])


@pytest.mark.slow
def test_the_published_aucs_give_the_published_statistics(shared):
    runs = table(read_file(shared / "study/published/component5_slot0_per_run.csv")).assign(slot=0)
    ours = published_files(runs, 0)["component5-slot0.json"]
    assert list(differences(ours, read_file(shared / "study/published/component5-slot0.json"))) == []
    [shown] = published_tables(Findings(published={"component5-slot0.json": ours}))
    [svdd] = [row for row in rows_of(shown.frame) if row["scorer"] == "deep_svdd"]
    paired = (svdd["pairs"], svdd["paired median"], svdd["rule's paired median"])
    assert paired == pytest.approx((96, 0.8096, 0.8077), abs=1e-4)
    assert [round(ours["summary"][name]["median_auc"], 3) for name in SCORERS[:4]] == [
        0.599,
        0.871,
        0.821,
        0.811,
    ]
