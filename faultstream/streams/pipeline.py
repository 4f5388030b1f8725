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

Nothing here does I/O, reads a clock or depends on how the topics interleave. A checkpoint is the pipeline
itself, packed by state.py, so the stages' field names are a stored format. `rename` keeps a stored name.
"""

import bisect
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from msgspec import Struct, field, structs

from faultstream.detectors.base import Indices, Window
from faultstream.errors import InputError
from faultstream.events import (
    ALERT_RULES,
    INJECTOR,
    Alert,
    Deploy,
    FaultEvent,
    Frame,
    Gap,
    Hindsight,
    Incident,
    Output,
    Phase,
    Progress,
    Rebaseline,
    RuleReading,
    RunStarted,
    Score,
    ScoreState,
    SourceEvent,
    Stopped,
    Verdict,
    VerdictReason,
)
from faultstream.series import Spellings
from faultstream.streams.conventions import declared_by
from faultstream.streams.glossary import Glossary
from faultstream.streams.hindsight.job import HindsightJob
from faultstream.streams.stages import backlog, limits
from faultstream.streams.stages.absences import Absences, needed
from faultstream.streams.stages.alerts import AlertPolicy
from faultstream.streams.stages.blame import Finding
from faultstream.streams.stages.checks import CheckEvaluator
from faultstream.streams.stages.faults import FaultTracker
from faultstream.streams.stages.fold import Fold
from faultstream.streams.stages.intake import Cursor, Dropped, Row, watermark
from faultstream.streams.stages.jumps import JumpFilter, Report
from faultstream.streams.stages.limits import MAX_LISTED
from faultstream.streams.stages.paging import Pager
from faultstream.streams.stages.pending_fault import WindowObservation
from faultstream.streams.stages.readings import Marks
from faultstream.streams.stages.scoring import BaselineBuffer, FitJob, LearnedBaseline, cause_of
from faultstream.streams.stages.summary import summarise
from faultstream.streams.stages.unread import unread_symptoms, with_unread
from faultstream.streams.stages.verdict import Detection, judge_run, outcome_of, setup_of
from faultstream.streams.stages.windows import GridWindows, RowWindows

_LONGEST_BASELINE_S = 366 * 86_400


class Pipeline(Struct, kw_only=True, dict=True):
    """A run's whole state. Feed it with `push`, and after each call run any `fit_job` that it has.

    If a call raises, as with an `InputError` for a run that has passed a limit, end the run with `abandon`.
    """

    started: RunStarted
    cursors: dict[str, Cursor]
    windows: RowWindows | GridWindows
    fold: Fold
    absences: Absences = field(default_factory=Absences)
    learning: BaselineBuffer
    model: LearnedBaseline | None = None
    rebaselines: list[Rebaseline] = []
    deploys: list[Deploy] = []
    """The deploys that no window has reached yet."""
    phases: list[Phase] = []
    stops: list[VerdictReason] = []
    alerts: dict[str, AlertPolicy]
    faults: FaultTracker
    pager: Pager | None = None
    kept: list[Row] = []
    """Every row so far, if the run is to be analysed as a whole."""
    kept_size: int = 0
    latest: dict[str, Score] = {}
    declared_rows: dict[str, Row] = field(default_factory=dict, name="agent")
    """The last row in the latest window of each source that declares metrics, for /metrics."""
    restored_rows: dict[str, Row] = field(default_factory=dict, name="load")
    """More `declared_rows`, which older checkpoints hold under another key. The next window clears them."""
    scored: int = 0
    """How many windows have been scored."""
    learned_until: float = -math.inf
    """The end time of the last window of the first baseline."""
    dropped: dict[Dropped, int] = {}
    failed_detectors: dict[str, str] = {}
    incidents: list[Incident] = []
    unaudited: int = 0
    """How many values have come since the buffers were last measured."""
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        self.fold.glossary = Glossary.of(self.started)
        for cursor in self.cursors.values():
            if cursor.jumps.max_jump_s == math.inf:
                cursor.jumps = JumpFilter.of(self.started, cursor.source)

    @classmethod
    def start(cls, started: RunStarted) -> Self:
        settings = started.settings
        windows: RowWindows | GridWindows = RowWindows()
        if (length_s := settings.window_s or settings.hop_s) and not limits.problem_with(started):
            windows = GridWindows.starting(started.start, length_s, started.window_step_s)
        return cls(
            started=started,
            cursors={source.name: Cursor(source) for source in started.sources},
            windows=windows,
            fold=Fold(settings.service_label),
            learning=BaselineBuffer(settings.baseline_until),
            alerts={name: AlertPolicy(started.run, name) for name in settings.detectors},
            faults=FaultTracker(
                started.window_step_s,
                [CheckEvaluator(check, settings.service_label) for check in settings.checks],
                expecting=settings.expect is not None,
                injecting=INJECTOR in started.sources,
            ),
            pager=Pager.of(started),
        )

    def push(self, event: SourceEvent) -> list[Output]:
        if self._problem:
            raise InputError(self._problem)
        for dropped in self._accept(event):
            self.dropped[dropped] = self.dropped.get(dropped, 0) + 1
        self._take_up(len(event.series) if isinstance(event, Frame) else 0)
        self._advance()
        return self._flush()

    def fit_job(self) -> FitJob | HindsightJob | None:
        """The slow work that windows or the verdict are waiting for, if any. Hand its result to `resume`."""
        if self.model and not self.started.settings.whole_run:
            return None
        end = self._next_end()
        if end is None and self._awaits_hindsight():
            return HindsightJob(self.started.run, self.kept, self.phases)
        if end is None or not self._awaits_fit(end):
            return None
        return FitJob(self.learning.times, self.learning.rows, self.fold.columns, self.started)

    def resume(self, result: LearnedBaseline | Hindsight) -> list[Output]:
        if isinstance(result, Hindsight):
            self._outputs.append(result)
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
            setup={} if self._problem else setup_of(self.started, self.faults.evaluators),
        )

    @cached_property
    def _problem(self) -> str:
        return limits.problem_with(self.started)

    @cached_property
    def _outputs(self) -> list[Output]:
        """The outputs of the call in progress. If that call raises, `abandon` still returns them."""
        return []

    def _flush(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def _accept(self, event: SourceEvent) -> list[Dropped]:
        cursor = self.cursors.get(event.source)
        match event:
            case _ if cursor is None:
                return ["unknown_source"]
            case Frame() if cursor.source.topic != "faults":
                return cursor.add(event)
            case Progress() | Gap():
                return self._add_report(cursor, event)
            case RuleReading() if self.pager and cursor.source == ALERT_RULES:
                return self._add_report(cursor, event)
        dropped = "late" if cursor.done else self._accept_mark(cursor, event)
        limits.WAITING_MARKS.enforce(len([*self.phases, *self.deploys, *self.stops, *self.rebaselines]))
        return [dropped] if dropped else []

    def _add_report(self, cursor: Cursor, event: Report) -> list[Dropped]:
        dropped = cursor.add(event)
        while self.pager and cursor.readings:
            self.pager.add_reading(cursor.readings.pop(0))
        return dropped

    def _accept_mark(self, cursor: Cursor, event: SourceEvent) -> Dropped | None:
        match event:
            case Stopped():
                if (event.outcome, event.reason) not in self.stops:
                    self.stops.append((event.outcome, event.reason))
            case Rebaseline() | Phase() | Deploy() | FaultEvent() if not limits.is_time(event.time):
                return "wrong_time"
            case Rebaseline() if not event.until - event.time <= _LONGEST_BASELINE_S:
                return "wrong_time"
            case Rebaseline() | Phase() if cursor.source.topic != "faults":
                marks: list[Any] = self.phases if isinstance(event, Phase) else self.rebaselines
                if event in marks or event.time < cursor.passed:
                    return "repeated" if event in marks else "late"
                bisect.insort(marks, event, key=lambda mark: (mark.time, mark.source))
            case Deploy() | FaultEvent() if cursor.source.topic != "faults" and event.time <= cursor.passed:
                return "late"  # A resumed watch sends its latest marks again.
            case Deploy() if cursor.source.topic != "faults":
                if event in self.deploys:
                    return "repeated"
                bisect.insort(self.deploys, event, key=lambda deploy: deploy.time)
            case FaultEvent() if cursor.source.topic in ("faults", "runs"):
                # A late fault event is moved up to the watermark, since earlier windows are already final.
                event = structs.replace(event, time=max(event.time, cursor.passed))
                self.faults.add_event(event)
                if self.pager:
                    self.pager.add_event(event)
            case _:
                return "unknown_source"
        return None

    def _take_up(self, values: int) -> None:
        """Note that something may have been buffered, and now and then hold the buffers to their limits."""
        self.unaudited += limits.ENTRY_SIZE + values
        if backlog.is_audit_due(self.unaudited):
            self.unaudited, step_s = 0, self.started.window_step_s
            is_fitting = self.fit_job() is not None
            backlog.audit(self.cursors.values(), self.faults, self.pager, step_s, is_fitting=is_fitting)

    def _advance(self) -> None:
        closed = 0
        while (end := self._next_end()) is not None and not self._awaits_fit(end):
            if self.absences.is_new_day(end) and not self._free_columns():
                break
            limits.WINDOWS_AT_ONCE.enforce(closed := closed + 1)
            self._close_window(end)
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
            self._outputs += self.pager.advance(min(marked, default=math.inf), read_until)
        if end is None and self._sources_done() and not self._awaits_hindsight():
            self._finish()

    def _advance_faults(self) -> None:
        if self.faults.observations and not self._defers_checks:
            known_until = math.inf
            for cursor in self.cursors.values():
                if not cursor.done and cursor.source.topic == "faults" and cursor.source != ALERT_RULES:
                    known_until = min(known_until, cursor.passed)
            self._outputs += self.faults.advance(known_until, self.fold.columns)

    def _free_columns(self) -> bool:
        """Free the columns that are gone. Return False if that has to wait for an injector.

        Which faults are pending must be known up to this window, or the order of the topics would matter.
        """
        model, fold = self.model, self.fold
        if model is None or model.usual or self.faults.injecting:
            return True
        gone = self.absences.gone(len(fold.series), self.started.window_step_s)
        can_keep = all(scorer.fitted.detector.can_keep for scorer in model.scorers.values())
        if can_keep and len(fold.with_their_services(~gone)[0]) < len(gone):
            self._advance_faults()
            if self.faults.observations:
                return False
            kept, services = fold.with_their_services(~gone | needed(fold.columns, self.faults, self.alerts))
            if 0 < len(kept) < len(gone):
                self._keep(model, kept, services)
        fold.renew_aliases()
        return True

    def _keep(self, model: LearnedBaseline, kept: Indices, kept_services: Indices) -> None:
        self.fold.keep(kept, kept_services)
        self.faults.keep(kept, kept_services)
        for policy in self.alerts.values():
            policy.keep(kept, kept_services)
        self.absences.keep(kept)
        self.model = structs.replace(model, scale=model.scale.keep(kept))
        for name, scorer in model.scorers.items():
            try:
                scorer.fitted.detector.keep(kept, self.fold.columns)
            except Exception as error:  # A plug-in may raise anything, and the others must go on.
                self.failed_detectors[name] = cause_of(error)

    @property
    def _defers_checks(self) -> bool:
        """Whether windows are held back from the checks until the fit has found the baseline's incidents."""
        return bool(self.faults.evaluators) and not self.scored

    def _finish(self) -> None:
        self._outputs += self.faults.finish(self.fold.columns)
        if "summary" in self.started.settings.whole_run:
            self._outputs.append(summarise(self.started.run, self.kept, self.phases, self.fold.service_label))
        self._conclude()

    def _sources_done(self) -> bool:
        return all(cursor.done for cursor in self.cursors.values())

    def _awaits_hindsight(self) -> bool:
        return "hindsight" in self.started.settings.whole_run and self._sources_done() and not self.verdict

    def _telemetry(self) -> list[Cursor]:
        return [cursor for cursor in self.cursors.values() if cursor.source.topic != "faults"]

    def _next_end(self) -> float | None:
        cursors = self._telemetry()
        return self.windows.next_end(cursors, watermark(cursors))

    def _awaits_fit(self, end: float) -> bool:
        return self.model is None and self.learning.is_over(end) and not self._rebaseline_due(end)

    def _rebaseline_due(self, end: float) -> bool:
        return bool(self.rebaselines) and self.rebaselines[0].time < end

    def _alert_is_too_old(self, end: float) -> bool:
        settings = self.started.settings
        if (max_age_s := settings.rebaseline_after_s) is None:
            return False
        return any(end - alert.opened >= max_age_s for alert in self.alerts[settings.detectors[0]].open)

    def _start_baseline(self, end: float, until: float) -> None:
        self.model, self.learning = None, BaselineBuffer(until)
        for policy in self.alerts.values():
            self._outputs += policy.close(end, self.fold.columns)

    def _close_window(self, end: float) -> None:
        while self._rebaseline_due(end):
            self._start_baseline(end, self.rebaselines.pop(0).until)
        if self._alert_is_too_old(end):
            self._start_baseline(end, end + self.started.baseline_s)

        rows = self.windows.take(self._telemetry(), end)
        self._retain(rows, end)
        folded = self.fold.window(end, rows)
        window = folded and self._in_context(with_unread(folded, rows, self.started.sources))
        self.absences.add(end, window, self.fold.unreported, self.started.window_step_s)
        observation = self._observation(end, rows, "no_data" if window is None else "not_ready")
        run, state = self.started.run, observation.state
        for name in self.alerts:
            self.latest[name] = Score(run=run, id=f"{run}/{end}/{name}", time=end, detector=name, state=state)
        if window and self.model:
            observation = self._score(window, self.model, observation)
        else:
            self._outputs += self.latest.values()
            if window:
                self._learn(window)
        self._queue_for_faults(observation)
        self._take_up(len(self.fold.series) if window else 0)

    def _retain(self, rows: list[Row], end: float) -> None:
        """Keep the rows that /metrics or an analysis of the whole run needs."""
        if self.started.settings.whole_run:
            new = [row for row in rows if row.time > end - self.started.window_step_s]
            self.kept += new
            self.kept_size += sum(limits.ENTRY_SIZE + len(row.values) for row in new)
            limits.KEPT_VALUES.enforce(self.kept_size)
        self.declared_rows = {row.source: row for row in rows if row.source in self._exporting_sources}
        self.restored_rows = {}

    @cached_property
    def _exporting_sources(self) -> set[str]:
        return {name for name, cursor in self.cursors.items() if declared_by(cursor.source)}

    def _observation(self, end: float, rows: list[Row], state: ScoreState) -> WindowObservation:
        phase = (
            next((each for each in reversed(self.phases) if each.time < end), None) if self.phases else None
        )
        selectors = [each.selector for each in self.faults.evaluators]
        return WindowObservation(
            time=end,
            state=state,
            phase=phase.name if phase else None,
            phase_began=phase.time if phase else -math.inf,
            readings=[selector.read(rows) for selector in selectors],
            marks=Marks.of(rows, self.fold.service_label, [selector.metric for selector in selectors]),
        )

    def _in_context(self, window: Window) -> Window:
        """Add the window's length, and the services that have been deployed since the last one."""
        deployed: tuple[int, ...] = ()
        if self.deploys and (due := [each.service for each in self.deploys if each.time <= window.time]):
            del self.deploys[: len(due)]
            services = self.fold.services
            deployed = tuple(services[name] for name in map(Spellings(services).of, due) if name in services)
        length_s = self.started.settings.window_s
        return (
            replace(window, length_s=length_s or 0.0, deployed=deployed) if length_s or deployed else window
        )

    def _learn(self, window: Window) -> None:
        warmup_end = self.started.settings.baseline_from
        if warmup_end is None or window.time > warmup_end:
            self.learning.add(window)
            limits.BASELINE_VALUES.enforce(
                len(self.learning.times) * max(len(window.values), limits.ENTRY_SIZE)
            )
            if not self.scored:
                self.learned_until = window.time

    def _score(
        self, window: Window, model: LearnedBaseline, observation: WindowObservation
    ) -> WindowObservation:
        """Run the detectors, and add what the first one found to the observation."""
        self.scored += 1
        if model.usual:
            observation = structs.replace(observation, usual=model.usual)
            self.model = structs.replace(model, usual=None, left_out=())
        for name, policy in self.alerts.items():
            score = self.latest[name]
            if (found := self._run_detector(window, model, policy)) is None:
                self._outputs.append(score)
                continue
            (finding, alerts), threshold = found, model.scorers[name].threshold
            score = structs.replace(score, state="ready", value=finding.score, threshold=threshold)
            self.latest[name] = score
            self._outputs += [score, *alerts]
            if name == self.started.settings.detectors[0]:
                if window.unread:
                    finding = structs.replace(finding, unread_symptoms=unread_symptoms(window))
                observation = structs.replace(
                    observation,
                    state="ready",
                    finding=finding,
                    alarming=finding.score > threshold,
                    alert_opened=any(alert.opened == window.time for alert in alerts),
                    impact_opened=policy.latest_impact(),
                )
        return observation

    def _queue_for_faults(self, observation: WindowObservation) -> None:
        """Pass a window to the fault stage, unless one of an experiment's sources had already ended."""
        ended = (
            (cursor.passed for cursor in self._telemetry() if cursor.done) if self.faults.injecting else ()
        )
        if min(ended, default=math.inf) >= observation.time:
            self.faults.observations.append(observation)

    def _run_detector(
        self, window: Window, model: LearnedBaseline, policy: AlertPolicy
    ) -> tuple[Finding, list[Alert]] | None:
        """Run one detector and its alert policy. Return None if it has failed; its alerts then stay open."""
        name = policy.detector
        if name not in self.failed_detectors:
            try:
                finding = model.find(name, window, in_alert=bool(policy.open))
                return finding, policy.observe(window.time, finding, model.scorers[name], window.columns)
            except Exception as error:  # A plug-in may raise anything, and the others must go on.
                self.failed_detectors[name] = cause_of(error)
        model.scorers.pop(name, None)  # A checkpoint would ask it for a snapshot.
        return None

    def _conclude(self) -> None:
        self.verdict = self.verdict_so_far()
        self._outputs.append(self.verdict)
        # A finished run stays on /metrics for a while, which needs none of this.
        self.model, self.learning, self.kept = None, BaselineBuffer(self.learning.until), []
        self.faults.observations = []
        for cursor in self.cursors.values():
            cursor.rows, cursor.parts, cursor.jumps.held = [], [], []
