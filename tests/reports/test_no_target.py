"""A fault with no target counts for detection, delay and recovery, and for no measure of blame."""

import json

from faultstream.events import Expectations, FaultEvent, Firing
from faultstream.reports import measures
from faultstream.reports.answers import answers
from faultstream.reports.summary import write_summary
from faultstream.runs import wording
from faultstream.runs.evaluation import summarise
from faultstream.streams.stages.paging import Relevance
from tests.support import runs
from tests.support.outputs import alert, fault, result

UNNAMED = [fault(300, 320, target=""), fault(700, 720, target="")]
ALERTS = [alert(310, 320), alert(510, 520), alert(710, 720)]


def top_1_cell(summary):
    return measures.tables(summary.totals, [run.result for run in summary.runs])[0]["default"]["top-1"]


def test_blame_is_out_of_the_faults_that_name_a_target(tmp_path):
    summary = write_summary(tmp_path, [result(faults=[*UNNAMED, fault(500, 600)], alerts=ALERTS)])

    total = json.loads((tmp_path / "summary.json").read_text())["total"]["default"]
    assert [total[key] for key in ("faults", "detected", "faults_with_target", "top_1")] == [3, 3, 1, 1]
    assert top_1_cell(summary) == "1/1"
    blamed = answers(summary.runs[0])["Was the target blamed?"]
    assert (blamed.text, blamed.detail) == ("1 of 1", "1 among the first three; 2 more with no target")


def test_with_no_target_at_all_blame_is_undefined(tmp_path):
    summary = write_summary(tmp_path, [result(faults=UNNAMED, alerts=ALERTS), result(name="healthy")])

    total = summary.totals["default"]
    assert (total.detected, total.top_1, total.top_3, top_1_cell(summary)) == (2, None, None, "-")
    assert "The target was ranked" not in (tmp_path / "report.html").read_text()


def test_the_suspect_is_named_without_being_judged():
    [run] = summarise([result(faults=UNNAMED, alerts=ALERTS)]).runs

    blamed = answers(run)["Who is to blame?"]
    assert (blamed.text, blamed.detail, blamed.tone) == ("carts", "the fault names no target", "")


def verdict_of_unnamed_fault(happened, **settings):
    told = [
        runs.fault_event(*event, target="", kind="anomaly") for event in (("active", 55), ("cleared", 65))
    ]
    telemetry = [event for event in runs.events(fault=happened) if not isinstance(event, FaultEvent)]
    return runs.verdict_of(runs.outputs_of(runs.started(**settings), [*told, *telemetry]))


def test_an_expectation_of_blame_passes_over_it():
    verdict = verdict_of_unnamed_fault((55, 65), expect=Expectations(blamed=True, noticed_within_s=5))

    assert (verdict.outcome, [check.kind for check in verdict.checks]) == ("pass", ["noticed"])
    assert verdict.faults[0].recovered


def test_its_name_has_no_service():
    verdict = verdict_of_unnamed_fault(None)

    assert verdict.reasons == ("anomaly was not noticed",)
    assert wording.fault_sentence(verdict.faults[0]) == "The anomaly was not detected."


def test_a_page_about_any_service_counts_for_it():
    def objection(severity):
        firing = Firing(rule="Slow", labels={"pod": "web-0", "severity": severity}, time=0)
        return Relevance().why_not_counted(firing, "")

    assert (objection("critical"), objection("info")) == ("", "its severity is info")
