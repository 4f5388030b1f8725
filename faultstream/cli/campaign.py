"""`faultstream campaign`, which runs a sequence of experiments to search for a system's weaknesses."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.model_options import max_calls_option, max_tokens_option, model_option, open_models
from faultstream.cli.options import asynchronous, option, out_option, session_options
from faultstream.cli.terminal import print_note
from faultstream.clients.models.names import FORMS, ModelName
from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.cli.session import TerminalSession

# The names are repeated from campaigns.strategies, so that --help does not import that package.
_STRATEGIES = ("adaptive", "random", "coverage", "llm")


@click.command()
@click.argument("file", metavar="CAMPAIGN.yaml", type=click.Path(path_type=Path))
@option("--strategy", type=click.Choice(_STRATEGIES), default="adaptive", help="How the faults are chosen.")
@option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, help="For the strategy's random numbers.")
@option("--budget", type=click.IntRange(min=1), help="How many injections to make.  [default: the file's]")
@out_option
@option("--plan", is_flag=True, help="Print the candidates that would be chosen, and touch nothing.")
@model_option("model", "For --strategy llm.")
@max_calls_option
@max_tokens_option
@session_options()
@asynchronous
async def campaign(
    file: Path,
    strategy: str,
    seed: int,
    budget: int | None,
    out: Path | None,
    plan: bool,
    model: ModelName | None,
    max_calls: int,
    max_tokens: int,
    session: TerminalSession,
) -> int:
    """Spend a budget of injections on a space of faults, and report the weaknesses found.

    Give the same --out again to resume a campaign, or to extend it with a larger --budget. A finished one
    runs again.
    """
    if strategy == "llm" and not model:
        raise InputError(f"--strategy llm: needs --model {FORMS}")
    source = click.get_current_context().get_parameter_source("model")
    if strategy != "llm" and source is click.core.ParameterSource.COMMANDLINE:
        raise InputError(f"--model: {strategy} asks no model; add --strategy llm")

    from faultstream.campaigns.runner import plan_campaign, run_campaign
    from faultstream.campaigns.space import load_space
    from faultstream.cli import campaign_tables

    space = load_space(file)
    if plan:
        campaign_tables.print_plan(space, await plan_campaign(space, strategy, seed, budget))
        return 0

    report = await run_campaign(
        space,
        session,
        strategy=strategy,
        seed=seed,
        budget=budget,
        out=out,
        model=open_models([model], max_calls, Path())[0] if model and strategy == "llm" else None,
        max_tokens=max_tokens,
        on_start=lambda folder: print_note(f"Keeping the campaign in {folder}"),
        on_outcome=campaign_tables.print_latest,
    )
    campaign_tables.print_report(report)
    return 0 if report.conclusive else 3
