"""Which charts each component gets, as published and corrected. One that lacks its data is left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from faultstream.offline.study.output import drawing
from faultstream.offline.study.output.drawing import ChartAxis, Estimate
from faultstream.offline.study.output.files import Row
from faultstream.offline.study.records import Findings
from faultstream.runs.evaluation import CLOCK

_CHANCE: tuple[tuple[float, str], ...] = ((0.5, "chance"),)
_AUC = ChartAxis("AUC of a run", limits=(-0.02, 1.02), marks=_CHANCE)
_ACCURACY = ChartAxis("balanced accuracy", limits=(-0.02, 1.02), marks=_CHANCE)
_RESOURCES = {"cpu_cores": ("CPU", "cores"), "memory_mb": ("memory", "MB")}
_RUN_COLUMNS = ("cluster", "tool", "scenario", "run")
_SPREAD = "Dots are runs, the box spans the quartiles and the bar is the median."


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str


def charts(component: int, findings: Findings) -> tuple[list[Chart], list[Chart]]:
    """Return the charts of the answer as published, and those of the corrected one."""
    published, corrected = _CHARTS[component]
    return list(filter(None, published(findings))), list(filter(None, corrected(findings)))


_Charts = Iterator[Chart | None]


def _tools(findings: Findings) -> _Charts:
    runs = findings.published.get("runs_long.csv", [])
    scale = ChartAxis("requests a second")
    yield _by_scenario("Throughput", _SPREAD, runs, "throughput_rps", scale)
    scale = ChartAxis("milliseconds", logarithmic=True)
    yield _by_scenario("Latency, 99th percentile", _SPREAD, runs, "latency_p99", scale)


def _tools_corrected(findings: Findings) -> _Charts:
    runs = findings.corrected.get("component1_runs.csv", [])
    # These rows have only a scenario's id.
    names = {run["scenario"]: run.get("scenario_name") for run in findings.published.get("runs_long.csv", [])}
    runs = [{**run, "scenario_name": names.get(run["scenario"])} for run in runs]
    window = " or the ".join(sorted(_grouped(runs, "load_window")))
    caption = f"Only responses that were not errors, over the {window}."
    yield _by_scenario("Goodput", caption, runs, "goodput_rps", ChartAxis("requests a second"))
    caption = f"Error responses and socket errors among all attempts, over the {window}."
    yield _by_scenario("Failed attempts", caption, runs, "failed_share", ChartAxis("share of attempts"))


def _overhead(findings: Findings) -> _Charts:
    rows = findings.published.get("component2_overhead.csv", [])
    for metric, group in _grouped(rows, "metric").items():
        estimates = {}
        for row in group:
            for config in ("baseline", "idle", "fault"):
                estimates[_place(row, group) + config] = _estimate(row, f"{config}_median", f"{config}_ci")
        caption = "Without the tool, with it idle and during a fault: medians with 95% intervals."
        yield _intervals(
            f"{metric} per pod", caption, estimates, ChartAxis("cores" if metric == "CPU" else metric)
        )


def _overhead_corrected(findings: Findings) -> _Charts:
    for metric, group in _grouped(findings.corrected.get("component2_effects.csv", []), "metric").items():
        estimates = {
            _place(row, group) + row["effect"].replace("_", " "): _estimate(row, "estimate", "ci_95")
            for row in group
        }
        name, unit = _RESOURCES.get(metric, (metric, ""))
        caption = "Use can drift upwards with no fault, so the fault's effect is what exceeds the trend."
        yield _intervals(
            f"Change in {name} per pod", caption, estimates, ChartAxis(unit, marks=((0, "none"),))
        )


def _selection(findings: Findings) -> _Charts:
    for name, title in (
        ("component3-scoring.json", "Discovery curves"),
        ("component3-scoring-no-recovery.json", "Discovery curves: no recovery signal (post hoc)"),
    ):
        arms = _grouped(findings.published.get(name, {}).get("per_campaign", []), "arm")
        yield _discovery(title, {arm: _values(group, "discovery_curve") for arm, group in arms.items()})


def _selection_corrected(findings: Findings) -> _Charts:
    for variant, rows in _grouped(findings.corrected.get("component3_curves.csv", []), "variant").items():
        bundles = {
            arm: [_values(steps, "weaknesses_found") for steps in _grouped(group, "campaign").values()]
            for arm, group in _grouped(rows, "arm").items()
        }
        yield _discovery(f"Discovery curves: {variant.replace('_', ' ')}", bundles)


def _hypotheses(findings: Findings) -> _Charts:
    results = findings.published.get("component4-scoring.json", {}).get("results", {})
    estimates = {arm: _estimate(result, "balanced_accuracy", "ci_95") for arm, result in results.items()}
    caption = "95% intervals, with each of a model's samples counted as independent."
    yield _intervals("Predicting a fall in throughput", caption, estimates, _ACCURACY)


def _hypotheses_corrected(findings: Findings) -> _Charts:
    scores = findings.corrected.get("component4_scores.csv", [])
    # The study's own truth, so that the two charts differ only in their intervals.
    rows = [row for row in scores if (row["variant"], row["question"]) == ("published_truth", "throughput")]
    estimates = {row["arm"]: _estimate(row, "balanced_accuracy", "ci_95") for row in rows}
    caption = "95% intervals from resampling whole candidates, since samples of one candidate are alike."
    yield _intervals("Predicting a fall in throughput", caption, estimates, _ACCURACY)


def _detection(findings: Findings) -> _Charts:
    reported = findings.published.get("component5-slot0.json", {}).get("scenarios")
    runs = findings.published.get("component5_per_run.csv", [])
    runs = [run for run in runs if run["scenario"] in (reported or ())] or runs
    scorers = [column for column in (runs[0] if runs else ()) if column not in _RUN_COLUMNS]
    marks, caption = _CHANCE, f"{_SPREAD} A run whose score never varied has no AUC."
    for row in findings.corrected.get("component5_hindsight_clock.csv", []):
        if row["scorer"] == CLOCK and row["median_auc"] is not None:
            marks = (*_CHANCE, (row["median_auc"], f"clock {row['median_auc']:.2f}"))
            caption += " The clock scores only the elapsed time, under the study's own labels."
    rows = {scorer: {"": _values(runs, scorer)} for scorer in scorers}
    yield _distributions("AUC, with hindsight", caption, rows, replace(_AUC, marks=marks))


def _detection_corrected(findings: Findings) -> _Charts:
    detectors = _grouped(findings.corrected.get("component5_per_run.csv", []), "detector")
    rows = {name: {"": _values(runs, "auc")} for name, runs in detectors.items()}
    caption = "Each score uses only the past, and no training row is scored. The clock is the control."
    yield _distributions("AUC, causal", caption, rows, _AUC)
    rows = {name: {"": _values(runs, "delay_s")} for name, runs in detectors.items()}
    caption = (
        "Only the faults that a detector caught; the table says how many, and at what cost in false alerts."
    )
    yield _distributions("Detection delay", caption, rows, ChartAxis("seconds from the fault to the alert"))
    rows = {name: {"": _values(runs, "false_alerts")} for name, runs in detectors.items()}
    yield _distributions("False alerts", _SPREAD, rows, ChartAxis("alerts in a run", whole=True))


def _by_scenario(
    title: str, caption: str, runs: Sequence[Row], column: str, scale: ChartAxis
) -> Chart | None:
    rows = {}
    for scenario, group in sorted(_grouped(runs, "scenario").items()):
        name = group[0].get("scenario_name") or scenario
        label = scenario if name == scenario else f"{name} · {scenario}"
        rows[label] = {tool: _values(each, column) for tool, each in sorted(_grouped(group, "tool").items())}
    return _distributions(title, caption, rows, scale)


def _discovery(title: str, bundles: Mapping[str, Sequence[Sequence[float]]]) -> Chart | None:
    if not bundles:
        return None
    caption = "The median campaign of each arm, in a band between the quartiles."
    return Chart(title, caption, drawing.curves(bundles, "injections", "weakness classes found"))


def _distributions(
    title: str, caption: str, rows: Mapping[str, Mapping[str, Sequence[float]]], scale: ChartAxis
) -> Chart | None:
    filled = {
        label: {name: values for name, values in row.items() if values}
        for label, row in rows.items()
        if any(row.values())
    }
    return Chart(title, caption, drawing.distributions(filled, scale)) if filled else None


def _intervals(
    title: str, caption: str, rows: Mapping[str, Estimate | None], scale: ChartAxis
) -> Chart | None:
    filled = {label: estimate for label, estimate in rows.items() if estimate}
    return Chart(title, caption, drawing.intervals(filled, scale)) if filled else None


def _place(row: Row, group: Sequence[Row]) -> str:
    """Name a row's tool and cluster, as far as they set it apart from the group."""
    return "".join(f"{row[column]}, " for column in ("tool", "cluster") if len(_grouped(group, column)) > 1)


def _estimate(row: Row, column: str, bounds: str) -> Estimate | None:
    if row.get(column) is None:
        return None
    return Estimate(row[column], row.get(f"{bounds}_lo"), row.get(f"{bounds}_hi"))


def _grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(str(row[column]), []).append(row)
    return groups


def _values(rows: Iterable[Row], column: str) -> list[Any]:
    return [row[column] for row in rows if row.get(column) is not None]


_Charter = Callable[[Findings], _Charts]
_CHARTS: dict[int, tuple[_Charter, _Charter]] = {
    1: (_tools, _tools_corrected),
    2: (_overhead, _overhead_corrected),
    3: (_selection, _selection_corrected),
    4: (_hypotheses, _hypotheses_corrected),
    5: (_detection, _detection_corrected),
}
