"""Closes one window: folds its rows, learns from it or scores it, and queues it for the faults."""

import math
from dataclasses import replace

from msgspec import structs

from faultstream.detectors.base import Window
from faultstream.events import Alert, Score, ScoreState
from faultstream.series import Spellings
from faultstream.streams.pipeline.run_state import RunState
from faultstream.streams.stages import limits
from faultstream.streams.stages.alerts import AlertPolicy
from faultstream.streams.stages.blame import Finding
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.pending_fault import WindowObservation
from faultstream.streams.stages.readings import Marks
from faultstream.streams.stages.scoring import BaselineBuffer, LearnedBaseline, cause_of
from faultstream.streams.stages.unread import unread_symptoms, with_unread


def close_window(state: RunState, end: float) -> None:
    while state.rebaseline_due(end):
        _start_baseline(state, end, state.rebaselines.pop(0).until)
    if _alert_is_too_old(state, end):
        _start_baseline(state, end, end + state.started.baseline_s)

    rows = state.windows.take(state.telemetry(), end)
    _retain(state, rows, end)
    folded = state.fold.window(end, rows)
    window = folded and _in_context(state, with_unread(folded, rows, state.started.sources))
    state.absences.add(end, window, state.fold.unreported, state.started.window_step_s)
    observation = _observation(state, end, rows, "no_data" if window is None else "not_ready")
    run = state.started.run
    for name in state.alerts:
        state.latest[name] = Score(
            run=run, id=f"{run}/{end}/{name}", time=end, detector=name, state=observation.state
        )
    if window and state.model:
        observation = _score(state, window, state.model, observation)
    else:
        state.outputs += state.latest.values()
        if window:
            _learn(state, window)
    _queue_for_faults(state, observation)


def _alert_is_too_old(state: RunState, end: float) -> bool:
    settings = state.started.settings
    if (max_age_s := settings.rebaseline_after_s) is None:
        return False
    return any(end - alert.opened >= max_age_s for alert in state.alerts[settings.detectors[0]].open)


def _start_baseline(state: RunState, end: float, until: float) -> None:
    state.model, state.learning = None, BaselineBuffer(until)
    for policy in state.alerts.values():
        state.outputs += policy.close(end, state.fold.columns)


def _retain(state: RunState, rows: list[Row], end: float) -> None:
    """Keep the rows that /metrics or an analysis of the whole run needs."""
    if state.started.settings.whole_run:
        new = [row for row in rows if row.time > end - state.started.window_step_s]
        state.kept += new
        state.kept_size += sum(limits.ENTRY_SIZE + len(row.values) for row in new)
        limits.KEPT_VALUES.enforce(state.kept_size)
    state.declared_rows = {row.source: row for row in rows if row.source in state.exporting_sources}
    state.restored_rows = {}


def _observation(state: RunState, end: float, rows: list[Row], score_state: ScoreState) -> WindowObservation:
    phase = next((each for each in reversed(state.phases) if each.time < end), None) if state.phases else None
    selectors = [each.selector for each in state.faults.evaluators]
    return WindowObservation(
        time=end,
        state=score_state,
        phase=phase.name if phase else None,
        phase_began=phase.time if phase else -math.inf,
        readings=[selector.read(rows) for selector in selectors],
        marks=Marks.of(rows, state.fold.service_label, [selector.metric for selector in selectors]),
    )


def _in_context(state: RunState, window: Window) -> Window:
    """Add the window's length, and the services that have been deployed since the last one."""
    deployed: tuple[int, ...] = ()
    if state.deploys and (due := [each.service for each in state.deploys if each.time <= window.time]):
        del state.deploys[: len(due)]
        services = state.fold.services
        deployed = tuple(services[name] for name in map(Spellings(services).of, due) if name in services)
    length_s = state.started.settings.window_s
    return replace(window, length_s=length_s or 0.0, deployed=deployed) if length_s or deployed else window


def _learn(state: RunState, window: Window) -> None:
    warmup_end = state.started.settings.baseline_from
    if warmup_end is None or window.time > warmup_end:
        state.learning.add(window)
        limits.BASELINE_VALUES.enforce(len(state.learning.times) * max(len(window.values), limits.ENTRY_SIZE))
        if not state.scored:
            state.learned_until = window.time


def _score(
    state: RunState, window: Window, model: LearnedBaseline, observation: WindowObservation
) -> WindowObservation:
    """Run the detectors, and add what the first one found to the observation."""
    state.scored += 1
    if model.usual:
        observation = structs.replace(observation, usual=model.usual)
        state.model = structs.replace(model, usual=None, left_out=())
    for name, policy in state.alerts.items():
        score = state.latest[name]
        if (found := _run_detector(state, window, model, policy)) is None:
            state.outputs.append(score)
            continue
        (finding, alerts), threshold = found, model.scorers[name].threshold
        score = structs.replace(score, state="ready", value=finding.score, threshold=threshold)
        state.latest[name] = score
        state.outputs += [score, *alerts]
        if name == state.started.settings.detectors[0]:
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


def _run_detector(
    state: RunState, window: Window, model: LearnedBaseline, policy: AlertPolicy
) -> tuple[Finding, list[Alert]] | None:
    """Run one detector and its alert policy. Return None if it has failed; its alerts then stay open."""
    name = policy.detector
    if name not in state.failed_detectors:
        try:
            finding = model.find(name, window, in_alert=bool(policy.open))
            return finding, policy.observe(window.time, finding, model.scorers[name], window.columns)
        except Exception as error:  # A plug-in may raise anything, and the others must go on.
            state.failed_detectors[name] = cause_of(error)
    model.scorers.pop(name, None)  # A checkpoint would ask it for a snapshot.
    return None


def _queue_for_faults(state: RunState, observation: WindowObservation) -> None:
    """Pass a window to the fault stage, unless one of an experiment's sources had already ended."""
    ended = (cursor.passed for cursor in state.telemetry() if cursor.done) if state.faults.injecting else ()
    if min(ended, default=math.inf) >= observation.time:
        state.faults.observations.append(observation)
