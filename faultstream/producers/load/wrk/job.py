"""Live load from wrk or wrk2 in a Kubernetes Job, read from its pod's log."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from faultstream.clients.kubernetes.cluster import JOB, POD, Cluster, ClusterError, ClusterIdentity, Resource
from faultstream.errors import InputError
from faultstream.events import Source, SourceEvent
from faultstream.producers.base import TickGrid
from faultstream.producers.load.series import DEFAULT_TIMEOUT_S
from faultstream.producers.load.wrk.account import Accountant
from faultstream.producers.load.wrk.command import MAX_WAIT_S, OVERRUN_S, WrkCommand
from faultstream.producers.load.wrk.job_log import Attempt, LogReader
from faultstream.producers.load.wrk.job_manifests import CONTAINER, LINGER_S, JobManifests
from faultstream.producers.load.wrk.job_status import Obstacle, job_obstacle, pod_obstacle
from faultstream.producers.load.wrk.outcome import TroubleLog, UnreachableError
from faultstream.producers.load.wrk.producer import sliced_events
from faultstream.producers.load.wrk.slices import MAX_SLICE_S, Slice

START_TIMEOUT_S = 120
"""Long enough to pull an image."""

POLL_S = 0.5

log = logging.getLogger(__name__)


class PlacedJob(NamedTuple):
    """All that another process needs to delete a Job."""

    cluster: ClusterIdentity
    namespace: str
    name: str
    duration_s: float


Journal = Callable[[PlacedJob], contextlib.AbstractContextManager[object]]
"""Is entered before a Job is created and left once it is deleted, or with the error that prevented that."""


class WrkJobProducer:
    """Loads a URL from inside the cluster, from the grid's start for `duration_s`."""

    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        url: str,
        *,
        image: str,
        duration_s: float,
        program: str = "wrk",
        rate: float | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        connections: int | None = None,
        threads: int = 2,
        script: Path | None = None,
        env: Mapping[str, str] = {},
        name: str = "load",
        journal: Journal = contextlib.nullcontext,
    ) -> None:
        self.source = Source(name, "load")
        self._cluster = cluster
        self._duration_s = duration_s
        self._journal = journal
        command = WrkCommand(
            url=url,
            program=program,
            rate=rate,
            timeout_s=timeout_s,
            connections=connections,
            threads=threads,
            script=script,
            env=env,
        )
        self._manifests = JobManifests(name=_fresh_name(), namespace=namespace, image=image, command=command)

    def describe(self) -> str:
        """The manifests as YAML, without the Secret's values or the files' text."""
        return yaml.safe_dump_all(self._manifests.shown(math.ceil(self._duration_s)), sort_keys=False)

    async def check(self) -> None:
        """Have the API server try all that a run asks of it. Whether the image works shows only in a run."""
        cluster, manifests = self._cluster, self._manifests
        manifests.validate()
        namespace = manifests.namespace
        await cluster.create(JOB, namespace, manifests.job(math.ceil(self._duration_s)), dry_run=True)
        for kind, part in manifests.parts(()):
            await cluster.create(kind, namespace, part, dry_run=True)
        await cluster.list(POD, namespace, labels=manifests.selector)
        # Nothing has this name, and permission is checked before existence.
        await cluster.delete(JOB, namespace, manifests.name)
        try:
            async for _ in cluster.lines(_log_path(namespace, manifests.name), {}, POLL_S):
                pass
        except ClusterError as error:
            if error.status != 404:
                raise

    def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        return sliced_events(run, self.source, grid, self._duration_s, self._slices)

    async def _slices(self, plan: Iterable[tuple[int, int]]) -> AsyncGenerator[Slice, None]:
        if spans := list(plan):
            manifests = dataclasses.replace(self._manifests, name=_fresh_name())
            job = _Job(self._cluster, manifests, spans, self._journal)
            async with job.running(), contextlib.aclosing(job.slices()) as slices:
                async for piece in slices:
                    yield piece


class _Job:
    """One Job, from its creation to its deletion."""

    def __init__(
        self, cluster: Cluster, manifests: JobManifests, plan: Sequence[tuple[int, int]], journal: Journal
    ) -> None:
        self._cluster = cluster
        self._journal = journal
        self._entry = contextlib.ExitStack()
        self._manifests = manifests
        self._namespace, self._name = manifests.namespace, manifests.name
        self._title = f"the load Job {self._namespace}/{self._name}"
        self._plan = plan
        self._end = plan[-1][1]
        self._reader = LogReader()
        self._trouble = TroubleLog(manifests.command)
        self._accountant = Accountant(manifests.command)
        self._has_worked = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Shielded, because a request that is already on its way could otherwise land after the deletion.
        creating = asyncio.create_task(self._create())
        try:
            await asyncio.shield(creating)
            yield
        finally:
            await asyncio.shield(self._delete(after=creating))

    async def slices(self) -> AsyncGenerator[Slice, None]:
        """Raise `InputError` if there can be no first slice, and outlast any trouble after it."""
        created = time.time()
        while self._reader.reached < self._end and time.time() < self._end + LINGER_S:
            try:
                found = await self._find_pod()
                if not isinstance(found, Obstacle):
                    async with contextlib.aclosing(self._follow(found)) as attempts:
                        async for attempt in attempts:
                            yield self._slice(attempt)
                    if found["status"]["phase"] == "Succeeded":
                        return
                elif self._has_worked:
                    self._trouble.note(f"{self._title} has stopped: {found.cause}")
                elif found.hopeless or time.time() > min(created + START_TIMEOUT_S, self._end):
                    raise InputError(f"{self._title} cannot start: {found.cause}")
                else:
                    # No load so far is not an outage, and the other sources need not wait for us.
                    yield Slice(now := time.time(), now)
            except ClusterError as error:
                if error.status in (401, 403) and not self._has_worked:
                    raise
                self._trouble.note(f"{self._title} cannot be read: {error}")
            await asyncio.sleep(POLL_S)

    async def _create(self) -> None:
        identity, duration_s = await self._cluster.identity(), math.ceil(self._end - time.time())
        self._entry.enter_context(self._journal(PlacedJob(identity, self._namespace, self._name, duration_s)))
        manifest = self._manifests.job(duration_s, round(self._cluster.skew_s))
        job = await self._cluster.create(JOB, self._namespace, manifest)
        for kind, part in self._manifests.parts(self._plan, job["metadata"]["uid"]):
            await self._cluster.create(kind, self._namespace, part)

    async def _delete(self, after: asyncio.Task[None]) -> None:
        await asyncio.gather(after, return_exceptions=True)
        try:
            with self._entry:
                await self._cluster.delete(JOB, self._namespace, self._name)
        except InputError as error:
            log.warning("%s could not be deleted, and will end by itself: %s", self._title, error)

    async def _find_pod(self) -> Resource | Obstacle:
        pods = await self._cluster.list(POD, self._namespace, labels=self._manifests.selector)
        if not pods:
            return await job_obstacle(self._cluster, self._namespace, self._name)
        pod = max(
            pods, key=lambda pod: (pod["status"]["phase"] != "Failed", pod["metadata"]["creationTimestamp"])
        )
        return pod_obstacle(pod) or pod

    async def _follow(self, pod: Resource) -> AsyncGenerator[Attempt, None]:
        # What is new was printed after the last slice ended. The margin is for the node's clock.
        since_s = math.ceil(time.time() - self._reader.reached) + LINGER_S if self._reader.reached else None
        query = {"container": CONTAINER, "follow": "true", "sinceSeconds": since_s}
        path = _log_path(self._namespace, pod["metadata"]["name"])
        self._reader.interrupt()
        silence_s = MAX_SLICE_S + MAX_WAIT_S + OVERRUN_S
        async with contextlib.aclosing(self._cluster.lines(path, query, silence_s)) as lines:
            async for line in lines:
                if attempt := self._reader.add(line.decode(errors="replace")):
                    yield attempt

    def _slice(self, attempt: Attempt) -> Slice:
        command, start, end = self._manifests.command, attempt.start, attempt.end
        try:
            piece = self._accountant.reported(start, end, attempt.report(command))
            self._trouble.note(None)
        except UnreachableError as error:
            self._trouble.note(f"{command.target}: cannot be reached: {error}")
            piece = self._accountant.unreachable(start, end, error.waited_s)
        except InputError as error:
            # The first slice is the trial that `check` could not make.
            if not self._has_worked:
                raise
            self._trouble.note(str(error))
            piece = Slice(start, end)
        self._has_worked = True
        return piece


def _fresh_name() -> str:
    return f"faultstream-load-{secrets.token_hex(4)}"


def _log_path(namespace: str, pod: str) -> str:
    return f"{POD.path(namespace, pod)}/log"
