"""Hypotheses against campaigns' outcomes, by the study's corrected statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from faultstream.campaigns.folder import CampaignFolder, read_outcomes
from faultstream.campaigns.records import Outcome
from faultstream.campaigns.space import Space
from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.offline.study.hypotheses import ground_truth
from faultstream.offline.study.hypotheses_corrected import score_rows, truth_rows
from faultstream.offline.study.injections import Injection
from faultstream.offline.study.output.files import encode
from faultstream.offline.study.own_predictions import HypothesesManifest, Hypothesis
from faultstream.offline.study.rows import Row
from faultstream.writing import replace_file, writing

SCORE_FILES = ("accuracy.csv", "truth.csv")


@dataclass(frozen=True)
class Scores:
    rows: list[Row]
    truths: list[Row]

    def write(self, claim: Claim) -> None:
        claim.set_aside(claim.ours(SCORE_FILES))
        for name, rows in zip(SCORE_FILES, (self.rows, self.truths), strict=True):
            with writing(claim.path / name):
                replace_file(claim.path / name, encode(name, rows))


def judged_runs(space: Space, campaigns: Sequence[Path]) -> dict[Path, Outcome]:
    """The injections that landed, by their folders."""
    runs: dict[Path, Outcome] = {}
    for path in campaigns:
        outcomes, folder = read_outcomes(path), CampaignFolder(path.resolve())
        if (heading := folder.heading()) and heading.digest != space.digest:
            raise InputError(
                f"{path}: is a campaign of another file than {space.path}, or of another version"
            )
        runs |= {folder.run(each.number): each for each in outcomes if each.state == "judged"}
    return runs


def score(
    heading: HypothesesManifest, hypotheses: Sequence[Hypothesis], outcomes: Sequence[Outcome]
) -> Scores:
    truths = ground_truth(map(_injection, outcomes), heading.mild)
    predictions = [hypothesis.as_prediction() for hypothesis in hypotheses]
    return Scores(list(score_rows(truths, predictions)) if truths else [], list(truth_rows(truths)))


def _injection(outcome: Outcome) -> Injection:
    """Campaigns are pooled, so it does not matter whose it was."""
    return Injection(
        arm="pooled",
        campaign=0,
        number=outcome.number,
        candidate=outcome.candidate.id,
        target=outcome.candidate.target,
        signals=frozenset(weakness.signal for weakness in outcome.weaknesses),
        throughput_rps=outcome.fault.goodput_rps,
        no_fault_rps=outcome.baseline.throughput_rps,
    )
