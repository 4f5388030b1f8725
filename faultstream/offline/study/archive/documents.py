"""The schemas of the JSON files in the published study's data set. Keys that we do not use are skipped."""

import json
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

_Document = TypeVar("_Document")

# A time in Unix seconds. The upper bound, in the year 5138, also rejects NaN and times in milliseconds.
_Time = Annotated[float, Meta(ge=0, le=1e11)]


class MatrixSeries(Struct, gc=False):
    """One series of a Prometheus range query."""

    metric: dict[str, str] = {}
    values: list[tuple[_Time, Any]] | None = None
    """A value should be a number written as text. `playables.py` decides what to do with any other."""


class Metadata(Struct):
    """A run file's own description of its run, such as the tool, scenario and number."""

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
    """A phase's start and end, and its metrics by name, sampled every 15 s."""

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
    """The main file of one run: run-N.json or injection-N.json."""

    metadata: Metadata
    phases: PhaseRecords = field(default_factory=PhaseRecords)
    wrk2: Wrk2 = field(default_factory=Wrk2)
    weakness_signals: dict[str, Any] | None = None
    error: str | None = None


class QueryResult(Struct):
    """The series that one Prometheus query returned, or why the query failed."""

    result: list[MatrixSeries] | None = None
    error: str | None = None


class SidecarFile(Struct):
    """A "sidecar": the file beside a run file that holds the run's telemetry at 5 s steps, by metric."""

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
