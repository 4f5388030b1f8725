"""A campaign's stored records. Fields may be added with defaults; any other change needs a new `VERSION`."""

from typing import Any, Literal

from msgspec import Struct

from faultstream.runs.phase_means import LoadMeans

VERSION = 1


class CampaignManifest(Struct, frozen=True, kw_only=True):
    """Identifies the campaign that a folder holds, so that only the same campaign can resume there."""

    version: int = VERSION
    name: str
    digest: str
    strategy: str
    seed: int
    budget: int


class Candidate(Struct, frozen=True, kw_only=True):
    """A fault that a campaign may inject: one template applied to one target."""

    id: str
    """C01, C02 and so on, in the file's order."""
    template: str
    category: str
    target: str
    description: str
    fault: dict[str, Any]
    """The fault as it is written in an experiment's `faults`."""


class Choice(Struct, frozen=True, kw_only=True):
    """A strategy's choice of an untried candidate, by id. The choice is stored before it is injected."""

    version: int = VERSION
    candidate: str
    rationale: str
    attempts: int = 1
    fell_back: bool = False
    """Whether the strategy failed, so that the candidate was drawn at random."""


class Weakness(Struct, frozen=True, order=True):
    """A signal that a fault in one service can set off."""

    signal: str
    service: str


class Outcome(Struct, frozen=True, kw_only=True):
    """The result of one injection. `number` is its position in the campaign, from 1."""

    version: int = VERSION
    number: int
    candidate: Candidate
    state: Literal["judged", "not_landed"] = "judged"
    weaknesses: tuple[Weakness, ...] = ()
    """Every weakness that the injection showed, including those found earlier."""
    evidence: dict[str, str] = {}
    """What was measured, for each signal that fired."""
    doubts: tuple[str, ...] = ()
    """The signals that could not be judged, and why. Each may hide another weakness."""
    baseline: LoadMeans = LoadMeans()
    fault: LoadMeans = LoadMeans()
