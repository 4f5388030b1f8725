"""`faultstream hypotheses`, which asks language models to predict the effects of a campaign's faults."""

import asyncio
from pathlib import Path
from typing import Any

import click

from faultstream.cli.model_options import max_calls_option, max_tokens_option, model_option, open_models
from faultstream.cli.options import FOLDER, option
from faultstream.cli.terminal import print_note, progress_bars
from faultstream.clients.models.names import ModelName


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
def hypotheses(file: Path, out: Path, names: tuple[ModelName, ...], max_calls: int, **options: Any) -> None:
    """Ask models what each fault will do, and score their predictions.

    Nothing is injected. Give the same --out again to resume, add a model or samples, or only score.
    """
    from faultstream.campaigns.space import load_space
    from faultstream.cli.hypotheses_tables import print_scores, print_tally
    from faultstream.hypotheses.run import run_hypotheses

    space, models = load_space(file), open_models(names, max_calls, out)
    with progress_bars() as show:
        result = asyncio.run(run_hypotheses(space, out, models, progress=show, **options))
    if models and not result.asked:
        print_note(f"Nothing is asked, since {out} holds every answer already")
    print_tally(result.hypotheses)
    if result.scores:
        print_scores(*result.scores, len(space.candidates))
