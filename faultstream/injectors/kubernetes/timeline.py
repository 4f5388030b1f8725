"""From sightings of a fault to the moments when it began and ended, by our clock."""

from dataclasses import dataclass
from typing import Literal

from faultstream.durations import format_duration
from faultstream.injectors.base import Report
from faultstream.injectors.kubernetes.tool import FaultStatus

_STAMP_S = 1
"""The cluster's times are cut to whole seconds."""


@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """How long to wait for a cluster."""

    lag_s: float = 10
    """A time that is learned later than this is moved up."""
    landing_s: float = 180
    """For a fault to take effect. Litmus first starts three pods in turn, and may pull their images."""
    overtime_s: float = 10
    """For the tool to end a fault by itself, which is surer than stopping it."""
    removal_s: float = 60


@dataclass
class FaultTimeline:
    """Reports "active" and then "cleared", or else "failed", once each."""

    report: Report
    asked_at: float
    duration_s: float | None
    lag_s: float
    start: float | None = None
    end: float | None = None

    def follow(self, sighting: FaultStatus, now: float, skew_s: float, cause: str = "") -> None:
        """Take a sighting. A `cause` says why the fault is to end, where it is not its own duration."""
        if self.end is not None:
            return
        if self.start is None:
            if not sighting.applied:
                return
            moment = now if sighting.applied_at is None else sighting.applied_at - skew_s
            self.start = self._tell("active", moment, self.asked_at, now, "")
        if sighting.timed and self.duration_s is not None and now >= self.start + self.duration_s:
            self.end = self._tell("cleared", self.start + self.duration_s, self.start, now, "")
        elif not sighting.in_place and (not sighting.timed or sighting.finished or cause):
            moment = now if sighting.lifted_at is None else sighting.lifted_at - skew_s
            self.end = self._tell("cleared", moment, self.start, now, cause or self._shortfall(moment))

    def fail(self, reason: str, now: float) -> None:
        """Give up on a fault that has not landed."""
        if self.start is None and self.end is None:
            self.end = now
            self.report("failed", now, reason)

    def _shortfall(self, end: float) -> str:
        if (
            self.duration_s is None
            or self.start is None
            or end + 2 * _STAMP_S >= self.asked_at + self.duration_s
        ):
            return ""
        lasted = format_duration(max(0, end - self.start))
        return f"ended early, after {lasted} of {format_duration(self.duration_s)}"

    def _tell(
        self, state: Literal["active", "cleared"], moment: float, earliest: float, now: float, detail: str
    ) -> float:
        # The controller's clock may differ again, but nothing precedes its cause or follows its news.
        moment = min(max(moment, earliest), now)
        if (late_s := now - self.lag_s - moment) > 0:
            moment += late_s
            detail = "; ".join(filter(None, (detail, f"really {state} {format_duration(late_s)} earlier")))
        self.report(state, moment, detail)
        return moment
