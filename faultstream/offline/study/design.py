"""The faults of the published study that `faultstream study` recomputes: 12 scenarios and 36 candidates."""

from dataclasses import dataclass

BENCHMARK_RUNS = 720
"""Each of the 12 scenarios ran 30 times with each of Chaos Mesh and LitmusChaos."""


@dataclass(frozen=True)
class Scenario:
    """A fault of the benchmark in Component 1."""

    name: str
    category: str
    template: str
    target: str


@dataclass(frozen=True)
class StudyCandidate:
    """A fault that the campaigns of Component 3 could choose."""

    id: str
    template: str
    category: str
    target: str


SCENARIOS = {
    "p1": Scenario("Pod Kill", "Pod/Container", "pod-kill", "compose-post-service"),
    "p2": Scenario("Container Kill", "Pod/Container", "container-kill", "nginx-thrift"),
    "p3": Scenario("Pod Failure", "Pod/Container", "pod-failure", "user-service"),
    "n1": Scenario("Latency 50ms", "Network", "latency-50ms", "social-graph-service"),
    "n2": Scenario("Latency 100ms", "Network", "latency-100ms", "post-storage-service"),
    "n3": Scenario("Latency 300ms", "Network", "latency-300ms", "user-timeline-service"),
    "n4": Scenario("Packet Loss 5%", "Network", "packet-loss-5pct", "home-timeline-service"),
    "n5": Scenario("Network Partition", "Network", "network-partition", "media-service"),
    "r1": Scenario("CPU Stress 80%", "Resource", "cpu-stress-80pct", "compose-post-service"),
    "r2": Scenario("Memory Pressure 80%", "Resource", "memory-pressure-80pct", "post-storage-service"),
    "a1": Scenario("HTTP Abort 503", "Application", "http-abort-503", "nginx-thrift"),
    "a2": Scenario("gRPC Unavailable", "Application", "grpc-unavailable", "user-service"),
}

# The study's candidates use shorter names for the scenarios' four categories.
_SHORT = {"Pod/Container": "pod", "Network": "network", "Resource": "resource", "Application": "application"}
_TARGETS = (
    *("compose-post-service", "user-service", "social-graph-service", "post-storage-service"),
    *("home-timeline-service", "user-timeline-service", "media-service", "url-shorten-service"),
    *("unique-id-service", "nginx-thrift"),
)

CANDIDATES: dict[str, StudyCandidate] = {
    f"C{n + 1:02d}": StudyCandidate(
        f"C{n + 1:02d}", scenario.template, _SHORT[scenario.category], _TARGETS[n % len(_TARGETS)]
    )
    for n, scenario in enumerate(scenario for scenario in SCENARIOS.values() for _ in range(3))
}
"""Each scenario's template appears three times, and the ten targets are assigned round-robin."""
