"""Writes an output folder's reports, for one run or many: summary.json, junit.xml, report.html."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from faultstream.reports.junit import junit
from faultstream.reports.page import render
from faultstream.runs.evaluation import Evaluation, Summary, summarise
from faultstream.runs.out_folder import write_report
from faultstream.runs.results import RESULTS_VERSION, RunResult, Unscored
from faultstream.writing import json_bytes

_DERIVED = ("detected", "median_delay_s", "false_alerts_per_day", "false_pages_per_day", "time_under_alert")
"""The measures that an `Evaluation` computes from its fields."""


def write_summary(out: Path, results: Sequence[RunResult], unscored: Sequence[Unscored] = ()) -> Summary:
    summary = summarise(results)
    document = {
        "version": RESULTS_VERSION,
        "total": measures_of(summary.totals),
        "recordings": [
            {
                "name": run.result.name,
                "labels": run.result.started.labels,
                "outcome": run.result.verdict.outcome,
                "reasons": run.result.verdict.reasons,
                "windows": len(run.result.times),
                **({"aged_out_before": since} if (since := run.result.aged_out_before) else {}),
                "detectors": measures_of(run.detectors),
            }
            for run in summary.runs
        ],
        "unscored": [asdict(each) for each in unscored],
    }
    write_report(out / "summary.json", json_bytes(document))
    write_report(out / "junit.xml", junit(results, unscored))
    write_report(out / "report.html", render(summary).encode(errors="replace"))
    return summary


def measures_of(detectors: Mapping[str, Evaluation]) -> dict[str, dict[str, object]]:
    """Return each detector's measures by name. Those of a detector that failed are all None."""
    return {detector: _of_detector(each) for detector, each in detectors.items()}


def _of_detector(each: Evaluation) -> dict[str, object]:
    measures = {name: getattr(each, name) for name in _DERIVED} | asdict(each)
    return dict.fromkeys(measures) | {"failure": each.failure} if each.failure else measures
