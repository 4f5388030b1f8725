"""A session for the command line: runs are shown on the terminal, and Ctrl-C ends them in good order."""

import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial

from faultstream.cli.live_view import LiveView
from faultstream.cli.signals import stop_signal
from faultstream.cli.terminal import err, plain
from faultstream.clients.http import Endpoint
from faultstream.events import Input, Output, RunStarted, Score
from faultstream.experiments.live import Observer
from faultstream.experiments.session import Session
from faultstream.reports.grafana import annotating
from faultstream.streams.kafka.broker import Broker


def terminal_session(
    broker: Broker | None,
    listen: tuple[str, int] | None,
    grafana: Endpoint | None = None,
    side_by_side: bool = False,
) -> Session:
    """Build the session. Runs that go `side_by_side` print plain lines, so that they can share a terminal."""

    @contextlib.asynccontextmanager
    async def showing(started: RunStarted) -> AsyncIterator[Observer]:
        def show(event: Input | Output) -> None:
            view.observe(event)
            if isinstance(event, Score):
                view.set_stats(time.time() - event.time, session.exporter.dropped(started.run))

        with LiveView(started, plain=side_by_side) as view:
            yield show

    session = Session(
        broker,
        listen,
        observers=[partial(annotating, grafana), showing] if grafana else [showing],
        on_listening=lambda url: err.print(plain(f"Metrics at {url}")),
        interrupted_by=stop_signal,
    )
    return session
