"""A load Job as a journal entry, and its deletion with only that entry to go by."""

from faultstream.clients.kubernetes.cluster import JOB, Cluster
from faultstream.injectors.base import NotRemoved, PreparedFault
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
    """Its pod, ConfigMap and Secret go with it. A Job that is gone already is no error."""
    details = injection.details
    cluster = Cluster(details["kubeconfig"], details["context"])
    if (server := (await cluster.identity()).server) != details["server"]:
        raise NotRemoved(
            f"the Job may still be running on {details['server']}, but the kubeconfig now leads to {server}. "
            "Point it back and run `faultstream cleanup`"
        )
    await cluster.delete(JOB, injection.target, injection.id)
