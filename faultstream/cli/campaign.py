"""`faultstream campaign`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.model_options import max_calls_option, max_tokens_option, model_option, open_models
from faultstream.cli.options import FOLDER, grafana_option, kafka_options, listen_option, option
from faultstream.clients.models.names import FORMS, ModelName
from faultstream.errors import InputError
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.campaigns.folder import CampaignFolder
    from faultstream.campaigns.strategies.base import Brief, Strategy
    from faultstream.clients.http import Endpoint
    from faultstream.experiments.session import Session

# Named here as well as in their table, so that --help imports nothing.
_STRATEGIES = ("adaptive", "random", "coverage", "llm")
_PLANNED_AHEAD = ("random", "coverage")


@click.command()
@click.argument("file", metavar="CAMPAIGN.yaml", type=click.Path(path_type=Path))
@option("--strategy", type=click.Choice(_STRATEGIES), default="adaptive", help="How the faults are chosen.")
@option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, help="For the strategy's random numbers.")
@option("--budget", type=click.IntRange(min=1), help="How many injections to make.  [default: the file's]")
@option("--out", type=FOLDER, help="Where the results go.  [default: under faultstream-out/]")
@option("--plan", is_flag=True, help="Print the candidates that would be chosen, and touch nothing.")
@model_option("model", "For --strategy llm.")
@max_calls_option
@max_tokens_option
@listen_option
@grafana_option
@kafka_options()
def campaign(
    file: Path,
    strategy: str,
    seed: int,
    budget: int | None,
    out: Path | None,
    plan: bool,
    model: ModelName | None,
    max_calls: int,
    max_tokens: int,
    listen: tuple[str, int] | None,
    grafana: Endpoint | None,
    broker: Broker | None,
) -> int:
    """Spend a budget of injections on a space of faults, and report the weaknesses found.

    Give the same --out again to resume a campaign, or to extend it with a larger --budget. A finished one
    runs again.
    """
    import asyncio

    from faultstream.campaigns.folder import CampaignFolder
    from faultstream.campaigns.space import load_space
    from faultstream.campaigns.strategies import STRATEGIES
    from faultstream.campaigns.strategies.base import Brief
    from faultstream.campaigns.strategies.llm import Llm
    from faultstream.cli.session import terminal_session
    from faultstream.runs.out_folder import claimed

    _check_model(strategy, model)
    space = load_space(file)
    if budget and budget > len(space.candidates):
        raise InputError(f"--budget: is {budget}, and {file} has {len(space.candidates)} candidates")
    if plan:
        if strategy not in _PLANNED_AHEAD:
            raise InputError(
                f"--plan: {strategy} chooses from the verdicts so far; add --strategy random or coverage"
            )
        brief = Brief(space=space, seed=seed, budget=budget or space.budget)
        return asyncio.run(_print_plan(brief, STRATEGIES[strategy](brief)))
    with claimed(out, f"{space.name}-{strategy}-{seed}", "a campaign") as claim:
        claim.require(["campaign.json"])
        folder = CampaignFolder(claim.path)
        earlier = folder.heading()
        budget = budget or (earlier.budget if earlier else space.budget)
        brief = Brief(space=space, seed=seed, budget=budget)
        if model and strategy == "llm":
            [opened] = open_models([model], max_calls, folder.path)
            chooser: Strategy = Llm(brief, opened, max_tokens)
        else:
            chooser = STRATEGIES[strategy](brief)
        return asyncio.run(_run(brief, chooser, folder, terminal_session(broker, listen, grafana)))


def _check_model(strategy: str, model: ModelName | None) -> None:
    if strategy == "llm" and not model:
        raise InputError(f"--strategy llm: needs --model {FORMS}")
    source = click.get_current_context().get_parameter_source("model")
    if strategy != "llm" and source is click.core.ParameterSource.COMMANDLINE:
        raise InputError(f"--model: {strategy} asks no model; add --strategy llm")


async def _print_plan(brief: Brief, strategy: Strategy) -> int:
    from faultstream.campaigns.simulation import rehearse
    from faultstream.cli.terminal import err, out, plain
    from faultstream.durations import format_duration
    from faultstream.runs.wording import count

    chosen = [each.candidate for each in await rehearse(brief.space, strategy, brief.budget, lambda _: ())]
    for candidate in chosen:  # A program gets the ids alone.
        out.print(plain(candidate.id + f"  {candidate.description}" * out.is_terminal), soft_wrap=True)
    duration = format_duration(sum(brief.space.plan([candidate]).duration_s for candidate in chosen))
    err.print(f"{brief.budget} of {count(len(brief.space.candidates), 'candidate')}, about {duration}")
    return 0


async def _run(brief: Brief, strategy: Strategy, folder: CampaignFolder, session: Session) -> int:
    from faultstream.campaigns.records import CampaignManifest
    from faultstream.campaigns.report import write_report
    from faultstream.campaigns.runner import Campaign
    from faultstream.cli import campaign_tables
    from faultstream.cli.signals import stop_signal
    from faultstream.cli.terminal import err, plain, print_report_path

    space = brief.space
    heading = CampaignManifest(
        name=space.name, digest=space.digest, strategy=strategy.name, seed=brief.seed, budget=brief.budget
    )
    folder.begin(heading)
    with stop_signal() as interrupt:
        err.print(plain(f"Keeping the campaign in {folder.path}"), soft_wrap=True)
        conductor = Campaign(space, strategy, folder, session.live, interrupt)
        async with session.open():
            async for _ in conductor.spend(brief.budget, brief.seed):
                campaign_tables.print_latest(write_report(folder, heading))
        report = write_report(folder, heading)
    campaign_tables.print_report(report, folder)
    print_report_path(folder.path)
    if conductor.halted:
        err.print(plain(f"The campaign is not finished: {conductor.halted}", "yellow"), soft_wrap=True)
        err.print(plain(f"To resume, repeat the command with --out {folder.path}"), soft_wrap=True)
    return 0 if report.conclusive else 3
