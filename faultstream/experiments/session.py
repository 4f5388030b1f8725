"""Holds what one command's live runs share: the pipeline's runner, the /metrics server and observers."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from faultstream.errors import InputError
from faultstream.events import Frame, Input, Output, RunStarted, Score
from faultstream.experiments.checkpoint import ResumePoint
from faultstream.experiments.live import LiveRun, Observer
from faultstream.reports.summary import write_summary
from faultstream.series import mismatch_of, services_of
from faultstream.streams.exporter.server import Exporter, serve
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner

log = logging.getLogger(__name__)

_CHECKED_WINDOWS = 3  # A rate needs two samples, so the first window may lack a service.

ObserverFactory = Callable[[RunStarted], AbstractAsyncContextManager[Observer]]
"""Opens an observer, such as the terminal's view or Grafana's annotations, for one run."""


@dataclass(eq=False)
class Session:
    """Starts live runs on one runner. Enter `open` once, and inside it `live` for each run."""

    broker: Broker | None = field(default=None, repr=False)
    listen: tuple[str, int] | None = None
    """The address for /metrics. `on_listening` is told its URL."""
    observers: Sequence[ObserverFactory] = ()
    on_listening: Callable[[str], None] = lambda url: None
    interrupted_by: Callable[[asyncio.Event], AbstractContextManager[object]] = contextlib.nullcontext
    """A context manager that makes an interruption, such as Ctrl-C, set the given event."""
    exporter: Exporter = field(default_factory=Exporter, init=False)
    runner: Runner = field(init=False, repr=False)
    _runs: set[LiveRun] = field(default_factory=set, init=False)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            self.runner = await stack.enter_async_context(open_runner(self.broker, self.exporter))
            if self.listen:
                server = serve(self.exporter, *self.listen, self._unhealthy_reason)
                self.on_listening(await stack.enter_async_context(server))
            yield

    @contextlib.asynccontextmanager
    async def live(
        self,
        started: RunStarted,
        out: Path,
        grace_s: float,
        observers: Sequence[Observer] = (),
        *,
        resume: ResumePoint | None = None,
    ) -> AsyncIterator[LiveRun]:
        """Keep a run going during a block. However the block ends, the run's files are finished."""
        async with contextlib.AsyncExitStack() as stack:
            entered = [await stack.enter_async_context(factory(started)) for factory in self.observers]
            live = LiveRun(started, out, self.runner, grace_s, [*observers, CallCheck(started), *entered])
            if resume:
                await live.resume(resume)
            else:
                live.begin()
            self._runs.add(live)
            try:
                yield live
            finally:
                self._runs.remove(live)
                await live.finish()
                await asyncio.to_thread(write_summary, out, [live.result])
            if not live.is_recorded:
                raise InputError(f"{out}: the results are there, but the recording is not whole; make room")

    def _unhealthy_reason(self) -> str | None:
        return next(filter(None, (live.unhealthy_reason() for live in self._runs)), None)


class CallCheck:
    """An observer that warns if the call graph names none of the services in the first windows with data."""

    def __init__(self, started: RunStarted) -> None:
        self._settings = started.settings
        self._series: set[str] = set()
        self._windows: set[float] = set()

    def __call__(self, event: Input | Output) -> None:
        if not self._settings.calls or len(self._windows) == _CHECKED_WINDOWS:
            return
        if isinstance(event, Frame):
            self._series.update(event.series)
        elif isinstance(event, Score) and self._series:
            self._windows.add(event.time)
            if len(self._windows) == _CHECKED_WINDOWS:
                services = services_of(self._series, self._settings.service_label)
                if mismatch := mismatch_of(self._settings.calls, services):
                    log.warning("%s", mismatch)
