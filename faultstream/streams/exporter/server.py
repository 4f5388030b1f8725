"""Serves /metrics and /healthz. Each scrape reads the current state of this process's pipelines."""

import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from faultstream.streams.exporter.samples import FAMILIES, LINGER_S, Families, families_of, samples_of
from faultstream.streams.exporter.scrapers import Scrapers
from faultstream.streams.pipeline import Pipeline

_SENT_BY_PROMETHEUS = "X-Prometheus-Scrape-Timeout-Seconds"
MAX_SAMPLES_A_RUN = 10_000
_MAX_RETIRED_RUNS = 1000
_MAX_TEXT_CHARS = 1000
_RESERVED = re.compile(r"(unrouted_records|lag_records|exiting)(_total|_created)?")
"""The names of the process's own metrics, which no run may declare."""
_UNROUTED_REASONS = ("undecodable", "unknown_run", "unknown_names", "late", "expired")

_Series = tuple[str, tuple[tuple[str, str], ...]]

log = logging.getLogger(__name__)


class Exporter(Collector):
    """Collects the metrics of this process's runs. A finished run stays for `linger_s`, to be scraped."""

    def __init__(self, linger_s: float = LINGER_S, clock: Callable[[], float] = time.time) -> None:
        self._linger_s = linger_s
        self._clock = clock
        self._pipelines: dict[str, Pipeline] = {}
        self._retired: dict[str, float] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._unrouted = Counter(
            "faultstream_unrouted_records",
            "Records that reached no run, by reason.",
            ["reason"],
            registry=self.registry,
        )
        for reason in _UNROUTED_REASONS:  # Start at 0, so that rate() sees the first.
            self._unrouted.labels(reason)
        self.backlog = Gauge(
            "faultstream_lag_records",
            "Records in Kafka that the worker has yet to read.",
            registry=self.registry,
        )
        self.exiting = Gauge(
            "faultstream_exiting", "1 once the process has begun a normal exit.", registry=self.registry
        )
        self.scrapers = Scrapers()

    @property
    def has_verdict(self) -> bool:
        return any(pipeline.verdict for pipeline in self._pipelines.values())

    def track(self, pipeline: Pipeline) -> None:
        self._pipelines[pipeline.started.run] = pipeline

    def retire(self, run: str) -> None:
        self._retired[run] = self._clock()
        self._expire()

    def forget(self, run: str) -> None:
        self._pipelines.pop(run, None)
        self._retired.pop(run, None)

    def count_dropped(self, reason: str, count: int = 1) -> None:
        self._unrouted.labels(reason).inc(count)

    def dropped(self, run: str) -> int:
        pipeline = self._pipelines.get(run)
        return sum(pipeline.dropped.values()) if pipeline else 0

    def collect(self) -> Iterator[Metric]:
        self._expire()
        families: dict[str, Metric] = {
            name: _family(name, meaning) for name, (meaning, _) in FAMILIES.items()
        }
        for run, pipeline in self._pipelines.items():
            try:
                declared, samples = self._samples_of(pipeline)
            except Exception as error:  # One run must not take the page from the others.
                log.debug("run %s is left out of /metrics: %r", run, error)
                continue
            for (name, labels), value in samples.items():
                if name not in families:
                    families[name] = _family(name, declared[name][0][:_MAX_TEXT_CHARS])
                families[name].add_sample(f"faultstream_{name}", {"run": run, **dict(labels)}, value)
        yield from families.values()

    def _samples_of(self, pipeline: Pipeline) -> tuple[Families, dict[_Series, float]]:
        """Each run has its own label names, since two runs may declare one metric differently."""
        declared = families_of(metric for source in pipeline.started.sources for metric in source.metrics)
        declared |= FAMILIES
        samples = {}
        for name, values, value in islice(samples_of(pipeline, self._clock()), MAX_SAMPLES_A_RUN):
            labels = {
                key: text[:_MAX_TEXT_CHARS] for key, text in zip(declared[name][1], values, strict=False)
            }
            # Two series may differ only in a label that is not exported, and Prometheus refuses duplicates.
            if not _RESERVED.fullmatch(name):
                samples[name, tuple(labels.items())] = float(value)
        return declared, samples

    def _expire(self) -> None:
        for run in [run for run, since in self._retired.items() if self._clock() - since >= self._linger_s]:
            self.forget(run)
        while len(self._retired) > _MAX_RETIRED_RUNS:
            self.forget(next(iter(self._retired)))


def _family(name: str, meaning: str) -> Metric:
    return (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
        f"faultstream_{name}", meaning
    )


@contextlib.asynccontextmanager
async def serve(
    exporter: Exporter, host: str, port: int, unhealthy_reason: Callable[[], str | None]
) -> AsyncIterator[str]:
    """Offer /metrics, and /healthz, which fails while `unhealthy_reason` returns one."""
    from aiohttp import web

    from faultstream.agent.proxy import listen

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(exporter.registry)
        client = request.remote, request.headers.get("User-Agent")
        exporter.scrapers.record(client, is_prometheus=_SENT_BY_PROMETHEUS in request.headers)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(_: web.Request) -> web.Response:
        reason = unhealthy_reason()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", health)])
    async with listen(app, "cannot serve /metrics", host, port, advice="; choose another --listen") as url:
        yield f"{url}/metrics"
