"""Measures how well detectors and campaigns found faults. docs/reference/outputs.md defines each measure."""

import bisect
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from faultstream.detectors.base import Floats, Mask
from faultstream.events import Alert, FaultVerdict
from faultstream.runs.results import RunResult
from faultstream.streams.fault_interval import FaultInterval

T = TypeVar("T")

_STEPS_BEFORE = 1  # The margin before a fault that counts as neither faulty nor normal.
_QUIET_STEPS = 3  # An alert is false only if it opens more than this long before the first fault.
_DAY_S = 86_400


@dataclass(frozen=True)
class Evaluation:
    """One detector's measures, on one run or on many. None stands for undefined."""

    faults: int
    delays_s: tuple[float, ...]
    """The time from the fault's start to its alert, for each fault that was detected."""
    false_alerts: int
    """The alerts that opened between the baseline and the first fault."""
    stray_alerts: int
    """The later alerts that no fault explains."""
    quiet_windows: int
    """The scored windows in which an alert would have been false."""
    auc: float | None
    auc_between: float | None
    """The AUC using only normal windows after the first fault began, where `CLOCK` has no advantage."""
    faults_with_target: int
    """The faults that `top_1` and `top_3` are out of. No suspect is right or wrong for the others."""
    top_1: int | None
    """How many faults had their target as the first suspect. Only a run's first detector ranks them."""
    top_3: int | None
    false_pages: int
    """The false and stray alerts that were impacts, or that turned into one."""
    normal_s: float
    """The time in normal windows, scored or not: after the baseline, outside faults and their margins."""
    under_alert_s: float
    """The part of `normal_s` in which an alert of either severity was open."""
    found_by_chance: float
    """How many faults the same alerts detect on average when they are rotated in time."""
    failure: str | None = None
    """The error, if the detector raised one. It then has no measures, as it left windows unscored."""

    @classmethod
    def failed(cls, cause: str) -> Self:
        return cls(0, (), 0, 0, 0, None, None, 0, None, None, 0, 0.0, 0.0, 0.0, cause)

    @property
    def detected(self) -> int:
        return len(self.delays_s)

    @property
    def median_delay_s(self) -> float | None:
        return statistics.median(self.delays_s) if self.delays_s else None

    @property
    def false_alerts_per_day(self) -> float | None:
        """The rate of false and stray alerts together, which are all that open in normal windows."""
        return self._over_normal_time((self.false_alerts + self.stray_alerts) * _DAY_S)

    @property
    def false_pages_per_day(self) -> float | None:
        return self._over_normal_time(self.false_pages * _DAY_S)

    @property
    def time_under_alert(self) -> float | None:
        """The share of normal time, from 0 to 1, in which an alert was open."""
        return self._over_normal_time(self.under_alert_s)

    def _over_normal_time(self, amount: float) -> float | None:
        return amount / self.normal_s if self.normal_s else None


@dataclass(frozen=True)
class EvaluatedRun:
    """A run's results, with the measures of each of its detectors."""

    result: RunResult
    detectors: dict[str, Evaluation]


@dataclass(frozen=True)
class Summary:
    """Several evaluated runs, with each detector's totals."""

    runs: tuple[EvaluatedRun, ...]
    totals: dict[str, Evaluation]
    """Each detector's measures, combined over the runs that used that detector."""

    @property
    def shared_labels(self) -> dict[str, str]:
        """The labels that every run has with the same value."""
        labels = [run.result.started.labels.items() for run in self.runs]
        return dict(label for own in labels[:1] for label in own if all(label in other for other in labels))

    @property
    def inconclusive(self) -> tuple[RunResult, ...]:
        return tuple(run.result for run in self.runs if run.result.verdict.outcome == "inconclusive")


def evaluate(result: RunResult) -> dict[str, Evaluation]:
    """Measure each of a run's detectors, in the run's order."""
    truth = _GroundTruth(result)
    times, step_s = result.times, result.started.window_step_s
    faulty, normal, quiet = truth.faulty(times), truth.normal(times), truth.quiet(times)
    landed = [fault for fault in result.verdict.faults if fault.landed]
    with_target = [fault for fault in landed if fault.target]
    can_blame = bool(with_target) or not landed
    evaluations = {}
    for index, (detector, scores) in enumerate(result.scores.items()):
        if cause := result.verdict.failed_detectors.get(detector):
            evaluations[detector] = Evaluation.failed(cause)
            continue
        alerts = [alert for alert in result.alerts if alert.detector == detector]
        openings = np.sort([alert.opened for alert in alerts])
        pages = np.sort([alert.opened for alert in alerts if alert.severity == "impact"])
        scored = np.isfinite(scores)
        false = truth.quiet(openings)
        evaluations[detector] = Evaluation(
            faults=len(truth.spans),
            delays_s=truth.delays_s(openings),
            false_alerts=int(false.sum()),
            stray_alerts=int((truth.normal(openings) & ~false).sum()),
            quiet_windows=int((quiet & scored).sum()),
            auc=_auc(scores[faulty & scored], scores[normal & scored]),
            auc_between=_auc(scores[faulty & scored], scores[normal & scored & (times > truth.first_start)]),
            faults_with_target=len(with_target),
            top_1=_count_blamed(1, with_target) if index == 0 and can_blame else None,
            top_3=_count_blamed(3, with_target) if index == 0 and can_blame else None,
            false_pages=int(truth.normal(pages).sum()),
            normal_s=step_s * int(normal.sum()),
            under_alert_s=step_s * int((normal & _under_alert(times, alerts)).sum()),
            found_by_chance=truth.found_by_chance(openings, times),
        )
    return evaluations


def total(evaluations: Sequence[Evaluation]) -> Evaluation:
    """Combine one detector's runs: counts and times add, delays are pooled, and defined AUCs averaged.

    A detector that failed on any run gets no total, since the total would omit its hardest runs.
    """
    if cause := next((each.failure for each in evaluations if each.failure), None):
        return Evaluation.failed(cause)
    blaming = [each for each in evaluations if each.faults] or evaluations
    return Evaluation(
        faults=sum(each.faults for each in evaluations),
        delays_s=tuple(delay for each in evaluations for delay in each.delays_s),
        false_alerts=sum(each.false_alerts for each in evaluations),
        stray_alerts=sum(each.stray_alerts for each in evaluations),
        quiet_windows=sum(each.quiet_windows for each in evaluations),
        auc=_combine_defined(statistics.fmean, (each.auc for each in evaluations)),
        auc_between=_combine_defined(statistics.fmean, (each.auc_between for each in evaluations)),
        faults_with_target=sum(each.faults_with_target for each in evaluations),
        top_1=_combine_defined(sum, (each.top_1 for each in blaming)),
        top_3=_combine_defined(sum, (each.top_3 for each in blaming)),
        false_pages=sum(each.false_pages for each in evaluations),
        normal_s=sum(each.normal_s for each in evaluations),
        under_alert_s=sum(each.under_alert_s for each in evaluations),
        found_by_chance=sum(each.found_by_chance for each in evaluations),
    )


def summarise(results: Sequence[RunResult]) -> Summary:
    runs = tuple(EvaluatedRun(result, evaluate(result)) for result in results)
    by_detector: dict[str, list[Evaluation]] = {}
    for run in runs:
        for detector, evaluation in run.detectors.items():
            by_detector.setdefault(detector, []).append(evaluation)
    return Summary(runs, {detector: total(each) for detector, each in by_detector.items()})


def fault_span(fault: FaultVerdict, result: RunResult) -> FaultInterval | None:
    """Return when a fault was in effect, if ever. An uncleared fault lasts to the last window."""
    if not fault.landed or fault.start is None:
        return None
    end = float(result.times.max(initial=fault.start)) if fault.end is None else fault.end
    return FaultInterval(fault.start, end)


class _GroundTruth:
    """Classifies the sorted times of windows and alerts as faulty, normal, or quiet (before any fault)."""

    def __init__(self, result: RunResult) -> None:
        self.spans = [span for fault in result.verdict.faults if (span := fault_span(fault, result))]
        self.first_start = min((start for start, _ in self.spans), default=math.inf)
        self._baseline_until = result.started.settings.baseline_until
        self._step_s = result.started.window_step_s

    def faulty(self, times: Floats) -> Mask:
        within = np.zeros(len(times), dtype=bool)
        for span in self.spans:
            near = self._near(span, times)
            within[near] |= span.contains(times[near])
        return within & (times > self._baseline_until)

    def normal(self, times: Floats) -> Mask:
        clear = times > self._baseline_until
        for span in self.spans:
            clear[self._near(span, times)] = False
        return clear

    def quiet(self, times: Floats) -> Mask:
        return (times > self._baseline_until) & (times < self.first_start - _QUIET_STEPS * self._step_s)

    def delays_s(self, openings: Floats) -> tuple[float, ...]:
        return tuple(
            round(float(timely[0]) - span.start, 6)
            for span in self.spans
            if (timely := self._timely(span, openings)).size
        )

    def found_by_chance(self, openings: Floats, times: Floats) -> float:
        """Return the mean number of faults detected, over every rotation of the windows after the baseline.

        No rotation has to be tried. Of the rotations that start a fault in the gap before an opening, as
        many detect it as the fault has windows to be detected in, or all of them if the gap is shorter.
        """
        times = times[times > self._baseline_until]
        places = np.searchsorted(times, openings[openings > self._baseline_until])
        if not places.size or not times.size:
            return 0.0
        gaps = np.diff(places, append=places[0] + times.size)
        widths = (self._timely(span, times).size for span in self.spans)
        return sum(int(np.minimum(gaps, width).sum()) for width in widths) / times.size

    def _timely(self, span: FaultInterval, times: Floats) -> Floats:
        """Return the times at which an alert would detect a fault."""
        near = times[self._near(span, times)]
        timely: Floats = near[span.is_detected_at(near, self._step_s)]
        return timely

    def _near(self, span: FaultInterval, times: Floats) -> slice:
        """Find the times in a fault or its margins by bisection, since a long watch has millions of them."""
        lead_s = _STEPS_BEFORE * self._step_s
        first = int(np.searchsorted(times, span.start - lead_s))
        stop = bisect.bisect(
            times, False, first, key=lambda time: not span.explains(time, self._step_s, lead_s)
        )
        return slice(first, stop)


def _under_alert(times: Floats, alerts: Sequence[Alert]) -> Mask:
    """Mark the windows from each alert's opening up to, but without, the one that closed it."""
    openings = np.sort([alert.opened for alert in alerts])
    closings = np.sort([alert.closed for alert in alerts if alert.closed is not None])
    return np.searchsorted(openings, times, side="right") > np.searchsorted(closings, times, side="right")


def _auc(faulty: Floats, normal: Floats) -> float | None:
    """Return the share of pairs in which the faulty window scores higher. A tie counts as a half.

    >>> _auc(np.array([2.0, 3.0]), np.array([2.0, 1.0]))
    0.875
    """
    if not faulty.size or not normal.size:
        return None
    normal = np.sort(normal)
    halves = np.searchsorted(normal, faulty, side="left") + np.searchsorted(normal, faulty, side="right")
    return int(halves.sum()) / (2 * faulty.size * normal.size)


def _count_blamed(top_n: int, faults: Sequence[FaultVerdict]) -> int:
    return sum(fault.target in fault.suspects[:top_n] for fault in faults)


def _combine_defined(combine: Callable[[list[T]], T], values: Iterable[T | None]) -> T | None:
    known = [value for value in values if value is not None]
    return combine(known) if known else None


def area(curve: Sequence[int]) -> float:
    """Return the area under a campaign's discovery curve (weaknesses found so far, after each injection).

    >>> area([1, 2, 3, 6, 9, 12, 13, 14, 15, 17])
    83.0
    """
    return float(np.trapezoid(curve))
