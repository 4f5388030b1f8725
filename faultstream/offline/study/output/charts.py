"""Chooses the charts in the HTML report of `faultstream study`. A chart whose data is missing is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from faultstream.detectors.registry import CLOCK
from faultstream.offline.study.components.detection_published import RUN_COLUMNS
from faultstream.offline.study.dataframes import Row, groups, numbers, rows_of
from faultstream.offline.study.output.drawing import ChartAxis, Estimate, curves, distributions, intervals
from faultstream.offline.study.records import Findings

_CHANCE_MARK: tuple[tuple[float, str], ...] = ((0.5, "chance"),)
_AUC = ChartAxis("AUC of a run", limits=(-0.02, 1.02), marks=_CHANCE_MARK)
_ACCURACY = ChartAxis("balanced accuracy", limits=(-0.02, 1.02), marks=_CHANCE_MARK)
_RPS = ChartAxis("requests a second")
_SHARE = ChartAxis("share of attempts")
_RESOURCES = {"cpu_cores": ("CPU", "cores"), "memory_mb": ("memory", "MB")}
_BOX_CAPTION = "Dots are runs, the box spans the quartiles and the bar is the median."
_CAUSAL_CAPTION = "Each score uses only the past, and no training row is scored. The clock is the control."
_CAUGHT = "Only the faults that a detector caught; the table says how many, and at what cost in false alerts."


@dataclass(frozen=True)
class Chart:
    """A chart with its text. `svg` is empty if there was nothing to draw."""

    title: str
    caption: str
    svg: str


def published_charts(findings: Findings) -> Iterator[Chart]:
    runs = findings.published_table("runs_long.csv")
    yield Chart("Throughput", _BOX_CAPTION, _by_scenario(runs, "throughput_rps", _RPS))
    axis = ChartAxis("milliseconds", logarithmic=True)
    yield Chart("Latency, 99th percentile", _BOX_CAPTION, _by_scenario(runs, "latency_p99", axis))

    overhead = findings.published_table("component2_overhead.csv")
    for metric, group in groups(overhead, "metric", sort=False).items():
        estimates = {
            _label_prefix(row, group) + config: _estimate(row, f"{config}_median", f"{config}_ci")
            for row in rows_of(group)
            for config in ("baseline", "idle", "fault")
        }
        caption = "Without the tool, with it idle and during a fault: medians with 95% intervals."
        axis = ChartAxis("cores" if metric == "CPU" else metric)
        yield Chart(f"{metric} per pod", caption, intervals(estimates, axis))

    for name, title in (
        ("component3-scoring.json", "Discovery curves"),
        ("component3-scoring-no-recovery.json", "Discovery curves: no recovery signal (post hoc)"),
    ):
        arms = groups(pd.DataFrame(findings.published.get(name, {}).get("per_campaign")), "arm", sort=False)
        yield _discovery_chart(title, {arm: own["discovery_curve"].tolist() for arm, own in arms.items()})

    results = findings.published.get("component4-scoring.json", {}).get("results", {})
    yield _accuracy_chart("95% intervals, with each of a model's samples counted as independent.", results)
    yield _hindsight_aucs(findings)


def corrected_charts(findings: Findings) -> Iterator[Chart]:
    if not (runs := findings.corrected_table("component1_runs.csv")).empty:
        # The published table has the same runs in the same order, and has the scenarios' names.
        runs = runs.assign(scenario_name=findings.published_table("runs_long.csv").get("scenario_name"))
        window = " or the ".join(sorted(set(runs["load_window"])))
        caption = f"Only responses that were not errors, over the {window}."
        yield Chart("Goodput", caption, _by_scenario(runs, "goodput_rps", _RPS))
        caption = f"Error responses and socket errors among all attempts, over the {window}."
        yield Chart("Failed attempts", caption, _by_scenario(runs, "failed_share", _SHARE))

    effects = findings.corrected_table("component2_effects.csv")
    for metric, group in groups(effects, "metric", sort=False).items():
        estimates = {
            _label_prefix(row, group) + row["effect"].replace("_", " "): _estimate(row, "estimate", "ci_95")
            for row in rows_of(group)
        }
        name, unit = _RESOURCES[metric]
        caption = "Use can drift upwards with no fault, so the fault's effect is what exceeds the trend."
        axis = ChartAxis(unit, marks=((0, "none"),))
        yield Chart(f"Change in {name} per pod", caption, intervals(estimates, axis))

    all_steps = findings.corrected_table("component3_curves.csv")
    for variant, steps in groups(all_steps, "variant", sort=False).items():
        curves_by_arm = {
            arm: [numbers(campaign, "weaknesses_found") for campaign in groups(own, "campaign").values()]
            for arm, own in groups(steps, "arm", sort=False).items()
        }
        yield _discovery_chart(f"Discovery curves: {variant.replace('_', ' ')}", curves_by_arm)

    # This uses the study's own ground truth, so only its intervals differ from the published chart.
    scores = groups(findings.corrected_table("component4_scores.csv"), ["variant", "question"])
    results = rows_of(scores.get(("published_truth", "throughput"), pd.DataFrame()))
    caption = "95% intervals from resampling whole candidates, since samples of one candidate are alike."
    yield _accuracy_chart(caption, {row["arm"]: row for row in results})

    detectors = groups(findings.corrected_table("component5_per_run.csv"), "detector", sort=False)
    for title, caption, column, axis in (
        ("AUC, causal", _CAUSAL_CAPTION, "auc", _AUC),
        ("Detection delay", _CAUGHT, "delay_s", ChartAxis("seconds from the fault to the alert")),
        ("False alerts", _BOX_CAPTION, "false_alerts", ChartAxis("alerts in a run", whole=True)),
    ):
        rows = {name: {"": numbers(own, column)} for name, own in detectors.items()}
        yield Chart(title, caption, distributions(rows, axis))


def _by_scenario(runs: pd.DataFrame, column: str, axis: ChartAxis) -> str:
    rows = {}
    for scenario, group in groups(runs, "scenario").items():
        name = rows_of(group.head(1))[0].get("scenario_name") or scenario
        label = scenario if name == scenario else f"{name} · {scenario}"
        rows[label] = {tool: numbers(own, column) for tool, own in groups(group, "tool").items()}
    return distributions(rows, axis)


def _discovery_chart(title: str, curves_by_arm: dict[str, list[list[float]]]) -> Chart:
    caption = "The median campaign of each arm, in a band between the quartiles."
    return Chart(title, caption, curves(curves_by_arm, "injections", "weakness classes found"))


def _accuracy_chart(caption: str, results: dict[str, Row]) -> Chart:
    estimates = {arm: _estimate(result, "balanced_accuracy", "ci_95") for arm, result in results.items()}
    return Chart("Predicting a fall in throughput", caption, intervals(estimates, _ACCURACY))


def _hindsight_aucs(findings: Findings) -> Chart:
    runs = findings.published_table("component5_per_run.csv")
    reported = findings.published.get("component5-slot0.json", {}).get("scenarios", ())
    if not runs.empty and (in_slot_0 := runs["scenario"].isin(reported)).any():
        runs = runs[in_slot_0]
    marks, caption = _CHANCE_MARK, f"{_BOX_CAPTION} A run whose score never varied has no AUC."
    medians = findings.corrected_table("component5_hindsight_clock.csv")
    for auc in numbers(medians, "median_auc", scorer=CLOCK):
        marks = (*_CHANCE_MARK, (auc, f"clock {auc:.2f}"))
        caption += " The clock scores only the elapsed time, under the study's own labels."
    rows = {scorer: {"": numbers(runs, scorer)} for scorer in runs.columns if scorer not in RUN_COLUMNS}
    return Chart("AUC, with hindsight", caption, distributions(rows, replace(_AUC, marks=marks)))


def _label_prefix(row: Row, group: pd.DataFrame) -> str:
    """Return a label prefix with the row's tool and cluster, each only if it varies within the group."""
    return "".join(f"{row[column]}, " for column in ("tool", "cluster") if group[column].nunique() > 1)


def _estimate(row: Row, column: str, bounds: str) -> Estimate:
    return Estimate(row.get(column), row.get(f"{bounds}_lo"), row.get(f"{bounds}_hi"))
