"""Why a Job's pod is not running, in the cluster's own words."""

import contextlib
from typing import NamedTuple

from faultstream.clients.kubernetes.cluster import Cluster, ClusterError, Kind, Resource

_EVENT = Kind("v1", "Event", "events")
# ErrImagePull is not among them, so that one failed pull is forgiven.
_HOPELESS = {"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerError"}


class Obstacle(NamedTuple):
    cause: str
    hopeless: bool = False


def pod_obstacle(pod: Resource) -> Obstacle | None:
    """Return None if the pod is running or has run to its end."""
    status = pod["status"]
    if status["phase"] in ("Running", "Succeeded"):
        return None
    failed = status["phase"] == "Failed"
    if status.get("reason"):
        return Obstacle(_explain(status), failed)
    for container in status.get("containerStatuses", []):
        for state in container["state"].values():
            if "reason" in state:
                return Obstacle(_explain(state), failed or state["reason"] in _HOPELESS)
    for condition in status.get("conditions", []):
        if condition["status"] == "False" and "reason" in condition:
            return Obstacle(_explain(condition), failed)
    return Obstacle(f"its pod is {status['phase']}", failed)


async def job_obstacle(cluster: Cluster, namespace: str, name: str) -> Obstacle:
    """Say why a Job has no pod. Only an event tells that a quota or a policy refused one."""
    with contextlib.suppress(ClusterError):
        fields = f"involvedObject.name={name},reason=FailedCreate"
        if refusals := await cluster.list(_EVENT, namespace, fields=fields):
            return Obstacle(_explain(refusals[-1]), hopeless="forbidden" in refusals[-1]["message"])
    return Obstacle("it has no pod")


def _explain(state: Resource) -> str:
    return ": ".join(" ".join(state[key].split()) for key in ("reason", "message") if state.get(key))
