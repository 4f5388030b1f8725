"""Collects a baseline, fits the detectors to it, and scores later windows with them."""

import traceback
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faultstream.detectors import registry
from faultstream.detectors.base import (
    Baseline,
    Columns,
    Condition,
    Detector,
    Floats,
    Window,
    finite_score,
)
from faultstream.detectors.scales import RobustScale
from faultstream.events import Incident, RunStarted
from faultstream.streams.stages.blame import Finding, widen
from faultstream.streams.stages.health import BaselineStats
from faultstream.streams.stages.incidents import fill_errors_with_zero, find_incidents

MIN_BASELINE_WINDOWS = 10
_MAX_EVIDENCE = 1e100  # This cap keeps a sum over many windows from overflowing.
_MAX_CAUSE_CHARS = 500
_FAR_Z = 4.0


class NamedDetector:
    """A detector and its registry name, which a checkpoint needs in order to rebuild it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.detector: Detector = registry.create(name)


class Scorer(Struct, frozen=True):
    """A fitted detector and its threshold."""

    fitted: NamedDetector
    threshold: float
    typical: float
    """The median score of the baseline windows that were held out from fitting."""


class LearnedBaseline(Struct, frozen=True):
    """Everything that was learned from one baseline."""

    scale: RobustScale
    scorers: dict[str, Scorer]
    failures: dict[str, str] = {}
    """The error of each detector that could not be fitted."""
    usual: BaselineStats | None = None
    """The baseline's statistics, kept only until the first scored window passes them to `FaultTracker`."""
    incidents: tuple[Incident, ...] = ()
    left_out: tuple[float, ...] = ()
    """The times of the windows in those incidents."""

    @property
    def can_keep(self) -> bool:
        return all(scorer.fitted.detector.can_keep for scorer in self.scorers.values())

    def find(self, name: str, window: Window, in_alert: bool) -> Finding:
        """Score a window, then let the detector learn from it."""
        scorer = self.scorers[name]
        assessment = scorer.fitted.detector.assess(window)
        score = finite_score(assessment)
        scorer.fitted.detector.learn(window, in_alert or score > scorer.threshold)

        width, evidence, conditions = len(window.values), assessment.evidence, assessment.conditions
        if evidence is None or conditions is None:
            z = self.scale.standardise(window.values)
            evidence = np.abs(z) if evidence is None else evidence
            conditions = self._conditions(window, z) if conditions is None else conditions
        evidence = widen(np.minimum(np.fmax(evidence, 0.0), _MAX_EVIDENCE), width)
        usual = widen(self.scale.median if assessment.usual is None else assessment.usual, width, np.nan)
        blame = window.columns.highest_by_service(evidence) if assessment.blame is None else assessment.blame
        shares = None if assessment.shares is None else widen(assessment.shares, width)
        return Finding(score, window.values, usual, evidence, blame, shares, conditions)

    def _conditions(self, window: Window, z: Floats) -> NDArray[np.int8]:
        """For a detector that gives none: a symptom that is far on its bad side does harm."""
        roles, conditions = window.columns.roles, np.zeros(len(window.values), np.int8)
        [far] = (np.abs(z) > _FAR_Z).nonzero()
        if far.size:
            conditions[far] = Condition.ELSEWHERE
            worse = far[roles.symptom[far] & (z[far] * roles.bad[far] >= 0)]
            is_slight = roles.is_slight(window.values[worse], self.scale.median[worse], worse)
            conditions[worse[~is_slight]] = Condition.HARMFUL
        return conditions


@dataclass(frozen=True)
class FitJob:
    """Fits the detectors, which is slow. It shares no mutable state, so it may run in a thread."""

    times: list[float]
    rows: list[Floats]
    columns: Columns
    started: RunStarted

    def run(self) -> LearnedBaseline:
        values = np.full((len(self.rows), len(self.columns.series)), np.nan)  # The only copy of the rows.
        for copy, row in zip(values, self.rows, strict=True):
            copy[: len(row)] = row
        fill_errors_with_zero(values, self.columns.series)
        calm, incidents = find_incidents(self.times, values, self.columns.series, MIN_BASELINE_WINDOWS)
        times, left_out = np.array(self.times)[calm], np.array(self.times)[~calm]
        for place, row_number in enumerate(np.flatnonzero(calm)):
            values[place] = values[row_number]
        values, settings = values[: len(times)], self.started.settings
        baseline = Baseline(
            times, values, self.columns, settings.calls, settings.seed, settings.false_alerts_per_hour
        )
        scorers, failures = {}, {}
        for name in settings.detectors:
            try:
                fitted = NamedDetector(name)
                scorers[name] = Scorer(fitted, *fitted.detector.calibrate(baseline))
            except Exception as error:  # A plug-in may raise anything, and the others must go on.
                failures[name] = cause_of(error)
        scale = RobustScale.fit(values)
        usual = BaselineStats.of(values, scale.median)
        return LearnedBaseline(scale, scorers, failures, usual, incidents, tuple(left_out.tolist()))


def cause_of(error: Exception) -> str:
    """Say in one line what was raised, and where."""
    [frame] = traceback.extract_tb(error.__traceback__, limit=-1)
    text = " ".join(str(error).split())[:_MAX_CAUSE_CHARS]
    return f"{type(error).__name__}: {text} ({PurePath(frame.filename).name}, line {frame.lineno})"


class BaselineBuffer(Struct):
    """Collects a baseline's windows up to `until`, or for longer if there are too few to fit."""

    until: float
    times: list[float] = []
    rows: list[Floats] = []

    def add(self, window: Window) -> None:
        self.times.append(window.time)
        self.rows.append(window.values)

    def is_over(self, next_end: float) -> bool:
        return next_end > self.until and len(self.times) >= MIN_BASELINE_WINDOWS
