"""The archive's JSON files, as far as we read them. Other keys are passed over unparsed."""

import json
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

_Document = TypeVar("_Document")

# Unix seconds. The bound, in the year 5138, also keeps out NaN and milliseconds.
_Time = Annotated[float, Meta(ge=0, le=1e11)]


class MatrixSeries(Struct, gc=False):
    metric: dict[str, str] = {}
    values: list[tuple[_Time, Any]] | None = None
    """A value ought to be a number written as text. What else it can be is decided where it is used."""


class Metadata(Struct):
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
    """One report for the whole run."""

    throughput_rps: float | None = None
    latency_ms: dict[str, float | None] = {}
    errors: dict[str, float | None] = {}
    duration_s: float | None = None
    requests_total: float | None = None


class PhaseRecord(Struct):
    start: _Time | None = None
    end: _Time | None = None
    infra_metrics: dict[str, list[MatrixSeries] | None] | None = None


class PhaseRecords(Struct):
    load: PhaseRecord | None = None
    baseline: PhaseRecord | None = None
    fault: PhaseRecord | None = None
    recovery: PhaseRecord | None = None


class RunFile(Struct):
    metadata: Metadata
    phases: PhaseRecords = field(default_factory=PhaseRecords)
    wrk2: Wrk2 = field(default_factory=Wrk2)
    derived: dict[str, Any] | None = None
    weakness_signals: dict[str, Any] | None = None
    error: str | None = None


class QueryResult(Struct):
    result: list[MatrixSeries] | None = None
    error: str | None = None


class SidecarFile(Struct):
    metrics: dict[str, QueryResult]


class StoredPrediction(Struct):
    throughput_direction: str | None = None
    weakness_signal_present: bool | None = None


class SampleFile(Struct):
    valid: bool
    prediction: StoredPrediction | None = None


def decode(data: bytes, kind: type[_Document]) -> _Document:
    """Raises `ValueError` with the cause."""
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python wrote these files, and it writes a bare NaN where an average met one.
            return msgspec.convert(json.loads(data), kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not in the archive's format: {error}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is cut short or is not JSON: {error}") from error
