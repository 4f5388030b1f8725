"""The labels and annotations that identify a resource as faultstream's, and record its fault."""

from faultstream.clients.kubernetes.cluster import ClusterIdentity, Kind, Resource
from faultstream.injectors.base import PreparedFault
from faultstream.injectors.faults import Fault
from faultstream.injectors.kubernetes.tool import ChaosTool, decimal, dig

LABEL = "faultstream/injection"
KIND, TARGET, DURATION = "faultstream/kind", "faultstream/target", "faultstream/duration-s"


def marked(kind: Kind, spec: object, fault: Fault, id: str, namespace: str, own: Resource) -> Resource:
    """Build a resource named `id` with our marks. It keeps the labels and annotations in the user's `own`."""
    labels = {"app.kubernetes.io/managed-by": "faultstream", LABEL: id}
    annotations = {KIND: fault.kind, TARGET: fault.target, DURATION: decimal(fault.duration_s)}
    metadata = {
        "name": id,
        "namespace": namespace,
        "labels": own.get("labels", {}) | labels,
        "annotations": own.get("annotations", {}) | annotations,
    }
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def is_marked(resource: Resource) -> bool:
    """Whether faultstream created the resource. A copy under another name does not count."""
    annotations = dig(resource, "metadata", "annotations") or {}
    named = dig(resource, "metadata", "labels", LABEL) == resource["metadata"]["name"]
    return named and {KIND, TARGET, DURATION} <= annotations.keys()


def injection_of(
    resource: Resource, tool: ChaosTool, cluster: ClusterIdentity, notes: list[str]
) -> PreparedFault:
    """Return the journal record of a marked resource."""
    annotations = resource["metadata"]["annotations"]
    return PreparedFault(
        id=resource["metadata"]["name"],
        injector=tool.NAME,
        kind=annotations[KIND],
        target=annotations[TARGET],
        duration_s=float(annotations[DURATION]),
        details=cluster._asdict() | {"resource": resource, "notes": notes},
    )
