"""Follows one fault through the scored windows, to its detection, suspects and recovery."""

import math
from collections.abc import Sequence

from msgspec import Struct, field

from faultstream.detectors.base import Columns, Mask
from faultstream.events import AlertSeverity, Evidence, FaultEvent, FaultVerdict, PhaseName, Reach, ScoreState
from faultstream.series import metric_of
from faultstream.streams.fault_interval import FaultInterval
from faultstream.streams.stages.blame import Blame, Finding
from faultstream.streams.stages.health import BaselineStats, Exposure, HealthTracker
from faultstream.streams.stages.limits import ENTRY_SIZE
from faultstream.streams.stages.readings import Marks, Reading
from faultstream.streams.stages.recovery import Aftermath

RECOVERED_WINDOWS = 3
"""A recovery takes this many calm windows in a row, or one fewer if no more can be seen. A window is calm if
no symptom ails and the recovery checks hold."""
_ARRAYS_A_FINDING = 4


class WindowObservation(Struct, frozen=True, kw_only=True):
    """What the fault stage needs from one window: the checks' readings and the first detector's result."""

    time: float
    state: ScoreState
    phase: PhaseName | None
    readings: list[Reading]
    """One reading for each check."""
    marks: Marks = Marks()
    phase_began: float = -math.inf
    in_incident: bool = False
    """Whether the window lies in an incident within the baseline, and so was not learned from."""
    usual: BaselineStats | None = None
    """The baseline's statistics. They are set only in the first window after a baseline."""
    finding: Finding | None = None
    alarming: bool = False
    alert_opened: bool = False
    impact_opened: float | None = None
    """When the newest of the open impact alerts opened."""

    @property
    def size(self) -> int:
        """About how much memory it takes, in values."""
        columns = len(self.finding.values) if self.finding else 0
        return ENTRY_SIZE + _ARRAYS_A_FINDING * columns + ENTRY_SIZE // 10 * sum(map(len, self.readings))


class PendingFault(Struct, rename={"deadline_passed": "decided"}):
    """A fault whose verdict can still change."""

    first: FaultEvent
    states: list[str] = []
    start: float | None = None
    end: float | None = None
    detail: str = ""
    delay_s: float | None = None
    blame: Blame = field(default_factory=Blame)
    deadline_passed: bool = False
    """Whether it is too late for the fault to be detected."""
    calm_since: float | None = None
    calm_after: int = 0
    """How many calm windows in a row have followed the fault's end."""
    windows_after: int = 0
    range_s: float = 0.0
    """How far the last abnormal series' query looks back beyond a step. Recovery may be that much earlier."""
    reach: Reach | None = None
    exposure: Exposure = field(default_factory=Exposure)
    alarmed: bool = False
    """Whether any of its windows scored over the threshold."""
    is_impact: bool = False
    is_masked: bool = False
    """Whether an impact alert from before the fault was open during it."""
    aftermath: Aftermath = field(default_factory=Aftermath)
    followed_until: float | None = None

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

    @property
    def is_under_alert(self) -> bool:
        """Whether an alert that opened earlier may be about this fault too, as for a ramp's later step."""
        return self.is_masked or (self.alarmed and bool(self.first.step))

    def needs(self, columns: Columns) -> Mask:
        """Return the columns that its verdict may rest on."""
        return self.blame.needs(columns) | self.aftermath.needs(self.first.target, columns)

    def observe(self, window: WindowObservation, health: HealthTracker | None) -> None:
        if self.start is None or window.finding is None:
            return
        if window.alert_opened and self.delay_s is None:
            self.delay_s = round(window.time - self.start, 6)
        # A fault shorter than a step shows in the first window after it.
        if self.interval.contains(window.time) or (window.time > self.start and not self.blame.windows):
            self.blame.add(window.finding)
            self.alarmed |= window.alarming
            self.is_masked |= window.impact_opened is not None and window.impact_opened < self.start
            if health:
                self.exposure.add(window.finding.values, health)

    def follow_severity(self, impact_opened: float | None, step_s: float) -> None:
        self.is_impact |= impact_opened is not None and self.interval.is_detected_at(impact_opened, step_s)

    def follow_recovery(
        self, window: WindowObservation, broken: Sequence[Evidence], step_s: float, columns: Columns
    ) -> None:
        """Count calm windows. `broken` has the series of the recovery checks that this window breaks."""
        if self.calm_after >= RECOVERED_WINDOWS or window.finding is None:
            return
        time = self.followed_until = window.time
        self.aftermath.add(window.finding, broken, self.first.target, columns)
        if self.aftermath.is_resting:  # If no flap follows, the recovery dates from here.
            self.calm_since = self.calm_since or time
            return
        metrics = (metric_of(each.series) for each in self.aftermath.ailing)
        ranges_s = [max(0.0, window.marks.ranges_s.get(metric, 0) - step_s) for metric in metrics]
        if not (calm := not ranges_s):
            self.calm_since, self.calm_after, self.range_s = None, 0, min(ranges_s)
        elif self.calm_since is None:
            self.calm_since = time
        if self.end is not None and time - min(ranges_s, default=0) > self.end:
            self.windows_after += 1
            self.calm_after += calm

    def _recovery(self, calm_windows: int) -> tuple[bool | None, float | None]:
        if self.calm_after >= calm_windows and self.calm_since is not None and self.end is not None:
            return True, round(max(0.0, self.calm_since - self.end), 6)
        return False if self.windows_after >= RECOVERED_WINDOWS and not self.calm_after else None, None

    def verdict(self, columns: Columns, *, is_final: bool = False) -> FaultVerdict:
        recovered, recovery_s = self._recovery(RECOVERED_WINDOWS - is_final)
        exercised, exercise = None, ""
        if self.exposure.windows:
            exercised, exercise = self.exposure.was_exercised(self.first.target, self.reach, columns)
        severity: AlertSeverity = "impact" if self.is_impact else "change"
        watched_s = self.end and round(max(0.0, (self.followed_until or self.end) - self.end), 6)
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
            severity=None if self.delay_s is None else severity,
            masked=self.is_masked and self.delay_s is None,
            stands_out=self.blame.stands_out and (self.delay_s is not None or self.is_under_alert),
            watched_s=watched_s,
            not_recovered=() if recovered else self.aftermath.ailing,
            lingering=() if recovered is None else self.aftermath.lingering,
        )
