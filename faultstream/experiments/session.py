"""What the live runs of one command share: a runner, the /metrics server, and their observers."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path

from faultstream.errors import InputError
from faultstream.events import RunStarted
from faultstream.experiments.call_check import CallCheck
from faultstream.experiments.live import LiveRun, Observer
from faultstream.reports.summary import write_summary
from faultstream.streams.exporter.server import Exporter, serve
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner

ObserverFactory = Callable[[RunStarted], AbstractAsyncContextManager[Observer]]
"""Opens an observer for the length of one run, as the terminal's view and Grafana's annotations are."""


class Session:
    """Starts live runs on one runner. Enter `open` once, and inside it `live` for each run.

    `listen` is the address for /metrics, and `on_listening` is told its URL. `interrupted_by` connects the
    event that ends runs early to whatever should set it, such as Ctrl-C, for the length of a block.
    """

    def __init__(
        self,
        broker: Broker | None = None,
        listen: tuple[str, int] | None = None,
        observers: Sequence[ObserverFactory] = (),
        on_listening: Callable[[str], None] = lambda url: None,
        interrupted_by: Callable[[asyncio.Event], AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._broker = broker
        self._listen = listen
        self._on_listening = on_listening
        self._observers = observers
        self.interrupted_by = interrupted_by
        self.exporter = Exporter()
        self.runner: Runner
        self._runs: set[LiveRun] = set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            self.runner = await stack.enter_async_context(open_runner(self._broker, self.exporter))
            if self._listen:
                server = serve(self.exporter, *self._listen, self._unhealthy_reason)
                self._on_listening(await stack.enter_async_context(server))
            yield

    @contextlib.asynccontextmanager
    async def live(
        self,
        started: RunStarted,
        out: Path,
        grace_s: float,
        observers: Sequence[Observer] = (),
        *,
        resume: bool = False,
    ) -> AsyncIterator[LiveRun]:
        """Keep a run going during a block. However the block ends, the run's files are finished."""
        async with contextlib.AsyncExitStack() as stack:
            opened = [await stack.enter_async_context(factory(started)) for factory in self._observers]
            live = LiveRun(started, out, self.runner, grace_s, [*observers, CallCheck(started), *opened])
            if resume:
                await live.resume()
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
