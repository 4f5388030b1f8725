"""Formats the results of `faultstream study` as tables for its HTML report and its LaTeX files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from faultstream.offline.study.dataframes import Row, groups, rows_of, table
from faultstream.offline.study.output import wording
from faultstream.offline.study.output.headlines import Headline, tool_columns
from faultstream.offline.study.records import Findings

_MAX_ROWS = 80
"""The report links to a table with more rows than this, and does not show it."""

# Corrected files are shown in this order, with these titles. Any other follows, titled with its file name.
_TITLES = {
    "component1_scenarios.csv": "Medians by scenario and tool",
    "component1_tests.csv": "Tests within clusters, with unlike faults flagged",
    "component1_clusters.csv": "Medians by cluster",
    "component2_effects.csv": "Effects, with the baseline's drift set apart",
    "component2_runs.csv": "Each run",
    "component3_arms.csv": "Area under the curve, by arm",
    "component3_tests.csv": "Arm against arm",
    "component3_simulated.csv": "Campaigns simulated from the recorded outcomes",
    "component4_scores.csv": "Balanced accuracy, with candidates as the unit",
    "component4_truth.csv": "What each candidate did",
    "component5_detectors.csv": "Detectors, scoring causally",
    "component5_by_scenario.csv": "Detectors by scenario",
    "component5_hindsight_clock.csv": "The clock under the study's own labels",
}
# These replacements, each a regular expression and its text, turn column names into headings.
_HEADING_REPLACEMENTS = {
    "auc": "AUC",
    "ci( 95)? lo": "95% low",
    "ci( 95)? hi": "95% high",
    "cliffs": "Cliff's",
    "cpu": "CPU",
    "holm": "Holm",
    "kruskal wallis h": "Kruskal-Wallis H",
    "kruskal wallis": "Kruskal-Wallis",
    "mb": "(MB)",
    "ms": "(ms)",
    "pct": "(%)",
    "s": "(s)",
}
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # After a row's `\\`, a bare bracket or star would be read as its argument.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
_CONTROL_CHARS = re.compile(r"[\x00-\x1f\x7f]")
_MINUS = re.compile(r"(?<![\w.])-(?=\d)")


@dataclass(frozen=True)
class DisplayTable:
    """A titled table whose headings and cells are formatted for display. `name` is that of its LaTeX file."""

    name: str
    title: str
    frame: pd.DataFrame

    @property
    def headings(self) -> list[str]:
        return list(map(_heading, self.frame.columns))

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(cell, str) for cell in column) for _, column in self.frame.items()]

    @property
    def cells(self) -> list[list[str]]:
        return [list(map(wording.figure, row)) for row in self.frame.itertuples(index=False)]

    def latex(self) -> str:
        """Return a booktabs `tabular`, to be included in a paper's own float."""
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        headings, *rows = (" & ".join(map(_escape, cells)) + r" \\" for cells in (self.headings, *self.cells))
        comment = rf"% {_escape(self.title)}. Needs \usepackage{{booktabs}}."
        body = [r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([comment, rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])


def headline_table(headlines: Sequence[Headline]) -> DisplayTable:
    rows = [headline.as_row() | {"ours": wording.ours(headline)} for headline in headlines]
    for row, headline in zip(rows, headlines, strict=True):
        if headline.published:
            row.update(published=wording.published(headline), tolerance=wording.tolerance(headline))
    return DisplayTable("headlines", "Headline figures", table(rows))


def published_tables(findings: Findings) -> list[DisplayTable]:
    """Return short tables for a paper, extracted from the wide CSV and nested JSON files of the study."""
    tables = (DisplayTable(name, title, table(rows)) for name, title, rows in _published_rows(findings))
    return [each for each in tables if not each.frame.empty]


def corrected_tables(findings: Findings) -> list[DisplayTable]:
    """Return every corrected file that is short enough to read, whatever its columns."""
    files = findings.corrected
    return [
        DisplayTable(f"corrected_{name.removesuffix('.csv')}", _TITLES.get(name, name), files[name])
        for name in dict.fromkeys([*_TITLES, *files])
        if 0 < len(files.get(name, ())) <= _MAX_ROWS
    ]


def _heading(column: str) -> str:
    """
    >>> [_heading(column) for column in ("auc_ci_lo", "median_delay_s", "cliffs_delta", "Cliff's delta")]
    ['AUC 95% low', 'median delay (s)', "Cliff's delta", "Cliff's delta"]
    """
    heading = column.replace("_", " ")
    for written, replacement in _HEADING_REPLACEMENTS.items():
        heading = re.sub(rf"(?<!\S){written}(?!\S)", replacement, heading)
    return heading


def _escape(text: str) -> str:
    r"""
    >>> print(_escape("deep_svdd: -0.5 ±5%"))
    deep\_svdd: $-$0.5 $\pm$5\%
    """
    return _MINUS.sub("$-$", _CONTROL_CHARS.sub(" ", text).translate(_ESCAPES))


def _published_rows(findings: Findings) -> Iterator[tuple[str, str, Iterable[Row]]]:
    files, tools = findings.published, tool_columns(findings)
    all_tests = findings.published_table("statistical_tests.csv")
    for metric, tests in groups(all_tests, "metric", sort=False).items():
        slug = "_".join(metric.partition(" (")[0].lower().split())
        rows = [_tool_test_row(test, tools) for test in rows_of(tests)]
        yield f"component1_{slug}", f"{metric}: medians and Mann-Whitney tests", rows
    rows = rows_of(findings.published_table("tool_summary.csv"))
    yield "component1_tools", "Each tool over all scenarios", rows

    rows = rows_of(findings.published_table("component2_overhead.csv"))
    yield "component2_overhead", "Medians per pod, with 95% intervals", map(_overhead_row, rows)

    rows = files.get("component3-scoring.json", {}).get("pairwise_mann_whitney", [])
    yield "component3_pairs", "Arm against arm: area under the curve", map(_arm_test_row, rows)

    for name, title, slug in (
        ("component4-scoring.json", "All candidates", "all"),
        ("component4-scoring-min5.json", "Well-supported candidates (5 injections or more)", "min5"),
    ):
        results = files.get(name, {}).get("results", {})
        yield f"component4_{slug}", title, [_accuracy_row(*each) for each in results.items()]

    scoring = files.get("component5-slot0.json", {})
    against = scoring.get("confirmatory_vs_static_threshold", {})
    rows = [_auc_row(name, aucs, against.get(name, {})) for name, aucs in scoring.get("summary", {}).items()]
    title = "AUC, and Wilcoxon tests against the static rule on the runs that both scored"
    yield "component5_scorers", title, rows


def _tool_test_row(test: Row, tools: Mapping[str, str]) -> Row:
    return {
        "scenario": test["scenario"],
        "fault": test["scenario_name"],
        **{tool: test[column] for column, tool in tools.items()},
        "Cliff's delta": _interval(test, "cliffs_delta", "delta_ci_95"),
        # The study rounds p to five decimal places, so a 0 stands for a very small value.
        "Holm p": test["p_adjusted_holm"] or "< 0.0001",
        "differs": test["significant_after_holm"],
    }


def _overhead_row(row: Row) -> Row:
    return {
        **{column: row[column] for column in ("cluster", "tool", "metric")},
        **{config: row[f"{config}_median"] for config in ("baseline", "idle", "fault")},
        "idle - baseline": _interval(row, "standing_overhead_idle_minus_baseline", "standing_overhead_ci"),
        "fault - idle": _interval(row, "fault_side_effect_fault_minus_idle", "fault_side_effect_ci"),
    }


def _arm_test_row(test: Row) -> Row:
    return {
        "arm": test["arm_a"],
        "against": test["arm_b"],
        "U": test["U_statistic"],
        "Cliff's delta": _interval(test, "cliffs_delta", "delta_ci_95"),
        "Holm p": test["p_adjusted_holm"],
        "differs": test["significant_after_holm"],
    }


def _accuracy_row(predictor: str, result: Row) -> Row:
    return {
        "predictor": predictor,
        "n": result.get("n_scored"),
        "balanced accuracy": _interval(result, "balanced_accuracy", "ci_95"),
        "constant": result.get("degenerate_constant_predictor"),
    }


def _auc_row(scorer: str, aucs: Row, test: Row) -> Row:
    return {
        "scorer": scorer,
        "runs": aucs.get("n_scored"),
        "median AUC": _interval(aucs, "median_auc", "ci_95"),
        "pairs": test.get("n_paired"),
        # The test leaves out the runs in which the rule never varied, so its medians are not those above.
        "paired median": test.get("median_auc_paired_subset"),
        "rule's paired median": test.get("baseline_median_auc_paired_subset"),
        "median difference": test.get("median_diff"),
        "Holm p": test.get("p_adjusted_holm"),
    }


def _interval(row: Row, estimate: str, bounds: str) -> str | None:
    """
    >>> _interval({"auc": 0.87102, "ci_lo": 0.8657, "ci_hi": 0.8767}, "auc", "ci")
    '0.871 [0.866, 0.877]'
    """
    middle, low, high = map(row.get, (estimate, f"{bounds}_lo", f"{bounds}_hi"))
    if middle is None:
        return None
    if low is None or high is None:
        return wording.figure(middle, 3)
    return "{} [{}, {}]".format(*(wording.figure(value, 3) for value in (middle, low, high)))
