"""Gives the records of a run to those who observe it, such as its log."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Literal

from faultstream.agent.records import Arrival, CallRecord, Decision, DecisionRecord
from faultstream.documents import convert
from faultstream.errors import InputError

MAX_STAGE_NAMES = 100
"""The most stage names in one run. There is a limit because each name becomes a series."""

Event = Literal["begin", "hit", "answer", "finish", "decision"]


class Observers:
    """The functions that are called at each event of a run."""

    def __init__(self) -> None:
        self._observers: list[dict[Event, Callable[[Any], None] | None]] = []
        self._stage_names: set[str] = set()

    @contextlib.contextmanager
    def observed(
        self,
        *,
        on_begin: Callable[[Arrival], None] | None = None,
        on_hit: Callable[[CallRecord], None] | None = None,
        on_answer: Callable[[CallRecord], None] | None = None,
        on_finish: Callable[[CallRecord], None] | None = None,
        on_decision: Callable[[DecisionRecord], None] | None = None,
    ) -> Iterator[None]:
        """Call these functions during the block. They run under the engine's lock, so none may block.

        A call is answered when its sender stops waiting. It finishes then too, unless it is a delayed write.
        """
        observers: dict[Event, Callable[[Any], None] | None] = {
            "begin": on_begin,
            "hit": on_hit,
            "answer": on_answer,
            "finish": on_finish,
            "decision": on_decision,
        }
        self._observers.append(observers)
        try:
            yield
        finally:
            self._observers.remove(observers)

    def notify(self, event: Event, record: object) -> None:
        for observers in tuple(self._observers):
            if observer := observers[event]:
                observer(record)

    def report(self, report: object, run_id: str, ts: float) -> None:
        """Check a pipeline's `Decision`, or a list of them, and pass on all or none."""
        if isinstance(report, list):
            decisions = convert(report, list[Decision], "the report")
        else:
            decisions = [convert(report, Decision, "the report")]
        names = self._stage_names | {stage.name for decision in decisions for stage in decision.stages}
        if len(names) > MAX_STAGE_NAMES:
            raise InputError(
                f"the report: takes the run over its limit of {MAX_STAGE_NAMES} stage names; "
                "name a stage after its job, and not after an item"
            )
        self._stage_names = names
        for each in decisions:
            record = DecisionRecord(run_id=run_id, ts=ts, stages=each.stages, correct=each.correct)
            self.notify("decision", record)
