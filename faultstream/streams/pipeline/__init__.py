"""Connects the stages that turn one run's input events into scores, alerts and a verdict.

    frames --> intake --> windows --> fold --> scoring --> alerts     (Score, Alert)
                             |                    |
                          readings                v
    fault events ------------+------------> faults, checks --+        (FaultVerdict)
    fault events, the user's alerts ------> paging ----------+        (Paging)
                                                             v
                                                          verdict     (Verdict)

A window closes once every telemetry source has reported past its end. `Fold` averages it by service. The
first windows form the baseline, to which the detectors are fitted. Later ones are scored, and high scores
open alerts. Detectors never see fault events: each window is matched to the faults afterwards, once every
injector has reported past it. The verdict follows when all sources are done. Once a day, the columns of the
series that are gone are freed in every stage.

`RunState` holds the stages. accepting.py routes each event, and closing.py closes each window.
Nothing here does I/O, reads a clock or depends on how the topics interleave. A checkpoint is the pipeline
itself, packed by ../state.py, so the stages' field names are a stored format. `rename` keeps a stored name.
"""

import math

from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import ALERT_RULES, Frame, Hindsight, Output, SourceEvent, Verdict
from faultstream.streams.hindsight.job import HindsightJob
from faultstream.streams.pipeline.accepting import accept
from faultstream.streams.pipeline.backlog import take_up
from faultstream.streams.pipeline.closing import close_window
from faultstream.streams.pipeline.freeing import free_columns, may_free
from faultstream.streams.pipeline.run_state import RunState
from faultstream.streams.stages import limits
from faultstream.streams.stages.limits import MAX_LISTED
from faultstream.streams.stages.scoring import BaselineBuffer, FitJob, LearnedBaseline
from faultstream.streams.stages.summary import summarise
from faultstream.streams.stages.verdict import Detection, judge_run, outcome_of, setup_of


class Pipeline(RunState, kw_only=True, dict=True):
    """Scores one run. Feed it with `push`, and after each call run any `fit_job` that it has.

    If a call raises, as with an `InputError` for a run that has passed a limit, end the run with `abandon`.
    """

    def push(self, event: SourceEvent) -> list[Output]:
        if self.problem:
            raise InputError(self.problem)
        for dropped in accept(self, event):
            self.dropped[dropped] = self.dropped.get(dropped, 0) + 1
        take_up(self, len(event.series) if isinstance(event, Frame) else 0)
        self._advance()
        return self._flush()

    def fit_job(self) -> FitJob | HindsightJob | None:
        """The slow work that windows or the verdict are waiting for, if any. Hand its result to `resume`."""
        if self.model and not self.started.settings.whole_run:
            return None
        end = self.next_end()
        if end is None and self._awaits_hindsight():
            return HindsightJob(self.started.run, self.kept, self.phases)
        if end is None or not self.awaits_fit(end):
            return None
        return FitJob(self.learning.times, self.learning.rows, self.fold.columns, self.started)

    def resume(self, result: LearnedBaseline | Hindsight) -> list[Output]:
        if isinstance(result, Hindsight):
            self.outputs.append(result)
            self._finish()
            return self._flush()
        self.model, self.learning = result, BaselineBuffer(self.learning.until)
        self.failed_detectors = result.failures | self.failed_detectors
        self.incidents = [*self.incidents, *result.incidents][-MAX_LISTED:]
        if self._defers_checks:
            left_out = set(result.left_out)
            self.faults.observations = [
                structs.replace(m, in_incident=m.time in left_out) for m in self.faults.observations
            ]
        self._advance()
        return self._flush()

    def abandon(self, reason: str) -> list[Output]:
        """End a run that cannot go on, so that nobody waits for its verdict."""
        self.stops.append(("inconclusive", reason))
        self._conclude()
        return self._flush()

    def verdict_so_far(self) -> Verdict:
        """Judge the windows and the settled faults so far, and change nothing."""
        run, first = self.started.run, self.started.settings.detectors[0]
        detection = Detection(
            scored=self.scored,
            impacts=self.alerts[first].impacts_total,
            learned_until=self.learned_until,
            failed=first in self.failed_detectors,
        )
        faults = self.faults.settled
        checks, reasons = judge_run(self.started, self.faults, self.pager, detection, self.fold.columns)
        failures = [f"the detector {name} failed: {cause}" for name, cause in self.failed_detectors.items()]
        # The checks of a run that was cut short are listed, but only the stop decides the outcome.
        reasons = [*(("inconclusive", failure) for failure in failures), *(self.stops or reasons)]
        gaps = sorted((gap for c in self.cursors.values() for gap in c.gaps), key=lambda gap: gap.start)
        return Verdict(
            run=run,
            id=f"{run}/verdict",
            outcome=outcome_of(reasons),
            reasons=tuple(reason for _, reason in reasons[:MAX_LISTED]),
            faults=tuple(faults[-MAX_LISTED:]),
            gaps=tuple(gaps[-MAX_LISTED:]),
            phases=tuple(self.phases),
            checks=tuple(checks),
            failed_detectors=self.failed_detectors,
            baseline_incidents=tuple(self.incidents),
            setup={} if self.problem else setup_of(self.started, self.faults.evaluators),
        )

    def _advance(self) -> None:
        closed = 0
        while (end := self.next_end()) is not None and not self.awaits_fit(end):
            if self.absences.is_new_day(end) and not self._free_columns():
                break
            limits.WINDOWS_AT_ONCE.enforce(closed := closed + 1)
            close_window(self, end)
            take_up(self, len(self.fold.series))
            if len(self.failed_detectors) == len(self.alerts):  # With no detector, even a watch ends.
                self.stops.append(("inconclusive", "no detector is left"))
                self._conclude()
                return
            self._advance_faults()
        self._advance_faults()
        if self.pager:
            unfinished = (cursor for cursor in self.cursors.values() if not cursor.done)
            marked = (cursor.passed for cursor in unfinished if cursor.source.topic in ("faults", "runs"))
            read_until = self.cursors[ALERT_RULES.name].passed
            self.outputs += self.pager.advance(min(marked, default=math.inf), read_until)
        if end is None and self._sources_done() and not self._awaits_hindsight():
            self._finish()

    def _advance_faults(self) -> None:
        if self.faults.observations and not self._defers_checks:
            known_until = math.inf
            for cursor in self.cursors.values():
                if not cursor.done and cursor.source.topic == "faults" and cursor.source != ALERT_RULES:
                    known_until = min(known_until, cursor.passed)
            self.outputs += self.faults.advance(known_until, self.fold.columns)

    def _free_columns(self) -> bool:
        """Free the columns that are gone. Return False if that has to wait for an injector.

        Which faults are pending must be known up to this window, or the order of the topics would matter.
        """
        if self.model and may_free(self, self.model):
            self._advance_faults()
            if self.faults.observations:
                return False
            free_columns(self, self.model)
        self.fold.renew_aliases()
        return True

    @property
    def _defers_checks(self) -> bool:
        """Whether windows are held back from the checks until the fit has found the baseline's incidents."""
        return bool(self.faults.evaluators) and not self.scored

    def _sources_done(self) -> bool:
        return all(cursor.done for cursor in self.cursors.values())

    def _awaits_hindsight(self) -> bool:
        return "hindsight" in self.started.settings.whole_run and self._sources_done() and not self.verdict

    def _finish(self) -> None:
        self.outputs += self.faults.finish(self.fold.columns)
        if "summary" in self.started.settings.whole_run:
            self.outputs.append(summarise(self.started.run, self.kept, self.phases, self.fold.service_label))
        self._conclude()

    def _conclude(self) -> None:
        self.verdict = self.verdict_so_far()
        self.outputs.append(self.verdict)
        # A finished run stays on /metrics for a while, which needs none of this.
        self.model, self.learning, self.kept = None, BaselineBuffer(self.learning.until), []
        self.faults.observations = []
        for cursor in self.cursors.values():
            cursor.rows, cursor.parts, cursor.jumps.held = [], [], []

    def _flush(self) -> list[Output]:
        outputs, self.outputs = self.outputs, []
        return outputs
