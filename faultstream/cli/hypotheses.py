"""`faultstream hypotheses`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.model_options import max_calls_option, max_tokens_option, model_option, open_models
from faultstream.cli.options import FOLDER, option
from faultstream.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from faultstream.clients.models.names import ModelName
    from faultstream.hypotheses.predicting import Predictor, Question
    from faultstream.offline.study.own_predictions import HypothesesFolder, Hypothesis


@click.command()
@click.argument("file", metavar="CAMPAIGN.yaml", type=click.Path(path_type=Path))
@option("--out", type=FOLDER, required=True, help="Where the predictions are kept.")
@model_option("names", "Repeat it for more.", multiple=True)
@option("--samples", type=click.IntRange(1, 100), default=3, help="How often a model is asked about a fault.")
@max_calls_option
@max_tokens_option
@option("--against", type=FOLDER, multiple=True, help="A campaign to score against. Repeat it for more.")
@option(
    "--baseline-run", type=FOLDER, help="The run whose baseline is shown.  [default: the campaigns' first]"
)
def hypotheses(
    file: Path,
    out: Path,
    names: tuple[ModelName, ...],
    samples: int,
    max_calls: int,
    max_tokens: int,
    against: tuple[Path, ...],
    baseline_run: Path | None,
) -> None:
    """Ask models what each fault will do, and score their predictions.

    Nothing is injected. Give the same --out again to resume, add a model or samples, or only score.
    """
    import asyncio

    from faultstream.campaigns.space import load_space
    from faultstream.claim import claim_folder
    from faultstream.cli.hypotheses_tables import print_scores, print_tally
    from faultstream.cli.terminal import err, plain
    from faultstream.hypotheses.predicting import Predictor, open_questions
    from faultstream.hypotheses.scoring import SCORE_FILES, judged_runs, score
    from faultstream.hypotheses.setting import begin_or_resume
    from faultstream.offline.study.own_predictions import HypothesesFolder
    from faultstream.runs.own_files import is_ours

    space, folder = load_space(file), HypothesesFolder(out)
    if not names and not folder.heading():
        raise InputError(f"{out}: holds no predictions yet; give --model")
    runs = judged_runs(space, against)
    models = open_models(names, max_calls, out)
    with claim_folder(out, is_ours) as claim:
        claim.require(["hypotheses.json"])
        claim.require(["transcript.jsonl"] if models else [])
        claim.require(SCORE_FILES if against else [])
        heading = asyncio.run(begin_or_resume(folder, space, baseline_run or next(iter(runs), None)))
        kept = _read(folder)
        if questions := open_questions(space, models, samples, kept):
            kept += asyncio.run(_ask(Predictor(space, heading.baseline, max_tokens), questions, folder))
        elif models:
            err.print(plain(f"Nothing is asked, since {out} holds every answer already"), soft_wrap=True)
        print_tally(kept)
        if against:
            scores = score(heading, kept, list(runs.values()))
            scores.write(claim)
            print_scores(scores, len(space.candidates))


def _read(folder: HypothesesFolder) -> list[Hypothesis]:
    from faultstream.offline.study.records import Damaged

    kept = []
    for each in folder.read():
        if isinstance(each, Damaged):
            raise InputError(f"{each.path}: {each.reason}; if it is removed, its question is asked again")
        kept.append(each)
    return kept


async def _ask(
    predictor: Predictor, questions: Sequence[Question], folder: HypothesesFolder
) -> list[Hypothesis]:
    from faultstream.cli.progress import progress_bars

    answered: list[Hypothesis] = []
    with progress_bars() as show:
        for question in questions:
            answered.append(await predictor.predict(question))
            folder.add(answered[-1])
            show("Predicting", len(answered), len(questions))
    return answered
