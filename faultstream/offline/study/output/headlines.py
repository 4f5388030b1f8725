"""Picks the key numbers ("headlines") of `faultstream study`, and compares them with the published study's.

The published values are results by Mateen Ali Anjum, under CC BY 4.0: https://doi.org/10.5281/zenodo.22004603
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from faultstream.offline.study.components.injections import VERDICT_SIGNALS
from faultstream.offline.study.dataframes import Row, json_safe, rows_of
from faultstream.offline.study.records import Findings

Value = float | str | None
Agreement = Literal["agrees", "differs", "not computed"]
_Figures = Iterator[tuple[str, Value]]

_TOOL_NAMES = {"chaos-mesh": "Chaos Mesh", "litmus": "Litmus"}
_REPORTED_SETUP = ("bench-a", "chaos-mesh")
"""The only cluster and tool whose overhead the study reports."""


@dataclass(frozen=True)
class Published:
    """A figure as the study printed it."""

    value: float | str
    tolerance: float = 0.0
    """Half of the last published digit, unless the figure depends on a seed or on the machine."""


PUBLISHED: dict[int, dict[str, Published]] = {
    1: {
        "Scenarios whose throughput differs": Published("2 of 12"),
        "Which differ": Published("a1, p2"),
        "a1, Chaos Mesh: median rps": Published(77.485, 0.0005),
        "a1, Litmus: median rps": Published(115.59, 0.0005),
        "p2, Chaos Mesh: median rps": Published(119.58, 0.0005),
        "p2, Litmus: median rps": Published(103.845, 0.0005),
        "Scenarios whose p99 differs": Published("7 of 12"),
    },
    2: {
        "Standing overhead, CPU": Published(0.0003, 0.00005),
        "Fault side effect, CPU": Published(0.0093, 0.00005),
        "Standing overhead, Memory (MB)": Published(-0.1087, 0.00005),
        "Fault side effect, Memory (MB)": Published(2.4088, 0.00005),
    },
    3: {
        "Kruskal-Wallis H": Published(24.389, 0.0005),
        "Kruskal-Wallis p": Published(6.674e-5, 5e-9),
        "random: median area": Published(71.5),
        "coverage: median area": Published(39.25),
        "llm-claude: median area": Published(63.5),
        "llm-llama: median area": Published(64.0),
        "llm-mistral: median area": Published(71.0),
    },
    4: {
        "llm-claude": Published(0.469, 0.0005),
        "llm-llama": Published(0.5, 0.0005),
        "llm-mistral": Published(0.519, 0.0005),
        "practitioner_heuristic": Published(0.575, 0.0005),
        "llm-claude, well supported": Published(0.494, 0.0005),
        "llm-llama, well supported": Published(0.5, 0.0005),
        "llm-mistral, well supported": Published(0.528, 0.0005),
        "practitioner_heuristic, well supported": Published(0.583, 0.0005),
    },
    5: {
        "Runs scored": Published(240),
        # Three tolerances are wide: the forest and the autoencoder depend on libraries' random numbers,
        # and Deep SVDD's training magnifies rounding differences between processors.
        "isolation_forest: median AUC": Published(0.871, 0.005),
        "autoencoder: median AUC": Published(0.821, 0.005),
        "deep_svdd: median AUC": Published(0.811, 0.01),
        "ewma: median AUC": Published(0.599, 0.0005),
        "static_threshold: median AUC": Published(0.808, 0.0005),
        "isolation_forest against static rule": Published("better"),
        "autoencoder against static rule": Published("better"),
        "deep_svdd against static rule": Published("better"),
        "ewma against static rule": Published("worse"),
    },
}
"""The published figures by component (experiment). The functions below yield ours under the same names."""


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
        """
        >>> Headline(5, "AUC", 0.876, Published(0.871, 0.005)).agreement
        'agrees'
        """
        if self.published is None:
            return None
        if self.ours is None:
            return "not computed"
        if isinstance(self.ours, str) or isinstance(self.published.value, str):
            return "agrees" if self.ours == self.published.value else "differs"
        distance, allowed = abs(self.ours - self.published.value), self.published.tolerance
        return "agrees" if distance <= allowed or math.isclose(distance, allowed) else "differs"

    def as_row(self) -> Row:
        row = {"component": self.component, "figure": self.name, "ours": self.ours}
        if self.published:
            row.update(published=self.published.value, tolerance=self.published.tolerance)
            row.update(agreement=self.agreement)
        return row


def headlines(findings: Mapping[int, Findings], *, archived: bool) -> list[Headline]:
    """Return every published headline if the input is the study's data set, or else those with a value."""
    found: list[Headline] = []
    for component, read in enumerate((_tools, _overhead, _selection, _prediction, _detection), 1):
        ours = json_safe(dict(read(findings.get(component, Findings()))))
        if archived:
            published = PUBLISHED[component]
            found += (Headline(component, name, ours.get(name), published[name]) for name in published)
        else:
            found += (Headline(component, name, value) for name, value in ours.items() if value is not None)
    return found


def tool_columns(findings: Findings) -> dict[str, str]:
    """Map the columns `cm_median` and `lt_median` to the first two tools in alphabetical order."""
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
        setup = (row["cluster"], row["tool"])
        where = f" ({row['tool']} on {row['cluster']})" if several and setup != _REPORTED_SETUP else ""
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


def _prediction(findings: Findings) -> _Figures:
    for suffix, subset in {"": "", "-min5": ", well supported"}.items():
        scoring = findings.published.get(f"component4-scoring{suffix}.json", {})
        for arm, result in scoring.get("results", {}).items():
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
    """Say what a Wilcoxon test found, or return None if there were too few pairs to run it."""
    if test.get("wilcoxon_statistic") is None:
        return None
    if not test["significant_after_holm"]:
        return "no different"
    return "better" if test["median_diff"] > 0 else "worse"
