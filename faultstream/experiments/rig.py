"""What one run of an experiment is made of: its producers and its injector, built and checked."""

import contextlib
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from faultstream.errors import InputError
from faultstream.experiments import load_job
from faultstream.experiments.agent_rig import open_agent
from faultstream.experiments.file import InjectorName, Load, Target
from faultstream.experiments.journal import journalled
from faultstream.experiments.plan import Plan, Step
from faultstream.injectors.agent.engine import Engine
from faultstream.injectors.agent.injector import AgentInjector
from faultstream.injectors.agent.log import write_log
from faultstream.injectors.base import Injection, Injector
from faultstream.injectors.chaos.injector import ChaosInjector
from faultstream.injectors.local.injector import open_local_injector
from faultstream.injectors.local.process import Process, Proxy
from faultstream.kube.cluster import Cluster
from faultstream.producers.alert_rules import AlertRulesProducer
from faultstream.producers.base import Producer
from faultstream.producers.generator import LoadGenerator
from faultstream.producers.http import HttpAccess
from faultstream.producers.prometheus import PrometheusProducer
from faultstream.producers.queries import kubernetes_queries
from faultstream.producers.scrape import ScrapeProducer
from faultstream.producers.wrk import WrkProducer
from faultstream.producers.wrk_job import WrkJobProducer
from faultstream.sandbox import Sandbox, SandboxError, open_sandbox
from faultstream.tasks import all_of

DEFAULT_RATE = 30
# A Job's own deadline must outlast a run whose faults land and leave slowly.
_JOB_SLACK_S = 600


@dataclass(frozen=True)
class Rig:
    plan: Plan
    producers: list[Producer]
    injector: Injector[Any]
    """Loading the plan has made sure that its faults are of this injector's kinds."""
    calls: tuple[tuple[str, str], ...]
    engine: Engine | None = None
    """Of a run on an agent."""

    @contextlib.contextmanager
    def logging_calls(self, folder: Path) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if engine := self.engine:
                stack.enter_context(write_log(folder / "faults.jsonl", engine))
                stack.callback(lambda: engine.close(time.time()))
            yield

    async def prepare(self, step: Step) -> Injection:
        try:
            return await self.injector.prepare(step.fault, f"faultstream-{uuid.uuid4().hex[:12]}")
        except InputError as error:
            raise InputError(f"{self.plan.path}: {step.place}: {error}") from error

    async def check(self) -> list[str]:
        """Check the faults, the queries, the clocks and the load, and return what would be done, as YAML."""
        manifests = [
            self.injector.describe(await self.prepare(s)) for steps in self.plan.faults for s in steps
        ]
        await all_of(producer.check() for producer in self.producers)
        return manifests + [job.describe() for job in self.producers if isinstance(job, WrkJobProducer)]


@contextlib.asynccontextmanager
async def open_rig(plan: Plan, injector: InjectorName, namespace: str | None) -> AsyncIterator[Rig]:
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
        yield Rig(plan, producers, chosen, tuple(calls), engine)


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
            yield AlertRulesProducer(url, access, [other for other in plan.namespaces if other != namespace])
    targets = {name: _fill(url, namespace) for name, url in telemetry.scrape.items()}
    if sandbox:
        targets |= {name: service.metrics_url for name, service in sandbox.services.items()}
    if targets:
        yield ScrapeProducer(targets, access)


def _load(
    plan: Plan, namespace: str | None, sandbox: Sandbox | None, cluster: Cluster | None
) -> Iterator[Producer]:
    load = plan.experiment.load or (Load() if sandbox else None)
    if load is None:
        return
    written = [load.url] if isinstance(load.url, str) else load.url or (sandbox.urls if sandbox else [])
    urls = [_fill(url, namespace) for url in written]
    script = plan.locate(load.script) if load.script else None
    if load.generator == "builtin":
        yield LoadGenerator(urls, load.rate or DEFAULT_RATE, timeout_s=load.timeout)
    elif load.generator == "wrk-job" and cluster and namespace and load.image:
        yield WrkJobProducer(
            cluster,
            namespace,
            urls[0],
            image=load.image,
            duration_s=plan.duration_s + _JOB_SLACK_S,
            program=load.program,
            rate=load.rate,
            timeout_s=load.timeout,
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
            timeout_s=load.timeout,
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
