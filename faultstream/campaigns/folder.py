"""Reads and writes a campaign's folder, which holds all the state that is needed to resume it.

Each injection has a numbered subfolder, written in this order: choice.json, the run's files, outcome.json.
The records may gain fields with defaults; any other change needs a new `VERSION`.
"""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.runs.out_folder import latest_results, under
from faultstream.runs.own_files import AGENT_LOG, LIVE_RUN, is_ours, run_files
from faultstream.runs.phase_means import LoadMeans
from faultstream.versioned import read_record, write_record
from faultstream.writing import replace_file, writing

EXPERIMENT = "experiment.yaml"
TRANSCRIPT = "transcript.jsonl"

_CAMPAIGN_FILES = ("campaign.json", "summary.json", "report.html")
_INJECTION_FILES = ("choice.json", EXPERIMENT, "outcome.json")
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
    """The ids are C01, C02 and so on, in the order of the campaign file."""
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
    """A signal (a named check) that fails when a fault is injected into this service."""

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


class CampaignFolder:
    """The files of one campaign. A caller that writes must hold the folder's lock (see `claim`)."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def run(self, number: int) -> Path:
        return self.path / f"{number:02d}"

    def manifest(self) -> CampaignManifest | None:
        return read_record(self.path / "campaign.json", CampaignManifest, VERSION)

    def choice(self, number: int) -> Choice | None:
        return read_record(self.run(number) / "choice.json", Choice, VERSION)

    def outcomes(self) -> list[Outcome]:
        found: list[Outcome] = []
        while outcome := read_record(self.run(len(found) + 1) / "outcome.json", Outcome, VERSION):
            found.append(outcome)
        return found

    def add_choice(self, number: int, choice: Choice) -> None:
        write_record(self.run(number) / "choice.json", choice)

    def add_outcome(self, outcome: Outcome) -> None:
        write_record(self.run(outcome.number) / "outcome.json", outcome)

    def add_experiment(self, number: int, text: str) -> None:
        with writing(path := self.run(number) / EXPERIMENT):
            replace_file(path, text.encode())

    def begin(self, manifest: CampaignManifest) -> None:
        """Start or resume a campaign. If its budget is already spent, move its files away and start over."""
        claim, asks_a_model = Claim(self.path, is_ours), manifest.strategy.startswith("llm")
        claim.require([*_CAMPAIGN_FILES, TRANSCRIPT] if asks_a_model else _CAMPAIGN_FILES)
        if (stored := self.manifest()) and (conflict := self._conflict(stored, manifest)):
            raise InputError(f"{self.path}: {conflict}")
        spent = len(self.outcomes()) if stored else 0
        resuming = stored is not None and spent < manifest.budget
        upcoming = [self.run(number + 1) for number in range(spent if resuming else 0, manifest.budget)]
        for folder in upcoming:
            claim.require(under(folder.name, (*_INJECTION_FILES, *LIVE_RUN, AGENT_LOG)))
        if not resuming:
            earlier = latest_results(claim)
            for folder in [*upcoming, self.run(spent + 1)]:
                earlier += claim.ours(under(folder.name, (*_INJECTION_FILES, *run_files(folder))))
            earlier += claim.ours(["campaign.json", TRANSCRIPT] if asks_a_model else ["campaign.json"])
            claim.set_aside(earlier)
        write_record(self.path / "campaign.json", manifest)

    def _conflict(self, stored: CampaignManifest, manifest: CampaignManifest) -> str | None:
        if stored.digest != manifest.digest:
            return "holds a campaign of another file, or of another version of it; choose another --out"
        if (stored.strategy, stored.seed) != (manifest.strategy, manifest.seed):
            return f"holds a campaign by {stored.strategy} with seed {stored.seed}; choose another --out"
        if (spent := len(self.outcomes())) > manifest.budget:
            return f"holds {spent} injections, which is more than a budget of {manifest.budget}"
        return None


def read_outcomes(path: Path) -> list[Outcome]:
    """Return the finished injections of the campaign in a folder, in order."""
    folder = CampaignFolder(path)
    if folder.manifest() is None:
        raise InputError(f"{path}: has no campaign.json; give a folder that `faultstream campaign` wrote")
    return folder.outcomes()
