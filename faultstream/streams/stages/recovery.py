"""Names the series that keep a system from having recovered, and those that merely linger."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from faultstream.detectors.base import Columns, Condition, Floats, Indices, Mask, narrowed
from faultstream.events import Evidence
from faultstream.streams.stages.blame import MAX_SERIES, Finding, no_columns, widen

_LEARNED, _BACK = 0.5, 0.1  # The shares of a harmful move at which it has been learned, and is undone.
_REPLICAS_BACK = 0.7
_LINGERING = 0.05


class Aftermath(Struct):
    """Follows the series from a fault's start until the system has recovered from it.

    Each series is held to its usual value from before the fault. A detector may come to accept a worse one,
    as time passes or with a new baseline, but that is no recovery.
    """

    ailing: tuple[Evidence, ...] = ()
    """The symptoms and checked series that were not back in the latest window."""
    lingering: tuple[Evidence, ...] = ()
    before: Floats = field(default_factory=no_columns)
    harmful: Floats = field(default_factory=no_columns)
    """Each series' value when it last did harm, or NaN."""
    lost: list[int] = []
    """The symptoms that vanished for so long that the detector no longer expects them."""
    is_resting: bool = False
    """Whether all is back, but perhaps only until the next flap. `ailing` is then the last flap's."""

    @np.errstate(all="ignore")
    def add(self, finding: Finding, broken: Sequence[Evidence], target: str, columns: Columns) -> None:
        """Take in a window. `broken` has the series of the recovery checks that it breaks."""
        values, width = finding.values, len(finding.values)
        self.before = np.concatenate([self.before, finding.usual[len(self.before) :]])
        does_harm = finding.at_least(Condition.HARMFUL) & np.isfinite(values)
        self.harmful = np.where(does_harm, values, widen(self.harmful, width, np.nan))
        lost = [*self.lost, *np.flatnonzero(finding.exactly(Condition.ENDURED)).tolist()]
        self.lost = [column for column in lost if np.isnan(values[column])]

        is_ailing = finding.at_least(Condition.AILING) | self._is_accepted_harm(finding, target, columns)
        is_ailing[self.lost] = True
        then = structs.replace(finding, usual=self.before)
        named = {each.series: each for each in (*then.evidence_for(is_ailing, columns), *broken)}
        self.is_resting = not named and bool(finding.exactly(Condition.RESTING).any())
        if not self.is_resting:
            self.ailing = tuple(named.values())[:MAX_SERIES]
        has_moved = np.abs(values - self.before) > _LINGERING * np.abs(self.before)
        is_elsewhere = finding.at_least(Condition.ELSEWHERE) & has_moved & ~columns.roles.traffic[:width]
        self.lingering = then.evidence_for(is_elsewhere & ~is_ailing, columns)

    def needs(self, target: str, columns: Columns) -> Mask:
        """Return the columns without which a system that is not back could seem to be."""
        needed: Mask = np.isfinite(widen(self.harmful, len(columns.series), np.nan))
        needed[self.lost] = True
        return needed | (columns.roles.up & _is_of(target, columns))

    def keep(self, kept: Indices) -> None:
        self.before, self.harmful = narrowed(self.before, kept), narrowed(self.harmful, kept)
        self.lost = np.searchsorted(kept, self.lost).tolist()

    def _is_accepted_harm(self, finding: Finding, target: str, columns: Columns) -> Mask:
        """Return the symptoms that are worse than before the fault, although the detector lets them pass."""
        values, usual, before, roles = finding.values, finding.usual, self.before, columns.roles
        move, width = self.harmful - before, len(values)
        was_learned = ((usual - before) / move > _LEARNED) & ((values - before) / move > _BACK)
        is_dark = np.isfinite(move) & np.isnan(values)
        held = np.minimum(usual, values)
        has_crept = roles.latency[:width] & (held > before) & (before > 0) & ~roles.is_slight(held, before)
        # A service may be scaled in without harm, but a target that has lost its replicas is not back.
        is_short = (roles.up & _is_of(target, columns))[:width] & (values < _REPLICAS_BACK * before)
        accepted: Mask = was_learned | is_dark | has_crept | is_short
        return accepted


def _is_of(service: str, columns: Columns) -> Mask:
    if service not in columns.services:
        return np.zeros(len(columns.series), np.bool_)
    is_own: Mask = columns.service_index == columns.services.index(service)
    return is_own
