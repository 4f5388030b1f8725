"""A finished run, read back from its folder of results."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from faultstream.errors import InputError
from faultstream.events import FaultVerdict, RunStarted, Verdict
from faultstream.runs.figures import LOAD_FIGURES, Figure
from faultstream.runs.plot_series import collect_series
from faultstream.runs.recording import Recording
from faultstream.runs.results import RESULTS_VERSION, PlotSeries
from faultstream.runs.rewind import rewind

_VERDICT = "verdict.json"
_RUNS_NAMED = 3


@dataclass(frozen=True)
class Recorded:
    """What only a run's recording tells."""

    started: RunStarted
    means: dict[tuple[Figure, str], float]
    """Of the load's figures, over the windows of the "baseline" and of every "fault"."""
    traces: dict[str, PlotSeries]


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    verdict: Verdict
    labels: dict[str, str]
    recorded: Recorded | None
    """None for a replay's results, which have no recording beside them."""


class _Document(msgspec.Struct):
    version: int
    labels: dict[str, str] = {}
    faults: list[dict[str, object]] = []
    gaps: list[dict[str, object]] = []
    phases: list[dict[str, object]] = []


def read_run(folder: Path) -> FinishedRun:
    """Read a run's folder, or a folder that holds exactly one."""
    try:
        folder = _run_folder(folder)
        verdict, labels = _read_verdict(folder / _VERDICT)
        recording = Recording(folder / "recording") if (folder / "recording").is_dir() else None
    except OSError as error:
        raise InputError(f"{error.filename or folder}: cannot be read: {error.strerror}") from error
    return FinishedRun(folder, verdict, labels, _measure(recording, verdict) if recording else None)


def _run_folder(folder: Path) -> Path:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {problem}; give the folder that holds a run's {_VERDICT}")
    if (folder / _VERDICT).exists():
        return folder
    runs = sorted(path.parent for path in folder.glob(f"*/{_VERDICT}"))
    if not runs:
        raise InputError(f"{folder}: has no {_VERDICT}; give a folder that `run` or `replay` wrote")
    if len(runs) > 1:
        names = ", ".join(run.name for run in runs[:_RUNS_NAMED]) + (", ..." if runs[_RUNS_NAMED:] else "")
        raise InputError(f"{folder}: holds {len(runs)} runs ({names}); give the folder of one")
    return runs[0]


def _read_verdict(path: Path) -> tuple[Verdict, dict[str, str]]:
    data = path.read_bytes()
    try:
        document = msgspec.json.decode(data, type=_Document)
        if document.version > RESULTS_VERSION:
            raise InputError(
                f"{path}: has format version {document.version} and this release reads up to "
                f"{RESULTS_VERSION}; upgrade faultstream"
            )
        # The file leaves out the identities, which a record cannot do without.
        blank = {"run": "", "id": ""}
        lists = {
            key: [each | blank for each in getattr(document, key)] for key in ("faults", "gaps", "phases")
        }
        return msgspec.convert(msgspec.json.decode(data) | blank | lists, Verdict), document.labels
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not a run's verdict: {error}") from error


def _measure(recording: Recording, verdict: Verdict) -> Recorded:
    started, settings = recording.started, recording.started.settings
    series = [figure.series for figure in LOAD_FIGURES]
    totals = {span: np.zeros((2, len(series))) for span in ("baseline", "fault")}
    time = started.start
    for time, values in rewind(started, recording.events(), series):
        seen = np.isfinite(values)
        if any(_lasts(fault, time) for fault in verdict.faults):
            totals["fault"] += np.where(seen, values, 0), seen
        elif (settings.baseline_from or -np.inf) < time <= settings.baseline_until:
            totals["baseline"] += np.where(seen, values, 0), seen
    means = {
        (figure, span): float(total / count)
        for span, sums in totals.items()
        for figure, (total, count) in zip(LOAD_FIGURES, sums.T, strict=True)
        if count
    }
    return Recorded(started, means, collect_series(started, recording.events(), series, until=time))


def _lasts(fault: FaultVerdict, time: float) -> bool:
    return fault.start is not None and fault.start < time and (fault.end is None or time <= fault.end)
