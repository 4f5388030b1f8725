"""Frees the columns of the series that are gone in every stage, unless an alert or a fault needs them."""

import numpy as np
from msgspec import structs

from faultstream.detectors.base import Mask
from faultstream.detectors.registry import CLOCK
from faultstream.streams.pipeline.run_state import RunState
from faultstream.streams.stages.scoring import LearnedBaseline, cause_of


def may_free(state: RunState, model: LearnedBaseline) -> bool:
    """Whether some column is gone, in a run that can free it now. Alerts and faults may still need it."""
    if model.usual or state.faults.injecting or not model.can_keep:
        return False
    kept, _ = state.fold.with_their_services(~_gone(state))
    return len(kept) < len(state.fold.series)


def free_columns(state: RunState, model: LearnedBaseline) -> None:
    """Call this only once the fault stage has seen every window, and so knows which faults are pending."""
    kept, services = state.fold.with_their_services(~_gone(state) | _needed(state))
    if not 0 < len(kept) < len(state.fold.series):
        return
    state.fold.keep(kept, services)
    state.faults.keep(kept, services)
    for policy in state.alerts.values():
        policy.keep(kept, services)
    state.absences.keep(kept)
    state.model = structs.replace(model, scale=model.scale.keep(kept))
    for name, scorer in model.scorers.items():
        try:
            scorer.fitted.detector.keep(kept, state.fold.columns)
        except Exception as error:  # A plug-in may raise anything, and the others must go on.
            state.failed_detectors[name] = cause_of(error)


def _gone(state: RunState) -> Mask:
    return state.absences.gone(len(state.fold.series), state.started.window_step_s)


def _needed(state: RunState) -> Mask:
    """Return the columns that a pending fault or an open alert rests on. Checks read rows, and need none."""
    columns = state.fold.columns
    needed = np.zeros(len(columns.series), np.bool_)
    for fault in state.faults.pending.values():
        needed |= fault.needs(columns)
    for name, policy in state.alerts.items():
        # A replay adds the clock. Its alert never closes, and must not keep what the live run freed.
        for alert in policy.open if name != CLOCK else ():
            needed |= alert.needs(columns)
    return needed
