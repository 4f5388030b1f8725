"""Connects live runs to the terminal: shows their progress, and lets Ctrl-C stop them cleanly."""

import contextlib
import os
import time
from collections.abc import AsyncIterator

from faultstream.cli.live_view import LiveView
from faultstream.cli.terminal import print_note, stop_signal
from faultstream.clients.http import Endpoint, HttpAccess
from faultstream.events import Input, Output, RunStarted, Score
from faultstream.experiments.live import Observer
from faultstream.experiments.session import ObserverFactory, Session
from faultstream.reports.grafana import Annotator
from faultstream.streams.kafka.broker import Broker


class TerminalSession(Session):
    """A session whose observers are the live view and, if its URL is given, Grafana's annotations."""

    def __init__(self, broker: Broker | None, listen: tuple[str, int] | None, grafana: str | None) -> None:
        observers: list[ObserverFactory] = [self._showing]
        if grafana:
            endpoint = Endpoint(grafana, HttpAccess(token=os.environ.get("FAULTSTREAM_GRAFANA_TOKEN")))
            observers.insert(0, lambda started: Annotator(endpoint, started).writing())
        super().__init__(broker, listen, observers, lambda url: print_note(f"Metrics at {url}"), stop_signal)
        self.side_by_side = False
        """Set this for concurrent runs, which then print plain lines so that they can share the terminal."""

    @contextlib.asynccontextmanager
    async def _showing(self, started: RunStarted) -> AsyncIterator[Observer]:
        def show(event: Input | Output) -> None:
            view.observe(event)
            if isinstance(event, Score):
                view.set_stats(time.time() - event.time, self.exporter.dropped(started.run))

        with LiveView(started, plain=self.side_by_side) as view:
            yield show
