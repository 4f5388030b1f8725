"""A campaign's folder, which is all of its state.

An injection's files come in this order, each in one step: choice.json, the run's own, outcome.json.
"""

from pathlib import Path

from faultstream.campaigns.records import VERSION, CampaignManifest, Choice, Outcome
from faultstream.claim import Claim
from faultstream.codec import json_bytes
from faultstream.errors import InputError
from faultstream.runs.out_folder import latest_results, under, write_report
from faultstream.runs.own_files import AGENT_LOG, LIVE_RUN, is_ours, run_files
from faultstream.versioned import read_record, write_record
from faultstream.writing import replace_file, writing

_TOP = ("campaign.json", "summary.json", "report.html")
_INJECTION = ("choice.json", "experiment.yaml", "outcome.json")
_TRANSCRIPT = "transcript.jsonl"


class CampaignFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def run(self, number: int) -> Path:
        return self.path / f"{number:02d}"

    def heading(self) -> CampaignManifest | None:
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

    def add_file(self, number: int, name: str, text: str) -> None:
        with writing(path := self.run(number) / name):
            replace_file(path, text.encode())

    def add_report(self, summary: object, page: str) -> None:
        write_report(self.path / "summary.json", json_bytes(summary))
        write_report(self.path / "report.html", page.encode(errors="replace"))

    def begin(self, heading: CampaignManifest) -> None:
        """Begin or resume a campaign in a claimed folder. One that has spent this budget starts over."""
        claim, asks_a_model = Claim(self.path, is_ours), heading.strategy.startswith("llm")
        claim.require([*_TOP, _TRANSCRIPT] if asks_a_model else _TOP)
        if (held := self.heading()) and (objection := self._objection(held, heading)):
            raise InputError(f"{self.path}: {objection}")
        spent = len(self.outcomes()) if held else 0
        resuming = held is not None and spent < heading.budget
        coming = [self.run(number + 1) for number in range(spent if resuming else 0, heading.budget)]
        for folder in coming:
            claim.require(under(folder.name, (*_INJECTION, *LIVE_RUN, AGENT_LOG)))
        if not resuming:
            earlier = latest_results(claim)
            for folder in [*coming, self.run(spent + 1)]:
                earlier += claim.ours(under(folder.name, (*_INJECTION, *run_files(folder))))
            earlier += claim.ours(["campaign.json", _TRANSCRIPT] if asks_a_model else ["campaign.json"])
            claim.set_aside(earlier)
        write_record(self.path / "campaign.json", heading)

    def _objection(self, held: CampaignManifest, heading: CampaignManifest) -> str | None:
        if held.digest != heading.digest:
            return "holds a campaign of another file, or of another version of it; choose another --out"
        if (held.strategy, held.seed) != (heading.strategy, heading.seed):
            return f"holds a campaign by {held.strategy} with seed {held.seed}; choose another --out"
        if (spent := len(self.outcomes())) > heading.budget:
            return f"holds {spent} injections, which is more than a budget of {heading.budget}"
        return None


def read_outcomes(path: Path) -> list[Outcome]:
    """The finished injections of the campaign in a folder, in order."""
    folder = CampaignFolder(path)
    if folder.heading() is None:
        raise InputError(f"{path}: has no campaign.json; give a folder that `faultstream campaign` wrote")
    return folder.outcomes()
