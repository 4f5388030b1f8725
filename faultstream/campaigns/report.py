"""Summarises a campaign's outcomes, and writes its summary.json and report.html."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from faultstream.campaigns.folder import (
    EXPERIMENT,
    VERSION,
    CampaignFolder,
    CampaignManifest,
    Choice,
    Outcome,
    Weakness,
)
from faultstream.errors import counted
from faultstream.reports.page import fill
from faultstream.runs import out_folder
from faultstream.runs.evaluation import area
from faultstream.writing import json_bytes


@dataclass(frozen=True)
class InjectionRow:
    """One injection in a report, with the weaknesses that it was the first to show."""

    outcome: Outcome
    choice: Choice | None
    new: tuple[Weakness, ...]
    known: int
    """How many weaknesses had been found up to and including this injection."""

    @property
    def no_signals_text(self) -> str:
        if self.outcome.state == "not_landed":
            return "never took effect"
        return "none for certain" if self.outcome.doubts else "none"


@dataclass(frozen=True)
class CampaignReport:
    """A campaign's results so far, for the terminal and the HTML page."""

    folder: CampaignFolder
    manifest: CampaignManifest
    injections: Sequence[InjectionRow]
    halted: str | None = None
    """Why the campaign stopped with budget left, if it did."""

    @property
    def weaknesses(self) -> dict[Weakness, Outcome]:
        """Each weakness with the injection that first showed it, in order of discovery."""
        return {weakness: each.outcome for each in self.injections for weakness in each.new}

    @property
    def curve(self) -> list[int]:
        return [injection.known for injection in self.injections]

    @property
    def area(self) -> float:
        return area(self.curve)

    @property
    def fallbacks(self) -> int:
        return sum(each.choice.fell_back for each in self.injections if each.choice)

    @property
    def conclusive(self) -> bool:
        """Whether the budget is spent, and at least one injection gave a definite result."""
        outcomes = (each.outcome for each in self.injections if each.outcome.state == "judged")
        any_definite = any(outcome.weaknesses or not outcome.doubts for outcome in outcomes)
        return any_definite and len(self.injections) == self.manifest.budget

    @property
    def headline(self) -> str:
        found, spent, budget = len(self.weaknesses), len(self.injections), self.manifest.budget
        of_budget = f"{spent} of " if spent < budget else ""
        return f"{found} weakness{'es' * (found != 1)} in {of_budget}{counted(budget, 'injection')}"

    @property
    def remarks(self) -> Iterator[str]:
        if self.fallbacks:
            yield f"The strategy fell back on chance for {self.fallbacks} of {len(self.injections)} choices."
        for injection in self.injections:
            outcome = injection.outcome
            what = "never took effect" if outcome.state == "not_landed" else "was not wholly judged"
            if outcome.doubts:
                doubts = "; ".join(outcome.doubts)
                yield f"Injection {outcome.number} ({outcome.candidate.id}) {what}: {doubts}"


def write_report(folder: CampaignFolder, manifest: CampaignManifest) -> CampaignReport:
    known: set[Weakness] = set()
    injections = []
    for outcome in folder.outcomes():
        new = tuple(weakness for weakness in outcome.weaknesses if weakness not in known)
        known.update(new)
        injections.append(InjectionRow(outcome, folder.choice(outcome.number), new, len(known)))
    report = CampaignReport(folder, manifest, injections)
    summary = {
        "version": VERSION,
        "strategy": manifest.strategy,
        "seed": manifest.seed,
        "budget": manifest.budget,
        "candidates": [injection.outcome.candidate.id for injection in report.injections],
        "discovery_curve": report.curve,
        "auc": report.area,
        "fallbacks": report.fallbacks,
        "weaknesses": [
            {
                "signal": weakness.signal,
                "service": weakness.service,
                "injection": outcome.number,
                "candidate": outcome.candidate.id,
                "experiment": f"{folder.run(outcome.number).name}/{EXPERIMENT}",
            }
            for weakness, outcome in report.weaknesses.items()
        ],
    }
    page = fill("campaign.html", __package__, report=report, experiment=EXPERIMENT)
    out_folder.write_report(folder.path / "summary.json", json_bytes(summary))
    out_folder.write_report(folder.path / "report.html", page.encode(errors="replace"))
    return report
