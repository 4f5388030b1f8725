"""Opens the target of one run of an experiment, and builds and checks the run's producers and injector."""

import contextlib
import logging
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import psutil

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.proxy import open_decision_server, open_proxy
from faultstream.clients.kubernetes.cluster import POD, Cluster
from faultstream.errors import InputError
from faultstream.events import Reach
from faultstream.experiments.plan import FaultStep, Plan, split_url, with_namespace
from faultstream.experiments.plugins import create_injector
from faultstream.experiments.sources import experiment_producers
from faultstream.experiments.validation import check_selectors, expected_series
from faultstream.injectors.base import Injector, PreparedFault, Process, Proxy, RunContext
from faultstream.injectors.local.injector import open_local_context
from faultstream.producers import Producer, Sample
from faultstream.producers.load.series import SERIES as LOAD_SERIES
from faultstream.producers.prometheus.producer import PrometheusProducer
from faultstream.sandbox import SandboxError, open_sandbox
from faultstream.series import metric_of
from faultstream.streams.glossary import Glossary
from faultstream.streams.role_summary import as_comments, roles_by_metric, unused_notes
from faultstream.tasks import all_of

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

log = logging.getLogger(__name__)


class Sockets:
    """The ports on which a local target was listening before a fault, and the connections to them."""

    def __init__(self, ports: Set[int] = frozenset(), scraped: Set[int] = frozenset()) -> None:
        """Connections to the `scraped` ports are ignored, since they may be only metric scrapes."""
        self.ports = ports
        self._scraped = scraped
        # Earlier connections are ignored: they may be idle, or closed but still listed by the kernel.
        self._before_run = self._connections()

    def has_had_clients(self) -> bool:
        return any(port not in self._scraped for port, _ in self._connections() - self._before_run)

    def is_closed(self) -> bool:
        with contextlib.suppress(psutil.AccessDenied):
            listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
            return self.ports.isdisjoint(each.laddr.port for each in listening if each.laddr)
        return False

    def _connections(self) -> set[tuple[int, int]]:
        """Return the server's port and the client's, for each connection."""
        with contextlib.suppress(psutil.AccessDenied):  # macOS denies this to anyone but root.
            found = psutil.net_connections("tcp") if self.ports else ()
            pairs = {(each.laddr.port, each.raddr.port) for each in found if each.laddr and each.raddr}
            pairs |= {(remote, local) for local, remote in pairs}  # We may see either end.
            return {(server, client) for server, client in pairs if server in self.ports}
        return set()


@dataclass(frozen=True)
class RunSetup:
    """The parts of one run, which are usable while `open_setup`'s block lasts."""

    plan: Plan
    producers: list[Producer]
    injector: Injector[Any]
    calls: tuple[tuple[str, str], ...]
    load_urls: Sequence[str] = field(repr=False)
    sockets: dict[str, Sockets] = field(default_factory=dict)
    """The sockets of each local target. `check` fills them in."""
    series: set[str] = field(default_factory=set, repr=False)
    """The series that the run is known to have. `check` fills them in."""

    @property
    def glossary(self) -> Glossary:
        declared = (metric for producer in self.producers for metric in producer.source.metrics)
        label = self.plan.experiment.telemetry.service_label
        return Glossary(self.plan.roles, self.plan.checks, declared, label)

    def describe_roles(self) -> str:
        """Return what each series is taken for, as YAML comments. `check` must have found the series."""
        return as_comments(roles_by_metric(self.glossary, self.series))

    @contextlib.contextmanager
    def logging_calls(self, folder: Path) -> Iterator[None]:
        """In a run on an agent, log its tool calls for the length of a block."""
        with contextlib.ExitStack() as stack:
            if engine := self.injector.run_context.engine:
                stack.enter_context(write_log(folder / "faults.jsonl", engine))
                stack.callback(lambda: engine.close(time.time()))
            yield

    async def prepare(self, step: FaultStep) -> PreparedFault:
        where = f"{self.plan.path}: {step.place}"
        try:
            injection = await self.injector.prepare(step.fault, f"faultstream-{uuid.uuid4().hex[:12]}")
        except InputError as error:
            raise InputError(f"{where}: {self.injector.mask_secrets(str(error))}") from None
        if self.injector.leaks_secret(msgspec.json.encode(injection.details).decode()):
            raise InputError(
                f"{where}: {injection.injector} would write a secret parameter to the journal; "
                "its `details` must leave the secret out, or the parameter must not be named like one"
            )
        return injection

    async def check(self) -> list[str]:
        """Check the faults, the queries, the clocks and the load, and return what would be done, as YAML."""
        injections = [await self.prepare(step) for step in self.plan.steps]
        # The load is checked first, since many series exist only after the first request.
        await all_of(each.check() for each in self.producers if each.source.topic == "load")
        samples = await all_of(each.check() for each in self.producers if each.source.topic != "load")
        check_selectors(self.plan, now := Sample.of(filter(None, samples)))
        self._note_series(now)
        if local := {each.target: p for each in injections if (p := self.injector.listening_ports(each))}:
            scraped = set[int]().union(*await all_of(each.scraped_ports() for each in self.producers))
            self.sockets.update({target: Sockets(ports, scraped) for target, ports in local.items()})
        faults = [self.injector.mask_secrets(self.injector.describe(each)) for each in injections]
        return [*faults, *filter(None, (each.describe() for each in self.producers))]

    def reach(self, injection: PreparedFault) -> Reach | None:
        """Say whether traffic reached the target. Call it at a fault's start too, as old sockets vanish."""
        sockets = self.sockets.get(injection.target, Sockets())
        if self._gets_load(injection.target, sockets.ports) or self.injector.acts_on_requests(injection):
            return "requests"
        return "connections" if sockets.has_had_clients() else None

    async def still_dead(self) -> AsyncIterator[str]:
        """For each local process that was killed and not replaced, yield the evidence in words."""
        kills = {step.fault.target: step for step in self.plan.steps if step.fault.kind == "kill"}
        processes = self.plan.target.processes
        for name in (name for name in processes if name in kills):
            try:
                await self.prepare(kills[name])
            except InputError:  # There is no process to kill again.
                if (sockets := self.sockets.get(name)) and sockets.is_closed():
                    yield f"nothing listens on port {min(sockets.ports)}, as {name} did"
                elif not sockets and processes[name].pid_file:
                    yield f"the pid file of {name} names no running process"

    def _note_series(self, now: Sample) -> None:
        self.series.update(expected_series(self.plan, now))
        if any(producer.source.topic == "load" for producer in self.producers):
            self.series.update(LOAD_SERIES)
        # An optional query has no series while all is well, and its name stands in for them.
        self.series.update(set(now.optional) - set(map(metric_of, self.series)))
        for note in unused_notes(self.glossary, self.series):
            log.warning("%s: %s yet", self.plan.path, note)

    def _gets_load(self, target: str, ports: Set[int]) -> bool:
        """Whether a load URL names the target's host, or one of the target's local ports."""
        urls = list(map(split_url, self.load_urls))
        if (process := self.plan.target.processes.get(target)) is None:
            return any((url.hostname or "").partition(".")[0] == target for url in urls)
        local = [url for url in urls if url.hostname in _THIS_MACHINE]
        loaded = {url.port or (443 if url.scheme == "https" else 80) for url in local}
        return not loaded.isdisjoint({*ports, process.proxy.listen} if process.proxy else ports)


@contextlib.asynccontextmanager
async def open_setup(plan: Plan, injector: str, namespace: str | None) -> AsyncIterator[RunSetup]:
    """Start whatever the target needs, such as the sandbox or proxies, for the length of a block."""
    experiment, sandbox = plan.experiment, None
    target, calls = plan.target, experiment.telemetry.call_pairs
    urls = [with_namespace(url, namespace) for url in plan.load.urls] if plan.load else []
    async with contextlib.AsyncExitStack() as stack:
        processes = {
            name: msgspec.structs.replace(process, pid_file=plan.locate_optional(process.pid_file))
            for name, process in target.processes.items()
        }
        if experiment.target == "sandbox":
            try:
                sandbox = await stack.enter_async_context(open_sandbox(proxied=True))
            except SandboxError as error:
                raise InputError(str(error)) from error
            for name, service in sandbox.services.items():
                proxy = Proxy(listen=service.address, upstream=service.port)
                processes[name] = Process(pid_file=str(service.pid_file), proxy=proxy)
            calls += sandbox.calls
            urls = urls or list(sandbox.urls)
        if agent := target.agent:
            keys = {
                "upstreams": agent.upstreams,
                "read_paths": agent.read_paths,
                "seed": experiment.seed,
                "agents": agent.agents,
            }
            engine = FaultEngine(parse_config(keys, f"{plan.path}: target.agent"))
            await stack.enter_async_context(open_proxy(engine, port=agent.port))
            if agent.decisions_port:
                await stack.enter_async_context(open_decision_server(engine, agent.decisions_port))
            context = RunContext(injector, engine=engine)
        elif namespace:
            cluster = Cluster(plan.locate_optional(target.kubeconfig), target.context)
            context = RunContext(injector, cluster, namespace, target.label, target.service_account)
        else:
            context = await stack.enter_async_context(open_local_context(injector, processes))
        producers = list(experiment_producers(plan, context, sandbox, urls))
        await _learn_pods(producers, context)
        bound = create_injector(plan, injector, namespace).bind(context)
        yield RunSetup(plan, producers, bound, tuple(calls), urls)


async def _learn_pods(producers: Sequence[Producer], context: RunContext) -> None:
    """Tell each Prometheus source which service each pod is of, by the label that faults select."""
    readers = [each for each in producers if isinstance(each, PrometheusProducer)]
    if context.cluster and readers:
        with contextlib.suppress(InputError):  # The check of the faults says what is wrong with the cluster.
            pods = await context.cluster.list(POD, context.namespace)
            for reader in readers:
                reader.pods.learn_from_cluster(pods, context.label)
