"""What a campaign keeps. Fields may be added with defaults; any other change needs a new `VERSION`."""

from typing import Any, Literal

from msgspec import Struct

VERSION = 1


class CampaignManifest(Struct, frozen=True, kw_only=True):
    """Which campaign a folder holds."""

    version: int = VERSION
    name: str
    digest: str
    strategy: str
    seed: int
    budget: int


class Candidate(Struct, frozen=True, kw_only=True):
    """One template on one target."""

    id: str
    """C01, C02 and so on, in the file's order."""
    template: str
    category: str
    target: str
    description: str
    fault: dict[str, Any]
    """As it stands in an experiment's `faults`."""


class Choice(Struct, frozen=True, kw_only=True):
    """A strategy's pick. It is stored before it is acted on."""

    version: int = VERSION
    candidate: str
    """The id of an untried one."""
    rationale: str
    attempts: int = 1
    fell_back: bool = False
    """Whether the strategy failed, and chance decided instead."""


class Weakness(Struct, frozen=True, order=True):
    """A signal that a fault in one service can set off."""

    signal: str
    service: str


class Served(Struct, frozen=True, kw_only=True):
    """What the load's clients got in one phase. None is for what was not measured."""

    throughput_rps: float | None = None
    """Responses of any status."""
    goodput_rps: float | None = None
    """Responses that were not errors."""
    failed_share: float | None = None
    p99_ms: float | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    """What became of one injection."""

    version: int = VERSION
    number: int
    """Its place in the campaign, from 1."""
    candidate: Candidate
    state: Literal["judged", "not_landed"] = "judged"
    weaknesses: tuple[Weakness, ...] = ()
    """All that it showed, whether or not an earlier injection had."""
    evidence: dict[str, str] = {}
    """By signal, what was measured."""
    doubts: tuple[str, ...] = ()
    """What could not be judged, so that there may be more weaknesses."""
    baseline: Served = Served()
    fault: Served = Served()
