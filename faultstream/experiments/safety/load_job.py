"""Journals a Kubernetes load Job as if it were a fault, so that `cleanup` can delete it."""

from faultstream.clients.kubernetes.cluster import JOB
from faultstream.injectors.base import PreparedFault
from faultstream.injectors.kubernetes.injector import cluster_of
from faultstream.producers.load.wrk.job import PlacedJob

INJECTOR = "wrk-job"


def injection_of(job: PlacedJob) -> PreparedFault:
    return PreparedFault(
        id=job.name,
        injector=INJECTOR,
        kind="load",
        target=job.namespace,
        duration_s=job.duration_s,
        details=job.cluster._asdict(),
    )


async def remove(injection: PreparedFault) -> None:
    """Delete the Job with its pod, ConfigMap and Secret. A Job that is already gone is no error."""
    cluster = await cluster_of(injection, "the Job may still be running")
    await cluster.delete(JOB, injection.target, injection.id)
