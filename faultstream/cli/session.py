"""What surrounds a live run on the command line: its runner, /metrics, the live view and the last words."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from faultstream.claim import Claim
from faultstream.cli import terminal
from faultstream.cli.live_view import LiveView
from faultstream.clients.http import Endpoint
from faultstream.errors import InputError
from faultstream.events import Input, Output, RunStarted, Score
from faultstream.experiments.call_check import CallCheck
from faultstream.experiments.live import LiveRun, Observer
from faultstream.reports.grafana import Annotator
from faultstream.reports.summary import write_summary
from faultstream.runs.out_folder import Holding, claim_out
from faultstream.streams.exporter.server import Exporter, serve
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner, slug
from faultstream.streams.runners import open_runner


class Session:
    def __init__(
        self,
        broker: Broker | None,
        listen: tuple[str, int] | None,
        grafana: Endpoint | None = None,
        side_by_side: bool = False,
    ) -> None:
        self._grafana = grafana
        self._side_by_side = side_by_side
        self._broker = broker
        self._listen = listen
        self._exporter = Exporter()
        self.runner: Runner
        self._runs: set[LiveRun] = set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            self.runner = await stack.enter_async_context(open_runner(self._broker, self._exporter))
            if self._listen:
                url = await stack.enter_async_context(serve(self._exporter, *self._listen, self._trouble))
                terminal.err.print(terminal.plain(f"Metrics at {url}"))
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
        """Show a run during a block. However the block ends, the run's files are finished."""
        async with contextlib.AsyncExitStack() as stack:
            if self._grafana:
                annotator = Annotator(self._grafana, started)
                await stack.enter_async_context(annotator.writing())
                observers = [*observers, annotator.observe]
            view = stack.enter_context(LiveView(started, plain=self._side_by_side))

            def show(event: Input | Output) -> None:
                view.observe(event)
                if isinstance(event, Score):
                    view.set_stats(time.time() - event.time, self._exporter.dropped(started.run))

            live = LiveRun(started, out, self.runner, grace_s, [*observers, CallCheck(started), show])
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

    def _trouble(self) -> str | None:
        return next(filter(None, (live.unhealthy_reason() for live in self._runs)), None)


def claimed(out: Path | None, name: str, *accepted: Holding) -> contextlib.AbstractContextManager[Claim]:
    """Claim --out, or else a new folder under faultstream-out/."""
    default = Path("faultstream-out") / f"{slug(name)}-{time.strftime('%Y%m%d-%H%M%S')}"
    return claim_out(out or default, *accepted, fresh=out is None)


def print_report_path(out: Path) -> None:
    terminal.out.print(terminal.plain(f"Report: {out / 'report.html'}"), soft_wrap=True)
