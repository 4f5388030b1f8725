import json

import pytest

from faultstream.errors import InputError
from faultstream.reports.summary import write_summary
from tests.support.outputs import alert, fault, result


def test_the_summary_has_each_recording_and_the_total(tmp_path):
    caught = result(name="caught", faults=[fault(500, 600)], alerts=[alert(510)])
    cut = result(name="cut", alerts=[alert(200)], outcome="inconclusive", reasons=("no data",))

    summary = write_summary(tmp_path / "out", [caught, cut])

    written = json.loads((tmp_path / "out" / "summary.json").read_text())
    expected = {"faults": 1, "detected": 1, "median_delay_s": 10, "false_alerts": 1, "auc": 0.5, "top_1": 1}
    assert written["version"] == 1
    assert written["total"]["default"].items() >= expected.items()
    assert [(each["name"], each["reasons"]) for each in written["recordings"]] == [
        ("caught", []),
        ("cut", ["no data"]),
    ]
    assert written["recordings"][1]["detectors"]["default"]["auc"] is None
    assert [each.name for each in summary.inconclusive] == ["cut"]
    assert "caught" in (tmp_path / "out" / "report.html").read_text()


def test_a_report_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "out").touch()

    with pytest.raises(InputError, match=r"summary\.json: cannot be written"):
        write_summary(tmp_path / "out", [result()])


def test_a_file_that_another_program_wrote_during_the_run_stays(tmp_path):
    (tmp_path / "junit.xml").write_text("pytest's")

    write_summary(tmp_path, [result()])

    assert (tmp_path / "junit.xml").read_text() == "pytest's"
    assert "<testsuites" in (tmp_path / "junit-faultstream-1.xml").read_text()
