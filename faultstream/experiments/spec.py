"""Defines the experiment file. Fields are its keys, and class docstrings go into its JSON Schema."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from faultstream.clients.access import HttpAccess
from faultstream.documents import Duration, seconds
from faultstream.events import AlertRate, PhaseName, Role, Seed, Settings
from faultstream.injectors.agent import AnyAgentFault
from faultstream.injectors.base import Process
from faultstream.injectors.faults import Fault, Port
from faultstream.producers.load.series import DEFAULT_TIMEOUT_S
from faultstream.streams.roles import RoleEntry

Document = dict[str, Any]
AnyFault = Fault | AnyAgentFault
Count = Annotated[int, Meta(ge=1)]
Namespace = Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")]
InjectorChoice = Annotated[
    str | list[str] | dict[str, Document | None],
    Meta(description="local, chaos-mesh, litmus, agent or a plug-in: a name, names, or parameters by name."),
]
_SOURCES = "More sources by name, each with its parameters. Its `kind` is its name unless given."
_ROLES = "What series mean, by selector, where their names do not say or are misread."

DEFAULT_RATE = 30
_DEFAULTS = Settings(baseline_until=0)


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class AgentTarget(_Section, frozen=True, kw_only=True):
    """The HTTP tools that an agent calls through a local proxy, and the port for its decisions."""

    upstreams: Annotated[dict[str, str], Meta(min_length=1)]
    port: Port = 9000
    decisions_port: Port | None = None
    read_paths: list[str] = []
    agents: list[str] = []


class Target(_Section, frozen=True, kw_only=True):
    """All that faults may touch: Kubernetes namespaces, local processes, or an agent's tool calls."""

    namespaces: list[Namespace] = []
    label: str = "app"
    context: str | None = None
    kubeconfig: str | None = None
    service_account: str = "litmus-admin"
    processes: dict[str, Process] = {}
    agent: AgentTarget | None = None


class ScrapeTarget(_Section, frozen=True, kw_only=True):
    """An endpoint to scrape, with a token of its own."""

    url: str
    token_file: str | None = None


class TelemetrySpec(_Section, frozen=True, kw_only=True):
    """Where the metrics come from. In URLs and queries, $namespace stands for the run's namespace."""

    step: Duration | None = None
    prometheus: str | None = None
    queries: str | dict[str, Any] | None = None
    kubernetes: bool | None = None
    scrape: dict[str, str | ScrapeTarget] = {}
    access: HttpAccess = field(default_factory=HttpAccess)
    read_delay: Duration | None = None
    grace: Duration | None = None
    service_label: str | None = None
    calls: dict[str, list[str]] = {}

    @property
    def scrape_targets(self) -> dict[str, ScrapeTarget]:
        return {
            name: ScrapeTarget(url=each) if isinstance(each, str) else each
            for name, each in self.scrape.items()
        }

    @property
    def call_pairs(self) -> list[tuple[str, str]]:
        return [(caller, callee) for caller, callees in self.calls.items() for callee in callees]


class LoadSpec(_Section, frozen=True, kw_only=True):
    """The load to keep on the system, from the warm-up to the end."""

    generator: Literal["builtin", "wrk", "wrk-job"] = "builtin"
    url: str | list[str] | None = None
    rate: Count | None = None
    timeout: Duration = seconds(DEFAULT_TIMEOUT_S)
    connections: Count | None = None
    threads: Count = 2
    script: str | None = None
    program: str = "wrk"
    image: str | None = None
    env: dict[str, str] = {}

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url or []


class PhasesSpec(_Section, frozen=True, kw_only=True):
    """How long each phase lasts, and a command to run before them."""

    reset: str | list[str] | None = None
    reset_timeout: Duration = seconds(600)
    warmup: Duration = seconds(2)  # The load takes a moment to start, and a rate takes two samples.
    baseline: Duration
    fault: Duration = seconds(60)
    recovery: Duration = seconds(60)
    cooldown: Duration = seconds(0)


class CheckEntry(_Section, frozen=True, kw_only=True):
    """A bound on every series that a selector matches: a number, or a multiple of its baseline like 3x."""

    series: str
    name: str | None = None
    below: float | str | None = None
    above: float | str | None = None
    statistic: Literal["mean", "worst"] = "mean"
    during: PhaseName | list[PhaseName] = field(default_factory=lambda: ["baseline", "fault", "recovery"])


class Abort(_Section, frozen=True, kw_only=True):
    """Remove the fault at once if a series stays above or below a number for some time."""

    series: str
    below: float | None = None
    above: float | None = None
    lasting: Duration = field(default=seconds(0), name="for")


class Expect(_Section, frozen=True, kw_only=True):
    """How soon faults must be detected, recovered from and paged for, and if the target must be blamed."""

    noticed_within: Duration | None = None
    blamed: bool = False
    recovered_within: Duration | None = None
    paged_within: Duration | None = None
    paged_by: str | list[str] = []
    paging_severities: str | list[str] = []


class Experiment(_Section, frozen=True, kw_only=True):
    """A faultstream experiment."""

    version: Literal[1] = 1
    name: str | None = None
    target: Literal["sandbox"] | Target = field(default_factory=Target)
    injector: InjectorChoice = []
    telemetry: TelemetrySpec = field(default_factory=TelemetrySpec)
    load: LoadSpec | None = None
    sources: Annotated[dict[str, Document | None], Meta(description=_SOURCES)] = {}
    roles: Annotated[dict[str, Role | RoleEntry], Meta(description=_ROLES)] = {}
    phases: PhasesSpec
    faults: list[AnyFault] = []
    checks: list[CheckEntry] = []
    abort: list[Abort] = []
    expect: Expect | None = None
    detectors: list[str] = []
    false_alerts_per_hour: AlertRate = _DEFAULTS.false_alerts_per_hour
    repetitions: Annotated[int, Meta(ge=1, le=1000)] = 1
    labels: dict[str, str | int] = {}
    seed: Seed = 0


class ExperimentFile(Experiment, frozen=True, kw_only=True):
    """An experiment as it is written, with the keys that loading replaces by what other files hold."""

    extends: str | None = None
    borrows: Document | None = None
