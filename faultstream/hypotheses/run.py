"""`faultstream hypotheses` from end to end: resume a folder of predictions, complete it, and score it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from faultstream.campaigns.space import Space
from faultstream.claim import claim_folder
from faultstream.clients.models.model import Model
from faultstream.errors import InputError
from faultstream.hypotheses.predicting import Predictor, open_questions, read_baseline
from faultstream.hypotheses.scoring import judged_runs, mild_in, score
from faultstream.offline.study.dataframes import encode
from faultstream.offline.study.own_predictions import HypothesesFolder, HypothesesManifest, Hypothesis
from faultstream.offline.study.records import Damaged
from faultstream.runs.own_files import is_ours
from faultstream.writing import replace_file, writing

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
    runs = judged_runs(space, against)
    with claim_folder(out, is_ours) as claim:
        claim.require(["hypotheses.json"])
        claim.require(["transcript.jsonl"] if models else [])
        claim.require(_SCORE_FILES if against else [])
        manifest = await _begin_or_resume(folder, space, baseline_run or next(iter(runs), None))
        kept = []
        for each in folder.read():
            if isinstance(each, Damaged):
                raise InputError(f"{each.path}: {each.reason}; if it is removed, its question is asked again")
            kept.append(each)
        questions = open_questions(space, models, samples, kept)
        predictor = Predictor(space, manifest.baseline, max_tokens)
        for done, question in enumerate(questions, 1):
            kept.append(await predictor.predict(question))
            folder.add(kept[-1])
            progress("Predicting", done, len(questions))
        scores = score(manifest, kept, list(runs.values())) if against else None
        if scores:
            claim.set_aside(claim.ours(_SCORE_FILES))
            for name, frame in zip(_SCORE_FILES, scores, strict=True):
                with writing(out / name):
                    replace_file(out / name, encode(name, frame))
    return HypothesesResult(kept, len(questions), scores)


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
        digest=space.digest, baseline=await read_baseline(baseline_run), mild=mild_in(space)
    )
    folder.begin(manifest)
    return manifest
