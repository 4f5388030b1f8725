"""Scores predictions against the outcomes of campaigns, by the study's corrected statistics."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from faultstream.campaigns.folder import CampaignFolder, read_outcomes
from faultstream.campaigns.records import Outcome
from faultstream.campaigns.space import Space
from faultstream.errors import InputError
from faultstream.injectors.faults import Latency
from faultstream.offline.study.components.injections import Injection
from faultstream.offline.study.components.prediction import ground_truth, score_rows, truth_rows
from faultstream.offline.study.dataframes import table
from faultstream.offline.study.own_predictions import HypothesesManifest, Hypothesis

MILD_DELAY_S = 0.05


def mild_in(space: Space) -> tuple[str, ...]:
    """Return the candidates that the practitioner's heuristic takes for harmless: the short delays."""
    faults = (step.fault for (step,) in space.plan(space.candidates).faults)
    return tuple(
        candidate.id
        for candidate, fault in zip(space.candidates, faults, strict=True)
        if isinstance(fault, Latency) and fault.delay <= MILD_DELAY_S
    )


def judged_runs(space: Space, campaigns: Sequence[Path]) -> dict[Path, Outcome]:
    """Return the outcomes of the injections that took effect, by their folders."""
    runs: dict[Path, Outcome] = {}
    for path in campaigns:
        outcomes, folder = read_outcomes(path), CampaignFolder(path.resolve())
        if (manifest := folder.manifest()) and manifest.digest != space.digest:
            raise InputError(
                f"{path}: is a campaign of another file than {space.path}, or of another version"
            )
        runs |= {folder.run(each.number): each for each in outcomes if each.state == "judged"}
    return runs


def score(
    manifest: HypothesesManifest, hypotheses: Sequence[Hypothesis], outcomes: Sequence[Outcome]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each predictor's accuracy, and the ground truth of each candidate."""
    truths = ground_truth(map(_injection, outcomes), manifest.mild)
    predictions = [hypothesis.as_prediction() for hypothesis in hypotheses]
    return table(score_rows(truths, predictions) if truths else ()), table(truth_rows(truths))


def _injection(outcome: Outcome) -> Injection:
    """Convert an outcome. The campaigns are pooled, so its arm and campaign do not matter."""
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
