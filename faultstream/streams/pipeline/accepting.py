"""Hands each input event to the stage that needs it, or says why the event is dropped."""

import bisect
from typing import Any

from msgspec import structs

from faultstream.events import (
    ALERT_RULES,
    Deploy,
    FaultEvent,
    Frame,
    Gap,
    Phase,
    Progress,
    Rebaseline,
    RuleReading,
    SourceEvent,
    Stopped,
    is_time,
)
from faultstream.streams.pipeline.run_state import RunState
from faultstream.streams.stages import limits
from faultstream.streams.stages.intake import Cursor, Dropped
from faultstream.streams.stages.jumps import Report

_LONGEST_BASELINE_S = 366 * 86_400


def accept(state: RunState, event: SourceEvent) -> list[Dropped]:
    cursor = state.cursors.get(event.source)
    match event:
        case _ if cursor is None:
            return ["unknown_source"]
        case Frame() if cursor.source.topic != "faults":
            return cursor.add(event)
        case Progress() | Gap():
            return _add_report(state, cursor, event)
        case RuleReading() if state.pager and cursor.source == ALERT_RULES:
            return _add_report(state, cursor, event)
    dropped = "late" if cursor.done else _accept_mark(state, cursor, event)
    limits.WAITING_MARKS.enforce(len([*state.phases, *state.deploys, *state.stops, *state.rebaselines]))
    return [dropped] if dropped else []


def _add_report(state: RunState, cursor: Cursor, event: Report) -> list[Dropped]:
    dropped = cursor.add(event)
    while state.pager and cursor.readings:
        state.pager.add_reading(cursor.readings.pop(0))
    return dropped


def _accept_mark(state: RunState, cursor: Cursor, event: SourceEvent) -> Dropped | None:
    match event:
        case Stopped():
            if (event.outcome, event.reason) not in state.stops:
                state.stops.append((event.outcome, event.reason))
        case Rebaseline() | Phase() | Deploy() | FaultEvent() if not is_time(event.time):
            return "wrong_time"
        case Rebaseline() if not event.until - event.time <= _LONGEST_BASELINE_S:
            return "wrong_time"
        case Rebaseline() | Phase() if cursor.source.topic != "faults":
            marks: list[Any] = state.phases if isinstance(event, Phase) else state.rebaselines
            if event in marks or event.time < cursor.passed:
                return "repeated" if event in marks else "late"
            bisect.insort(marks, event, key=lambda mark: (mark.time, mark.source))
        case Deploy() | FaultEvent() if cursor.source.topic != "faults" and event.time <= cursor.passed:
            return "late"  # A resumed watch sends its latest marks again.
        case Deploy() if cursor.source.topic != "faults":
            if event in state.deploys:
                return "repeated"
            bisect.insort(state.deploys, event, key=lambda deploy: deploy.time)
        case FaultEvent() if cursor.source.topic in ("faults", "runs"):
            # A late fault event is moved up to the watermark, since earlier windows are already final.
            event = structs.replace(event, time=max(event.time, cursor.passed))
            state.faults.add_event(event)
            if state.pager:
                state.pager.add_event(event)
        case _:
            return "unknown_source"
    return None
