"""The injector for both chaos tools, and the removal of what a run has left behind."""

import asyncio
import time

import yaml

from faultstream.clients.kubernetes.cluster import Cluster, ClusterError, Resource
from faultstream.errors import InputError
from faultstream.injectors.base import NotRemoved, PreparedFault, Report
from faultstream.injectors.faults import Fault
from faultstream.injectors.kubernetes import chaos_mesh, litmus
from faultstream.injectors.kubernetes.lifecycle import ResourceLifecycle
from faultstream.injectors.kubernetes.marks import LABEL, injection_of, is_marked
from faultstream.injectors.kubernetes.preflight import Preflight
from faultstream.injectors.kubernetes.timeline import Timeouts
from faultstream.injectors.kubernetes.tool import ChaosTool, Scope, ToolName, created_at
from faultstream.redaction import without_secrets

TOOLS: dict[str, ChaosTool] = {chaos_mesh.NAME: chaos_mesh, litmus.NAME: litmus}
PATIENCE = Timeouts()


class ChaosInjector:
    def __init__(
        self,
        tool: ToolName,
        cluster: Cluster,
        namespace: str,
        *,
        label: str = "app",
        service_account: str = "litmus-admin",
        patience: Timeouts = PATIENCE,
    ) -> None:
        self._tool = TOOLS[tool]
        self._cluster = cluster
        self._preflight = Preflight(self._tool, cluster, Scope(namespace, label, service_account))
        self._patience = patience

    @property
    def lag_s(self) -> float:
        return self._patience.lag_s

    async def prepare(self, fault: Fault, id: str) -> PreparedFault:
        identity = await self._cluster.identity()
        resource, notes = await self._preflight.resource(fault, id)
        return injection_of(resource, self._tool, identity, notes)

    def describe(self, injection: PreparedFault) -> str:
        comments = "".join(f"# Note: {' '.join(note.split())}\n" for note in injection.details["notes"])
        return comments + yaml.safe_dump(without_secrets(injection.details["resource"]), sort_keys=False)

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        await ResourceLifecycle(self._tool, self._cluster, injection, self._patience, report).run(stop)


async def remove(injection: PreparedFault, patience: Timeouts = PATIENCE) -> None:
    """Take a fault away with only its journal entry to go by. One that is gone already is no error."""
    details = injection.details
    cluster = Cluster(details["kubeconfig"], details["context"])
    unsure = f"{injection.kind} on {injection.target} may still be in effect on {details['server']}"
    try:
        server = (await cluster.identity()).server
    except InputError as error:
        raise NotRemoved(
            f"{unsure}: {error}. Restore the kubeconfig and run `faultstream cleanup`"
        ) from error
    if server != details["server"]:
        raise NotRemoved(
            f"{unsure}, but the kubeconfig now leads to {server}. Point it back and run `faultstream cleanup`"
        )
    await ResourceLifecycle(TOOLS[injection.injector], cluster, injection, patience, lambda *_: None).remove()


async def leftovers(cluster: Cluster, namespace: str, patience: Timeouts = PATIENCE) -> list[PreparedFault]:
    """Find the faults of any run, on any machine, that are still there although their time is over."""
    identity = await cluster.identity()
    found = []
    for tool, resource in await _marked(cluster, namespace):
        injection = injection_of(resource, tool, identity, [])
        started = tool.COUNTS_FROM_CREATION or tool.sight(resource, {}).finished
        allowed_s = injection.duration_s + patience.overtime_s + (0 if started else patience.landing_s)
        if time.time() + cluster.skew_s > created_at(resource) + allowed_s:
            found.append(injection)
    return found


async def _marked(cluster: Cluster, namespace: str) -> list[tuple[ChaosTool, Resource]]:
    """Few clusters have both tools, and few accounts may use every kind, so one readable kind will do."""
    found: list[tuple[ChaosTool, Resource]] = []
    refusal, has_looked = None, False
    for tool in TOOLS.values():
        for kind in tool.KINDS:
            try:
                resources = await cluster.list(kind, namespace, labels=LABEL)
            except ClusterError as error:
                if error.status == 403:
                    refusal = refusal or error
                elif error.status != 404:
                    raise
            else:
                has_looked = True
                found += [(tool, resource) for resource in resources if is_marked(resource)]
    if refusal and not has_looked:
        raise refusal
    return found
