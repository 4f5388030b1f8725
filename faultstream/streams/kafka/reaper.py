"""Ends the runs whose command has died, which a standing worker would otherwise hold for ever."""

import time
from collections.abc import Iterable, Iterator

from faultstream.durations import format_duration
from faultstream.events import WORKERS, RunStarted, Stopped

ABANDON_AFTER_S = 3600.0
_MIN_IDLE_STEPS = 10


class IdleRunReaper:
    """Times how long each run has sent nothing. Call `reset` after an outage, which must not count."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._active_at: dict[str, float] = {}

    def touch(self, run: str) -> None:
        self._active_at.pop(run, None)

    def reset(self) -> None:
        self._active_at.clear()

    def endings(self, runs: Iterable[RunStarted]) -> Iterator[Stopped]:
        """Yield a `Stopped` for each idle run. The caller publishes it, so that every later worker agrees."""
        now, earlier, self._active_at = time.monotonic(), self._active_at, {}
        for started in runs:
            timeout_s = max(self._timeout_s, _MIN_IDLE_STEPS * started.step_s)
            active_at = earlier.get(started.run, now)
            if now - active_at < timeout_s:
                self._active_at[started.run] = active_at
            else:
                reason = f"its command sent nothing for {format_duration(timeout_s)}"
                yield Stopped(
                    run=started.run, source=WORKERS, time=time.time(), outcome="inconclusive", reason=reason
                )
