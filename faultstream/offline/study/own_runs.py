"""Reads the user's own recordings as input to `faultstream study`. A run's labels decide its role there."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from faultstream.errors import InputError
from faultstream.events import FaultEvent, Stopped
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.study.own_predictions import find_own_predictions, holds_only_predictions
from faultstream.offline.study.records import (
    OVERHEAD_CONFIGS,
    Damaged,
    Identity,
    Prediction,
    StudyRun,
    UnreadRun,
)
from faultstream.runs.playback import from_recording
from faultstream.runs.recording import Recording


class _Weakness(msgspec.Struct):
    signal: str


class _Outcome(msgspec.Struct):
    """The part of a campaign's outcome.json that is read here."""

    state: str
    weaknesses: list[_Weakness]


class OwnRuns:
    """Folders of runs and predictions, with the same methods for reading them as an `Archive` has.

    Runs under `earlier/` are left out: they were replaced, most often after an interruption.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._folders: list[Path] = []
        for path in (path for path in paths if not holds_only_predictions(path)):
            live = [found.path for found in find_recordings([path]) if found.kind == "live"]
            if not live:
                raise InputError(f"{path}: is neither the study's archive nor a folder of faultstream's runs")
            self._folders += [folder for folder in live if folder not in self._folders]
        self._predictions, self.mild = find_own_predictions(paths)

    def unread_runs(self, roles: Collection[str]) -> list[UnreadRun]:
        """Return the runs of every role, since a run's role is known only once it has been read."""
        seen: dict[tuple[str, int | None, int], str] = {}

        def read(folder: Path) -> StudyRun | Damaged:
            try:
                return _with_outcome(study_run(Recording(folder)), seen)
            except (InputError, ValueError) as error:
                return Damaged.from_error(folder, error)

        # They share `seen`. A local function cannot be pickled, so they are all read here, in order.
        return [partial(read, folder) for folder in self._folders]

    def predictions(self) -> Iterator[Prediction | Damaged]:
        return iter(self._predictions)


def _with_outcome(run: StudyRun, seen: dict[tuple[str, int | None, int], str]) -> StudyRun:
    """Add its campaign's outcome to an injection. Raise if another run has its arm, campaign and number."""
    identity, folder = run.identity, Path(run.identity.path)
    if identity.arm is None:
        return run
    first_path = seen.setdefault((identity.arm, identity.campaign, identity.number), identity.path)
    if first_path != identity.path:
        raise ValueError(
            f"has the arm, campaign and injection of {first_path}; campaigns need seeds of their own"
        )
    if not (folder / "choice.json").exists():  # The user set the labels; no campaign ran it.
        return run
    try:
        outcome = msgspec.json.decode((folder / "outcome.json").read_bytes(), type=_Outcome)
    except FileNotFoundError:
        raise ValueError("is an injection that its campaign has not finished") from None
    except (OSError, msgspec.DecodeError) as error:
        raise ValueError(f"its outcome.json cannot be read: {error}") from error
    return dataclasses.replace(
        run,
        error=None if outcome.state == "judged" else run.error or "the fault never took effect",
        signals=frozenset(weakness.signal for weakness in outcome.weaknesses),
    )


def study_run(recording: Recording) -> StudyRun:
    """Identify a recording by its labels. Raises `ValueError` with the reason if the study cannot use it."""
    name, labels = recording.started.name, recording.started.labels
    marks = [event for event in recording.events() if isinstance(event, FaultEvent | Stopped)]
    target = next((mark.target for mark in marks if isinstance(mark, FaultEvent)), None)
    if "experiment" not in labels:
        raise ValueError("is a watch, which has no phases to compare")
    config = labels.get("config", None if target else "idle")
    if config not in (None, *OVERHEAD_CONFIGS):
        raise ValueError(f'the label config is "{config}"; it takes {", ".join(OVERHEAD_CONFIGS)}')
    identity = Identity(
        path=str(recording.folder.parent),
        role="injection" if "arm" in labels else "overhead" if config else "benchmark",
        cluster=labels.get("cluster", "own"),
        tool=None if config == "baseline" else labels.get("tool", labels.get("injector")),
        number=int(labels.get("injection", labels.get("repetition", 1))),
        scenario=labels.get("scenario", labels["experiment"]),
        config=config,
        arm=labels.get("arm"),
        campaign=int(labels.get("campaign", 1)) if "arm" in labels else None,
        candidate=labels.get("candidate", labels["experiment"]) if "arm" in labels else None,
        target=target,
        archived=False,
    )
    return StudyRun(
        identity=identity,
        playable=from_recording(recording, name),
        telemetry=partial(from_recording, recording, name),
        error=next((m.reason for m in marks if isinstance(m, Stopped) and m.outcome == "inconclusive"), None),
    )
