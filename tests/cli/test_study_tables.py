from pathlib import Path

import pytest

from faultstream.cli.study_tables import print_study
from faultstream.cli.terminal import out
from faultstream.offline.study.analysis import StudyResult
from faultstream.offline.study.output.headlines import headlines
from faultstream.offline.study.records import Damaged
from tests.offline.study.findings import detector, findings_of, read_findings


@pytest.fixture
def printed(monkeypatch, capsys):
    monkeypatch.setattr(out, "_width", 80)

    def lines(findings, damaged=(), notes=(), *, archived):
        figures = headlines(findings, archived=archived)
        print_study(StudyResult(damaged, notes, folder=Path(), figures=figures, findings=findings))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return lines


def test_each_figure_has_one_line_and_a_missing_component_has_one_in_all(printed, shared):
    findings = read_findings(shared / "study/stand-in/expected")
    del findings[2]

    lines = printed(findings, archived=True)

    assert "a1, Chaos Mesh: median rps 77.485 77.485 agrees" in lines
    assert "isolation_forest against static rule no different better differs" in lines
    assert "2. Overhead per pod not computed" in lines
    assert "12 of 32 headline figures agree with the study; 4 not computed." in lines


def test_own_runs_show_our_figures_alone(printed):
    silent = detector("[red]ewma", median_auc=None, detected=0, median_delay_s=None, quiet_runs=0)
    findings = {5: findings_of(corrected={"component5_detectors.csv": [detector("robust_z"), silent]})}

    lines = printed(findings, archived=False)

    assert "robust_z: median causal AUC 0.9" in lines
    assert "robust_z 0.900 31/40 25s 2 1/4" in lines
    assert "[red]ewma - 0/40 - 2 -" in lines
    assert not any("published" in line or "agree" in line for line in lines)


def test_damaged_files_are_counted_and_the_first_of_them_named(printed):
    damaged = [Damaged(f"run-{number}\x1b.json", "is cut short") for number in range(25)]

    lines = printed({}, damaged, archived=False)

    assert lines[2:4] == ["25 damaged files passed over:", "run-0\\x1b.json: is cut short"]
    assert lines[-1] == "and 5 more, in summary.json"


def test_notes_say_why_figures_differ_or_are_missing(printed):
    findings = {
        2: findings_of(notes=("No overhead runs.",)),
        5: findings_of(corrected={"component5_detectors.csv": [detector("ewma")]}, notes=("A detail.",)),
    }

    lines = printed(findings, notes=["Part of the archive."], archived=True)

    assert {"Part of the archive.", "No overhead runs."} <= set(lines)
    assert "A detail." not in lines
