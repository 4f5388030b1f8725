"""Reads a finished run's folder back into Python, for `open_run`, reports and comparisons."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from pandas import DataFrame

from faultstream.errors import InputError, reading
from faultstream.events import Alert, CheckResult, FaultVerdict, Frame, Input, Paging, Verdict
from faultstream.runs.own_files import ALERTS, SCORES, VERDICT
from faultstream.runs.plot_series import LoadProfile, load_profile, with_plot_series
from faultstream.runs.recording import Recording
from faultstream.runs.result_files import ENVELOPE, RESULTS_VERSION
from faultstream.runs.results import RunResult
from faultstream.runs.stored_state import Past
from faultstream.runs.written import ThresholdChanges
from faultstream.versioned import read_record
from faultstream.writing import from_spreadsheet_text

_MAX_LISTED = 3
_PLACEHOLDER_IDS = {"run": "", "id": ""}
"""Result files omit ids so that two replays give the same bytes. Decoding needs ids, so these are used."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinishedRun:
    """One run's verdict, and its scores, alerts, faults, checks and telemetry as pandas DataFrames.

    Each table is read when it is first used. Times are UTC timestamps, and durations are seconds.
    """

    folder: Path
    verdict: Verdict = field(repr=False)
    labels: dict[str, str]
    pagings: dict[str, Paging] = field(repr=False)
    """What the user's own alerting rules did, by fault, if the run read them."""
    threshold_changes: ThresholdChanges = field(repr=False)
    recording: Recording | None = field(repr=False)
    """The run's recording. It is None for a replay's results, which have no recording in their folder."""
    read_inputs: Callable[[], Iterable[Input]] | None = field(repr=False)
    """Reads the events that were scored, if they can be found."""

    @cached_property
    def scores(self) -> DataFrame:
        """A row for each window, by its end, and a column for each detector. NaN is no score."""
        return _with_timestamps(self._scores_by_second)

    @cached_property
    def thresholds(self) -> DataFrame:
        """The score above which each detector alerts, in the shape of `scores`. NaN where not stored."""
        columns = {name: pd.Series(dict(each), dtype=float) for name, each in self.threshold_changes.items()}
        scores = self._scores_by_second
        changes = DataFrame(columns, dtype=float)  # A change may be older than the oldest score that remains.
        in_force = changes.reindex(changes.index.union(scores.index)).ffill().reindex_like(scores)
        return _with_timestamps(in_force.where(scores.notna()))

    @cached_property
    def alerts(self) -> DataFrame:
        """A row for each alert. `closed` and `ended` are missing for an alert that was still open."""
        times = ("opened", "closed", "impact_since")
        return _table_of_records(Alert, self._alert_records, times, derived=("culprit",))

    @cached_property
    def faults(self) -> DataFrame:
        """A row for each fault: whether it landed, was detected and was recovered from, and its suspects."""
        return _table_of_records(FaultVerdict, self.verdict.faults, ("start", "end"), derived=("culprit",))

    @cached_property
    def checks(self) -> DataFrame:
        """A row for each check in each phase or fault that it covers."""
        return _table_of_records(CheckResult, self.verdict.checks)

    @cached_property
    def telemetry(self) -> DataFrame:
        """A row for each step and a column for each series, named as its source wrote it."""
        if self.read_inputs is None:
            raise InputError(
                f"{self.folder}: holds no telemetry, nor says where it is; replay its input again"
            )
        return _with_timestamps(table_of_frames(self.read_inputs()))

    @cached_property
    def load(self) -> LoadProfile:
        """The load's throughput, errors and latency before and during faults. Empty without a recording."""
        return load_profile(self.recording, self.verdict) if self.recording else LoadProfile({}, {})

    def as_result(self) -> RunResult:
        """Return a live run as it was in memory when it ended, which is what reports are made from."""
        recording = self.recording or Recording(self.folder / "recording")
        scores = self._scores_by_second
        result = RunResult(
            name=recording.started.name,
            started=recording.started,
            times=scores.index.to_numpy(np.float64),
            scores={name: scores[name].to_numpy() for name in scores.columns},
            thresholds={name: self.thresholds[name].to_numpy() for name in scores.columns},
            alerts=self._alert_records,
            verdict=self.verdict,
            pagings=self.pagings,
        )
        return with_plot_series(result, recording.events())

    @cached_property
    def _scores_by_second(self) -> DataFrame:
        path = self.folder / SCORES
        try:
            scores = pd.read_csv(path, dtype=str).astype(float)  # Older pandas' parser can be one bit off.
            return scores.set_index(scores.columns[0]).rename(columns=from_spreadsheet_text)
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from error

    @cached_property
    def _alert_records(self) -> tuple[Alert, ...]:
        path = self.folder / ALERTS
        try:
            lines = msgspec.json.Decoder(dict[str, Any]).decode_lines(path.read_bytes())
            return msgspec.convert([line | _PLACEHOLDER_IDS for line in lines], tuple[Alert, ...])
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from error


class _VerdictFile(msgspec.Struct):
    """The keys of verdict.json that a `Verdict` lacks, or that hold records without their ids."""

    labels: dict[str, str] = {}
    thresholds: ThresholdChanges = {}
    faults: list[dict[str, Any]] = []
    gaps: list[dict[str, Any]] = []
    phases: list[dict[str, Any]] = []


def read_run(folder: Path) -> FinishedRun:
    """Read a run's folder, or a folder that holds exactly one."""
    folder = _run_folder(folder)
    document = read_record(folder / VERDICT, dict[str, Any], RESULTS_VERSION) or {}
    try:
        file = msgspec.convert(document, _VerdictFile)
        lists = {
            key: [each | _PLACEHOLDER_IDS for each in getattr(file, key)]
            for key in ("faults", "gaps", "phases")
        }
        verdict = msgspec.convert(document | _PLACEHOLDER_IDS | lists, Verdict)
        pagings = {
            fault.fault: msgspec.convert(stored["paging"] | _PLACEHOLDER_IDS | {"fault": fault.fault}, Paging)
            for fault, stored in zip(verdict.faults, file.faults, strict=True)
            if isinstance(stored.get("paging"), dict)
        }
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / VERDICT}: is not a run's verdict: {error}") from error
    recording = Recording(folder / "recording") if (folder / "recording").is_dir() else None
    if recording and (past := Past.of(recording)):
        log.warning("%s: %s, and so have its scores", folder, past.note)
    read_inputs = recording.events if recording else None
    return FinishedRun(folder, verdict, file.labels, pagings, file.thresholds, recording, read_inputs)


def _run_folder(folder: Path) -> Path:
    with reading(folder):
        if not folder.is_dir():
            problem = "is a file" if folder.exists() else "does not exist"
            raise InputError(f"{folder}: {problem}; give the folder that holds a run's {VERDICT}")
        if (folder / VERDICT).exists():
            return folder
        runs = sorted(path.parent for path in folder.glob(f"*/{VERDICT}"))
    if not runs:
        raise InputError(f"{folder}: has no {VERDICT}; give a folder that `run` or `replay` wrote")
    if len(runs) > 1:
        names = ", ".join(run.name for run in runs[:_MAX_LISTED]) + (", ..." if runs[_MAX_LISTED:] else "")
        raise InputError(f"{folder}: holds {len(runs)} runs ({names}); give the folder of one")
    return runs[0]


def _table_of_records(
    kind: type[msgspec.Struct],
    records: Sequence[msgspec.Struct],
    times: Sequence[str] = (),
    derived: Sequence[str] = (),
) -> DataFrame:
    """A row for each record, with the same columns even if there is none. `times` become timestamps."""
    columns = [name for name in (*kind.__struct_fields__, *derived) if name not in ENVELOPE]
    table = DataFrame([[getattr(each, name) for name in columns] for each in records], columns=columns)
    return table.assign(**{name: _timestamps(table[name]) for name in times})


def table_of_frames(events: Iterable[Input]) -> DataFrame:
    """A row for each time and a column for each series. Of repeated frames, the first counts."""
    columns: dict[str, int] = {}

    @cache
    def column_indexes(series: tuple[str, ...]) -> np.ndarray:
        return np.array([columns.setdefault(name, len(columns)) for name in series], np.intp)

    parts = []
    for frame in (event for event in events if isinstance(event, Frame)):
        values = np.array(frame.values, float)
        for name, sign in frame.infinite.items():
            values[frame.series.index(name)] = sign * np.inf
        parts.append((frame.time, column_indexes(frame.series), values))
    rows = {time: row for row, time in enumerate(sorted({time for time, _, _ in parts}))}
    cells = np.full((len(rows), len(columns)), np.nan)
    for time, indexes, values in reversed(parts):
        cells[rows[time], indexes] = values
    return DataFrame(cells, index=list(rows), columns=list(columns), copy=False)


def _with_timestamps(table: DataFrame) -> DataFrame:
    """Turn an index of Unix seconds into one of UTC timestamps."""
    return table.set_axis(pd.DatetimeIndex(_timestamps(table.index.to_series()), name="time"))


def _timestamps(seconds: "pd.Series[float]") -> "pd.Series[pd.Timestamp]":
    # Round to microseconds, since a float cannot hold a current Unix time much more precisely.
    return pd.to_datetime((seconds.astype(float) * 1e6).round().astype("Int64"), unit="us", utc=True)
