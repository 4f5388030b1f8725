"""Collects the series that reports plot and compare, by reading a run's inputs again in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import numpy as np
from msgspec import structs

from faultstream.detectors.base import Floats
from faultstream.events import Alert, Deploy, FaultVerdict, Frame, Gap, Input, Progress, RunStarted, Verdict
from faultstream.runs.figures import LOAD_FIGURES, TIMELINE, Figure
from faultstream.runs.recording import Recording
from faultstream.runs.results import PlotSeries, RunResult
from faultstream.series import metric_of, parse_series, split_series
from faultstream.series.labels import attribute
from faultstream.streams.fault_interval import FaultInterval
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages.intake import Row, watermark

MOST_SERIES = 400
SLICES = 2000
"""A run with more windows than this keeps only the lowest and highest value of each slice of time."""


def with_plot_series(result: RunResult, events: Iterable[Input]) -> RunResult:
    """Add the deploys, and the series to plot: the standard ones, and those in checks or evidence."""
    if not result.times.size:
        return result
    series = list(dict.fromkeys(_worth_drawing(result)))[:MOST_SERIES]
    deploys: set[Deploy] = set()

    def noting_deploys() -> Iterator[Input]:
        for event in events:
            if isinstance(event, Deploy):
                deploys.add(event)
            yield event

    plotted = collect_series(result.started, noting_deploys(), series, until=float(result.times[-1]))
    in_order = sorted(deploys, key=lambda deploy: (deploy.time, deploy.service, deploy.detail))
    return replace(result, plot_series=plotted, deploys=tuple(in_order))


def collect_series(
    started: RunStarted, events: Iterable[Input], series: Sequence[str], until: float
) -> dict[str, PlotSeries]:
    """Return the downsampled values of some series up to a time. Series without any value are left out."""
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
    """Yield series by importance. A page lists the latest faults, or impacts, so those come first."""
    yield from TIMELINE
    yield from (check.series for check in result.verdict.checks if check.series)
    impacts_last = sorted(result.primary_alerts, key=lambda alert: alert.severity == "impact")
    cases: Sequence[FaultVerdict | Alert] = result.verdict.faults or impacts_last
    for case in reversed(cases):
        yield from (evidence.series for evidence in case.evidence)


def _extremes(windows: Iterator[tuple[float, Floats]]) -> Iterator[tuple[float, Floats]]:
    """Reduce a time slice to two points at its ends, with each series' minimum and maximum in time order."""
    times, rows = zip(*windows, strict=True)
    if len(rows) == 1:
        yield times[0], rows[0]
        return
    values = np.array(rows)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    rising = (values == low).argmax(axis=0) <= (values == high).argmax(axis=0)
    yield from zip((times[0], times[-1]), np.where(rising, [low, high], [high, low]), strict=True)


@dataclass(frozen=True)
class LoadProfile:
    """The load's throughput, errors and latency before and during a run's faults, for comparing two runs."""

    means: dict[tuple[Figure, str], float]
    """The mean for each figure and span. A span is "baseline", or "fault" for the windows of all faults."""
    plot_series: dict[str, PlotSeries]


def load_profile(recording: Recording, verdict: Verdict) -> LoadProfile:
    started, settings = recording.started, recording.started.settings
    series = [figure.series for figure in LOAD_FIGURES]
    totals = {span: np.zeros((2, len(series))) for span in ("baseline", "fault")}
    faults = [FaultInterval.of(fault.start, fault.end) for fault in verdict.faults]
    time = started.start
    for time, values in rewind(started, recording.events(), series):
        seen = np.isfinite(values)
        if any(interval.contains(time) for interval in faults):
            totals["fault"] += np.where(seen, values, 0), seen
        elif (settings.baseline_from or -np.inf) < time <= settings.baseline_until:
            totals["baseline"] += np.where(seen, values, 0), seen
    means = {
        (figure, span): float(total / count)
        for span, sums in totals.items()
        for figure, (total, count) in zip(LOAD_FIGURES, sums.T, strict=True)
        if count
    }
    return LoadProfile(means, collect_series(started, recording.events(), series, until=time))


def rewind(
    started: RunStarted, events: Iterable[Input], series: Sequence[str]
) -> Iterator[tuple[float, Floats]]:
    """Re-read a run, and yield each window's end and a value for each series, NaN where it had none.

    A series may be named as the detectors saw it, with replicas merged by service, or as its source wrote it.
    """
    # Use the pipeline's own first stages, so that a plot shows exactly the values that were scored.
    stages = Pipeline.start(started)
    cursors = {name: cursor for name, cursor in stages.cursors.items() if cursor.source.topic != "faults"}
    telemetry = list(cursors.values())
    narrowers = {name: _Narrower(series, started.settings.service_label) for name in cursors}
    folded = _SeriesSelector(series)
    written = {name: _SeriesSelector(series) for name in cursors}

    def values_in(end: float, rows: list[Row]) -> Floats:
        rows = [narrowers[row.source].narrowed(row) for row in rows]
        window = stages.fold.window(end, rows)
        values = folded.pick(window.columns.series, window.values) if window else np.full(len(series), np.nan)
        if any(not written[row.source].found_in(row.series) <= folded.found for row in rows):
            unfolded = np.array([written[row.source].pick(row.series, row.values) for row in rows])
            present = np.isfinite(unfolded)
            missing = np.isnan(values) & present.any(axis=0)
            np.divide(unfolded.sum(axis=0, where=present), present.sum(axis=0), out=values, where=missing)
        return values

    def closed_windows() -> Iterator[tuple[float, Floats]]:
        while (end := stages.windows.next_end(telemetry, watermark(telemetry))) is not None:
            yield end, values_in(end, stages.windows.take(telemetry, end))

    for event in events:
        if isinstance(event, Frame | Progress | Gap) and (cursor := cursors.get(event.source)):
            cursor.add(event)
            yield from closed_windows()
    for cursor in telemetry:
        cursor.done = True
    yield from closed_windows()


class _Narrower:
    """Drops from a source's rows the series that cannot affect the wanted ones, which is most of a wide row.

    A value can depend on any series of its service, as a count of replicas does, and on which metrics and
    sources reported at all.
    """

    def __init__(self, wanted: Sequence[str], service_label: str | None) -> None:
        self._wanted = set(wanted)
        services = {value for name in wanted for value in parse_series(name)[1].values()}

        @lru_cache(maxsize=2**16)
        def concerns_them(labels: str) -> bool:
            service, caller, *_ = attribute(parse_series(labels)[1], service_label)
            return service is None or service in services or caller in services

        self._concerns_them = concerns_them
        self._names: tuple[str, ...] = ()
        self._kept: tuple[str, ...] = ()
        self._indexes = np.empty(0, np.intp)

    def narrowed(self, row: Row) -> Row:
        if row.series is not self._names and row.series != self._names:
            self._choose_from(row.series)
        self._names, values = row.series, row.values[self._indexes]
        if not np.count_nonzero(np.isfinite(values)):
            return row  # Only the other series tell whether these are gone or their source is silent.
        return structs.replace(row, series=self._kept, values=values)

    def _choose_from(self, names: tuple[str, ...]) -> None:
        indexes = set({metric_of(name): index for index, name in enumerate(names)}.values())
        for index, name in enumerate(names):
            if name in self._wanted or self._concerns_them(split_series(name)[1]):
                indexes.add(index)
        self._indexes = np.array(sorted(indexes), np.intp)
        self._kept = tuple(names[index] for index in self._indexes.tolist())


class _SeriesSelector:
    """Selects the wanted series from rows, and recomputes their indexes only when the row's names change."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self._names: tuple[str, ...] = ()
        self._places = self._indexes = np.empty(0, np.intp)
        self.found: frozenset[str] = frozenset()

    def found_in(self, names: tuple[str, ...]) -> frozenset[str]:
        if names is not self._names and names != self._names:
            index_of = {name: index for index, name in enumerate(names)}
            indexes = np.array([index_of.get(name, -1) for name in self._wanted], np.intp)
            self._places, self._indexes = np.flatnonzero(indexes >= 0), indexes[indexes >= 0]
            self.found = frozenset(index_of.keys() & self._wanted)
        self._names = names
        return self.found

    def pick(self, names: tuple[str, ...], values: Floats) -> Floats:
        self.found_in(names)
        picked = np.full(len(self._wanted), np.nan)
        picked[self._places] = values[self._indexes]
        return picked
