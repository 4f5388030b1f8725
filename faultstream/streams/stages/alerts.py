"""Turns scores into alerts. Detectors only give scores; `AlertPolicy` opens and closes their alerts."""

import math

import numpy as np
from msgspec import Struct, field

from faultstream.detectors.base import Columns, Condition, Floats, Indices, Mask, narrowed
from faultstream.events import Alert, Ending
from faultstream.streams.stages.blame import Finding, has_any, no_columns, widen
from faultstream.streams.stages.open_alert import CLAIM_SHARE, INVOLVED_SHARE, AlertSpan, OpenAlert
from faultstream.streams.stages.scoring import Scorer

_EXCUSED_SHARE = 0.1  # A service with less blame than this share of its evidence only suffers from another.
_LEFTOVER_WINDOWS = 2
_REMEMBERED_ALERTS = 100


class AlertPolicy(Struct):
    """Opens an alert above the threshold, and closes it once it has been calm for a few windows.

    An alert is a change until one of its series does harm, and an impact from then on. A window without
    data changes nothing, since missing data does not show a recovery.

    If the detector splits its score by series, an alert claims (owns) the series that moved, and is
    judged by their part alone. A series that no alert claims goes, in order:

    1. to the newest alert, while that is still spreading;
    2. to an alert of which it is an effect, or an outage that is still unfolding, unless a mere change
       would hide something new that way;
    3. to a new alert, if such series pass the threshold by themselves.
    """

    run: str
    detector: str
    open: list[OpenAlert] = []
    opened_total: int = 0
    closed: list[AlertSpan] = []
    """The latest closed alerts. /metrics would otherwise miss one that fell between two scrapes."""
    forgotten_until: float = -math.inf
    """The latest opening time among the alerts that have been dropped from `closed`."""
    impacts_total: int = 0
    leftovers: Floats = field(default_factory=no_columns)
    """Claims on the series that stayed out after an impact had ended. They open no alert of their own."""

    def observe(self, time: float, finding: Finding, scorer: Scorer, columns: Columns) -> list[Alert]:
        if not self.open and finding.score <= scorer.threshold and not has_any(self.leftovers):
            return []
        margin, shares = scorer.threshold - scorer.typical, finding.shares
        if shares is not None:
            self._release_claims(time, finding, shares, margin, columns)
        claimer = self._alert_for_unclaimed(time, finding, scorer, columns)
        outputs = []
        for alert in list(self.open):
            excess = finding.score - scorer.typical
            if shares is not None:
                excess = alert.claim(
                    shares, ~self._claimed(len(shares)) & (alert is claimer), margin, columns
                )
            became_impact = alert.follow(time, finding, excess, margin, columns)
            self.impacts_total += became_impact
            if not alert.calm:
                # What an earlier impact left behind would outweigh a mere change.
                is_shared = len(self.open) > 1 or (alert.severity == "change" and has_any(self.leftovers))
                alert.blame.add(alert.part_of(finding, columns) if is_shared else finding)
            if alert.age == 1 or became_impact:
                outputs.append(self._event(alert, None, None, columns))
            elif alert.is_over(finding):
                # The time of day or the load may have come to explain a series that never came back.
                alert.settled = alert.settled or alert.blame.still_out(finding, columns)
                if alert.severity == "impact" and shares is not None:
                    self.leftovers = np.maximum(widen(self.leftovers, len(shares)), alert.claims)
                outputs.append(
                    self._close(alert, time, "new_normal" if alert.settled else "recovered", columns)
                )
        return outputs

    def close(self, time: float, columns: Columns) -> list[Alert]:
        """End every alert, because a new baseline takes the present state for normal."""
        self.leftovers = no_columns()
        return [self._close(alert, time, "new_normal", columns) for alert in list(self.open)]

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        """Renumber the columns and services."""
        self.leftovers = narrowed(self.leftovers, kept)
        for alert in self.open:
            alert.keep(kept, kept_services)

    def latest_impact(self) -> float | None:
        """When the newest of the open impacts opened."""
        return max((alert.opened for alert in self.open if alert.severity == "impact"), default=None)

    def spans(self, columns: Columns) -> list[AlertSpan]:
        """The open alerts and the latest closed ones, in the order that they opened."""
        spans = [*self.closed, *(alert.span(None, None, columns) for alert in self.open)]
        return sorted(spans, key=lambda span: span.opened)

    def _close(self, alert: OpenAlert, time: float, ended: Ending, columns: Columns) -> Alert:
        self.open = [other for other in self.open if other is not alert]
        self.closed.append(alert.span(time, ended, columns))
        if len(self.closed) > _REMEMBERED_ALERTS:
            self.forgotten_until = max(self.forgotten_until, self.closed.pop(0).opened)
        return self._event(alert, time, ended, columns)

    def _release_claims(
        self, time: float, finding: Finding, shares: Floats, margin: float, columns: Columns
    ) -> None:
        """Give up the claims that would hide a new fault behind an old change."""
        if has_any(self.leftovers):
            left = widen(self.leftovers, len(shares))
            is_out = (left > 0) & (shares > CLAIM_SHARE * margin)
            left = np.where(is_out, _LEFTOVER_WINDOWS, (left - 1).clip(0, _LEFTOVER_WINDOWS - 1))
            self.leftovers = left * ~finding.at_least(Condition.AILING)
        for alert in self.open:
            if not alert.is_spreading(time):
                hidden = alert.would_hide(finding, shares, margin, columns)
                alert.claims = widen(alert.claims, len(shares)) * ~hidden

    def _alert_for_unclaimed(
        self, time: float, finding: Finding, scorer: Scorer, columns: Columns
    ) -> OpenAlert | None:
        """Return the alert that may claim new series in this window, opening one if need be."""
        if self.open and (finding.shares is None or self.open[-1].is_spreading(time)):
            return self.open[-1]
        if finding.score <= scorer.threshold:
            return None
        if finding.shares is not None and (self.open or has_any(self.leftovers)):
            unclaimed = np.where(self._claimed(len(finding.shares)), 0.0, finding.shares)
            if (
                unclaimed.sum() <= scorer.threshold
            ):  # Harm that is too faint for an alert of its own joins one.
                harm = unclaimed * finding.at_least(Condition.HARMFUL)
                owners = (each for each in reversed(self.open) if _is_effect_of(each, harm, finding, columns))
                return next(owners, None) if harm.any() else None
            for alert in reversed(self.open):
                is_new = alert.would_hide(
                    finding, unclaimed, scorer.threshold - scorer.typical, columns
                ).any()
                if not is_new and (
                    alert.is_unfolding(time) or _is_effect_of(alert, unclaimed, finding, columns)
                ):
                    return alert
        self.open.append(OpenAlert(time, severity="change"))
        self.opened_total += 1
        return self.open[-1]

    def _claimed(self, width: int) -> Mask:
        claims = sum((widen(alert.claims, width) for alert in self.open), widen(self.leftovers, width))
        return claims > 0

    def _event(self, alert: OpenAlert, closed: float | None, ended: Ending | None, columns: Columns) -> Alert:
        stage = "closed" if ended else "opened" if alert.impact_since is None else "impact"
        return Alert(
            run=self.run,
            id=f"{self.run}/{alert.opened}/{self.detector}/{stage}",
            detector=self.detector,
            opened=alert.opened,
            closed=closed,
            suspects=alert.blame.suspects(columns),
            evidence=alert.evidence(ended, columns),
            severity=alert.severity,
            impact_since=alert.impact_since,
            ended=ended,
            stands_out=alert.blame.stands_out,
        )


def _is_effect_of(alert: OpenAlert, shares: Floats, finding: Finding, columns: Columns) -> bool:
    """Whether the series with these shares belong to one of an alert's chief suspects, or to a victim."""
    moved = columns.highest_by_service(shares)
    if moved.max(initial=0.0) < INVOLVED_SHARE * shares.max():  # They are of no service, such as the load's.
        return True
    service = int(np.argmax(finding.by_service * (moved >= INVOLVED_SHARE * moved.max())))
    is_victim = (
        finding.by_service[service] < _EXCUSED_SHARE * columns.highest_by_service(finding.evidence)[service]
    )
    return alert.involves(service, columns) or (alert.has_ailed and bool(is_victim))
