"""Writes the result of `faultstream compare`, which compares two runs, as an HTML page or as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faultstream.reports import curves
from faultstream.reports.axis import Axis
from faultstream.reports.page import fill
from faultstream.runs import wording
from faultstream.runs.comparison import Comparison
from faultstream.runs.figures import LOAD_FIGURES
from faultstream.runs.finished import FinishedRun
from faultstream.runs.results import RESULTS_VERSION, PlotSeries
from faultstream.writing import writing

_BUCKETS = 300


@dataclass(frozen=True)
class _Chart:
    title: str
    peak: str
    line: str
    faults: str


def write_page(path: Path, comparison: Comparison) -> None:
    page = fill("comparison.html", comparison=comparison, charts=list(_charts(comparison)))
    with writing(path):
        path.write_text(page, encoding="utf-8", errors="replace")


def document(comparison: Comparison) -> dict[str, object]:
    runs = {"before": comparison.before, "after": comparison.after}
    return {
        "version": RESULTS_VERSION,
        "fixed": comparison.fixed,
        "answer": comparison.answer,
        "differences": comparison.differences,
        **{side: {"folder": str(run.folder), "outcome": run.verdict.outcome} for side, run in runs.items()},
        "rows": [
            {
                "section": section,
                "name": row.name,
                "before": {"text": row.before.text, "value": row.before.value},
                "after": {"text": row.after.text, "value": row.after.value},
                "change": row.change,
            }
            for section, rows in comparison.sections.items()
            for row in rows
        ],
    }


def _charts(comparison: Comparison) -> Iterator[list[_Chart]]:
    """Chart each load series that both runs have, with the same value and time scales for both runs."""
    runs = comparison.before, comparison.after
    for figure in LOAD_FIGURES:
        plotted = [t for run in runs if (t := run.load.plot_series.get(figure.series))]
        if len(plotted) < len(runs):
            continue
        scale = curves.LinearScale(np.concatenate([points.values for points in plotted]))
        longest_s = max(float(np.ptp(points.times)) for points in plotted)
        charts = []
        for run, points in zip(runs, plotted, strict=True):
            axis = Axis(float(points.times[0]), float(points.times[0]) + longest_s)
            peak = wording.reading(figure.series, float(np.nanmax(points.values)))
            line = curves.line(points, axis, scale, _BUCKETS)
            charts.append(_Chart(figure.name, peak, line, _fault_bands(run, points, axis)))
        yield charts


def _fault_bands(run: FinishedRun, points: PlotSeries, axis: Axis) -> str:
    last = float(points.times[-1])
    return axis.bands(
        (f.start, last if f.end is None else f.end) for f in run.verdict.faults if f.start is not None
    )
