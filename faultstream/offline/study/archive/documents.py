"""The schemas of the archive's JSON files. Keys that the study's statistics do not need are skipped."""

import json
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

_Document = TypeVar("_Document")

# Unix seconds. The bound, in the year 5138, also keeps out NaN and milliseconds.
_Time = Annotated[float, Meta(ge=0, le=1e11)]


class MatrixSeries(Struct, gc=False):
    """One series of a Prometheus range query."""

    metric: dict[str, str] = {}
    values: list[tuple[_Time, Any]] | None = None
    """A value should be a number written as text. `playables.py` decides what to do with any other."""


class Metadata(Struct):
    """What a run file says about its own place in the study."""

    tool: str | None = None
    scenario: str | None = None
    run: int | None = None
    strategy: str | None = None
    campaign: int | None = None
    injection: int | None = None
    candidate_id: str | None = None
    scenario_template: str | None = None
    target_service: str | None = None
    timestamp: str | None = None


class Wrk2(Struct):
    """The load generator's one report for the whole run."""

    throughput_rps: float | None = None
    latency_ms: dict[str, float | None] = {}
    errors: dict[str, float | None] = {}
    duration_s: float | None = None
    requests_total: float | None = None


class PhaseRecord(Struct):
    """A phase's times, and its 15 s metrics by name."""

    start: _Time | None = None
    end: _Time | None = None
    infra_metrics: dict[str, list[MatrixSeries] | None] | None = None


class PhaseRecords(Struct):
    """A run's phases. An overhead run without a fault calls its baseline `load`."""

    load: PhaseRecord | None = None
    baseline: PhaseRecord | None = None
    fault: PhaseRecord | None = None
    recovery: PhaseRecord | None = None


class RunFile(Struct):
    """run-N.json or injection-N.json."""

    metadata: Metadata
    phases: PhaseRecords = field(default_factory=PhaseRecords)
    wrk2: Wrk2 = field(default_factory=Wrk2)
    weakness_signals: dict[str, Any] | None = None
    error: str | None = None


class QueryResult(Struct):
    """One query's series in a sidecar, or why the query failed."""

    result: list[MatrixSeries] | None = None
    error: str | None = None


class SidecarFile(Struct):
    """The 5 s telemetry that is stored beside a run file, by metric."""

    metrics: dict[str, QueryResult]


class StoredPrediction(Struct):
    """What a model answered."""

    throughput_direction: str | None = None
    weakness_signal_present: bool | None = None


class SampleFile(Struct):
    """sample-N.json: one answer of a model about one candidate."""

    valid: bool
    prediction: StoredPrediction | None = None


def decode(data: bytes, kind: type[_Document]) -> _Document:
    """Decode a file, or raise `ValueError` with the cause."""
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python's json module wrote these files, so they may hold a bare NaN, which msgspec refuses.
            return msgspec.convert(json.loads(data), kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not in the archive's format: {error}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is cut short or is not JSON: {error}") from error
