"""Stores the predictions of `faultstream hypotheses`, and reads them back for `faultstream study`.

A field with a default may be added to the stored records. Any other change needs a new `VERSION`.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from faultstream.claim import search
from faultstream.errors import InputError
from faultstream.offline.study.records import Damaged, Prediction
from faultstream.streams.runner import slug
from faultstream.versioned import MALFORMED, read_record, write_record

VERSION = 1

_MANIFEST = "hypotheses.json"


class BaselineMeans(Struct, frozen=True, kw_only=True):
    """All the telemetry that a model is shown: means over one run's baseline phase."""

    load: dict[str, float]
    services: dict[str, dict[str, float]]


class HypothesesManifest(Struct, frozen=True, kw_only=True):
    """hypotheses.json: the inputs that all predictions in a folder share. It is written once."""

    version: int = VERSION
    digest: str
    """A hash of the fault space (the set of candidate faults). Campaigns store the same hash."""
    baseline: BaselineMeans
    mild: tuple[str, ...]
    """The ids of the candidates that the rule-of-thumb predictor assumes to be harmless."""


class ModelAnswer(Struct, frozen=True, kw_only=True):
    """The JSON object with which a model must reply."""

    reasoning: str = ""
    throughput: Literal["falls", "holds"]
    weakness: bool


class Hypothesis(Struct, frozen=True, kw_only=True):
    """One stored answer of a model (`arm`) about one candidate fault."""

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
    """Reads and writes the manifest, and a file for each prediction."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> HypothesesManifest | None:
        return read_record(self.path / _MANIFEST, HypothesesManifest, VERSION)

    def begin(self, manifest: HypothesesManifest) -> None:
        write_record(self.path / _MANIFEST, manifest)

    def add(self, hypothesis: Hypothesis) -> None:
        # A slug is truncated, so the hash keeps apart two models whose names differ only at the end.
        arm = f"{slug(hypothesis.arm)}-{hashlib.sha256(hypothesis.arm.encode()).hexdigest()[:6]}"
        name = f"{hypothesis.candidate}-{hypothesis.sample}.json"
        write_record(self.path / "predictions" / arm / name, hypothesis)

    def read(self) -> Iterator[Hypothesis | Damaged]:
        for path in sorted(self.path.glob("predictions/*/[!.]*.json")):
            try:
                if hypothesis := read_record(path, Hypothesis, VERSION):
                    yield hypothesis
            except InputError as error:
                yield Damaged.from_error(path, error)


class _Campaign(Struct):
    """The part of a campaign.json that is read here."""

    digest: str


def holds_only_predictions(path: Path) -> bool:
    return (path / _MANIFEST).exists() and not any(path.rglob("recording"))


def find_own_predictions(paths: Sequence[Path]) -> tuple[list[Prediction | Damaged], set[str]]:
    """Return the predictions under some folders, and the candidates that their manifests list as mild."""
    found: list[Prediction | Damaged] = []
    mild: set[str] = set()
    campaigns = dict(_campaign_digests(paths))
    for path in dict.fromkeys(file.parent.resolve() for file in _files_named(_MANIFEST, paths)):
        folder = HypothesesFolder(path)
        try:
            manifest = folder.manifest()
        except InputError as error:
            found.append(Damaged.from_error(path / _MANIFEST, error))
            continue
        if manifest is None:
            continue
        # Digests are compared because candidate ids, such as C01, are the same in every fault space.
        if other := next((each for each, digest in campaigns.items() if digest != manifest.digest), None):
            found.append(Damaged(str(path), f"predicts another fault space than {other} ran"))
            continue
        mild.update(manifest.mild)
        found += [each if isinstance(each, Damaged) else each.as_prediction() for each in folder.read()]
    return found, mild


def _campaign_digests(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    for file in _files_named("campaign.json", paths):
        with contextlib.suppress(OSError, *MALFORMED):
            yield file.parent, msgspec.json.decode(file.read_bytes(), type=_Campaign).digest


def _files_named(name: str, paths: Sequence[Path]) -> Iterator[Path]:
    return (file for path in paths for file in search(path, name))
