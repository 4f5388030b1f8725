"""What the load's clients got before and under a run's faults, which is how two runs are compared."""

from dataclasses import dataclass

import numpy as np

from faultstream.events import Verdict
from faultstream.runs.figures import LOAD_FIGURES, Figure
from faultstream.runs.plot_series import collect_series
from faultstream.runs.recording import Recording
from faultstream.runs.results import PlotSeries
from faultstream.runs.rewind import rewind
from faultstream.streams.fault_interval import FaultInterval


@dataclass(frozen=True)
class LoadProfile:
    """The load's throughput, errors and tail latency in one run."""

    means: dict[tuple[Figure, str], float]
    """By figure and span. A span is "baseline", or "fault" for the windows of every fault together."""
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
