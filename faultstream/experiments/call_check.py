"""Warns when a live run's call graph names none of its services, which are not known before it starts."""

import logging

from faultstream.events import Frame, Input, Output, RunStarted, Score
from faultstream.services import mismatch_of, services_of

log = logging.getLogger(__name__)

_WINDOWS = 3  # A rate needs two samples, so the first window may lack a service.


class CallCheck:
    """An observer that compares the call graph with the services of the first few windows that have data."""

    def __init__(self, started: RunStarted) -> None:
        self._settings = started.settings
        self._series: set[str] = set()
        self._windows: set[float] = set()

    def __call__(self, event: Input | Output) -> None:
        if not self._settings.calls or len(self._windows) == _WINDOWS:
            return
        if isinstance(event, Frame):
            self._series.update(event.series)
        elif isinstance(event, Score) and self._series:
            self._windows.add(event.time)
            if len(self._windows) == _WINDOWS:
                services = services_of(self._series, self._settings.service_label)
                if mismatch := mismatch_of(self._settings.calls, services):
                    log.warning("%s", mismatch)
