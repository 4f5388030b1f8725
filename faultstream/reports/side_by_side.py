"""A comparison of two runs, as a page and as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faultstream.errors import InputError
from faultstream.reports import curves
from faultstream.reports.axis import Axis
from faultstream.reports.page import fill
from faultstream.runs import wording
from faultstream.runs.comparison import Comparison
from faultstream.runs.figures import LOAD_FIGURES
from faultstream.runs.finished import FinishedRun
from faultstream.runs.results import RESULTS_VERSION, PlotSeries

_BUCKETS = 300


@dataclass(frozen=True)
class _Chart:
    title: str
    peak: str
    line: str
    faults: str


def write_page(path: Path, comparison: Comparison) -> None:
    page = fill("comparison.html", comparison=comparison, charts=list(_charts(comparison)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be written: {error.strerror}") from error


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
    """Draw each figure that both runs have, on one scale of value and one of time."""
    runs = comparison.before, comparison.after
    for figure in LOAD_FIGURES:
        traces = [t for run in runs if run.recorded and (t := run.recorded.traces.get(figure.series))]
        if len(traces) < len(runs):
            continue
        scale = curves.LinearScale(np.concatenate([trace.values for trace in traces]))
        longest_s = max(float(np.ptp(trace.times)) for trace in traces)
        charts = []
        for run, trace in zip(runs, traces, strict=True):
            axis = Axis(float(trace.times[0]), float(trace.times[0]) + longest_s)
            peak = wording.reading(figure.series, float(np.nanmax(trace.values)))
            line = curves.line(trace, axis, scale, _BUCKETS)
            charts.append(_Chart(figure.name, peak, line, _fault_bands(run, trace, axis)))
        yield charts


def _fault_bands(run: FinishedRun, trace: PlotSeries, axis: Axis) -> str:
    last = float(trace.times[-1])
    return axis.bands(
        (f.start, last if f.end is None else f.end) for f in run.verdict.faults if f.start is not None
    )
