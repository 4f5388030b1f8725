import json
import math
import re

import pytest

from faultstream.errors import InputError
from faultstream.offline.study.dataframes import table
from faultstream.offline.study.output.write import write_study
from faultstream.offline.study.records import Damaged, Problems
from tests.offline.study.findings import detector, findings_of, read_file, read_findings

pytestmark = pytest.mark.slow

AWKWARD = "<script>$\\frac$ 名前 #000001"


def write(out, findings, damaged=(), notes=(), archived=True):
    write_study(out, findings, Problems(list(damaged), list(notes)), archived=archived)
    return (out / "report.html").read_text()


def charts(page):
    return re.findall(r'role="img" aria-label="([^"]*)"', page)


def scored(name, auc, delay_s=None):
    return {"scenario": "kill", "run": 1, "detector": name, "auc": auc, "delay_s": delay_s, "false_alerts": 0}


@pytest.fixture(scope="module")
def expected(shared):
    return shared / "study/stand-in/expected"


@pytest.fixture(scope="module")
def out(expected, tmp_path_factory):
    findings = read_findings(expected)
    corrected = findings_of(
        corrected={
            "component5_detectors.csv": [detector("robust_z"), detector("clock")],
            "component5_per_run.csv": [scored("robust_z", 0.9, 20.0), scored("clock", 1.0)] * 40,
            "component5_hindsight_clock.csv": [{"scorer": "clock", "runs": 40, "median_auc": 0.814}],
        }
    )
    findings[5].corrected.update(corrected.corrected)
    folder = tmp_path_factory.mktemp("study")
    write(folder, findings)
    return folder


def test_the_published_files_are_written_as_the_study_writes_them(out, expected):
    for path in expected.glob("*.csv"):
        assert (out / "published" / path.name).read_bytes() == path.read_bytes()
    for path in expected.glob("*.json"):
        assert read_file(out / "published" / path.name) == read_file(path)


def test_the_headlines_are_in_csv_json_and_latex(out):
    row = {
        "component": 1,
        "figure": "a1, Litmus: median rps",
        "ours": 115.59,
        "published": 115.59,
        "tolerance": 0.0005,
        "agreement": "agrees",
    }

    assert row in read_file(out / "headlines.csv")
    assert row in read_file(out / "summary.json")["headlines"]
    assert r"115.59 & 115.59 & $\pm$0.0005 & agrees \\" in (out / "tables/headlines.tex").read_text()


def test_the_page_has_the_charts_of_every_component_and_the_clock_beside_the_aucs(out):
    page = (out / "report.html").read_text()

    assert charts(page) == [
        "Throughput",
        "Latency, 99th percentile",
        "CPU per pod",
        "Memory (MB) per pod",
        "Discovery curves",
        "Discovery curves: no recovery signal (post hoc)",
        "Predicting a fall in throughput",
        "AUC, with hindsight",
        "AUC, causal",
        "Detection delay",
        "False alerts",
    ]
    assert ">clock 0.81</text>" in page


def test_the_page_stands_alone_and_its_links_lead_somewhere(out):
    page = (out / "report.html").read_text()
    links = set(re.findall(r'href="([^"]*)"', page)) - {"data:,"}
    ids = re.findall(r' id="([^"]*)"', page)

    assert {link for link in links if "://" in link} == {
        "https://doi.org/10.5281/zenodo.22004603",
        "https://creativecommons.org/licenses/by/4.0/",
    }
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in links if link.startswith("#")} <= set(ids)
    assert all((out / link).is_file() for link in links if not link.startswith(("#", "https:")))
    assert not re.search(r"<script|src=|(fill|stroke): #", page)


def test_the_corrected_components_are_drawn_from_their_own_files(tmp_path):
    run = {"tool": "local", "scenario": "kill", "load_window": "fault", "goodput_rps": 9.0, "failed_share": 0}
    effect = {"cluster": "here", "tool": "local", "metric": "cpu_cores", "effect": "drift", "estimate": 0.1}
    step = {"variant": "healthy_start", "arm": "mine", "campaign": 1, "weaknesses_found": 2}
    score = {"variant": "published_truth", "question": "throughput", "arm": "mine", "balanced_accuracy": 0.6}
    files = {
        1: {"component1_runs.csv": [run]},
        2: {"component2_effects.csv": [effect]},
        3: {"component3_curves.csv": [step, step, step | {"campaign": 2}]},
        4: {"component4_scores.csv": [score]},
    }

    page = write(tmp_path, {component: findings_of(corrected=each) for component, each in files.items()})

    assert charts(page) == [
        "Goodput",
        "Failed attempts",
        "Change in CPU per pod",
        "Discovery curves: healthy start",
        "Predicting a fall in throughput",
    ]


def test_a_short_corrected_table_is_shown_and_a_long_one_only_linked(tmp_path):
    corrected = {"short.csv": [{"name": "in the page"}], "long.csv": [{"name": "in the file"}] * 500}

    page = write(tmp_path, {2: findings_of(corrected=corrected)})

    assert "in the page" in page
    assert "in the file" not in page
    assert 'href="corrected/long.csv"' in page


def test_any_name_is_only_text_and_the_bytes_repeat(tmp_path):
    runs = [{"tool": AWKWARD, "scenario": AWKWARD, "throughput_rps": 3.0, "latency_p99": 0.0}]
    findings = {1: findings_of(published={"runs_long.csv": runs}, notes=(AWKWARD,))}

    page = write(tmp_path / "first", findings, archived=False)

    assert page == write(tmp_path / "second", findings, archived=False)
    assert "<script" not in page
    assert "&lt;script&gt;$\\frac$ 名前 #000001</text>" in page
    assert "Published</th>" not in page


def test_empty_tables_and_undefined_values_draw_nothing(tmp_path, expected):
    findings = {
        component: findings_of({name: [] if name.endswith(".csv") else {} for name in each.published})
        for component, each in read_findings(expected).items()
    }
    findings[5].corrected["component5_per_run.csv"] = table([{"detector": "ewma", "auc": math.nan}])

    page = write(tmp_path, {**findings, 4: findings_of()})

    assert charts(page) == []
    assert "not computed" in page


def test_damaged_files_and_notes_are_named_in_the_summary_and_the_page(tmp_path):
    damaged = [Damaged("bench-a/run-\udcff.json", "is cut short")]

    page = write(tmp_path, {2: findings_of(notes=("No idle runs.",))}, damaged, ["Two sidecars left out."])

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["version"], summary["damaged_count"]) == (1, 1)
    assert summary["damaged"] == [{"path": "bench-a/run-\udcff.json", "reason": "is cut short"}]
    assert summary["notes"] == ["Two sidecars left out.", "No idle runs."]
    assert all(text in page for text in ("1 damaged file", "is cut short", *summary["notes"]))


def test_an_earlier_analysis_leaves_no_results_behind_and_other_files_stay(tmp_path):
    write(tmp_path, {2: findings_of(corrected={"earlier.csv": [{"a": 1}]})})
    (tmp_path / "corrected/mine.csv").touch()

    write(tmp_path, {})

    assert [path.name for path in (tmp_path / "corrected").iterdir()] == ["mine.csv"]
    assert [path.name for path in (tmp_path / "tables").iterdir()] == ["headlines.tex"]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").touch()

    with pytest.raises(InputError, match=r"taken.*: cannot be written"):
        write(tmp_path / "taken", {})
