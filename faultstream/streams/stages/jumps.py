"""Keeps one wrong timestamp from moving a source's watermark, after which its good frames would be late."""

import math
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from faultstream.errors import InputError
from faultstream.events import Frame, Gap, Progress, RuleReading, RunStarted, Source
from faultstream.streams.stages.limits import PARTS

Report = Frame | Progress | Gap | RuleReading
"""An event that says how far its source has got."""

_MAX_JUMP_STEPS, _MAX_JUMP_S = 100, 120.0
_MAX_INJECTOR_JUMP_S = 3600.0  # An injector need not report at every step.
_MAX_MISPLACED = 10


def time_of(event: Report) -> float:
    return event.end if isinstance(event, Gap) else event.time


class JumpFilter(Struct):
    """Holds back an event that is far ahead of its source, until the source's next one shows if it is right.

    The pipeline reads no clock, and a long silence looks just like a wrong timestamp until then.
    """

    max_jump_s: float = math.inf
    reached: float = -math.inf
    """The run's start, or the end of the latest jump."""
    held: list[Report] = []
    """The events of one time, such as the parts of a frame."""
    skipped_from: float = math.inf
    """The start of the latest jump, unless that was a gap. The source has said that it has nothing there."""
    misplaced: int = 0
    """How many steps in a row have come from that range all the same."""

    @classmethod
    def of(cls, started: RunStarted, source: Source) -> Self:
        least_s = _MAX_INJECTOR_JUMP_S if source.topic == "faults" else _MAX_JUMP_S
        return cls(max(least_s, _MAX_JUMP_STEPS * started.step_s), started.start)

    def admit(self, event: Report, passed: float) -> tuple[Sequence[Report], int]:
        """Return the events to act on now, and how many held ones have proved wrong."""
        time, is_last = time_of(event), isinstance(event, Progress) and event.done
        if time <= passed and not is_last:
            self._note_late(event)
            return (event,), 0
        self.misplaced = 0
        confirmed: Sequence[Report] = ()
        refuted = 0
        if self.held:
            ahead = time_of(self.held[0])
            # A run may be ended with any old time, which then says nothing about the jump.
            if time < ahead and (not is_last or (time >= passed and time > self.reached)):
                refuted, self.held = len(self.held), []
            elif time > ahead or is_last:
                is_gap = any(isinstance(each, Gap) for each in self.held)
                self.skipped_from, self.reached = math.inf if is_gap else passed, ahead
                confirmed, self.held = self.held, []
        if is_last or time <= max(passed, self.reached) + self.max_jump_s:
            return (*confirmed, event), refuted
        self.held.append(event)
        PARTS.enforce(len(self.held))
        return confirmed, refuted

    def _note_late(self, event: Report) -> None:
        if isinstance(event, Frame) and not event.part and self.skipped_from < event.time < self.reached:
            self.misplaced += 1
            if self.misplaced >= _MAX_MISPLACED:
                raise InputError(
                    f"the time of the source {event.source} jumped to {self.reached:.0f}, and then went back "
                    f"to {event.time:.0f}; correct its clock or its timestamps"
                )
