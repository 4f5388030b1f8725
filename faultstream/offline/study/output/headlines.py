"""The few figures that sum up each component, set beside those that the study published."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from faultstream.offline.study.components.injections import VERDICT_SIGNALS
from faultstream.offline.study.dataframes import Row, json_safe, rows_of
from faultstream.offline.study.output.reference import OVERHEAD_PLACE, PUBLISHED, Published
from faultstream.offline.study.records import Findings

Value = float | str | None
Agreement = Literal["agrees", "differs", "not computed"]
_Figures = Iterator[tuple[str, Value]]

_TOOL_NAMES = {"chaos-mesh": "Chaos Mesh", "litmus": "Litmus"}


@dataclass(frozen=True)
class Headline:
    """One figure that sums up a component, as we computed it and as the study published it."""

    component: int
    name: str
    ours: Value
    published: Published | None = None
    """None for faultstream's own runs, which are not the study's experiment."""

    @property
    def agreement(self) -> Agreement | None:
        if self.published is None:
            return None
        if self.ours is None:
            return "not computed"
        return "agrees" if self.published.agrees_with(self.ours) else "differs"

    def as_row(self) -> Row:
        row = {"component": self.component, "figure": self.name, "ours": self.ours}
        if not self.published:
            return row
        return row | {
            "published": self.published.value,
            "tolerance": self.published.tolerance,
            "agreement": self.agreement,
        }


def headlines(findings: Mapping[int, Findings], *, archived: bool) -> list[Headline]:
    """Return every headline of the study for its archive, and whatever was measured for other runs."""
    found: list[Headline] = []
    for component, read in enumerate((_tools, _overhead, _selection, _hypotheses, _detection), 1):
        ours = json_safe(dict(read(findings.get(component, Findings()))))
        if archived:
            published = PUBLISHED[component]
            found += (Headline(component, name, ours.get(name), published[name]) for name in published)
        else:
            found += (Headline(component, name, value) for name, value in ours.items() if value is not None)
    return found


def tool_columns(findings: Findings) -> dict[str, str]:
    """Name the tools behind the study's columns, which hold the first two in alphabetical order."""
    tools = sorted(set(findings.published_table("runs_long.csv").get("tool", _TOOL_NAMES)))
    names = [_TOOL_NAMES.get(tool, tool) for tool in tools]
    return dict(zip(("cm_median", "lt_median"), names, strict=False))


def _tools(findings: Findings) -> _Figures:
    tests = rows_of(findings.published_table("statistical_tests.csv"))
    if throughput := [test for test in tests if test["metric"].startswith("Throughput")]:
        differing = sorted(test["scenario"] for test in throughput if test["significant_after_holm"])
        yield "Scenarios whose throughput differs", f"{len(differing)} of {len(throughput)}"
        yield "Which differ", ", ".join(differing) or "none"
    columns = tool_columns(findings)
    for test in throughput:
        for column, tool in columns.items():
            yield f"{test['scenario']}, {tool}: median rps", test[column]
    if p99 := [test["significant_after_holm"] for test in tests if test["metric"].startswith("Latency p99")]:
        yield "Scenarios whose p99 differs", f"{sum(map(bool, p99))} of {len(p99)}"
    for row in rows_of(findings.published_table("tool_summary.csv")):
        yield f"All runs, {row['tool']}: median rps", row["rps_median"]
        yield f"All runs, {row['tool']}: median p99 (ms)", row["p99_median"]


def _overhead(findings: Findings) -> _Figures:
    rows = rows_of(findings.published_table("component2_overhead.csv"))
    several = len({(row["cluster"], row["tool"]) for row in rows}) > 1
    for row in rows:
        # The cluster and tool that the study reports keep the plain name, by which `PUBLISHED` knows them.
        place = (row["cluster"], row["tool"])
        where = f" ({row['tool']} on {row['cluster']})" if several and place != OVERHEAD_PLACE else ""
        yield f"Standing overhead, {row['metric']}{where}", row["standing_overhead_idle_minus_baseline"]
        yield f"Fault side effect, {row['metric']}{where}", row["fault_side_effect_fault_minus_idle"]


def _selection(findings: Findings) -> _Figures:
    scoring = findings.published.get("component3-scoring.json", {})
    if test := scoring.get("kruskal_wallis"):
        yield "Kruskal-Wallis H", test.get("statistic")
        yield "Kruskal-Wallis p", test.get("p_value")
    for arm, areas in scoring.get("auc_by_arm_summary", {}).items():
        yield f"{arm}: median area", areas["median"]
    for row in rows_of(findings.corrected_table("component3_arms.csv")):
        if row["variant"] == VERDICT_SIGNALS:
            yield f"{row['arm']}: median area, by the verdicts", row["auc_median"]


def _hypotheses(findings: Findings) -> _Figures:
    for name, subset in (
        ("component4-scoring.json", ""),
        ("component4-scoring-min5.json", ", well supported"),
    ):
        for arm, result in findings.published.get(name, {}).get("results", {}).items():
            yield arm + subset, result.get("balanced_accuracy")


def _detection(findings: Findings) -> _Figures:
    scoring = findings.published.get("component5-slot0.json", {})
    yield "Runs scored", scoring.get("n_runs_scored") or None
    for scorer, aucs in scoring.get("summary", {}).items():
        yield f"{scorer}: median AUC", aucs.get("median_auc")
    for scorer, test in scoring.get("confirmatory_vs_static_threshold", {}).items():
        yield f"{scorer} against static rule", _test_outcome(test)
    for row in rows_of(findings.corrected_table("component5_detectors.csv")):
        yield f"{row['detector']}: median causal AUC", row["median_auc"]


def _test_outcome(test: Row) -> str | None:
    """Say what a Wilcoxon test found, if there were pairs enough to run it."""
    if test.get("wilcoxon_statistic") is None:
        return None
    if not test["significant_after_holm"]:
        return "no different"
    return "better" if test["median_diff"] > 0 else "worse"
