"""Fault events for the chaos resources that others create."""

import asyncio
import logging
import math
import re
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import structs

from faultstream.clients.kubernetes.cluster import Cluster, Kind, Resource
from faultstream.errors import InputError
from faultstream.events import FaultEvent, Progress, Source, SourceEvent
from faultstream.injectors.kubernetes import marks
from faultstream.injectors.kubernetes.cache import ResourceCache
from faultstream.injectors.kubernetes.injector import PATIENCE, TOOLS
from faultstream.injectors.kubernetes.timeline import FaultTimeline, Timeouts
from faultstream.injectors.kubernetes.tool import ChaosTool, FaultStatus, Feed, created_at

_POLL_S = 0.1
_JUST_S = 0.001

log = logging.getLogger(__name__)


class TickSource(Protocol):
    @property
    def start(self) -> float: ...

    def floor(self, moment: float) -> float: ...


class ChaosObserver:
    """A producer for a run that injects nothing itself. With no namespaces it watches all of them."""

    def __init__(
        self,
        cluster: Cluster,
        namespaces: Sequence[str],
        label: str = "app",
        name: str = "chaos",
        *,
        patience: Timeouts = PATIENCE,
    ) -> None:
        self.source = Source(name, "faults")
        self._cluster = cluster
        self._namespaces: Sequence[str | None] = [*dict.fromkeys(namespaces)] or [None]
        self._label = label
        self._patience = patience
        self._feeds: list[Feed] = []

    async def check(self) -> None:
        feeds = []
        for tool in TOOLS.values():
            if kinds := [kind for kind in tool.KINDS if await self._cluster.serves(kind)]:
                feeds += [*map(Feed, kinds), *tool.evidence(None)]
        if not feeds:
            server = (await self._cluster.identity()).server
            raise InputError(f"{server}: has neither Chaos Mesh nor Litmus, so there is nothing to observe")
        for namespace in self._namespaces:
            for feed in feeds:
                await self._cluster.list(feed.kind, namespace, labels=feed.labels, fields=feed.fields)
        self._feeds = feeds

    async def events(self, run: str, grid: TickSource) -> AsyncGenerator[SourceEvent, None]:
        if not self._feeds:
            await self.check()
        board = ResourceCache(self._cluster, self._namespaces, self._feeds)
        ledger = _Ledger(run, self.source.name, grid.start, self._label, self._patience)
        passed, was_current = -math.inf, False

        def look() -> None:
            ledger.read(board.resources(), time.time(), self._cluster.skew_s)

        async with board.watching(look):
            while True:
                board.check()
                if was_current and not board.current:
                    log.warning("the API server is not answering; chaos resources are not being observed")
                if was_current := board.current:
                    tick = grid.floor(time.time() - self._patience.lag_s - _JUST_S)
                    look()
                    for event in ledger.take():
                        yield event
                    if tick > passed:
                        passed = tick
                        yield Progress(run=run, source=self.source.name, time=tick)
                await asyncio.sleep(_POLL_S)


@dataclass
class _Case:
    """A resource as last seen, and its latest fault: one that is paused and resumed causes several."""

    tool: ChaosTool
    resource: Resource
    course: FaultTimeline | None = None
    """None if it was over before we looked."""
    faults: int = 0
    finished_at: float | None = None
    """When it was first seen to be finished, since its latest fault was asked for."""


class _Ledger:
    def __init__(self, run: str, source: str, start: float, label: str, patience: Timeouts) -> None:
        self._run = run
        self._source = source
        self._start = start
        self._label = label
        self._patience = patience
        self._cases: dict[str, _Case] = {}
        self._events: list[FaultEvent] = []

    def take(self) -> list[FaultEvent]:
        events, self._events = self._events, []
        return sorted(events, key=lambda event: event.time)

    def read(
        self, resources: Mapping[str, Mapping[Kind, Sequence[Resource]]], now: float, skew_s: float
    ) -> None:
        present = {
            resource["metadata"]["uid"]: _Case(tool, resource)
            for kinds in resources.values()
            for tool in TOOLS.values()
            for kind in tool.KINDS
            for resource in kinds.get(kind, ())
        }
        for uid, seen in (self._cases | present).items():
            case = self._cases.setdefault(uid, seen)
            case.resource = seen.resource
            sighting = case.tool.sight(
                case.resource, resources.get(case.resource["metadata"]["namespace"], {})
            )
            if uid in present:
                self._follow(case, sighting, now, skew_s)
                continue
            if case.course:
                case.course.follow(structs.replace(sighting, in_place=False), now, skew_s, "deleted")
                case.course.fail("deleted before it took effect", now)
            del self._cases[uid]

    def _follow(self, case: _Case, sighting: FaultStatus, now: float, skew_s: float) -> None:
        if (case.course is None or case.course.end is not None) and self._is_news(case, sighting, skew_s):
            case.course = self._open(case, sighting, now, skew_s)
        if sighting.finished and case.finished_at is None:
            case.finished_at = now
        if course := case.course:
            course.follow(sighting, now, skew_s)
            # An engine's end can be seen a moment before what it did, which comes by another watch.
            if now > min((case.finished_at or math.inf) + 1, course.asked_at + self._patience.landing_s):
                course.fail(f"never took effect: {sighting.trouble or 'the controller did not act'}", now)

    def _is_news(self, case: _Case, sighting: FaultStatus, skew_s: float) -> bool:
        """Whether a resource that has no open fault calls for one."""
        if case.course is None and created_at(case.resource) - skew_s + 1 > self._start:
            return True
        if not sighting.applied or sighting.finished:
            return False
        if not sighting.timed:
            return sighting.in_place
        # A kill goes on showing as applied long after it is over, so only its time can tell.
        applied_at = (sighting.applied_at or math.inf) - skew_s
        if case.finished_at is not None:
            return applied_at + 1 > case.finished_at
        if case.course is not None:
            return case.course.start is None
        return applied_at + (case.tool.duration_s(case.resource["spec"]) or 0) + 1 > self._start

    def _open(self, case: _Case, sighting: FaultStatus, now: float, skew_s: float) -> FaultTimeline:
        metadata = case.resource["metadata"]
        annotations = metadata["annotations"] if marks.is_marked(case.resource) else {}
        case.faults += 1
        case.finished_at = None
        asked_at = now if case.faults > 1 else min(now, created_at(case.resource) - skew_s)
        duration_s = case.tool.duration_s(case.resource.get("spec", {}))
        asked = FaultEvent(
            run=self._run,
            source=self._source,
            fault=f"{metadata['namespace']}/{metadata['name']}/{metadata['uid'][:8]}-{case.faults}",
            state="requested",
            time=max(asked_at, self._start, now - self._patience.lag_s),
            target=annotations.get(marks.TARGET) or self._target(case),
            kind=annotations.get(marks.KIND) or case.tool.fault_kind(case.resource),
            duration_s=duration_s,
        )
        self._events.append(asked)

        def report(state: Literal["active", "cleared", "failed"], moment: float, detail: str) -> None:
            self._events.append(
                structs.replace(asked, state=state, time=max(moment, asked.time), detail=detail)
            )

        # A kill that names no duration is over as it happens, unless an engine is there to say otherwise.
        instant = sighting.timed and case.tool.COUNTS_FROM_CREATION
        return FaultTimeline(report, asked_at, duration_s or (0 if instant else None), self._patience.lag_s)

    def _target(self, case: _Case) -> str:
        """The service that a resource selects or, where that cannot be told, the nearest thing to a name."""
        for selection in case.tool.selections(case.resource.get("spec", {}))[:1]:
            values = dict(re.findall(r"([^,= ]+)(?:==?| in \()([^,) ]+)", selection.labels))
            if name := values.get(self._label) or next(iter([*selection.names, *values.values()]), None):
                return str(name)
        return str(case.resource["metadata"]["name"])
