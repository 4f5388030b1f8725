"""faultstream's own recordings, given a place in the study's design by their labels."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import FaultEvent, Stopped
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.study.records import VERDICT_SIGNALS, Damaged, Identity, StudyRun
from faultstream.runs.playback import from_recording
from faultstream.runs.recording import Recording

_CONFIGS: dict[str, Literal["baseline", "idle", "fault"]] = {
    "baseline": "baseline",
    "idle": "idle",
    "fault": "fault",
}


class _Weakness(msgspec.Struct):
    signal: str


class _Outcome(msgspec.Struct):
    """The part of a campaign's outcome.json that is read here."""

    state: str
    weaknesses: list[_Weakness]


def find_own_runs(paths: Sequence[Path]) -> list[Path]:
    """Runs under `earlier/` are left out: they were replaced, most often after an interruption."""
    folders = []
    for path in paths:
        live = [found.path for found in find_recordings([path]) if found.kind == "live"]
        if not live:
            raise InputError(f"{path}: is neither the study's archive nor a folder of faultstream's runs")
        folders += live
    return list(dict.fromkeys(folders))


def own_runs(folders: Sequence[Path]) -> Iterator[StudyRun | Damaged]:
    places: dict[tuple[str, int | None, int], str] = {}
    for folder in folders:
        try:
            yield _placed(study_run(Recording(folder)), places)
        except (InputError, ValueError) as error:
            yield Damaged(str(folder), str(error).removeprefix(f"{folder}: "))


def _placed(run: StudyRun, places: dict[tuple[str, int | None, int], str]) -> StudyRun:
    """Give an injection what its campaign made of it, and its place there, which no other may have."""
    identity, folder = run.identity, Path(run.identity.path)
    if identity.arm is None:
        return run
    holder = places.setdefault((identity.arm, identity.campaign, identity.number), identity.path)
    if holder != identity.path:
        raise ValueError(
            f"has the arm, campaign and injection of {holder}; campaigns need seeds of their own"
        )
    if not (folder / "choice.json").exists():  # Labelled by hand.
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
        stored={VERDICT_SIGNALS: frozenset(weakness.signal for weakness in outcome.weaknesses)},
    )


def study_run(recording: Recording) -> StudyRun:
    name, labels = recording.started.name, recording.started.labels
    marks = [event for event in recording.events() if isinstance(event, FaultEvent | Stopped)]
    target = next((mark.target for mark in marks if isinstance(mark, FaultEvent)), None)
    if "experiment" not in labels:
        raise ValueError("is a watch, which has no phases to compare")
    config = labels.get("config", None if target else "idle")
    if config not in (None, *_CONFIGS):
        raise ValueError(f'the label config is "{config}"; it takes {", ".join(_CONFIGS)}')
    identity = Identity(
        path=str(recording.folder.parent),
        role="injection" if "arm" in labels else "overhead" if config else "benchmark",
        cluster=labels.get("cluster", "own"),
        tool=None if config == "baseline" else labels.get("tool", labels.get("injector")),
        number=int(labels.get("injection", labels.get("repetition", 1))),
        scenario=labels.get("scenario", labels["experiment"]),
        config=_CONFIGS[config] if config else None,
        arm=labels.get("arm"),
        campaign=int(labels.get("campaign", 1)) if "arm" in labels else None,
        candidate=labels.get("candidate", labels["experiment"]) if "arm" in labels else None,
        target=target,
        archived=False,
    )
    playable = from_recording(recording, name)
    settings = structs.replace(
        playable.started.settings,
        detectors=("clock",),
        baseline_until=sys.float_info.max,
        whole_run=("summary",),
    )
    return StudyRun(
        identity=identity,
        playable=dataclasses.replace(playable, started=structs.replace(playable.started, settings=settings)),
        telemetry=partial(from_recording, recording, name),
        error=next((m.reason for m in marks if isinstance(m, Stopped) and m.outcome == "inconclusive"), None),
    )
