"""Holds what waits in a pipeline, for a slow source, a fit or a window's end, to the run's limits."""

from collections.abc import Collection

from faultstream.streams.stages import limits
from faultstream.streams.stages.faults import FaultTracker
from faultstream.streams.stages.intake import Cursor
from faultstream.streams.stages.paging import Pager

_AUDITS = 50


def is_audit_due(values: int) -> bool:
    """Whether so many values have come that the backlog must be measured. That is too slow for each event."""
    return values * _AUDITS >= limits.WAITING_VALUES.most


def audit(
    cursors: Collection[Cursor], faults: FaultTracker, pager: Pager | None, step_s: float, *, is_fitting: bool
) -> None:
    """Raise `InputError` if too much waits, and say what it waits for."""
    limits.WAITING_FAULT_EVENTS.enforce(len(faults.events) + (pager.size if pager else 0))
    unfinished = sorted((cursor for cursor in cursors if not cursor.done), key=lambda cursor: cursor.passed)
    advice = limits.WAITING_VALUES.advice
    if is_fitting:
        advice = "they came while the detectors were fitted, so shorten the baseline or send them slower"
    elif unfinished and unfinished[-1].passed - unfinished[0].passed > step_s:
        advice = f"the source {unfinished[0].source.name} is behind, so have it report its progress or a gap"
    waiting = sum(cursor.size() for cursor in cursors) + sum(window.size for window in faults.observations)
    limits.WAITING_VALUES._replace(advice=advice).enforce(waiting)
