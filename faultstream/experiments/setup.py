"""Opens the target of one run of an experiment, and builds and checks the run's producers and injector."""

import contextlib
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.proxy import open_decision_server, open_proxy
from faultstream.clients.kubernetes.cluster import Cluster
from faultstream.errors import InputError
from faultstream.events import Reach
from faultstream.experiments.plan import FaultStep, Plan, with_namespace
from faultstream.experiments.plugins import create_injector
from faultstream.experiments.reach import Sockets, gets_load
from faultstream.experiments.selector_check import check_selectors
from faultstream.experiments.sources import experiment_producers
from faultstream.experiments.spec import Target
from faultstream.injectors.base import Injector, PreparedFault, Process, Proxy, RunContext
from faultstream.injectors.local.injector import open_local_context
from faultstream.producers import Producer, Sample
from faultstream.sandbox import Sandbox, SandboxError, open_sandbox
from faultstream.tasks import all_of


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

    @contextlib.contextmanager
    def logging_calls(self, folder: Path) -> Iterator[None]:
        """In a run on an agent, log its tool calls for the length of a block."""
        with contextlib.ExitStack() as stack:
            if engine := self.injector.run_context.engine:
                stack.enter_context(write_log(folder / "faults.jsonl", engine))
                stack.callback(lambda: engine.close(time.time()))
            yield

    async def prepare(self, step: FaultStep) -> PreparedFault:
        place = f"{self.plan.path}: {step.place}"
        try:
            injection = await self.injector.prepare(step.fault, f"faultstream-{uuid.uuid4().hex[:12]}")
        except InputError as error:
            raise InputError(f"{place}: {self.injector.mask_secrets(str(error))}") from None
        if self.injector.leaks_secret(msgspec.json.encode(injection.details).decode()):
            raise InputError(
                f"{place}: {injection.injector} would write a secret parameter to the journal; "
                "its `details` must leave the secret out, or the parameter must not be named like one"
            )
        return injection

    async def check(self) -> list[str]:
        """Check the faults, the queries, the clocks and the load, and return what would be done, as YAML."""
        injections = [await self.prepare(step) for step in self.plan.steps]
        # The load is checked first, since many series exist only after the first request.
        await all_of(each.check() for each in self.producers if each.source.topic == "load")
        samples = await all_of(each.check() for each in self.producers if each.source.topic != "load")
        check_selectors(self.plan, Sample.of(filter(None, samples)))
        if local := {each.target: p for each in injections if (p := self.injector.listening_ports(each))}:
            scraped = set[int]().union(*await all_of(each.scraped_ports() for each in self.producers))
            self.sockets.update({target: Sockets(ports, scraped) for target, ports in local.items()})
        faults = [self.injector.mask_secrets(self.injector.describe(each)) for each in injections]
        return [*faults, *filter(None, (each.describe() for each in self.producers))]

    def reach(self, injection: PreparedFault) -> Reach | None:
        """Say what has reached a fault's target. Ask as it begins and ends: the kernel forgets sockets."""
        target, sockets = self.plan.experiment.target, self.sockets.get(injection.target, Sockets())
        process = target.processes.get(injection.target) if isinstance(target, Target) else None
        is_loaded = gets_load(injection.target, sockets, process, self.load_urls)
        if is_loaded or self.injector.acts_on_requests(injection):
            return "requests"
        return "connections" if sockets.has_had_clients() else None

    async def still_dead(self) -> AsyncIterator[str]:
        """For each local process that was killed and not replaced, yield the evidence in words."""
        target = self.plan.experiment.target
        kills = {step.fault.target: step for step in self.plan.steps if step.fault.kind == "kill"}
        for name, process in target.processes.items() if isinstance(target, Target) else ():
            if name not in kills or await self._can_prepare(kills[name]):
                continue
            if (sockets := self.sockets.get(name)) and sockets.is_closed():
                yield f"nothing listens on port {min(sockets.ports)}, as {name} did"
            elif not sockets and process.pid_file:
                yield f"the pid file of {name} names no running process"

    async def _can_prepare(self, step: FaultStep) -> bool:
        with contextlib.suppress(InputError):
            return bool(await self.prepare(step))
        return False


@contextlib.asynccontextmanager
async def open_setup(plan: Plan, injector: str, namespace: str | None) -> AsyncIterator[RunSetup]:
    """Start whatever the target needs, such as the sandbox or proxies, for the length of a block."""
    experiment, sandbox = plan.experiment, None
    target, calls = experiment.target, experiment.telemetry.call_pairs
    urls = [with_namespace(url, namespace) for url in plan.load.urls] if plan.load else []
    async with contextlib.AsyncExitStack() as stack:
        if not isinstance(target, Target):
            try:
                sandbox = await stack.enter_async_context(open_sandbox(proxied=True))
            except SandboxError as error:
                raise InputError(str(error)) from error
            context = await stack.enter_async_context(open_local_context(injector, _processes_of(sandbox)))
            calls += sandbox.calls
            urls = urls or list(sandbox.urls)
        elif agent := target.agent:
            keys = {"upstreams": agent.upstreams, "read_paths": agent.read_paths, "seed": experiment.seed}
            engine = FaultEngine(parse_config(keys, f"{plan.path}: target.agent"))
            await stack.enter_async_context(open_proxy(engine, port=agent.port))
            if agent.decisions_port:
                await stack.enter_async_context(open_decision_server(engine, agent.decisions_port))
            context = RunContext(injector, engine=engine)
        elif namespace:
            cluster = Cluster(plan.locate_optional(target.kubeconfig), target.context)
            context = RunContext(injector, cluster, namespace, target.label, target.service_account)
        else:
            processes = {
                name: msgspec.structs.replace(process, pid_file=plan.locate_optional(process.pid_file))
                for name, process in target.processes.items()
            }
            context = await stack.enter_async_context(open_local_context(injector, processes))
        producers = list(experiment_producers(plan, context, sandbox, urls))
        bound = create_injector(plan, injector, namespace).bind(context)
        yield RunSetup(plan, producers, bound, tuple(calls), urls)


def _processes_of(sandbox: Sandbox) -> dict[str, Process]:
    return {
        name: Process(
            pid_file=str(service.pid_file), proxy=Proxy(listen=service.address, upstream=service.port)
        )
        for name, service in sandbox.services.items()
    }
