"""What one run of an experiment is made of: its producers and its injector, built and checked."""

import contextlib
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import structs

from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.clients.http import HttpAccess
from faultstream.clients.kubernetes.cluster import Cluster
from faultstream.errors import InputError
from faultstream.events import Reach
from faultstream.experiments.agent_setup import open_agent
from faultstream.experiments.plan import FaultStep, Plan
from faultstream.experiments.reach import Sockets, gets_requests
from faultstream.experiments.safety import load_job
from faultstream.experiments.safety.journal import journalled
from faultstream.experiments.selector_check import check_selectors
from faultstream.experiments.spec import DEFAULT_RATE, InjectorName, LoadSpec, Target
from faultstream.injectors.agent.injector import AgentInjector
from faultstream.injectors.base import Injector, PreparedFault
from faultstream.injectors.kubernetes.injector import ChaosInjector
from faultstream.injectors.local.injector import open_local_injector
from faultstream.injectors.local.process import Process, Proxy
from faultstream.producers.base import Producer, Sample
from faultstream.producers.load.generator import LoadGenerator
from faultstream.producers.load.wrk.job import WrkJobProducer
from faultstream.producers.load.wrk.producer import WrkProducer
from faultstream.producers.prometheus.alert_rules import AlertRulesProducer
from faultstream.producers.prometheus.producer import PrometheusProducer
from faultstream.producers.prometheus.queries import kubernetes_queries
from faultstream.producers.scrape.producer import ScrapeProducer, access_by_target
from faultstream.sandbox import Sandbox, SandboxError, open_sandbox
from faultstream.tasks import all_of

# A Job's own deadline must outlast a run whose faults land and leave slowly.
_JOB_SLACK_S = 600


@dataclass(frozen=True)
class RunSetup:
    plan: Plan
    producers: list[Producer]
    injector: Injector[Any]
    """Loading the plan has made sure that its faults are of this injector's kinds."""
    calls: tuple[tuple[str, str], ...]
    engine: FaultEngine | None = None
    """Of a run on an agent."""
    load_urls: Sequence[str] = field(default=(), repr=False)
    sockets: dict[str, Sockets] = field(default_factory=dict)
    """By target, from `check`."""

    @contextlib.contextmanager
    def logging_calls(self, folder: Path) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if engine := self.engine:
                stack.enter_context(write_log(folder / "faults.jsonl", engine))
                stack.callback(lambda: engine.close(time.time()))
            yield

    async def prepare(self, step: FaultStep) -> PreparedFault:
        try:
            return await self.injector.prepare(step.fault, f"faultstream-{uuid.uuid4().hex[:12]}")
        except InputError as error:
            raise InputError(f"{self.plan.path}: {step.place}: {error}") from error

    async def check(self) -> list[str]:
        """Check the faults, the queries, the clocks and the load, and return what would be done, as YAML."""
        injections = [await self.prepare(step) for steps in self.plan.faults for step in steps]
        telemetry = [each for each in self.producers if isinstance(each, PrometheusProducer | ScrapeProducer)]
        # The load goes first, since many a series is born with the first request.
        await all_of(producer.check() for producer in self.producers if producer not in telemetry)
        check_selectors(self.plan, Sample.of(await all_of(each.check() for each in telemetry)))
        scraped = {
            port for ports in await all_of(each.scraped_ports() for each in telemetry) for port in ports
        }
        self.sockets.update(
            {each.target: sockets for each in injections if (sockets := Sockets.of(each, scraped)).ports}
        )
        jobs = [job.describe() for job in self.producers if isinstance(job, WrkJobProducer)]
        return [*map(self.injector.describe, injections), *jobs]

    def reach(self, injection: PreparedFault) -> Reach | None:
        """Ask as a fault begins and as it ends. The kernel forgets a closed connection after a minute."""
        target, sockets = self.plan.experiment.target, self.sockets.get(injection.target, Sockets())
        process = target.processes.get(injection.target) if isinstance(target, Target) else None
        if gets_requests(injection, sockets, process, self.load_urls):
            return "requests"
        return "connections" if sockets.has_had_clients() else None

    async def still_dead(self) -> AsyncIterator[str]:
        """Say of each local process that was killed what shows that nothing took its place."""
        target = self.plan.experiment.target
        kills = {s.fault.target: s for steps in self.plan.faults for s in steps if s.fault.kind == "kill"}
        for name, process in target.processes.items() if isinstance(target, Target) else ():
            if name not in kills or await self._can_prepare(kills[name]):
                continue
            if (sockets := self.sockets.get(name)) and sockets.is_shut():
                yield f"nothing listens on port {min(sockets.ports)}, as {name} did"
            elif not sockets and process.pid_file:
                yield f"the pid file of {name} names no running process"

    async def _can_prepare(self, step: FaultStep) -> bool:
        with contextlib.suppress(InputError):
            return bool(await self.prepare(step))
        return False


@contextlib.asynccontextmanager
async def open_setup(plan: Plan, injector: InjectorName, namespace: str | None) -> AsyncIterator[RunSetup]:
    target = plan.experiment.target
    calls = plan.experiment.telemetry.call_pairs
    sandbox, cluster, engine = None, None, None
    feeds: Sequence[Producer] = ()
    chosen: Injector[Any]
    async with contextlib.AsyncExitStack() as stack:
        if not isinstance(target, Target):
            try:
                sandbox = await stack.enter_async_context(open_sandbox(proxied=True))
            except SandboxError as error:
                raise InputError(str(error)) from error
            chosen = await stack.enter_async_context(open_local_injector(_processes_of(sandbox)))
            calls += sandbox.calls
        elif target.agent:
            engine, feeds = await stack.enter_async_context(open_agent(plan, target.agent))
            chosen = AgentInjector(engine)
        elif injector in ("local", "agent") or namespace is None:
            processes = {
                name: structs.replace(process, pid_file=_located(plan, process.pid_file))
                for name, process in target.processes.items()
            }
            chosen = await stack.enter_async_context(open_local_injector(processes))
        else:
            cluster = Cluster(_located(plan, target.kubeconfig), target.context)
            chosen = ChaosInjector(
                injector, cluster, namespace, label=target.label, service_account=target.service_account
            )
        producers = [*feeds, *_telemetry(plan, namespace, sandbox), *_load(plan, namespace, sandbox, cluster)]
        yield RunSetup(plan, producers, chosen, tuple(calls), engine, _load_urls(plan, namespace, sandbox))


def _processes_of(sandbox: Sandbox) -> dict[str, Process]:
    return {
        name: Process(
            pid_file=str(service.pid_file), proxy=Proxy(listen=service.address, upstream=service.port)
        )
        for name, service in sandbox.services.items()
    }


def _telemetry(plan: Plan, namespace: str | None, sandbox: Sandbox | None) -> Iterator[Producer]:
    telemetry, access = plan.experiment.telemetry, _access(plan)
    if telemetry.prometheus:
        queries = [structs.replace(query, promql=_fill(query.promql, namespace)) for query in plan.queries]
        if plan.asks_kubernetes:
            queries += kubernetes_queries([namespace] if namespace else [])
        url = _fill(telemetry.prometheus, namespace)
        yield PrometheusProducer(url, queries, access, strict=True)
        if plan.faults:
            others = [other for other in plan.namespaces if other != namespace]
            yield AlertRulesProducer(url, access, others, telemetry.service_label)
    own = sandbox.services if sandbox else {}
    targets = {name: each for name, each in telemetry.scrape_targets.items() if name not in own}
    urls = {name: _fill(target.url, namespace) for name, target in targets.items()}
    tokens = {name: str(plan.locate(each.token_file)) for name, each in targets.items() if each.token_file}
    accesses = access_by_target(
        urls, access, telemetry.prometheus and _fill(telemetry.prometheus, namespace), tokens
    )
    if urls := urls | {name: service.metrics_url for name, service in own.items()}:
        yield ScrapeProducer(urls, accesses)


def _load_urls(plan: Plan, namespace: str | None, sandbox: Sandbox | None) -> list[str]:
    url = plan.experiment.load.url if plan.experiment.load else None
    written = [url] if isinstance(url, str) else url or (sandbox.urls if sandbox else [])
    return [_fill(url, namespace) for url in written]


def _load(
    plan: Plan, namespace: str | None, sandbox: Sandbox | None, cluster: Cluster | None
) -> Iterator[Producer]:
    load = plan.experiment.load or (LoadSpec() if sandbox else None)
    if load is None:
        return
    urls = _load_urls(plan, namespace, sandbox)
    script = plan.locate(load.script) if load.script else None
    if load.generator == "builtin":
        yield LoadGenerator(urls, load.rate or DEFAULT_RATE, timeout_s=float(load.timeout))
    elif load.generator == "wrk-job" and cluster and namespace and load.image:
        yield WrkJobProducer(
            cluster,
            namespace,
            urls[0],
            image=load.image,
            duration_s=plan.duration_s + _JOB_SLACK_S,
            program=load.program,
            rate=load.rate,
            timeout_s=float(load.timeout),
            connections=load.connections,
            threads=load.threads,
            script=script,
            env={name: _fill(value, namespace) for name, value in load.env.items()},
            journal=lambda job: journalled(load_job.injection_of(job)),
        )
    else:
        yield WrkProducer(
            urls[0],
            program=load.program,
            rate=load.rate,
            timeout_s=float(load.timeout),
            connections=load.connections,
            threads=load.threads,
            script=script,
        )


def _access(plan: Plan) -> HttpAccess:
    """A secret that the file leaves out is read from the same variable as on the command line."""
    access = plan.experiment.telemetry.access
    files = ("token_file", "ca_file", "cert_file", "key_file")
    changes = {key: _located(plan, getattr(access, key)) for key in files}
    if access.username:
        changes["password"] = access.password or os.environ.get("FAULTSTREAM_PASSWORD")
    elif not access.token_file:
        changes["token"] = access.token or os.environ.get("FAULTSTREAM_TOKEN")
    return structs.replace(access, **changes)


def _located(plan: Plan, name: str | None) -> str | None:
    return name and str(plan.locate(name))


def _fill(text: str, namespace: str | None) -> str:
    return text.replace("$namespace", namespace) if namespace else text
