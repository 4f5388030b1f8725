import math

from faultstream.offline.study.output.headlines import headlines
from faultstream.offline.study.output.wording import tally
from tests.offline.study.findings import detector, findings_of, read_findings


def test_the_published_files_agree_with_every_figure_that_they_hold(shared):
    found = headlines(read_findings(shared / "study/published"), archived=True)

    # The scores on all 36 candidates were published in no file.
    assert {
        headline.name: headline.agreement for headline in found if headline.agreement != "agrees"
    } == dict.fromkeys(("llm-claude", "llm-llama", "llm-mistral", "practitioner_heuristic"), "not computed")
    assert tally(found) == "32 of 32 headline figures agree with the study; 4 not computed"


def test_the_stand_in_agrees_where_it_is_real_and_mostly_differs_where_it_is_synthetic(shared):
    found = headlines(read_findings(shared / "study/stand-in/expected"), archived=True)

    assert {headline.agreement for headline in found if headline.component == 1} == {"agrees"}
    for component in (2, 3, 4, 5):
        agreements = [headline.agreement for headline in found if headline.component == component]
        assert "not computed" not in agreements
        assert agreements.count("differs") > 2 * agreements.count("agrees")


def test_a_missing_component_or_an_undefined_figure_is_not_computed():
    scoring = {"kruskal_wallis": {"statistic": math.nan, "p_value": None}}

    found = headlines({3: findings_of(published={"component3-scoring.json": scoring})}, archived=True)

    assert {(headline.ours, headline.agreement) for headline in found} == {(None, "not computed")}
    assert tally(found) == "None of the study's headline figures could be computed"


def test_the_studys_two_columns_take_the_names_of_the_tools_that_ran():
    test = {"scenario": "kill", "metric": "Throughput (rps)", "significant_after_holm": False}
    files = {
        "runs_long.csv": [{"tool": "local"}, {"tool": "litmus"}],
        "statistical_tests.csv": [test | {"cm_median": 10.0, "lt_median": 20.0}],
    }

    found = {headline.name: headline.ours for headline in headlines({1: findings_of(files)}, archived=False)}

    assert (found["kill, Litmus: median rps"], found["kill, local: median rps"]) == (10, 20)
    assert found["Which differ"] == "none"


def test_own_runs_have_figures_of_their_own_and_no_comparison():
    findings = {
        3: findings_of(
            published={"component3-scoring.json": {"auc_by_arm_summary": {"mine": {"median": 4.5}}}}
        ),
        5: findings_of(corrected={"component5_detectors.csv": [detector("robust_z")]}),
    }

    found = headlines(findings, archived=False)

    assert [(headline.name, headline.ours, headline.agreement) for headline in found] == [
        ("mine: median area", 4.5, None),
        ("robust_z: median causal AUC", 0.9, None),
    ]
