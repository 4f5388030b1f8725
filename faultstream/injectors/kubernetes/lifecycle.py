"""One of our resources, from its creation to its removal."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from msgspec import structs
from tenacity import AsyncRetrying, retry_if_exception, wait_fixed

from faultstream.clients.kubernetes.cluster import Cluster, ClusterError, Resource
from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.injectors.base import NotRemoved, PreparedFault, Report
from faultstream.injectors.kubernetes.cache import ResourceCache
from faultstream.injectors.kubernetes.marks import LABEL, is_marked
from faultstream.injectors.kubernetes.timeline import FaultTimeline, Timeouts
from faultstream.injectors.kubernetes.tool import ChaosTool, Feed
from faultstream.tasks import first_of

T = TypeVar("T")

_POLL_S = 0.1
_RETRY_S = 0.5
_DELETED = "deleted by someone else"


class ResourceLifecycle:
    def __init__(
        self, tool: ChaosTool, cluster: Cluster, injection: PreparedFault, patience: Timeouts, report: Report
    ) -> None:
        self._tool = tool
        self._cluster = cluster
        self._patience = patience
        self._duration_s = injection.duration_s
        self._manifest: Resource = injection.details["resource"]
        self._kind = next(kind for kind in tool.KINDS if kind.name == self._manifest["kind"])
        self._namespace, self._name = self._manifest["metadata"]["namespace"], injection.id
        own = Feed(self._kind, f"{LABEL}={self._name}", f"metadata.name={self._name}")
        self._board = ResourceCache(cluster, [self._namespace], [own, *tool.evidence(self._manifest["spec"])])
        self._course = FaultTimeline(report, time.time(), injection.duration_s, patience.lag_s)
        self._resource = self._manifest
        """As last seen."""
        self._sighting = tool.sight(self._resource, {})
        self._gone = False
        self._cause = ""
        """Why it ends before its time."""
        self._may_exist = False
        self._outage: ClusterError | None = None

    async def run(self, stop: asyncio.Event) -> None:
        reason = "stopped before it took effect"
        async with self._board.watching(self._look):
            try:
                if not stop.is_set():
                    await first_of(self._land_and_last(), stop.wait())
            except InputError as error:
                reason = str(error)
            finally:
                self._cause = self._cause or "stopped early"
                try:
                    if self._may_exist:
                        await self._withdraw()
                finally:
                    # Only now, since it could still have landed while it was being withdrawn.
                    self._course.fail(reason, time.time())

    async def remove(self) -> None:
        async with self._board.watching(self._look):
            await self._withdraw()

    async def _land_and_last(self) -> None:
        course, patience = self._course, self._patience
        limit_s = patience.landing_s
        if self._tool.COUNTS_FROM_CREATION:
            limit_s = min(limit_s, self._duration_s + patience.overtime_s)
        try:
            async with asyncio.timeout(limit_s):
                await self._insist(self._create)
                await self._until(lambda: course.start is not None or self._sighting.finished or self._gone)
        except TimeoutError:
            raise InputError(f"not in effect after {format_duration(limit_s)}: {self._obstacle()}") from None
        if course.start is None:
            raise InputError(f"never took effect: {self._cause or self._obstacle()}")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(course.start + self._duration_s + patience.overtime_s - time.time()):
                await self._until(lambda: course.end is not None or self._gone)
        self._cause = self._cause or "had to be stopped after its duration"

    async def _create(self) -> None:
        """See a request through even if cancelled, or the removal could overtake it and find nothing."""
        request = asyncio.create_task(self._request_creation())
        try:
            await asyncio.shield(request)
        finally:
            await asyncio.gather(request, return_exceptions=True)

    async def _request_creation(self) -> None:
        # A request that gets no answer may still have been carried out.
        earlier, self._may_exist = self._may_exist, True
        try:
            await self._cluster.create(self._kind, self._namespace, self._manifest)
        except ClusterError as error:
            if not error.passing:
                self._may_exist = earlier
            if not (earlier and error.status == 409):
                raise

    async def _withdraw(self) -> None:
        """Stop first and delete afterwards, since only a resource that exists can tell of its recovery."""
        cluster, address = self._cluster, (self._kind, self._namespace, self._name)
        try:
            async with asyncio.timeout(self._patience.removal_s):
                found = await self._insist(lambda: cluster.get(*address))
                if found and not is_marked(found):
                    return
                await self._insist(lambda: cluster.patch(*address, self._tool.STOP))
                self._gone = found is None
                await self._until(self._undone)
                await self._insist(lambda: cluster.delete(*address))
                while await self._insist(lambda: cluster.get(*address)):
                    await asyncio.sleep(_RETRY_S / 2)
                self._gone = True
                await self._until(self._undone)
                for kind, name in self._tool.remains(self._resource):
                    await self._insist(partial(cluster.delete, kind, self._namespace, name))
        except TimeoutError:
            raise self._not_removed(self._obstacle()) from None
        except InputError as error:
            raise self._not_removed(str(error)) from error

    def _undone(self) -> bool:
        return self._board.current and not self._sighting.in_place

    def _look(self) -> None:
        resources = self._board.resources().get(self._namespace, {})
        if found := resources.get(self._kind):
            self._resource = found[0]
        elif "uid" in self._resource["metadata"] and self._board.current:
            self._gone = True
        if self._gone or "deletionTimestamp" in self._resource["metadata"]:
            self._cause = self._cause or _DELETED
        if self._board.current:
            self._sighting = self._tool.sight(self._resource, resources)
        if self._gone and self._went_with_its_resource():
            self._sighting = structs.replace(self._sighting, in_place=False, lifted_at=None)
        self._course.follow(self._sighting, time.time(), self._cluster.skew_s, self._cause)

    def _went_with_its_resource(self) -> bool:
        """Whether to disregard a last sighting, which can be stale if it came from the resource itself.

        One that was seen to go in place and under deletion had its finalizer forced, which skips recovery.
        """
        told_elsewhere = self._tool.evidence(self._manifest["spec"])
        return self._sighting.timed or not (
            told_elsewhere or "deletionTimestamp" in self._resource["metadata"]
        )

    async def _until(self, condition: Callable[[], bool]) -> None:
        while True:
            self._board.check()
            self._look()
            if condition():
                return
            await asyncio.sleep(_POLL_S)

    async def _insist(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request while the server is away. The caller bounds the time."""

        def passing(error: BaseException) -> bool:
            if isinstance(error, ClusterError) and error.passing:
                self._outage = error
                return True
            return False

        async def ask() -> T:
            answer = await request()
            self._outage = None
            return answer

        return await AsyncRetrying(retry=retry_if_exception(passing), wait=wait_fixed(_RETRY_S))(ask)

    def _obstacle(self) -> str:
        metadata = self._resource["metadata"]
        if self._outage or not self._board.current:
            return str(self._outage or "the API server is not answering")
        if self._gone and self._sighting.in_place:
            return "; ".join(filter(None, ("it was deleted without being undone", self._sighting.trouble)))
        if "deletionTimestamp" in metadata:
            return f"its finalizer {', '.join(metadata.get('finalizers', ()))} has not let it go"
        return self._sighting.trouble or "the controller has not acted on it"

    def _not_removed(self, why: str) -> NotRemoved:
        held = [(self._kind, self._name), *self._tool.remains(self._resource)]
        names = " ".join(f"{kind.name.lower()}/{name}" for kind, name in held)
        return NotRemoved(
            f"{self._kind.name} {self._namespace}/{self._name} may still be in effect: {why}. "
            "Run `faultstream cleanup` once the cluster and its controller are well. Failing that, "
            f"restart the target's pods and run `kubectl -n {self._namespace} delete {names}`; "
            "forcing a finalizer skips recovery"
        )
