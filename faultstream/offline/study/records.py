"""What passes between the study's readers, the streams and its statistics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from faultstream.events import RunSummary
from faultstream.runs.playback import Playable

# The metrics that the statistics read, named as faultstream's own Kubernetes queries and load name them.
CPU = "cpu_cores"
MEMORY = "memory_bytes"
RESTARTS = "restarts"
"""A pod's count since it was made."""
VERDICT_SIGNALS = "verdict_signals"
"""The key under which a run of `faultstream campaign` has the signals that its verdict gave."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """A run's place in the design of an experiment."""

    path: str
    """Names it in messages. Within a cluster, tool and scenario, the study orders runs by this text."""
    role: Literal["benchmark", "overhead", "injection"]
    cluster: str
    tool: str | None
    number: int
    """Of the run, or of the injection within its campaign."""
    scenario: str | None = None
    config: Literal["baseline", "idle", "fault"] | None = None
    """For an overhead run."""
    arm: str | None = None
    campaign: int | None = None
    candidate: str | None = None
    target: str | None = None
    slot: int = 0
    archived: bool = True
    """False for faultstream's own runs, whose load is measured step by step and not over the whole run."""


@dataclass(frozen=True, kw_only=True)
class StudyRun:
    """A run, ready for the streams."""

    identity: Identity
    playable: Playable
    """Its phases, fault, load and per-pod metrics, from which the streams make a `RunSummary`."""
    telemetry: Callable[[], Playable] | None = None
    """Reads the fine-grained telemetry that detectors score. Raises `InputError` if it is damaged."""
    error: str | None = None
    stored: dict[str, Any] = field(default_factory=dict)
    """What the archive itself derived, by the keys `derived` and `weakness_signals`."""


@dataclass(frozen=True, kw_only=True)
class Measured:
    identity: Identity
    summary: RunSummary
    error: str | None = None
    stored: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One model's one guess at a candidate fault's effect."""

    arm: str
    candidate: str
    sample: int
    valid: bool
    throughput_direction: str | None
    weakness_present: bool | None


@dataclass(frozen=True)
class Damaged:
    path: str
    reason: str


@dataclass(frozen=True)
class Findings:
    """A component's two answers, each by file name: rows of a CSV file, or a JSON document."""

    published: dict[str, Any] = field(default_factory=dict)
    corrected: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was left out or could not be computed, and why."""
