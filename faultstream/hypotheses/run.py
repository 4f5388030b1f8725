"""Runs `faultstream hypotheses`: asks models for the predictions that a folder lacks, and scores them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd

from faultstream.campaigns.folder import CampaignFolder, Outcome, read_outcomes
from faultstream.campaigns.space import Space
from faultstream.claim import claim_folder
from faultstream.clients.models.model import Model
from faultstream.errors import InputError
from faultstream.hypotheses.predicting import predict, prompt, read_baseline
from faultstream.injectors.faults import Latency
from faultstream.offline.study.components.injections import Injection
from faultstream.offline.study.components.prediction import ground_truth, score_rows, truth_rows
from faultstream.offline.study.dataframes import encode, table
from faultstream.offline.study.own_predictions import HypothesesFolder, HypothesesManifest, Hypothesis
from faultstream.offline.study.records import Damaged
from faultstream.runs.own_files import is_ours
from faultstream.writing import replace_file, writing

MILD_DELAY_S = 0.05
_SCORE_FILES = ("accuracy.csv", "truth.csv")


@dataclass(frozen=True)
class HypothesesResult:
    """Every prediction in the folder, and how many of them were asked for just now."""

    hypotheses: list[Hypothesis]
    asked: int
    scores: tuple[pd.DataFrame, pd.DataFrame] | None
    """The tables of accuracy.csv and truth.csv, if there were campaigns to score against."""


async def run_hypotheses(
    space: Space,
    out: Path,
    models: Sequence[Model],
    *,
    samples: int,
    max_tokens: int,
    against: Sequence[Path] = (),
    baseline_run: Path | None = None,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> HypothesesResult:
    """Ask each model `samples` times about each candidate, and score the answers `against` campaigns."""
    folder = HypothesesFolder(out)
    if not models and not folder.manifest():
        raise InputError(f"{out}: holds no predictions yet; give --model")
    runs = _judged_runs(space, against)
    with claim_folder(out, is_ours) as claim:
        claim.require(["hypotheses.json"])
        claim.require(["transcript.jsonl"] if models else [])
        claim.require(_SCORE_FILES if against else [])
        manifest = await _begin_or_resume(folder, space, baseline_run or next(iter(runs), None))
        hypotheses = []
        for each in folder.read():
            if isinstance(each, Damaged):
                raise InputError(f"{each.path}: {each.reason}; if it is removed, its question is asked again")
            hypotheses.append(each)
        answered = {(each.arm, each.candidate, each.sample) for each in hypotheses}
        # Every candidate and model gets sample 1 before any gets sample 2, to spread a budget evenly.
        questions = [
            (sample, candidate, model)
            for sample, candidate, model in product(range(1, samples + 1), space.candidates, models)
            if (model.name.arm, candidate.id, sample) not in answered
        ]
        for done, (sample, candidate, model) in enumerate(questions, 1):
            question = prompt(space, manifest.baseline, candidate)
            hypotheses.append(await predict(model, question, candidate.id, sample, max_tokens))
            folder.add(hypotheses[-1])
            progress("Predicting", done, len(questions))
        scores = _score(manifest, hypotheses, list(runs.values())) if against else None
        if scores:
            claim.set_aside(claim.ours(_SCORE_FILES))
            for name, frame in zip(_SCORE_FILES, scores, strict=True):
                with writing(out / name):
                    replace_file(out / name, encode(name, frame))
    return HypothesesResult(hypotheses, len(questions), scores)


async def _begin_or_resume(
    folder: HypothesesFolder, space: Space, baseline_run: Path | None
) -> HypothesesManifest:
    if manifest := folder.manifest():
        if manifest.digest != space.digest:
            raise InputError(
                f"{folder.path}: holds predictions for another file, or another version of it; "
                "choose another --out"
            )
        return manifest
    if baseline_run is None:
        raise InputError(
            "models need a baseline; give --baseline-run, the folder of any run on this system, or --against"
        )
    manifest = HypothesesManifest(
        digest=space.digest, baseline=await read_baseline(baseline_run), mild=_mild_candidates(space)
    )
    folder.begin(manifest)
    return manifest


def _mild_candidates(space: Space) -> tuple[str, ...]:
    """Return the ids of the short delays, which the rule-of-thumb predictor assumes to be harmless."""
    faults = (step.fault for (step,) in space.plan(space.candidates).faults)
    return tuple(
        candidate.id
        for candidate, fault in zip(space.candidates, faults, strict=True)
        if isinstance(fault, Latency) and fault.delay <= MILD_DELAY_S
    )


def _judged_runs(space: Space, campaigns: Sequence[Path]) -> dict[Path, Outcome]:
    """Return the outcome of each injection whose fault took effect, keyed by its run's folder."""
    runs: dict[Path, Outcome] = {}
    for path in campaigns:
        outcomes, folder = read_outcomes(path), CampaignFolder(path.resolve())
        if (manifest := folder.manifest()) and manifest.digest != space.digest:
            raise InputError(
                f"{path}: is a campaign of another file than {space.path}, or of another version"
            )
        runs |= {folder.run(each.number): each for each in outcomes if each.state == "judged"}
    return runs


def _score(
    manifest: HypothesesManifest, hypotheses: Sequence[Hypothesis], outcomes: Sequence[Outcome]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two tables: each predictor's accuracy, and what each candidate fault was measured to do."""
    truths = ground_truth(map(_injection, outcomes), manifest.mild)
    predictions = [hypothesis.as_prediction() for hypothesis in hypotheses]
    return table(score_rows(truths, predictions) if truths else ()), table(truth_rows(truths))


def _injection(outcome: Outcome) -> Injection:
    """Convert an outcome for scoring. All campaigns are pooled, so arm and campaign are placeholders."""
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
