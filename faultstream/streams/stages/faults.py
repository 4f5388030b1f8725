"""The only stage that sees fault events: it sets them against the checks and the first detector."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field

from faultstream.detectors.base import Columns
from faultstream.events import FaultEvent, FaultVerdict, PhaseName, Reach, ScoreState
from faultstream.streams.fault_interval import FaultInterval
from faultstream.streams.stages.blame import Blame, Finding
from faultstream.streams.stages.checks import CALM, CheckEvaluator
from faultstream.streams.stages.exercise import Exposure
from faultstream.streams.stages.readings import Marks, Reading
from faultstream.streams.stages.vitals import Seen, Usual, Vitals

RECOVERED_WINDOWS = 3
"""How many calm windows in a row, after a fault, make a recovery."""
MAX_LISTED = 200
"""How many faults, reasons and gaps a verdict lists, so that it fits in one message."""
_ROUNDING_S = 1e-6


class WindowObservation(Struct, frozen=True, kw_only=True):
    """A window as the checks and the first detector saw it."""

    time: float
    state: ScoreState
    phase: PhaseName | None
    readings: list[Reading]
    """One for each check."""
    marks: Marks = Marks()
    phase_began: float = -math.inf
    in_incident: bool = False
    """Whether it lies in the baseline, and was not learned from."""
    usual: Usual | None = None
    """In the first window after a baseline."""
    finding: Finding | None = None
    alarming: bool = False
    alert_opened: bool = False


class PendingFault(Struct):
    """A fault whose verdict can still change."""

    first: FaultEvent
    states: list[str] = []
    start: float | None = None
    end: float | None = None
    detail: str = ""
    delay_s: float | None = None
    blame: Blame = field(default_factory=Blame)
    decided: bool = False
    """Whether it is too late for the fault to be detected."""
    calm_since: float | None = None
    calm_after: int = 0
    windows_after: int = 0
    range_s: float = 0.0
    """How far past a step the series reach that last kept it from being calm."""
    reach: Reach | None = None
    exposure: Exposure = field(default_factory=Exposure)

    def apply(self, event: FaultEvent) -> None:
        if event.state in self.states:
            return
        self.states.append(event.state)
        self.detail = event.detail or self.detail
        self.reach = event.reach or self.reach
        if event.state == "active":
            self.start = event.time
        elif event.state != "requested" and self.end is None:
            self.end = event.time

    @property
    def interval(self) -> FaultInterval:
        return FaultInterval.of(self.start, self.end)

    def observe(self, moment: WindowObservation, vitals: Vitals | None) -> None:
        if self.start is None or moment.finding is None:
            return
        if moment.alert_opened and self.delay_s is None:
            self.delay_s = round(moment.time - self.start, 6)
        # A fault shorter than a step shows in the first window after it.
        if self.interval.contains(moment.time) or (moment.time > self.start and not self.blame.windows):
            self.blame.add(moment.finding)
            if vitals:
                self.exposure.add(moment.finding.values, vitals)

    def follow_recovery(self, time: float, ranges_s: list[float]) -> None:
        """Take the range past a step of each thing that is amiss in a window. With none, it is calm."""
        if self.calm_after >= RECOVERED_WINDOWS:
            return
        if not (calm := not ranges_s):
            self.calm_since, self.calm_after, self.range_s = None, 0, min(ranges_s)
        elif self.calm_since is None:
            self.calm_since = time
        if self.end is not None and time - min(ranges_s, default=0) > self.end:
            self.windows_after += 1
            self.calm_after += calm

    def verdict(self, columns: Columns) -> FaultVerdict:
        recovered, recovery_s = None, None
        if self.calm_after >= RECOVERED_WINDOWS and self.calm_since is not None and self.end is not None:
            recovered, recovery_s = True, round(max(0.0, self.calm_since - self.end), 6)
        elif self.windows_after >= RECOVERED_WINDOWS and not self.calm_after:
            recovered = False
        exercised, exercise = None, ""
        if self.exposure.windows:
            exercised, exercise = self.exposure.sign(self.first.target, self.reach, columns)
        return FaultVerdict(
            run=self.first.run,
            id=f"{self.first.run}/fault/{self.first.fault}",
            fault=self.first.fault,
            target=self.first.target,
            kind=self.first.kind,
            step=self.first.step,
            landed=self.start is not None,
            start=self.start,
            end=self.end,
            windows=self.blame.windows,
            detected=self.delay_s is not None,
            delay_s=self.delay_s,
            suspects=self.blame.suspects(columns),
            evidence=self.blame.evidence(columns),
            detail=self.detail,
            recovered=recovered,
            recovery_s=recovery_s,
            recovery_range_s=round(min(self.range_s, recovery_s or 0.0), 3),
            exercised=exercised,
            exercise=exercise,
        )


class FaultTracker(Struct):
    """Holds windows back until every injector has passed them, so alerts never wait for an injector."""

    step_s: float
    judges: list[CheckEvaluator]
    expecting: bool = False
    """Whether the run has expectations, which like checks are judged fault by fault at its end."""
    events: list[FaultEvent] = []
    """Those that no window has reached yet, in time order."""
    moments: list[WindowObservation] = []
    cases: dict[str, PendingFault] = {}
    verdicts: dict[str, FaultVerdict | None] = {}
    """The faults in the order they were first heard of; None while one is a case."""
    durations_s: dict[str, float] = {}
    """How long each fault that has not ended was meant to last, where that is known."""
    reached: float = -math.inf
    """The latest window that every injector has passed."""
    injecting: bool = False
    """Whether the run is an experiment, whose faults must be exercised."""
    vitals: Vitals | None = None
    last_cleared: tuple[str, float] | None = None
    """Of the faults that landed, the latest to end, and when it did."""

    @property
    def settled(self) -> list[FaultVerdict]:
        return [fault for fault in self.verdicts.values() if fault]

    def add_event(self, event: FaultEvent) -> None:
        bisect.insort(self.events, event, key=lambda other: (other.time, other.source))

    def advance(self, horizon: float, columns: Columns) -> list[FaultVerdict]:
        settled = []
        while self.moments and self.moments[0].time < horizon:
            moment = self.moments.pop(0)
            self.reached = moment.time
            self._apply_events(moment.time)
            settled += [self._settle(case, columns) for case in self._observe(moment, columns)]
        return settled

    def finish(self, columns: Columns) -> list[FaultVerdict]:
        settled = self.advance(math.inf, columns)
        self._apply_events(math.inf)
        return settled + [self._settle(case, columns) for case in list(self.cases.values())]

    def _apply_events(self, until: float) -> None:
        while self.events and self.events[0].time <= until:
            event = self.events.pop(0)
            if event.fault not in self.verdicts:
                self.verdicts[event.fault] = None
                self.cases[event.fault] = PendingFault(event)
            if case := self.cases.get(event.fault):
                case.apply(event)
                if case.end is not None:
                    self.durations_s.pop(event.fault, None)
                    if case.start is not None and case.end == event.time:
                        self.last_cleared = event.fault, case.end
                elif event.duration_s is not None:
                    self.durations_s[event.fault] = event.duration_s

    def _observe(self, moment: WindowObservation, columns: Columns) -> list[PendingFault]:
        """Show a window to the checks and the cases, and return the cases that it closes."""
        lasting = [key for key, case in self.cases.items() if case.interval.contains(moment.time)]
        current = [*map(span_of, lasting), *filter(None, [moment.phase])]
        amiss = []
        if moment.alarming and moment.finding:
            amiss.append(columns.series[moment.finding.evidence.argmax()].partition("{")[0])
        for judge, reading in zip(self.judges, moment.readings, strict=True):
            for span, whole in self._spans(moment, judge.selector.metric, lasting):
                judge.add(span, reading, moment.marks, whole=whole)
            judge.follow_waiting(moment.time, current, reading, moment.marks)
            if "recovery" in judge.check.during and not judge.holds(reading, moment.marks):
                amiss.append(judge.selector.metric)
        ranges_s = [self._range_s(moment, metric) - self.step_s for metric in amiss]
        if moment.usual:
            self.vitals = Vitals(moment.usual)

        closed = []
        for key, case in self.cases.items():
            case.decided = moment.time > case.interval.detection_deadline(self.step_s)
            overtaken = bool(set(lasting) - {key})
            # What happens under a ramp's next step is that step's doing.
            if not case.decided and not (case.first.step and overtaken and key not in lasting):
                case.observe(moment, self.vitals if self.injecting else None)
            # Under the next fault, or against a new normal, a recovery from this one cannot be told.
            hidden = case.start is None or moment.state == "not_ready" or overtaken
            if moment.state == "ready" and not hidden:
                case.follow_recovery(moment.time, ranges_s)
            if case.decided and (hidden or case.calm_after >= RECOVERED_WINDOWS):
                closed.append(case)
        if self.vitals and moment.finding:
            cleared = self.last_cleared[1] if self.last_cleared else -math.inf
            self.vitals.add(Seen(moment.time, moment.finding.values, moment.marks.ranges_s), cleared)
        return closed

    def _range_s(self, moment: WindowObservation, metric: str) -> float:
        return max(self.step_s, moment.marks.ranges_s.get(metric, 0))

    def _spans(
        self, moment: WindowObservation, metric: str, lasting: list[str]
    ) -> Iterator[tuple[str, bool]]:
        """Yield each fault and phase that a value tells of, and whether it tells of nothing else."""
        since = moment.time - self._range_s(moment, metric) + _ROUNDING_S
        # Nothing begins on a tick, so the first step of a span is let in although it begins before it.
        for key in lasting:
            yield span_of(key), since + self.step_s > (self.cases[key].start or -math.inf)
        if not lasting and self.last_cleared and since < self.last_cleared[1]:
            yield span_of(self.last_cleared[0]), False
        elif moment.phase:
            whole = since + self.step_s > moment.phase_began
            yield moment.phase, whole
            if moment.phase == "baseline" and not moment.in_incident:
                yield CALM, whole

    def _settle(self, case: PendingFault, columns: Columns) -> FaultVerdict:
        del self.cases[case.first.fault]
        verdict = self.verdicts[case.first.fault] = case.verdict(columns)
        if not self.judges and not self.expecting:
            self._forget()
        return verdict

    def _forget(self) -> None:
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


def span_of(fault: str) -> str:
    """The key under which a check tallies a fault's windows, apart from those of the phases."""
    return f"fault/{fault}"
