"""The folder that `faultstream hypotheses` keeps, and what the statistics take from it.

Fields may be added to its records with defaults; any other change needs a new `VERSION`.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from faultstream.claim import search
from faultstream.errors import InputError
from faultstream.offline.study.records import Damaged, Prediction
from faultstream.streams.runner import slug
from faultstream.versioned import read_record, write_record

VERSION = 1

_HEADING = "hypotheses.json"


class BaselineMeans(Struct, frozen=True, kw_only=True):
    """All the telemetry that a model is shown: means over one run's baseline phase."""

    load: dict[str, float]
    services: dict[str, dict[str, float]]


class HypothesesManifest(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    digest: str
    """Of the fault space, as in its campaigns."""
    baseline: BaselineMeans
    mild: tuple[str, ...]
    """The candidates that the practitioner's heuristic takes for harmless."""


class ModelAnswer(Struct, frozen=True, kw_only=True):
    """What a model must answer."""

    reasoning: str = ""
    throughput: Literal["falls", "holds"]
    weakness: bool


class Hypothesis(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    arm: str
    candidate: str
    sample: int
    guess: ModelAnswer | None
    """None if no reply was valid."""
    failures: tuple[str, ...] = ()

    def as_prediction(self) -> Prediction:
        directions = {"falls": "degrade", "holds": "no_meaningful_change"}
        return Prediction(
            arm=self.arm,
            candidate=self.candidate,
            sample=self.sample,
            valid=self.guess is not None,
            throughput_direction=directions[self.guess.throughput] if self.guess else None,
            weakness_present=self.guess.weakness if self.guess else None,
        )


class HypothesesFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def heading(self) -> HypothesesManifest | None:
        return read_record(self.path / _HEADING, HypothesesManifest, VERSION)

    def begin(self, heading: HypothesesManifest) -> None:
        write_record(self.path / _HEADING, heading)

    def add(self, hypothesis: Hypothesis) -> None:
        # A slug is cut short, and the names of two models can differ only at their ends.
        arm = f"{slug(hypothesis.arm)}-{hashlib.sha256(hypothesis.arm.encode()).hexdigest()[:6]}"
        name = f"{hypothesis.candidate}-{hypothesis.sample}.json"
        write_record(self.path / "predictions" / arm / name, hypothesis)

    def read(self) -> Iterator[Hypothesis | Damaged]:
        for path in sorted(self.path.glob("predictions/*/[!.]*.json")):
            try:
                if hypothesis := read_record(path, Hypothesis, VERSION):
                    yield hypothesis
            except InputError as error:
                yield _damaged(path, error)


class _Campaign(Struct):
    """The part of a campaign.json that is read here."""

    digest: str


@dataclass
class OwnPredictions:
    predictions: list[Prediction | Damaged] = field(default_factory=list)
    mild: set[str] = field(default_factory=set)


def holds_only_predictions(path: Path) -> bool:
    return (path / _HEADING).exists() and not any(path.rglob("recording"))


def find_own_predictions(paths: Sequence[Path]) -> OwnPredictions:
    found, campaigns = OwnPredictions(), dict(_digests_of_campaigns(paths))
    for path in dict.fromkeys(file.parent.resolve() for file in _files_named(_HEADING, paths)):
        folder = HypothesesFolder(path)
        try:
            heading = folder.heading()
        except InputError as error:
            found.predictions.append(_damaged(path / _HEADING, error))
            continue
        if heading is None:
            continue
        # Every fault space has a C01, so ids alone would match.
        if other := next((each for each, digest in campaigns.items() if digest != heading.digest), None):
            found.predictions.append(Damaged(str(path), f"predicts another fault space than {other} ran"))
            continue
        found.mild.update(heading.mild)
        found.predictions += [
            each if isinstance(each, Damaged) else each.as_prediction() for each in folder.read()
        ]
    return found


def _digests_of_campaigns(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    for file in _files_named("campaign.json", paths):
        with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            yield file.parent, msgspec.json.decode(file.read_bytes(), type=_Campaign).digest


def _files_named(name: str, paths: Sequence[Path]) -> Iterator[Path]:
    return (file for path in paths for file in search(path, name))


def _damaged(path: Path, error: InputError) -> Damaged:
    return Damaged(str(path), str(error).removeprefix(f"{path}: "))
