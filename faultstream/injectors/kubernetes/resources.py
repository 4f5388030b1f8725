"""Reads fields of chaos resources, and adds the label and annotations that mark one as faultstream's."""

from datetime import datetime
from typing import Any

from faultstream.clients.kubernetes.cluster import Kind, Resource
from faultstream.injectors.faults import Fault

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


def dig(value: Any, *keys: str) -> Any:
    """Follow keys into JSON in which any level may be absent or null.

    >>> dig({"status": {"phase": "Run"}}, "status", "phase"), dig({"status": None}, "status", "phase")
    ('Run', None)
    """
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def seconds_at(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def created_at(resource: Resource) -> float:
    return seconds_at(resource["metadata"]["creationTimestamp"])


def decimal(number: float) -> str:
    """Write a number without an exponent, which the tools do not read.

    >>> decimal(5.0), decimal(0.00005), decimal(0.3 * 1000)
    ('5', '0.00005', '300')
    """
    return f"{number:.6f}".rstrip("0").rstrip(".")
