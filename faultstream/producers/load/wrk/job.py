"""Live load from wrk or wrk2 in a Kubernetes Job, read from its pod's log."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import yaml

from faultstream.clients.kubernetes.cluster import JOB, POD, Cluster, ClusterError, ClusterIdentity, Resource
from faultstream.errors import InputError
from faultstream.producers.load.wrk.command import MAX_WAIT_S, OVERRUN_S
from faultstream.producers.load.wrk.job_manifests import CONTAINER, LINGER_S, JobManifests
from faultstream.producers.load.wrk.job_pod import Attempt, LogReader, PodProblem, job_obstacle, pod_obstacle
from faultstream.producers.load.wrk.outcome import ProblemLog, SliceBuilder, UnreachableError
from faultstream.producers.load.wrk.producer import SlicedWrk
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
"""A context, entered before a Job is created, and left after its deletion or with the deletion's error."""


class WrkJobProducer(SlicedWrk):
    """Puts load on a URL from inside the cluster. A Job needs a deadline, so `duration_s` must be given."""

    cluster: Cluster
    namespace: str
    url: str
    image: str
    env: Mapping[str, str] = {}
    journal: Journal = contextlib.nullcontext

    def __post_init__(self) -> None:
        command = self._command_for(self.url, self.env)
        self._manifests = JobManifests(
            name=_fresh_name(), namespace=self.namespace, image=self.image, command=command
        )

    def describe(self) -> str:
        """The manifests as YAML, without the Secret's values or the files' text."""
        return yaml.safe_dump_all(self._manifests.shown(math.ceil(self.duration_s)), sort_keys=False)

    async def check(self) -> None:
        """Try each API call of a run without effect. Only a real run shows whether the image works."""
        cluster, manifests = self.cluster, self._manifests
        manifests.validate()
        namespace = manifests.namespace
        await cluster.create(JOB, namespace, manifests.job(math.ceil(self.duration_s)), dry_run=True)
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

    async def _slices(self, plan: Iterable[tuple[int, int]]) -> AsyncGenerator[Slice, None]:
        if spans := list(plan):
            manifests = dataclasses.replace(self._manifests, name=_fresh_name())
            job = _Job(self.cluster, manifests, spans, self.journal)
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
        self._problems = ProblemLog(manifests.command)
        self._accountant = SliceBuilder(manifests.command)
        self._has_worked = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # The creation is shielded, because a request in flight could otherwise arrive after the deletion.
        creating = asyncio.create_task(self._create())
        try:
            await asyncio.shield(creating)
            yield
        finally:
            await asyncio.shield(self._delete(after=creating))

    async def slices(self) -> AsyncGenerator[Slice, None]:
        """Yield the slices in the pod's log. A failure before the first raises; later ones are logged."""
        created = time.time()
        while self._reader.reached < self._end and time.time() < self._end + LINGER_S:
            try:
                found = await self._find_pod()
                if not isinstance(found, PodProblem):
                    async with contextlib.aclosing(self._follow(found)) as attempts:
                        async for attempt in attempts:
                            yield self._slice(attempt)
                    if found["status"]["phase"] == "Succeeded":
                        return
                elif self._has_worked:
                    self._problems.note(f"{self._title} has stopped: {found.cause}")
                elif found.permanent or time.time() > min(created + START_TIMEOUT_S, self._end):
                    raise InputError(f"{self._title} cannot start: {found.cause}")
                else:
                    # The pod is still starting. An empty slice lets the other sources' windows close.
                    yield Slice(now := time.time(), now)
            except ClusterError as error:
                if error.status in (401, 403) and not self._has_worked:
                    raise
                self._problems.note(f"{self._title} cannot be read: {error}")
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

    async def _find_pod(self) -> Resource | PodProblem:
        pods = await self._cluster.list(POD, self._namespace, labels=self._manifests.selector)
        if not pods:
            return await job_obstacle(self._cluster, self._namespace, self._name)
        pod = max(
            pods, key=lambda pod: (pod["status"]["phase"] != "Failed", pod["metadata"]["creationTimestamp"])
        )
        return pod_obstacle(pod) or pod

    async def _follow(self, pod: Resource) -> AsyncGenerator[Attempt, None]:
        # New lines were printed after the last slice ended. The margin allows for the node's clock.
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
            self._problems.note(None)
        except UnreachableError as error:
            self._problems.note(f"{command.target}: cannot be reached: {error}")
            piece = self._accountant.unreachable(start, end, error.waited_s)
        except InputError as error:
            # The first slice is the trial that `check` could not make.
            if not self._has_worked:
                raise
            self._problems.note(str(error))
            piece = Slice(start, end)
        self._has_worked = True
        return piece


def _fresh_name() -> str:
    return f"faultstream-load-{secrets.token_hex(4)}"


def _log_path(namespace: str, pod: str) -> str:
    return f"{POD.path(namespace, pod)}/log"
