"""Decides whether a fault may start, and whether it must be removed at once.

The guard reads frames as they are produced, so that safety depends on neither Kafka nor a worker.
"""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from faultstream.durations import format_duration
from faultstream.events import Check, Frame, Input, Output, RunStarted
from faultstream.experiments.spec import Abort
from faultstream.producers.load.series import ERROR_RATIO, THROUGHPUT
from faultstream.streams.stages.checks import CheckEvaluator
from faultstream.streams.stages.intake import Cursor, Row
from faultstream.streams.stages.readings import Marks, Reading, Selector

Alarm = tuple[Literal["fail", "inconclusive"], str]
"""The outcome of a run that must stop, and the reason."""

_SERVING = Check(name="the load is served", series=ERROR_RATIO, side="below", bound=0.05)


class _AbortCondition:
    """Follows one abort condition, and how long each of its series has been past the limit."""

    def __init__(self, abort: Abort, service_label: str | None) -> None:
        self.abort = abort
        self.selector = Selector(abort.series.strip(), service_label)
        self.seen_at: float | None = None
        self._beyond_since: dict[str, float] = {}

    def tripped_by(self, moment: float, reading: Reading, marks: Marks) -> str | None:
        """Take one step's reading, and return the reason to abort if there is one now."""
        abort, tripped = self.abort, None
        if self.selector.absence_is_zero(marks):
            reading = dict.fromkeys(self._beyond_since, 0.0) | reading or {self.selector.text: 0.0}
        for name, value in reading.items():
            is_provisional = name in marks.at_least or name in marks.pending
            if abort.above is not None and value > abort.above:
                reason = f"{name} was above {abort.above:g}"
            elif abort.below is not None and value < abort.below and not is_provisional:
                reason = f"{name} was below {abort.below:g}"
            elif name in marks.at_least and (abort.above is not None or value < (abort.below or 0)):
                continue  # The value is only a lower bound and decides nothing, so it counts as missing.
            else:
                reason = ""
            self.seen_at = time.monotonic()
            if not reason:
                self._beyond_since.pop(name, None)
            elif moment - self._beyond_since.setdefault(name, moment) >= abort.lasting:
                tripped = reason + (f" for {format_duration(abort.lasting)}" if abort.lasting else "")
        return tripped


class Guard:
    """An observer that judges a run's baseline, its abort conditions and whether telemetry still comes."""

    def __init__(self, started: RunStarted, aborts: Sequence[Abort], grace_s: float) -> None:
        self._settings = settings = started.settings
        self._step_s = started.step_s
        self._grace_s = grace_s
        self._conditions = [_AbortCondition(abort, settings.service_label) for abort in aborts]
        self._abort_reason: str | None = None
        self._cursors = {s.name: Cursor(s) for s in started.sources if s.topic in ("metrics", "load")}
        self._heard_at: dict[str, float | None] = dict.fromkeys(self._cursors)
        self._answered_at = started.start
        self.load_passed = started.start
        self.overdue_since = math.inf
        """When the oldest unanswered request was due to be sent, if a load metric still waits for it."""
        checks = list(settings.checks)
        has_load = any(source.topic == "load" for source in started.sources)
        if has_load and not any(c.series == _SERVING.series and "baseline" in c.during for c in checks):
            checks.append(_SERVING)
        self._evaluators = [CheckEvaluator(check, settings.service_label) for check in checks]
        self._baseline: dict[float, list[tuple[Reading, Marks]]] = {}

    @property
    def tripped(self) -> Alarm | None:
        """The first abort condition that was met, if any."""
        return ("fail", f"aborted: {self._abort_reason}") if self._abort_reason else None

    def observe(self, event: Input | Output) -> None:
        if isinstance(event, Frame) and (cursor := self._cursors.get(event.source)):
            if event.infinite or any(value is not None for value in event.values):
                self._heard_at[event.source] = time.monotonic()
            cursor.add_frame(event)
            if cursor.rows:
                self._observe(cursor.rows.pop(), is_load=cursor.source.topic == "load")

    def baseline_problem(self) -> str | None:
        """Return any reason not to inject faults. Call this once, after the baseline's last frame."""
        return next(self._baseline_problems(), None)

    def alarm(self) -> Alarm | None:
        """Return the outcome and the reason if the current fault must be removed at once."""
        silence = next(self._silences(), None)
        return self.tripped or (
            ("inconclusive", f"aborted, as telemetry was lost: {silence}") if silence else None
        )

    def _observe(self, row: Row, is_load: bool) -> None:
        if is_load:
            self.load_passed = row.time
            self.overdue_since = row.waiting_since if row.pending and row.waiting_since else math.inf
            if ERROR_RATIO not in row.pending or row.values[row.series.index(THROUGHPUT)]:
                self._answered_at = row.time
        if row.time <= (self._settings.baseline_from or 0):
            return
        for condition in self._conditions:
            reading, marks = self._read(condition.selector, row)
            # Count a load that gets no answers as failing now, since its requests' timeout may be long.
            stalled_s = row.time - self._answered_at
            if is_stalled := ERROR_RATIO in reading and stalled_s >= self._grace_s:
                reading[ERROR_RATIO] = 1.0
            if reason := condition.tripped_by(row.time, reading, marks):
                reason += f", as no request was answered in {format_duration(stalled_s)}" * is_stalled
                self._abort_reason = self._abort_reason or reason
        if row.time <= self._settings.baseline_until:
            readings = self._baseline.setdefault(row.time, [({}, Marks()) for _ in self._evaluators])
            for number, evaluator in enumerate(self._evaluators):
                reading, marks = self._read(evaluator.selector, row)
                if reading or marks.optional:
                    readings[number] = readings[number][0] | reading, marks

    def _read(self, selector: Selector, row: Row) -> tuple[Reading, Marks]:
        return selector.read([row]), Marks.of([row], self._settings.service_label, [selector.metric])

    def _baseline_problems(self) -> Iterator[str]:
        if self._abort_reason:
            yield self._abort_reason
        yield from self._silences()
        for number, evaluator in enumerate(self._evaluators):
            readings = {moment: each[number] for moment, each in self._baseline.items()}
            began = (self._settings.baseline_from or 0) - self._step_s
            within_baseline = [
                each_reading
                for moment, each_reading in readings.items()
                if moment - each_reading[1].ranges_s.get(evaluator.selector.metric, 0) > began
            ]
            # Prefer readings whose query range lies within the baseline. If there are none, use them all.
            for reading, marks in within_baseline or readings.values():
                evaluator.add("baseline", reading, marks)
            result = evaluator.result("baseline", "baseline")
            # A check that skips the baseline may name a series that appears only during the fault.
            if result.outcome != "pass" and (
                "baseline" in evaluator.check.during
                or (evaluator.check.relative and result.outcome == "inconclusive")
            ):
                yield f'"{result.name}": {result.detail}'

    def _silences(self) -> Iterator[str]:
        watched = [(f"the source {name}", at) for name, at in self._heard_at.items()]
        watched += [(f"the abort condition's {each.abort.series}", each.seen_at) for each in self._conditions]
        for what, heard_at in watched:
            if heard_at is None:
                yield f"{what} has given no value"
            elif (silent_s := time.monotonic() - heard_at) > self._grace_s + self._step_s:
                yield f"{what} has given no value for {format_duration(round(silent_s))}"
