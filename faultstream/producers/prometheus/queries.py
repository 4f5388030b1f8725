"""The named PromQL queries that a run polls: read from the user's YAML, or the Kubernetes defaults."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, structs

from faultstream.documents import convert, parse_yaml, read_text
from faultstream.errors import InputError
from faultstream.events import Direction, Metric, Role
from faultstream.producers.prometheus.derivation import derived_name
from faultstream.producers.prometheus.pods import POD_INFO, POD_INFO_LABELS
from faultstream.series import quote

MinChange = Annotated[float, Meta(ge=0, le=sys.float_info.max)]

_NAME = re.compile(r"\w[\w:.-]*")

# A running container's sample can be a scrape interval old (up to 60 s in the usual charts), and the
# kubelet may have held it for 30 s before that.
_MAX_SAMPLE_AGE_S = 90


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    """A PromQL query. Its name becomes the metric name of its series."""

    name: str
    promql: str
    optional: bool = False
    """Whether the query may match nothing, as a count of errors does when there are none."""
    may_be_unmeasured: bool = False
    """Whether an empty result may mean that the exporter is missing, and must not be read as zero."""
    role: Role | None = None
    bad: Direction | None = None
    min_change: MinChange | None = None

    @property
    def said(self) -> str:
        """What the entry says of its series' meaning, as text to follow the PromQL."""
        given = {"role": self.role, "bad": self.bad, "min_change": self.min_change}
        return "".join(f" ({key}: {value})" for key, value in given.items() if value is not None)

    @property
    def metric(self) -> Metric:
        """What the query's entry and its PromQL say of its series."""
        return Metric(
            self.name,
            role=self.role,
            bad=self.bad,
            min_change=self.min_change,
            derived_from=derived_name(self.promql) or self.name,
        )


class QueryEntry(Struct, forbid_unknown_fields=True):
    """A query as it is written under its name."""

    promql: str
    optional: bool = False
    role: Role | None = None
    bad: Direction | None = None
    min_change: MinChange | None = None


def load_queries(path: Path) -> tuple[Query, ...]:
    """Read a YAML mapping from names to PromQL, or to `promql` with `optional`, `role` and so on."""
    return queries_of(parse_yaml(read_text(path), str(path)), str(path))


def queries_of(document: object, origin: str) -> tuple[Query, ...]:
    if not isinstance(document, dict) or not document:
        raise InputError(f"{origin}: must map names to queries, as in `cpu: rate(cpu_seconds_total[1m])`")
    return tuple(_read_query(name, entry, origin) for name, entry in document.items())


def _read_query(name: object, written: object, origin: str) -> Query:
    if not isinstance(name, str):
        raise InputError(f"{origin}: YAML reads one name as {name}, not as text; put it in quotes")
    if not _NAME.fullmatch(name):
        raise InputError(f"{origin}: {quote(name)} is not a name; use letters, digits and _ : . -")
    if isinstance(written, dict) and any("=" in str(key) for key in written):
        raise InputError(f"{origin}: {name}: YAML reads a query that begins with {{ as a mapping; quote it")
    if isinstance(written, dict):
        entry = convert(written, QueryEntry, f"{origin}: {name}")
    else:
        entry = QueryEntry(convert("" if written is None else written, str, f"{origin}: {name}"))
    if not entry.promql.strip():
        raise InputError(f"{origin}: {name}: the query is empty")
    return Query(name, **structs.asdict(structs.replace(entry, promql=entry.promql.strip())))


def kubernetes_queries(namespaces: Sequence[str]) -> tuple[Query, ...]:
    """Queries for the pods of some namespaces, or of all, and for the cluster's nodes.

    CPU and memory come from the kubelet. The rest is optional, since not every cluster runs
    kube-state-metrics and the node exporter, and not every runtime reports its network. The pods of Jobs
    are left out, because they end by design, and so are finished and evicted pods, which stay at ready 0
    until they are deleted. Only kube-state-metrics can tell these from the others.
    """
    scope = f"namespace=~{quote('|'.join(map(re.escape, namespaces)))}" if namespaces else 'namespace!=""'
    pods = f'{scope},pod!=""'
    # This filter drops the pod's own cgroup, which repeats its containers' total, and the pause container.
    # Network series are reported only for those two, so the network queries must not use the filter.
    containers = f'{pods},container!="",container!="POD"'

    cpu = _recent_rate(f"container_cpu_usage_seconds_total{{{containers}}}")
    memory = f"container_memory_working_set_bytes{{{containers}}}"
    received = _recent_rate(f"container_network_receive_bytes_total{{{pods}}}")
    sent = _recent_rate(f"container_network_transmit_bytes_total{{{pods}}}")
    restarts = f"kube_pod_container_status_restarts_total{{{pods}}}"
    # increase() would extrapolate to fractions of a restart, and outlive a deleted pod.
    recent_restarts = f"{restarts} - min_over_time({restarts}[2m])"
    ready = f'max by (namespace, pod) (kube_pod_status_ready{{{pods},condition="true"}})'
    node_cpu = '1 - avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[5m]))'
    node_memory = "max by (instance) (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"
    # kube-state-metrics has only the pod labels that it is told to. Some scrape jobs copy them all to `up`.
    descriptions = (
        f'kube_pod_labels{{{pods}}} or kube_pod_owner{{{pods},owner_is_controller="true"}}'
        f" or (up{{{pods}}} and on (namespace, pod) {memory})"
    )
    finished = f'kube_pod_status_phase{{{pods},phase=~"Succeeded|Failed"}} == 1'
    but_ended = f' unless on (namespace, pod) (kube_pod_owner{{{pods},owner_kind="Job"}} or {finished})'
    optional_query = partial(Query, optional=True, may_be_unmeasured=True)
    return (
        Query("cpu_cores", _by_pod(cpu, "container") + but_ended),
        Query("memory_bytes", _by_pod(f"{memory} and {_is_recent(memory)}", "container") + but_ended),
        optional_query("network_receive_bytes_per_s", _by_pod(received, "interface") + but_ended),
        optional_query("network_transmit_bytes_per_s", _by_pod(sent, "interface") + but_ended),
        optional_query("recent_restarts", _by_pod(recent_restarts, "container") + but_ended),
        optional_query("ready", ready + but_ended),
        optional_query("node_cpu_utilization", node_cpu),
        optional_query("node_memory_utilization", node_memory),
        optional_query(POD_INFO, f"max by ({', '.join(POD_INFO_LABELS)}) ({descriptions})" + but_ended),
    )


def _is_recent(selector: str) -> str:
    """Filter out dead containers, whose last sample Prometheus repeats because cAdvisor timestamps it."""
    return f"(time() - timestamp({selector}) < {_MAX_SAMPLE_AGE_S})"


def _recent_rate(selector: str) -> str:
    """Use irate(), which suits any scrape interval and, unlike rate(), is not too low for a new pod."""
    return f"irate({selector}[5m]) and {_is_recent(selector)}"


def _by_pod(expression: str, part: str) -> str:
    """Sum by pod. The inner max counts a `part` once, even if scraped twice or while being replaced."""
    return f"sum by (namespace, pod) (max by (namespace, pod, {part}) ({expression}))"
