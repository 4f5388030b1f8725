"""Takes one Chaos Mesh or Litmus resource from its creation to its deletion.

    create -> wait until it takes effect -> wait until it ends -> stop -> wait until undone -> delete

A stop request, a timeout or an error skips ahead to "stop". Requests are retried while the API server is
unreachable, and a resource that cannot be shown to be undone raises `NotRemoved`.
"""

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
from faultstream.injectors.kubernetes.resources import LABEL, is_marked
from faultstream.injectors.kubernetes.timeline import FaultTimeline, Timeouts
from faultstream.injectors.kubernetes.tool import ChaosTool, WatchSpec
from faultstream.tasks import first_of

T = TypeVar("T")

_POLL_S = 0.1
_RETRY_S = 0.5


class ResourceLifecycle:
    """Runs one prepared fault from creation to deletion, or only removes what is left of it."""

    def __init__(
        self, tool: ChaosTool, cluster: Cluster, injection: PreparedFault, timeouts: Timeouts, report: Report
    ) -> None:
        self._tool = tool
        self._cluster = cluster
        self._timeouts = timeouts
        self._duration_s = injection.duration_s
        self._manifest: Resource = injection.details["resource"]
        self._kind = next(kind for kind in tool.KINDS if kind.name == self._manifest["kind"])
        self._namespace, self._name = self._manifest["metadata"]["namespace"], injection.id
        own = WatchSpec(self._kind, f"{LABEL}={self._name}", f"metadata.name={self._name}")
        self._evidence = tool.evidence(self._manifest["spec"])
        self._cache = ResourceCache(cluster, [self._namespace], [own, *self._evidence])
        self._timeline = FaultTimeline(report, time.time(), injection.duration_s, timeouts.lag_s)
        self._resource = self._manifest
        """The resource as last seen."""
        self._status = tool.read_status(self._resource, {})
        self._gone = False
        self._end_cause = ""
        """Why the fault ends, if not because its duration is over."""
        self._may_exist = False
        self._outage: ClusterError | None = None

    async def run(self, stop: asyncio.Event) -> None:
        reason = "stopped before it took effect"
        async with self._cache.watching(self._refresh):
            try:
                if not stop.is_set():
                    await first_of(self._create_and_follow(), stop.wait())
            except InputError as error:
                reason = str(error)
            finally:
                self._end_cause = self._end_cause or "stopped early"
                try:
                    if self._may_exist:
                        await self._stop_and_delete()
                finally:
                    # A failure is reported last, since the fault could still take effect during its removal.
                    self._timeline.fail(reason, time.time())

    async def remove(self) -> None:
        async with self._cache.watching(self._refresh):
            await self._stop_and_delete()

    async def _create_and_follow(self) -> None:
        timeline, timeouts = self._timeline, self._timeouts
        limit_s = timeouts.landing_s
        if self._tool.COUNTS_FROM_CREATION:
            limit_s = min(limit_s, self._duration_s + timeouts.overtime_s)
        try:
            async with asyncio.timeout(limit_s):
                await self._retry(self._create)
                await self._until(lambda: timeline.start is not None or self._status.finished or self._gone)
        except TimeoutError:
            raise InputError(f"not in effect after {format_duration(limit_s)}: {self._obstacle()}") from None
        if timeline.start is None:
            raise InputError(f"never took effect: {self._end_cause or self._obstacle()}")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeline.start + self._duration_s + timeouts.overtime_s - time.time()):
                await self._until(lambda: timeline.end is not None or self._gone)
        self._end_cause = self._end_cause or "had to be stopped after its duration"

    async def _create(self) -> None:
        """Finish the request even if cancelled, or the removal could run first and find nothing."""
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
            if not error.transient:
                self._may_exist = earlier
            if not (earlier and error.status == 409):
                raise

    async def _stop_and_delete(self) -> None:
        """Stop the fault before deleting its resource, whose status must show that it was undone."""
        cluster, address = self._cluster, (self._kind, self._namespace, self._name)
        try:
            async with asyncio.timeout(self._timeouts.removal_s):
                found = await self._retry(lambda: cluster.get(*address))
                if found and not is_marked(found):
                    return
                await self._retry(lambda: cluster.patch(*address, self._tool.STOP))
                self._gone = found is None
                await self._until(self._is_undone)
                await self._retry(lambda: cluster.delete(*address))
                while await self._retry(lambda: cluster.get(*address)):
                    await asyncio.sleep(_RETRY_S / 2)
                self._gone = True
                await self._until(self._is_undone)
                for kind, name in self._tool.remains(self._resource):
                    await self._retry(partial(cluster.delete, kind, self._namespace, name))
        except TimeoutError:
            raise self._not_removed(self._obstacle()) from None
        except InputError as error:
            raise self._not_removed(str(error)) from error

    def _is_undone(self) -> bool:
        return self._cache.current and not self._status.in_place

    def _refresh(self) -> None:
        """Read the cache, and pass the fault's status on to the timeline."""
        resources = self._cache.resources().get(self._namespace, {})
        if found := resources.get(self._kind):
            self._resource = found[0]
        elif "uid" in self._resource["metadata"] and self._cache.current:
            self._gone = True
        if self._gone or "deletionTimestamp" in self._resource["metadata"]:
            self._end_cause = self._end_cause or "deleted by someone else"
        if self._cache.current:
            self._status = self._tool.read_status(self._resource, resources)
        if self._gone and self._ended_with_its_resource():
            self._status = structs.replace(self._status, in_place=False, lifted_at=None)
        self._timeline.follow(self._status, time.time(), self._cluster.skew_s, self._end_cause)

    def _ended_with_its_resource(self) -> bool:
        """Whether a deleted resource's fault counts as undone, although its last status says otherwise.

        A status read from the resource itself may only be stale. But if the resource was last seen being
        deleted with its fault active, someone removed its finalizer by force, which skips recovery.
        """
        return self._status.timed or not (self._evidence or "deletionTimestamp" in self._resource["metadata"])

    async def _until(self, condition: Callable[[], bool]) -> None:
        while True:
            self._cache.check()
            self._refresh()
            if condition():
                return
            await asyncio.sleep(_POLL_S)

    async def _retry(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request while its failures are transient. The caller limits the time."""

        def transient(error: BaseException) -> bool:
            if isinstance(error, ClusterError) and error.transient:
                self._outage = error
                return True
            return False

        async for attempt in AsyncRetrying(retry=retry_if_exception(transient), wait=wait_fixed(_RETRY_S)):
            with attempt:
                answer = await request()
        self._outage = None
        return answer

    def _obstacle(self) -> str:
        """Say why the wait for the controller has not ended."""
        metadata = self._resource["metadata"]
        if self._outage or not self._cache.current:
            return str(self._outage or "the API server is not answering")
        if self._gone and self._status.in_place:
            return "; ".join(filter(None, ("it was deleted without being undone", self._status.problem)))
        if "deletionTimestamp" in metadata:
            return f"its finalizer {', '.join(metadata.get('finalizers', ()))} has not let it go"
        return self._status.problem or "the controller has not acted on it"

    def _not_removed(self, why: str) -> NotRemoved:
        held = [(self._kind, self._name), *self._tool.remains(self._resource)]
        names = " ".join(f"{kind.name.lower()}/{name}" for kind, name in held)
        return NotRemoved(
            f"{self._kind.name} {self._namespace}/{self._name} may still be in effect: {why}. "
            "Run `faultstream cleanup` once the cluster and its controller are well. Failing that, "
            f"restart the target's pods and run `kubectl -n {self._namespace} delete {names}`; "
            "forcing a finalizer skips recovery"
        )
