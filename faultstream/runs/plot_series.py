"""The series that a report draws, taken from a run's inputs in memory that does not grow with the run."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Alert, FaultVerdict, Input, RunStarted
from faultstream.runs.figures import TIMELINE
from faultstream.runs.results import PlotSeries, RunResult
from faultstream.runs.rewind import rewind

MOST_SERIES = 400
SLICES = 2000
"""A run with more windows than this keeps only the lowest and highest value of each slice of time."""


def with_plot_series(result: RunResult, events: Iterable[Input]) -> RunResult:
    """Attach the timeline's series, the checked ones, and those that the evidence names."""
    if not result.times.size:
        return result
    series = list(dict.fromkeys(_worth_drawing(result)))[:MOST_SERIES]
    plotted = collect_series(result.started, events, series, until=float(result.times[-1]))
    return dataclasses.replace(result, plot_series=plotted)


def collect_series(
    started: RunStarted, events: Iterable[Input], series: Sequence[str], until: float
) -> dict[str, PlotSeries]:
    """Follow some series up to a time. Those that never had a value are left out."""
    slice_s = max(until - started.start, started.window_step_s) / SLICES
    windows = (window for window in rewind(started, events, series) if window[0] <= until)
    slices = groupby(windows, key=lambda window: (window[0] - started.start) // slice_s)
    points = [point for _, members in slices for point in _extremes(members)]
    if not points:
        return {}
    times = np.array([time for time, _ in points])
    columns = np.array([values for _, values in points]).T
    return {
        name: PlotSeries(times, values)
        for name, values in zip(series, columns, strict=True)
        if np.isfinite(values).any()
    }


def _worth_drawing(result: RunResult) -> Iterator[str]:
    """Yield series by importance. A page lists the latest faults and alerts, so those come first."""
    yield from TIMELINE
    yield from (check.series for check in result.verdict.checks if check.series)
    cases: Sequence[FaultVerdict | Alert] = result.verdict.faults or result.judging_alerts
    for case in reversed(cases):
        yield from (evidence.series for evidence in case.evidence)


def _extremes(windows: Iterator[tuple[float, Floats]]) -> Iterator[tuple[float, Floats]]:
    """Reduce a slice to two points, at its ends, with each series' two extremes in their order."""
    start, low = next(windows)
    end, high = start, low
    rising = np.ones(len(low), dtype=bool)
    for end, values in windows:  # noqa: B007
        rising = (rising | (values > high)) & ~(values < low)
        low, high = np.fmin(low, values), np.fmax(high, values)
    yield start, np.where(rising, low, high)
    if end > start:
        yield end, np.where(rising, high, low)
