"""A session whose runs are shown on the terminal, and annotated in Grafana if the flags ask for it."""

import contextlib
import time
from collections.abc import AsyncIterator

from faultstream.cli.live_view import LiveView
from faultstream.cli.terminal import err, plain
from faultstream.clients.http import Endpoint
from faultstream.events import Input, Output, RunStarted, Score
from faultstream.experiments.live import Observer
from faultstream.experiments.session import Session
from faultstream.reports.grafana import Annotator
from faultstream.streams.kafka.broker import Broker


def terminal_session(
    broker: Broker | None,
    listen: tuple[str, int] | None,
    grafana: Endpoint | None = None,
    side_by_side: bool = False,
) -> Session:
    """Runs that go `side_by_side` print plain lines, so that they can share one terminal."""
    session = Session(broker, listen, on_listening=lambda url: err.print(plain(f"Metrics at {url}")))

    @contextlib.asynccontextmanager
    async def annotated(started: RunStarted) -> AsyncIterator[Observer]:
        assert grafana
        annotator = Annotator(grafana, started)
        async with annotator.writing():
            yield annotator.observe

    @contextlib.asynccontextmanager
    async def shown(started: RunStarted) -> AsyncIterator[Observer]:
        def show(event: Input | Output) -> None:
            view.observe(event)
            if isinstance(event, Score):
                view.set_stats(time.time() - event.time, session.exporter.dropped(started.run))

        with LiveView(started, plain=side_by_side) as view:
            yield show

    session.observers += [annotated, shown] if grafana else [shown]
    return session
