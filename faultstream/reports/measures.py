"""Lays out detectors' measures for the terminal and the report, as tables of faults and of alerts."""

from collections.abc import Mapping, Sequence

from faultstream.durations import format_duration
from faultstream.events import Alert
from faultstream.reports.alerts import of_severity
from faultstream.runs.evaluation import Evaluation
from faultstream.runs.results import RunResult
from faultstream.runs.wording import UNDEFINED, share

Rows = dict[str, dict[str, str]]
"""Each detector's cells, by column."""

_DAY_S = 86_400


def tables(evaluations: Mapping[str, Evaluation], results: Sequence[RunResult]) -> list[Rows]:
    """Return the table of faults, unless none landed, and the table of alerts."""
    # A daily rate from a run of a few minutes would mislead.
    has_rates = any(each.normal_s >= _DAY_S for each in evaluations.values())
    found: Rows = {}
    raised: Rows = {}
    for detector, each in evaluations.items():
        alerts = [alert for result in results for alert in result.alerts if alert.detector == detector]
        found[detector] = _unless_failed(each, _found(each))
        raised[detector] = _unless_failed(each, _raised(each, alerts) | (_rates(each) if has_rates else {}))
    return [found, raised] if any(each.faults for each in evaluations.values()) else [raised]


def _found(each: Evaluation) -> dict[str, str]:
    return {
        "detected": share(each.detected, each.faults),
        "by chance": _cell(each.found_by_chance, ".1f"),
        "median delay": UNDEFINED if each.median_delay_s is None else format_duration(each.median_delay_s),
        "AUC": _cell(each.auc, ".2f"),
        "AUC between": _cell(each.auc_between, ".2f"),
        "top-1": share(each.top_1, each.faults_with_target),
    }


def _raised(each: Evaluation, alerts: Sequence[Alert]) -> dict[str, str]:
    counts = {
        "pages (impacts)": len(of_severity(alerts, "impact")),
        "changes": len(of_severity(alerts, "change")),
        "false pages": each.false_pages,
        "false alerts": each.false_alerts,
        "stray alerts": each.stray_alerts,
    }
    return {column: f"{count:,}" for column, count in counts.items()}


def _rates(each: Evaluation) -> dict[str, str]:
    return {
        "false a day": _cell(each.false_alerts_per_day, ".2f"),
        "under alert": _cell(each.time_under_alert, ".0%"),
    }


def _unless_failed(each: Evaluation, cells: dict[str, str]) -> dict[str, str]:
    return dict.fromkeys(cells, UNDEFINED) | {next(iter(cells)): "failed"} if each.failure else cells


def _cell(value: float | None, pattern: str) -> str:
    return UNDEFINED if value is None else format(value, pattern)
