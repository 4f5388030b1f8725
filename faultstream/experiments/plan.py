"""An experiment with its defaults filled in."""

from dataclasses import dataclass
from pathlib import Path

from faultstream.events import Check, Expectations
from faultstream.experiments.spec import AgentTarget, AnyFault, Experiment, InjectorName, Target
from faultstream.producers.prometheus.queries import Query


@dataclass(frozen=True)
class FaultStep:
    """One injection: a whole fault, or one step of a ramp."""

    id: str
    fault: AnyFault
    label: str
    place: str
    """Where it stands in the file."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    path: Path
    digest: str
    experiment: Experiment
    name: str
    step_s: float
    injectors: tuple[InjectorName, ...]
    namespaces: tuple[str, ...]
    queries: tuple[Query, ...]
    """The user's own."""
    faults: tuple[tuple[FaultStep, ...], ...]
    checks: tuple[Check, ...]
    expect: Expectations | None
    detectors: tuple[str, ...]

    def locate(self, name: str) -> Path:
        return locate(self.path, name)

    @property
    def agent(self) -> AgentTarget | None:
        return self.experiment.target.agent if isinstance(self.experiment.target, Target) else None

    @property
    def grace_s(self) -> float:
        return self.experiment.telemetry.grace or max(10.0, 3 * self.step_s)

    @property
    def asks_kubernetes(self) -> bool:
        telemetry = self.experiment.telemetry
        return bool(telemetry.prometheus) and (
            not self.queries if telemetry.kubernetes is None else telemetry.kubernetes
        )

    @property
    def duration_s(self) -> float:
        phases = self.experiment.phases
        faults_s = sum(step.fault.duration_s for steps in self.faults for step in steps) or phases.fault
        return (
            phases.warmup
            + phases.baseline
            + faults_s
            + phases.recovery * (len(self.faults) or 1)
            + phases.cooldown
        )


def locate(experiment: Path, name: str) -> Path:
    """Paths in an experiment file are relative to its folder."""
    return (experiment.parent / Path(name).expanduser()).absolute()
