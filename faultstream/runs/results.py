"""Defines a run's results in memory, and `ResultWriter`, which makes them and their files from a replay."""

import struct
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from math import inf, nan
from pathlib import Path
from typing import BinaryIO

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import InputError
from faultstream.events import Alert, Deploy, Output, Paging, PhaseName, RunStarted, Score, Verdict
from faultstream.runs.result_files import RESULTS_VERSION, UNFINISHED, ResultFiles
from faultstream.streams.engine import scoring_failed

__all__ = ["RESULTS_VERSION", "PlotSeries", "ResultWriter", "RunResult", "Unscored", "sorted_alerts"]

_SCORE = struct.Struct("4d")
"""A score as it waits for the run's end: its time, its detector's number, its value and its threshold."""


@dataclass(frozen=True)
class PlotSeries:
    """One series over a run, downsampled if the run is long. NaN stands for no value."""

    times: Floats
    values: Floats


@dataclass(frozen=True)
class RunResult:
    """A run's results in memory, with those of comparison-only detectors, for evaluations and reports."""

    name: str
    started: RunStarted
    times: Floats
    scores: dict[str, Floats]
    """By detector, in the run's order: a value for each of `times`, NaN where there was none."""
    thresholds: dict[str, Floats]
    alerts: tuple[Alert, ...]
    """Each alert once, in its final state, sorted by when it opened."""
    verdict: Verdict
    plot_series: dict[str, PlotSeries] = field(default_factory=dict)
    """The telemetry that reports draw, by series. `with_plot_series` adds it from the run's inputs."""
    deploys: tuple[Deploy, ...] = ()
    """The deploys that were marked, in time order. `with_plot_series` adds them too."""
    pagings: dict[str, Paging] = field(default_factory=dict)
    """What the user's own alerting rules did during each fault, if the run read those rules."""
    checksum: int = 0
    """For a replay, the `playback.Checksum` of the frames that were scored."""
    aged_out_before: float | None = None
    """For a watch that has outlived its retention, the time before which this result holds nothing."""

    @property
    def duration_s(self) -> float:
        return float(self.times.max(initial=self.started.start)) - self.started.start

    @property
    def fully_scored(self) -> bool:
        """Whether every detector scored the run to its end, regardless of pass or fail."""
        return not (self.verdict.id.endswith(UNFINISHED) or scoring_failed(self.verdict))

    @property
    def primary_alerts(self) -> list[Alert]:
        """The alerts of the first detector, on which the verdict is based."""
        return [alert for alert in self.alerts if alert.detector == self.started.settings.detectors[0]]

    @property
    def phase_spans(self) -> list[tuple[PhaseName, tuple[float, float]]]:
        phases = self.verdict.phases
        ends = [*(phase.time for phase in phases[1:]), self.started.start + self.duration_s]
        return [(phase.name, (phase.time, end)) for phase, end in zip(phases, ends, strict=False)]


@dataclass(frozen=True)
class Unscored:
    """A recording that has no result."""

    name: str
    reason: str


class ResultWriter:
    """Writes a run's three files, and returns its whole result at the end. Until then it is on the disk.

    Detectors in `control` run only for comparison. The files omit them, but `close` returns their results.
    """

    def __init__(self, folder: Path, started: RunStarted, control: Sequence[str] = ()) -> None:
        self._started = started
        self._control = frozenset(control)
        self._control_alerts: dict[tuple[str, float], Alert] = {}
        detectors = dict.fromkeys((*started.settings.detectors, *control))
        self._numbers = {name: number for number, name in enumerate(detectors)}
        self._result: RunResult | None = None
        try:
            with ExitStack() as stack:

                def spool() -> BinaryIO:  # The system's temporary folder is often held in memory.
                    return stack.enter_context(tempfile.TemporaryFile(dir=folder))

                folder.mkdir(parents=True, exist_ok=True)
                self._scores = spool()
                shown = [name for name in detectors if name not in control]
                self._files = stack.enter_context(
                    closing(ResultFiles(folder, started, shown, (spool(), spool())))
                )
                self._stack = stack.pop_all()
        except OSError as error:
            raise InputError(f"{error.filename or folder}: cannot be written: {error.strerror}") from error

    def add(self, event: Output) -> None:
        if isinstance(event, Score):
            value = nan if event.value is None else event.value
            threshold = nan if event.threshold is None else event.threshold
            self._scores.write(_SCORE.pack(event.time, self._numbers[event.detector], value, threshold))
            if event.detector not in self._control:
                self._files.add(event)
        elif isinstance(event, Alert) and event.detector in self._control:
            self._control_alerts[event.detector, event.opened] = event
        else:
            self._files.add(event)

    def close(self) -> RunResult:
        """Finish the files. A second call returns the same result."""
        if self._result is None:
            with self._stack:
                self._files.finish()
                times, scores, thresholds = self._read_scores()
                verdict, pagings = self._files.verdict_since(-inf)
                alerts = (*self._files.alerts_since(-inf), *self._control_alerts.values())
                self._result = RunResult(
                    name=self._started.name,
                    started=self._started,
                    times=times,
                    scores=dict(zip(self._numbers, scores, strict=True)),
                    thresholds=dict(zip(self._numbers, thresholds, strict=True)),
                    alerts=sorted_alerts(alerts, list(self._numbers)),
                    verdict=verdict,
                    pagings=pagings,
                )
        return self._result

    def _read_scores(self) -> tuple[Floats, Floats, Floats]:
        """Return the windows' times, and their scores and thresholds with a row for each detector."""
        self._scores.seek(0)
        time, number, *cells = np.frombuffer(self._scores.read()).reshape(-1, 4).T
        times, window = np.unique(time, return_inverse=True)
        tables = np.full((2, len(self._numbers), len(times)), nan)
        tables[:, number.astype(np.intp), window] = cells
        return times, tables[0], tables[1]


def sorted_alerts(alerts: Iterable[Alert], detectors: Sequence[str]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (alert.opened, detectors.index(alert.detector))))
