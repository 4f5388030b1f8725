"""Matches scored windows to the injected faults, and to the checks that hold during them."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, structs

from faultstream.detectors.base import Columns, Indices, narrowed
from faultstream.events import Evidence, FaultEvent, FaultVerdict
from faultstream.streams.stages.checks import CALM, CheckEvaluator
from faultstream.streams.stages.health import BaselineStats, HealthTracker, RecentWindow
from faultstream.streams.stages.limits import MAX_LISTED, OPEN_FAULTS
from faultstream.streams.stages.pending_fault import RECOVERED_WINDOWS, PendingFault, WindowObservation
from faultstream.streams.stages.unread import hides_recovery

_ROUNDING_S = 1e-6
_FOLLOWED_S = 86_400.0


class FaultTracker(
    Struct, rename={"evaluators": "judges", "observations": "moments", "pending": "cases", "health": "vitals"}
):
    """Builds each fault's verdict. A window waits here until every injector has reported past its time."""

    step_s: float
    evaluators: list[CheckEvaluator]
    expecting: bool = False
    """Whether the run has expectations. If so, every fault's verdict is kept until the run ends."""
    events: list[FaultEvent] = []
    """The fault events that no window has reached yet, in time order."""
    observations: list[WindowObservation] = []
    pending: dict[str, PendingFault] = {}
    verdicts: dict[str, FaultVerdict | None] = {}
    """The faults in the order they were first heard of; None while a fault is pending."""
    durations_s: dict[str, float] = {}
    """How long each fault that has not ended was meant to last, where that is known."""
    reached: float = -math.inf
    """The end of the latest window that has been processed."""
    injecting: bool = False
    """Whether the run is an experiment, whose faults must be exercised."""
    health: HealthTracker | None = None
    last_cleared: tuple[str, float] | None = None
    """The id and end of the last fault that took effect and was cleared."""
    is_blind: bool = False
    """Whether the latest window lacked a symptom that could not be read, and showed no other harm."""

    @property
    def settled(self) -> list[FaultVerdict]:
        return [fault for fault in self.verdicts.values() if fault]

    def add_event(self, event: FaultEvent) -> None:
        bisect.insort(self.events, event, key=lambda other: (other.time, other.source))

    def advance(self, watermark: float, columns: Columns) -> list[FaultVerdict]:
        settled = []
        while self.observations and self.observations[0].time < watermark:
            window = self.observations.pop(0)
            self.reached = window.time
            self._apply_events(window.time)
            for fault in self._observe(window, columns):
                settled.append(self._finalise(fault, columns))
        return settled

    def finish(self, columns: Columns) -> list[FaultVerdict]:
        settled = self.advance(math.inf, columns)
        self._apply_events(math.inf)
        return settled + [self._finalise(fault, columns) for fault in list(self.pending.values())]

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        """Renumber the columns and services. No window may be waiting, and the run is no experiment."""
        for fault in self.pending.values():
            fault.blame.keep(kept, kept_services)
            fault.aftermath.keep(kept)
        if self.health:
            usual = BaselineStats(*(narrowed(each, kept) for each in structs.astuple(self.health.usual)))
            latest = [
                structs.replace(each, values=narrowed(each.values, kept)) for each in self.health.latest
            ]
            self.health = HealthTracker(usual, latest)

    def _apply_events(self, until: float) -> None:
        while self.events and self.events[0].time <= until:
            event = self.events.pop(0)
            if event.fault not in self.verdicts:
                self.verdicts[event.fault] = None
                self.pending[event.fault] = PendingFault(event)
                OPEN_FAULTS.enforce(len(self.pending))
            if fault := self.pending.get(event.fault):
                fault.apply(event)
                if fault.end is not None:
                    self.durations_s.pop(event.fault, None)
                    if fault.start is not None and fault.end == event.time:
                        self.last_cleared = event.fault, fault.end
                elif event.duration_s is not None:
                    self.durations_s[event.fault] = event.duration_s

    def _observe(self, window: WindowObservation, columns: Columns) -> list[PendingFault]:
        """Pass a window to the checks and the pending faults, and return the faults that are now final."""
        active = [key for key, fault in self.pending.items() if fault.interval.contains(window.time)]
        broken = self._check(window, active) if self.evaluators else []
        if window.usual:
            self.health = HealthTracker(window.usual)

        self.is_blind = hides_recovery(window.finding, broken)
        final_faults = []
        for key, fault in self.pending.items():
            fault.deadline_passed = window.time > fault.interval.detection_deadline(self.step_s)
            another_is_active = len(active) > 1 or active not in ([], [key])
            # A window in a ramp's next step counts for that step alone.
            is_superseded = fault.first.step and another_is_active and key not in active
            if not fault.deadline_passed and not is_superseded:
                fault.observe(window, self.health if self.injecting else None)
            fault.follow_severity(window.impact_opened, self.step_s)
            # A recovery cannot be observed during another fault, or while a new baseline is learned.
            recovery_is_hidden = fault.start is None or window.state == "not_ready" or another_is_active
            if window.state == "ready" and not recovery_is_hidden and not self.is_blind:
                fault.follow_recovery(window, broken, self.step_s, columns)
            is_over = recovery_is_hidden or fault.calm_after >= RECOVERED_WINDOWS
            if fault.deadline_passed and (is_over or self._is_outdated(fault, window.time)):
                final_faults.append(fault)
        if self.health and window.finding:
            cleared = self.last_cleared[1] if self.last_cleared else -math.inf
            self.health.add(RecentWindow(window.time, window.finding.values, window.marks.ranges_s), cleared)
        return final_faults

    def _is_outdated(self, fault: PendingFault, time: float) -> bool:
        """Whether to stop waiting for a recovery. Faults that no window falls in would otherwise pile up."""
        end = fault.interval.end
        return time - end > _FOLLOWED_S and self.last_cleared is not None and self.last_cleared[1] > end

    def _check(self, window: WindowObservation, active: list[str]) -> list[Evidence]:
        """Pass a window to the checks, and return the series that break those of a recovery."""
        current_spans = [*map(span_key, active), *filter(None, [window.phase])]
        broken: list[Evidence] = []
        for evaluator, reading in zip(self.evaluators, window.readings, strict=True):
            for span, whole in self._spans(window, evaluator.selector.metric, active):
                evaluator.add(span, reading, window.marks, whole=whole)
            evaluator.follow_waiting(window.time, current_spans, reading, window.marks)
            if "recovery" in evaluator.check.during and self.pending:
                broken += evaluator.breaches(reading, window.marks)
        return broken

    def _range_s(self, window: WindowObservation, metric: str) -> float:
        return max(self.step_s, window.marks.ranges_s.get(metric, 0))

    def _spans(self, window: WindowObservation, metric: str, active: list[str]) -> Iterator[tuple[str, bool]]:
        """Yield each span (fault or phase) that a value counts for, and whether its query range is inside."""
        since = window.time - self._range_s(window, metric) + _ROUNDING_S
        # A span begins partway through a step, and that step counts as wholly inside the span.
        for key in active:
            yield span_key(key), since + self.step_s > (self.pending[key].start or -math.inf)
        if not active and self.last_cleared and since < self.last_cleared[1]:
            yield span_key(self.last_cleared[0]), False
        elif window.phase:
            whole = since + self.step_s > window.phase_began
            yield window.phase, whole
            if window.phase == "baseline" and not window.in_incident:
                yield CALM, whole

    def _finalise(self, fault: PendingFault, columns: Columns) -> FaultVerdict:
        del self.pending[fault.first.fault]
        verdict = self.verdicts[fault.first.fault] = fault.verdict(columns, is_final=True)
        if not self.evaluators and not self.expecting:
            self._prune()
        return verdict

    def _prune(self) -> None:
        """Drop the old faults that the run's verdict would neither list nor give as a reason."""
        reasons: Counter[str] = Counter()
        for key, verdict in list(self.verdicts.items())[:-MAX_LISTED]:
            if verdict is None or verdict.step:
                continue
            if not verdict.windows or not verdict.detected:
                kind = "unnoticed" if verdict.windows else "unscored"
                reasons[kind] += 1
                if reasons[kind] <= MAX_LISTED:
                    continue
            del self.verdicts[key]


def span_key(fault: str) -> str:
    """Return a fault's key in `CheckEvaluator.spans`. The prefix keeps it distinct from the phases' keys."""
    return f"fault/{fault}"
