"""The records passed between the parts of `faultstream study`, which recomputes a published study."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from faultstream.events import Phase, PhaseName, Pooled, RunSummary
from faultstream.runs.playback import Playable

if TYPE_CHECKING:  # Every replay imports this module, and pandas loads slowly.
    import pandas as pd

# The metrics that the statistics read, named as faultstream's own Kubernetes queries name them.
CPU = "cpu_cores"
MEMORY = "memory_bytes"
RESTARTS = "restarts"
"""A counter of a pod's restarts since the pod was created."""
# Only an archived run has these totals, each as one sample for its whole load job.
RESPONSES = "load_requests_total"
ERROR_RESPONSES = "load_error_responses_total"
SOCKET_ERRORS = "load_socket_errors_total"
# Other names that faultstream's own runs may use for those metrics, in order of preference.
_ALIASES = {
    CPU: ("process_cpu_seconds:rate", "cpu_seconds:rate"),
    MEMORY: ("process_resident_memory_bytes",),
    RESTARTS: ("recent_restarts",),
}

OVERHEAD_CONFIGS = ("baseline", "idle", "fault")
"""An overhead run has no chaos tool installed, an idle tool, or a tool that injects a fault."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Identifies a run: its role in the study, and its cluster, tool, fault and number."""

    path: str
    """The run's name in messages. Within a cluster, tool and scenario, the study sorts runs by this text."""
    role: Literal["benchmark", "overhead", "injection"]
    cluster: str
    tool: str | None
    number: int
    """The number of the repetition, or of the injection within its campaign."""
    scenario: str | None = None
    config: str | None = None
    """One of `OVERHEAD_CONFIGS`, for an overhead run."""
    arm: str | None = None
    """The strategy that chose the faults of the run's campaign."""
    campaign: int | None = None
    candidate: str | None = None
    target: str | None = None
    slot: int = 0
    """Which of the study's three parallel copies of its application the run used."""
    archived: bool = True
    """False for faultstream's own runs, whose load is measured step by step and not over the whole run."""

    def as_cells(self) -> dict[str, Any]:
        """Return the columns with which a table of runs begins."""
        return {"cluster": self.cluster, "tool": self.tool, "scenario": self.scenario, "run": self.number}


@dataclass(frozen=True, kw_only=True)
class StudyRun:
    """A run that has been read and is ready to be replayed through the pipeline."""

    identity: Identity
    playable: Playable
    """The phases, fault, load and per-pod metrics, from which the pipeline makes a `RunSummary`."""
    telemetry: Callable[[], Playable] | None = None
    """Reads the fine-grained telemetry that detectors score. Raises `InputError` if that is damaged."""
    error: str | None = None
    signals: frozenset[str] | None = None
    """The weakness signals that the run's campaign stored, if a campaign ran it."""


Telemetry = tuple[Identity, Callable[[], Playable]]
"""A run's identity and its `telemetry`, without the measurements that a `StudyRun` keeps in memory."""


@dataclass(frozen=True, kw_only=True)
class MeasuredRun:
    """A `StudyRun` whose events have been reduced to a summary by phase."""

    identity: Identity
    summary: RunSummary
    error: str | None = None
    signals: frozenset[str] | None = None

    def pooled(self, phase: PhaseName, metric: str) -> Pooled | None:
        return pooled_in(self.summary, phase, metric)

    def phase(self, name: PhaseName) -> Phase:
        return next(phase for phase in self.summary.phases if phase.name == name)

    def mean(self, metric: str, phase: PhaseName | None = None) -> float | None:
        """Average every sample in a phase, or in all three. An archived run's load is a single sample."""
        phases: tuple[PhaseName, ...] = (phase,) if phase else ("baseline", "fault", "recovery")
        pools = [pool for each in phases if (pool := self.pooled(each, metric))]
        samples = sum(pool.samples for pool in pools)
        return sum(pool.mean * (pool.samples / samples) for pool in pools) if pools else None


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One answer of one model about a candidate fault's effect."""

    arm: str
    candidate: str
    sample: int
    valid: bool
    """Whether the answer is usable. If it is, `throughput_direction` is set."""
    throughput_direction: str | None
    weakness_present: bool | None


@dataclass(frozen=True)
class Damaged:
    """A file or run that could not be used, and why."""

    path: str
    reason: str

    @classmethod
    def from_error(cls, path: Path, error: Exception) -> Self:
        return cls(str(path), str(error).removeprefix(f"{path}: "))


UnreadRun = Callable[[], StudyRun | Damaged]
"""Reads a run. All runs together would not fit in memory."""


@dataclass
class Problems:
    """What went wrong during an analysis without stopping it. The components add to it."""

    damaged: list[Damaged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: set[str] = field(default_factory=set)
    """The detectors and scorers that raised an exception."""


@dataclass(frozen=True)
class Findings:
    """A component's results by file name: a DataFrame for a CSV file, and a dictionary for a JSON file."""

    published: dict[str, Any] = field(default_factory=dict)
    corrected: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was left out or could not be computed, and why."""

    @property
    def files(self) -> dict[str, Any]:
        """Every result by its path in the output folder."""
        folders = {"published": self.published, "corrected": self.corrected}
        return {f"{folder}/{name}": file for folder, files in folders.items() for name, file in files.items()}

    def published_table(self, name: str) -> "pd.DataFrame":
        """Return a published table, or an empty one if it was not computed."""
        import pandas as pd

        return pd.DataFrame(self.published.get(name))

    def corrected_table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.corrected.get(name))


def pooled_in(summary: RunSummary, phase: PhaseName, metric: str) -> Pooled | None:
    """Return a metric's samples in a phase, under whichever of its names the run uses."""
    metrics = summary.pooled.get(phase, {})
    return next((metrics[name] for name in (metric, *_ALIASES.get(metric, ())) if name in metrics), None)


def completed_runs(
    runs: Iterable[MeasuredRun], role: str, component: int
) -> tuple[list[MeasuredRun], list[str]]:
    """Return a role's error-free runs in the study's order, and a note for each run that had an error."""

    def sort_key(run: MeasuredRun) -> tuple[str, ...]:
        identity = run.identity
        return identity.cluster, identity.tool or "", identity.scenario or "", identity.path

    chosen = sorted((run for run in runs if run.identity.role == role), key=sort_key)
    notes = [
        f"Component {component} leaves out {run.identity.path}: {run.error}" for run in chosen if run.error
    ]
    return [run for run in chosen if not run.error], notes
