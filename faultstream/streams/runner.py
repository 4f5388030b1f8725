"""Defines `Runner`, through which a command has its events scored, and the in-process `EmbeddedRunner`."""

import asyncio
import contextlib
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from faultstream.events import Input, Output, Progress, RunStarted, Score, SourceEvent, Verdict
from faultstream.streams.engine import Engine, Runs
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.pipeline import Pipeline

HANDOVER_PATIENCE_S = 30
_TURN_S = 0.005


def slug(name: str) -> str:
    """Reduce a name to characters that are safe in a label and in a folder's name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40].strip("-") or "run"


def new_run_id(name: str) -> str:
    return f"{slug(name)}-{uuid.uuid4().hex[:10]}"


def endings(started: RunStarted) -> list[Progress]:
    """The events that end a run, however far each of its sources has got."""
    return [Progress(run=started.run, source=s.name, time=started.start, done=True) for s in started.sources]


class Bookmark(Struct):
    """A point from which a run can resume. It shares the runner's state, so pack it before the next event."""

    scored_until: dict[str, float]
    seen: set[str]
    pipeline: Pipeline | None = None
    """The run's state, if it is scored in this process."""
    offsets: list[tuple[str, int, int]] = []
    """If separate workers score the run: each output topic and partition, and the next offset to read."""
    topic_ids: dict[str, str] = {}
    """With `offsets`, the ids that the topics had."""


@dataclass
class Listener:
    """Where one run's outputs go, with a record of those delivered so that repeats are dropped."""

    started: RunStarted
    sink: Callable[[Output], None]
    scored_until: dict[str, float] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)
    verdict: asyncio.Future[Verdict] = field(default_factory=asyncio.Future)
    live: bool = True

    def is_repeat(self, output: Output) -> bool:
        if isinstance(output, Score):  # Scores are too many to track by id, but come in time order.
            last = self.scored_until.get(output.detector)
            if last is not None and output.time <= last:
                return True
            self.scored_until[output.detector] = output.time
        elif output.id in self.seen:
            return True
        else:
            self.seen.add(output.id)
        return False


class Runner(ABC):
    """Takes runs' inputs, and hands each run's outputs to its sink: once each, and the verdict last."""

    def __init__(self) -> None:
        self._listeners: dict[str, Listener] = {}
        self._yielded_at = 0.0

    def start(
        self, started: RunStarted, sink: Callable[[Output], None], *, live: bool = True
    ) -> asyncio.Future[Verdict]:
        """Begin a run, whose verdict comes once all its sources are done. Workers put live runs first."""
        listener = self._listeners[started.run] = Listener(started, sink, live=live)
        self._send(started, started)
        return listener.verdict

    async def start_again(
        self, started: RunStarted, past: Iterable[SourceEvent], sink: Callable[[Output], None]
    ) -> asyncio.Future[Verdict]:
        """Resume a run without a bookmark, by replaying its past events. The sink gets their outputs too."""
        verdict = self.start(started, sink)
        await self.publish_all(past)
        return verdict

    async def start_from(
        self, bookmark: Bookmark, past: Iterable[SourceEvent], sink: Callable[[Output], None]
    ) -> asyncio.Future[Verdict]:
        """Go on from a bookmark's pipeline, whose run id no worker knows, with the events that followed."""
        assert bookmark.pipeline
        verdict = await self.resume(bookmark.pipeline.started, bookmark, sink)
        await self.publish_all(past)
        return verdict

    async def state_of(self, run: str) -> Pipeline | None:
        """Fetch the state of a run whose bookmark has none, as of all published events or later."""
        return None

    @abstractmethod
    async def bookmark(self, run: str) -> Bookmark | None:
        """Return the point that the run has reached, or None if it has ended. Valid after a `flush`."""

    def can_resume(self, bookmark: Bookmark) -> bool:
        """Whether the bookmark is from a runner like this one."""
        return bookmark.pipeline is not None

    async def resume(
        self, started: RunStarted, bookmark: Bookmark, sink: Callable[[Output], None]
    ) -> asyncio.Future[Verdict]:
        """Resume a run at a bookmark. The caller must publish again the events that followed it."""
        listener = Listener(started, sink, bookmark.scored_until, bookmark.seen)
        self._listeners[started.run] = listener
        await self._return_to(bookmark, listener)
        return listener.verdict

    async def leave(self, run: str, past: Iterable[SourceEvent]) -> None:
        """Leave a run unfinished, for a later process to resume. The sink gets a provisional verdict.

        That verdict is computed in this process and not published, since the final one is yet to come.
        The `past` events are replayed only if the run's state cannot be fetched in time.
        """
        pipeline = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_PATIENCE_S):
                pipeline = await self._release(run)
        if not (listener := self._remove(run)):
            return
        started, local_runner = listener.started, EmbeddedRunner(Exporter())
        bookmark = Bookmark(listener.scored_until, listener.seen, pipeline or Pipeline.start(started))
        verdict = await local_runner.resume(started, bookmark, listener.sink)
        await local_runner.publish_all(() if pipeline else past)
        await local_runner.publish_all(endings(started))
        await verdict

    async def has_given_up(self, run: str, bookmark: Bookmark | None) -> bool:
        """Whether workers take no more events under the id of a run that was left at this bookmark."""
        return False

    async def publish_all(self, events: Iterable[SourceEvent]) -> None:
        for event in events:
            self.publish(event)
            await self.wait_for_capacity()

    def publish(self, event: SourceEvent) -> None:
        """Queue an event without blocking, so that removing a fault cannot hang on a broker."""
        if listener := self._listeners.get(event.run):
            self._send(listener.started, event)

    @abstractmethod
    async def wait_for_capacity(self) -> None:
        """Wait until the backlog is within its bound."""

    @abstractmethod
    async def flush(self) -> None:
        """Wait until every event that was published before this call has been processed or stored."""

    @abstractmethod
    def _send(self, started: RunStarted, event: Input) -> None: ...

    @abstractmethod
    async def _return_to(self, bookmark: Bookmark, listener: Listener) -> None: ...

    @abstractmethod
    async def _release(self, run: str) -> Pipeline | None:
        """Return the run's state, once all its inputs are processed and all its outputs delivered."""

    async def _take_turns(self) -> None:
        """Let other tasks run, though not after each event, which would also send each in its own request."""
        if time.monotonic() - self._yielded_at > _TURN_S:
            await asyncio.sleep(0)
            self._yielded_at = time.monotonic()

    def _bookmark(self, run: str, **position: Any) -> Bookmark | None:
        listener = self._listeners.get(run)
        return Bookmark(listener.scored_until, listener.seen, **position) if listener else None

    def _deliver(self, output: Output) -> None:
        listener = self._listeners.get(output.run)
        if listener is None or listener.is_repeat(output):
            return
        try:
            listener.sink(output)
        except Exception as error:
            self._fail(output.run, error)
        else:
            if isinstance(output, Verdict) and self._remove(output.run) and not listener.verdict.done():
                listener.verdict.set_result(output)

    def _fail(self, run: str, error: BaseException) -> None:
        if (listener := self._remove(run)) and not listener.verdict.done():
            listener.verdict.set_exception(error)

    def _remove(self, run: str) -> Listener | None:
        return self._listeners.pop(run, None)


class EmbeddedRunner(Runner):
    """Runs the pipelines in this process."""

    def __init__(self, exporter: Exporter) -> None:
        super().__init__()
        self._engine = Engine(Runs(), self._deliver, exporter)

    async def wait_for_capacity(self) -> None:
        await self._engine.wait_for_capacity()
        await self._take_turns()

    async def flush(self) -> None:
        """Events take effect as they are published."""

    async def bookmark(self, run: str) -> Bookmark | None:
        return self._bookmark(run, pipeline=self._engine.runs.pipelines.get(run))

    def _send(self, started: RunStarted, event: Input) -> None:
        self._engine.push(event)

    async def _return_to(self, bookmark: Bookmark, listener: Listener) -> None:
        if bookmark.pipeline:
            self._engine.resume_run(bookmark.pipeline)

    async def _release(self, run: str) -> Pipeline | None:
        return self._engine.release(run)
