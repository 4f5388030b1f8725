"""Parses and formats PromQL-style series names, and works out which service each series belongs to."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from faultstream.errors import quoted

_LABEL = r'\s*([A-Za-z_][\w.]*)\s*=\s*"((?:[^"\\]|\\.)*)"\s*'
_LABELS = re.compile(_LABEL, re.DOTALL)
_SERIES = re.compile(rf"([^{{}}]*)\{{((?:{_LABEL}(?:,|(?=\}})))*)\s*\}}", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)

# The first of these labels that a series has names its service.
_SERVICE_LABELS = (
    *("service", "service_name", "app", "app_kubernetes_io_name", "deployment", "workload"),
    *("pod", "pod_name", "container", "node", "job", "instance"),
)
# A series with one of these labels measures the called service, as its caller sees it.
_CALLEE_LABELS = ("callee", "destination_service_name", "peer_service")
WORKLOAD_LABELS = ("statefulset", "daemonset")
"""On kube-state-metrics alerts, these labels name the service, and `pod` names the exporter's pod."""
NAMING_LABELS = (*_SERVICE_LABELS, *_CALLEE_LABELS, *WORKLOAD_LABELS)
# On these jobs' series, the Prometheus Operator sets `service` to the exporter, not the measured service.
_EXPORTER_JOBS = ("kubelet", "kube-state-metrics")
# The labels that differ between the replicas of one service.
_REPLICA_LABEL = re.compile(
    r"pod|pod_name|pod_ip|instance|node|id|uid|name|image|image_id|container_id|pod_template_hash"
    r"|controller_revision_hash|(beta_)?kubernetes_io_.*|minikube_k8s_io_.*|topology_.*"
)
# Kubernetes generates name suffixes without vowels, so a real word is rarely mistaken for one.
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
_POD_SUFFIX = re.compile(rf"(-({_GENERATED}{{6,10}}|\d{{8,}}))?-{_GENERATED}{{5}}$|-\d{{1,3}}$")
Calls = tuple[tuple[str, str], ...]
"""A call graph, as (caller, callee)."""

_MAX_EXAMPLES = 3


def quote(value: str) -> str:
    """Write any text as a PromQL string."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def format_series(metric: str, labels: Mapping[str, str]) -> str:
    """Name a series, with its labels in order.

    >>> format_series("cpu", {"service": "carts", "mode": "user"})
    'cpu{mode="user",service="carts"}'
    """
    if not labels:
        return metric
    return metric + "{" + ",".join(f"{key}={quote(labels[key])}" for key in sorted(labels)) + "}"


def parse_series(name: str) -> tuple[str, dict[str, str]]:
    """Split a name into metric and labels. Any other text is a metric without labels.

    >>> parse_series('cpu{service="carts"}'), parse_series("Requests per second")
    (('cpu', {'service': 'carts'}), ('Requests per second', {}))
    """
    match = _SERIES.fullmatch(name)
    if not match:
        return name, {}
    return match[1].strip(), {key: _unescape(value) for key, value in _LABELS.findall(match[2])}


def service_of_pod(pod: str) -> str:
    """Strip what a Deployment, DaemonSet, Job or StatefulSet adds to a pod's name.

    >>> service_of_pod("user-service-7b5f9c6d4-m8w2z"), service_of_pod("kafka-0")
    ('user-service', 'kafka')
    """
    return _POD_SUFFIX.sub("", pod) or pod


def fold_series(name: str, service_label: str | None = None) -> tuple[str, str | None]:
    """Return a series' name without the labels that differ between replicas, and the series' service.

    A series with no service, such as the load generator's, can raise an alert but is never blamed.

    >>> fold_series('cpu{namespace="shop",pod="carts-6c9d7f5b8-x2k4q"}')
    ('cpu{namespace="shop",service="carts"}', 'carts')
    >>> fold_series('call_errors{callee="db",service="carts"}')
    ('call_errors{caller="carts",service="db"}', 'db')
    >>> fold_series('load_latency_ms{quantile="0.99"}')
    ('load_latency_ms{quantile="0.99"}', None)
    """
    metric, labels = parse_series(name)
    if labels.get("job") in _EXPORTER_JOBS:
        labels.pop("service", None)
    service = _pop_service(labels, (service_label, *_SERVICE_LABELS))
    if callee := _pop_service(labels, _CALLEE_LABELS):
        labels |= {"caller": service} if service else {}
        service = callee
    if service is None:
        return name, None
    kept = {key: value for key, value in labels.items() if not _REPLICA_LABEL.fullmatch(key)}
    return format_series(metric, kept | {"service": service}), service


def selects(selector: str, name: str, service_label: str | None = None) -> bool:
    """Whether a series has a selector's metric and labels, either as written or after `fold_series`.

    >>> [selects('cpu{service="carts"}', name) for name in ('cpu{pod="carts-0"}', 'cpu{pod="db-0"}')]
    [True, False]
    """
    wanted_metric, wanted = parse_series(selector)
    metric, labels = parse_series(name)
    if metric != wanted_metric:
        return False
    folded = parse_series(fold_series(name, service_label)[0])[1]
    return wanted.items() <= labels.items() or wanted.items() <= (labels | folded).items()


def _pop_service(labels: dict[str, str], keys: Iterable[str | None]) -> str | None:
    for key in keys:
        if key and labels.get(key):
            value = labels.pop(key)
            return service_of_pod(value) if key in ("pod", "pod_name") else value
    return None


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)


class Spellings:
    """Gives a service's name as the metrics spell it, whatever its letter case elsewhere.

    >>> Spellings(["web", "db"]).of_calls((("Web", "cache"),))
    (('web', 'cache'),)
    """

    def __init__(self, services: Collection[str]) -> None:
        self._known = {_caseless(name): name for name in services} | {name: name for name in services}

    def of(self, name: str) -> str:
        return self._known.get(name) or self._known.get(_caseless(name), name)

    def of_calls(self, calls: Calls) -> Calls:
        return tuple((self.of(caller), self.of(callee)) for caller, callee in calls)


def services_of(series: Iterable[str], service_label: str | None = None) -> list[str]:
    """Return the services that some series belong to, sorted."""
    return sorted({service for name in series if (service := fold_series(name, service_label)[1])})


def mismatch_of(calls: Calls, services: Collection[str]) -> str | None:
    """Return a warning if a call graph names none of the services, and so is of no use."""
    named = {name for call in calls for name in call}
    if not named or not named.isdisjoint(services):
        return None
    return (
        f"the call graph names none of the services: it has {_examples(named)}, "
        f"and the metrics have {_examples(services) or 'no service'}"
    )


def _examples(names: Collection[str]) -> str:
    more = f" and {len(names) - _MAX_EXAMPLES:,} more" if len(names) > _MAX_EXAMPLES else ""
    return ", ".join(map(quoted, sorted(names)[:_MAX_EXAMPLES])) + more


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
