"""Runs whose command has died, which a standing worker would otherwise hold for ever."""

import time
from collections.abc import Iterable, Iterator

from faultstream.durations import format_duration
from faultstream.events import WORKERS, RunStarted, Stopped

ABANDON_AFTER_S = 3600.0
_LEAST_STEPS = 10


class IdleRunReaper:
    """Counts only the time in which this worker could have heard from a run."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._heard_at: dict[str, float] = {}

    def hear(self, run: str) -> None:
        self._heard_at.pop(run, None)

    def start_over(self) -> None:
        self._heard_at.clear()

    def endings(self, runs: Iterable[RunStarted]) -> Iterator[Stopped]:
        """Yield a record that ends each silent run. Store it, so that every later worker agrees."""
        now, earlier, self._heard_at = time.monotonic(), self._heard_at, {}
        for started in runs:
            patience_s = max(self._patience_s, _LEAST_STEPS * started.step_s)
            heard_at = earlier.get(started.run, now)
            if now - heard_at < patience_s:
                self._heard_at[started.run] = heard_at
            else:
                reason = f"its command sent nothing for {format_duration(patience_s)}"
                yield Stopped(
                    run=started.run, source=WORKERS, time=time.time(), outcome="inconclusive", reason=reason
                )
