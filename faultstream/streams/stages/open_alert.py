"""The life of one alert: the series that it owns, its severity, and how it ends."""

import numpy as np
from msgspec import Struct, field, structs

from faultstream.detectors.base import Columns, Condition, Floats, Indices, Mask, narrowed
from faultstream.events import AlertSeverity, Ending, Evidence
from faultstream.streams.stages.blame import MAX_SERIES, Blame, Finding, has_any, no_columns, widen

CLAIM_SHARE = 0.1
"""An alert claims a series whose part of the score exceeds this share of the margin, or of its own peak."""
INVOLVED_SHARE = 0.3
"""A chief suspect has at least this share of the first suspect's blame."""
_CALM_WINDOWS, _CALM_WINDOWS_OF_IMPACT = 2, 3
_RELEASE_SHARE = 0.75
_CLAIM_WINDOWS = 8
# Faults spread. So for this many windows, or while its part of the score grows by this factor in each, and
# for this long at most, a new alert takes every series that moves.
_SPREADING_WINDOWS, _GROWTH, _SPREADING_S = 4, 1.1, 270.0
_UNFOLDING_S = 30.0
_JUMP = 2.0  # A series that goes this many times as far, and as many margins past a peak, is a new event.
_SPAN_EVIDENCE = 3


class AlertSpan(Struct, frozen=True):
    """What /metrics shows of an alert."""

    opened: float
    closed: float | None
    suspect: str
    """The first suspect, or an empty string if no service stands out."""
    severity: AlertSeverity = "impact"
    ended: Ending | None = None
    impact_since: float | None = None
    """When the alert became an impact, if that was later than its opening."""
    evidence: tuple[Evidence, ...] = ()
    """The series that moved most. For an impact, the worst symptom is first."""


class OpenAlert(Struct):
    """An open alert. `margin`, in its methods, is the distance from a typical score to the threshold."""

    opened: float
    blame: Blame = field(default_factory=Blame)
    age: int = 0
    calm: int = 0
    growing: bool = True
    excess: float = 0.0
    """The alert's part of the latest score."""
    claims: Floats = field(default_factory=no_columns)
    """For each series, the number of further quiet windows after which this alert's claim on it expires."""
    peak: float = 0.0
    symptom_peak: float = 0.0
    """The largest part of the score that one of its series has had, and one of its symptoms."""
    severity: AlertSeverity = "impact"
    impact_since: float | None = None
    distances: Floats = field(default_factory=no_columns)
    """How far each series has lately been from its usual value. It follows a new distance by quarters."""
    has_ailed: bool = False
    settled: tuple[Evidence, ...] = ()
    """The series that took the alert's score down by settling, and not by coming back."""

    def claim(self, shares: Floats, offered: Mask, margin: float, columns: Columns) -> float:
        """Renew the claims, take those of the `offered` series that moved, and return the alert's part."""
        claims = widen(self.claims, len(shares))
        claimable = (claims > 0) | offered
        self.peak = float(shares[claimable].max(initial=self.peak))
        self.symptom_peak = float(shares[claimable & columns.roles.symptom].max(initial=self.symptom_peak))
        is_out = claimable & (shares > CLAIM_SHARE * min(margin, self.peak))
        self.claims = np.where(is_out, _CLAIM_WINDOWS, np.maximum(claims - 1, 0))
        return float(shares[self.claims > 0].sum())

    def follow(self, time: float, finding: Finding, excess: float, margin: float, columns: Columns) -> bool:
        """Take in a window, of whose score the alert has `excess`. Return whether it became an impact."""
        own = np.True_ if finding.shares is None else self.claims > 0
        turns = self.severity == "change" and has_any(own & finding.at_least(Condition.HARMFUL))
        if turns:
            self.severity, self.impact_since, self.settled = "impact", time if self.age else None, ()

        is_calm, settling = excess <= _RELEASE_SHARE * margin, own & finding.exactly(Condition.ENDURED)
        is_ailing = has_any(own & finding.at_least(Condition.RESTING))
        self.has_ailed |= is_ailing
        if self._follows_symptoms(finding):
            is_calm = not is_ailing
        elif finding.shares is not None:
            settling |= own & finding.exactly(Condition.SETTLED)
            # A minor series does not decide the ending. A deploy takes a series' part away as it settles.
            settling &= is_calm or finding.shares[settling].sum() >= CLAIM_SHARE * excess
        if is_settling := has_any(settling):
            latest = {each.series: each for each in (*self.settled, *finding.evidence_for(settling, columns))}
            self.settled = tuple(latest.values())[:MAX_SERIES]
        distances = _distances(finding)
        self.distances = (
            distances / 4 + 0.75 * widen(self.distances, len(distances)) if self.age else distances
        )
        self.age += 1
        self.calm = self.calm + 1 if is_calm and self.age > 1 and not is_settling else 0
        self.growing &= bool(excess > _GROWTH * self.excess)
        self.excess = excess
        return turns

    def needs(self, columns: Columns) -> Mask:
        """Return the columns that keep it open, or that it may name."""
        # If the detector does not split its score, any series that is out of place may be keeping it up.
        own = self.claims if len(self.claims) else self.distances
        return self.blame.needs(columns) | (widen(own, len(columns.series)) > 0)

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        self.blame.keep(kept, kept_services)
        self.claims, self.distances = narrowed(self.claims, kept), narrowed(self.distances, kept)

    def is_over(self, finding: Finding) -> bool:
        return self.calm >= (_CALM_WINDOWS_OF_IMPACT if self._follows_symptoms(finding) else _CALM_WINDOWS)

    def _follows_symptoms(self, finding: Finding) -> bool:
        """An impact lasts while a symptom ails, if the detector can say so. Otherwise the score decides."""
        return self.severity == "impact" and self.has_ailed and finding.shares is not None

    def is_spreading(self, time: float) -> bool:
        return (self.age < _SPREADING_WINDOWS or self.growing) and time - self.opened < _SPREADING_S

    def is_unfolding(self, time: float) -> bool:
        """Whether it is an outage so young that queries' ranges are still bringing its effects to light."""
        return self.has_ailed and time - self.opened < _UNFOLDING_S

    def would_hide(self, finding: Finding, shares: Floats, margin: float, columns: Columns) -> Mask:
        """Return the series that show something new, which this change must not take for its own."""
        if self.severity == "impact":
            return np.zeros(len(shares), np.bool_)
        is_far = shares > np.where(columns.roles.symptom, self.symptom_peak, self.peak) + _JUMP * margin
        # A part also jumps when later windows merely confirm a move.
        is_far &= ~(_distances(finding) < _JUMP * widen(self.distances, len(shares)))
        is_first_symptom = self.symptom_peak < CLAIM_SHARE * margin
        hidden: Mask = is_far | (finding.at_least(Condition.AILING) & (shares > 0) & is_first_symptom)
        return hidden

    def involves(self, service: int, columns: Columns) -> bool:
        """Whether the service is a chief suspect of this alert, which still claims one of its series."""
        blame = widen(self.blame.by_service, len(columns.services))
        is_claimed = columns.highest_by_service(self.claims)[service] > 0
        return bool(is_claimed and blame[service] >= INVOLVED_SHARE * blame.max())

    def part_of(self, finding: Finding, columns: Columns) -> Finding:
        evidence = np.where(self.claims > 0, finding.evidence, 0.0)
        by_service = np.where(columns.highest_by_service(evidence) > 0, finding.by_service, 0.0)
        return structs.replace(finding, evidence=evidence, by_service=by_service)

    def evidence(self, ended: Ending | None, columns: Columns) -> tuple[Evidence, ...]:
        return self.settled if ended and self.settled else self.blame.evidence(columns)

    def span(self, closed: float | None, ended: Ending | None, columns: Columns) -> AlertSpan:
        suspect = self.blame.suspects(columns)[0] if self.blame.stands_out else ""
        evidence = self.evidence(ended, columns)[:_SPAN_EVIDENCE]
        return AlertSpan(self.opened, closed, suspect, self.severity, ended, self.impact_since, evidence)


def _distances(finding: Finding) -> Floats:
    distances = np.abs(finding.values / 4 - finding.usual / 4)  # Quarters cannot overflow.
    return np.where(np.isfinite(distances), distances, 0.0)
