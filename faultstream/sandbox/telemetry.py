"""The Prometheus metrics of a sandbox service: its requests, its calls, and its use of CPU and memory."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import psutil
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

# The latency buckets run from 0.5 ms to 2 s, with two for each doubling.
_BUCKETS_S = tuple(float(f"{0.0005 * 2 ** (index / 2):.2g}") for index in range(25))


class GroupUsage(Collector):
    """Collects the CPU time and memory of this process's group, as a cgroup does for a container."""

    def __init__(self) -> None:
        self._leader = psutil.Process()
        self._started = time.time()
        self._members_cpu_s: dict[psutil.Process, float] = {}
        self._departed_cpu_s = 0.0

    def collect(self) -> Iterator[Metric]:
        memory_bytes = self._leader.memory_info().rss
        members_cpu_s = {}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                # macOS lists a process 0, which getpgid would take to mean this process.
                if pid in (0, self._leader.pid) or os.getpgid(pid) != self._leader.pid:
                    continue
                member = psutil.Process(pid)
                times = member.cpu_times()
                members_cpu_s[member] = times.user + times.system
                memory_bytes += member.memory_info().rss
        # The time of members that have exited is kept, or the counter would fall as in a restart.
        for member in self._members_cpu_s.keys() - members_cpu_s.keys():
            self._departed_cpu_s += self._members_cpu_s[member]
        self._members_cpu_s = members_cpu_s
        # Our own time comes from process_time(), since psutil's 10 ms resolution is too coarse for a step.
        cpu_s = time.process_time() + sum(members_cpu_s.values()) + self._departed_cpu_s
        yield CounterMetricFamily("cpu_seconds", "Processor time of the process group.", cpu_s)
        yield GaugeMetricFamily("memory_bytes", "Resident memory of the process group.", memory_bytes)
        yield GaugeMetricFamily("process_start_time_seconds", "When the service started.", self._started)


@dataclass(frozen=True)
class Meter:
    """The count, errors and latency of one kind of request."""

    requests: Counter
    errors: Counter
    latency: Histogram

    @contextlib.contextmanager
    def measure(self) -> Iterator[None]:
        """Count a request as it begins, and time it however it ends."""
        self.requests.inc()
        with self.latency.time(), self.errors.count_exceptions():
            yield


class Telemetry:
    """One service's registry of metrics, and the page that serves it."""

    def __init__(self, callees: Iterable[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        registry.register(GroupUsage())
        self.served = Meter(
            Counter("requests", "Requests received.", registry=registry),
            Counter("errors", "Requests that failed.", registry=registry),
            Histogram("latency_seconds", "Time to answer.", buckets=_BUCKETS_S, registry=registry),
        )
        calls = Counter("calls", "Calls made.", ["callee"], registry=registry)
        errors = Counter("call_errors", "Calls that failed or timed out.", ["callee"], registry=registry)
        latency = Histogram(
            "call_latency_seconds", "Time spent on a call.", ["callee"], buckets=_BUCKETS_S, registry=registry
        )
        self.calls = {
            callee: Meter(calls.labels(callee), errors.labels(callee), latency.labels(callee))
            for callee in callees
        }

    async def page(self, _request: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(self._registry), headers=headers)
