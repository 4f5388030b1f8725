"""Holds what waits in a pipeline, for a slow source, a fit or a window's end, to the run's limits."""

from faultstream.streams.pipeline.run_state import RunState
from faultstream.streams.stages import limits

_AUDITS = 50
"""How often the backlog is measured on the way to its limit. To do so at each event would be too slow."""


def take_up(state: RunState, values: int) -> None:
    """Note that some values may have joined the backlog. Raise `InputError` if it has grown too large."""
    state.unaudited += limits.ENTRY_SIZE + values
    if state.unaudited * _AUDITS >= limits.WAITING_VALUES.most:
        state.unaudited = 0
        limits.WAITING_FAULT_EVENTS.enforce(
            len(state.faults.events) + (state.pager.size if state.pager else 0)
        )
        waiting = sum(cursor.size() for cursor in state.cursors.values())
        waiting += sum(window.size for window in state.faults.observations)
        limits.WAITING_VALUES._replace(advice=_advice(state)).enforce(waiting)


def _advice(state: RunState) -> str:
    if (end := state.next_end()) is not None and state.awaits_fit(end):
        return "they came while the detectors were fitted, so shorten the baseline or send them slower"
    unfinished = sorted(
        (each for each in state.cursors.values() if not each.done), key=lambda each: each.passed
    )
    if unfinished and unfinished[-1].passed - unfinished[0].passed > state.started.window_step_s:
        return f"the source {unfinished[0].source.name} is behind, so have it report its progress or a gap"
    return limits.WAITING_VALUES.advice
