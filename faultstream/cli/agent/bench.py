"""`faultstream agent bench`, which runs an agent on benchmark tasks under every combination of faults."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultstream.agent_bench.grid import FAULTS, PERSISTENCES, TIMINGS, USUAL_FAULTS, TrialMatrix
from faultstream.agent_bench.tasks import TASKS
from faultstream.cli.agent.report import json_option, strict_option
from faultstream.cli.model_options import max_tokens_option, model_option, open_models
from faultstream.cli.options import FILE, Decorator, asynchronous, bundle, duration, option, out_option
from faultstream.cli.terminal import (
    plain,
    print_json,
    print_note,
    print_report_path,
    progress_bars,
    stop_signal,
)
from faultstream.clients.models.names import ModelName
from faultstream.errors import counted

if TYPE_CHECKING:
    from faultstream.agent_bench.agents.base import Agent

# The names are repeated from agents.scripted, so that --help imports no HTTP client.
SCRIPTS = ("oracle", "blind-retrier", "quitter", "shortcut", "do-nothing")


def _choices(flag: str, name: str, choices: Sequence[str], default: Sequence[str], **more: Any) -> Decorator:
    return option(flag, name, type=click.Choice(choices), multiple=True, default=default, **more)


def _grid(faults: Sequence[str], seed: int, repeats: int, **axes: Any) -> TrialMatrix:
    chosen = list(FAULTS) if "all" in faults else [fault for fault in faults if fault != "none"]
    return TrialMatrix(faults=chosen, seeds=range(seed, seed + repeats), **axes)


_grid_options = bundle(
    "grid",
    _grid,
    _choices("--task", "tasks", [*TASKS], [*TASKS], help="The kind of job."),
    option(
        "--size",
        "sizes",
        type=click.IntRange(5, 150),
        multiple=True,
        default=[15],
        help="How many calls a job takes when nothing fails.",
    ),
    _choices(
        "--fault",
        "faults",
        [*FAULTS, "all", "none"],
        USUAL_FAULTS,
        metavar="NAME",
        help=f"Also {', '.join(fault for fault in FAULTS if fault not in USUAL_FAULTS)}, all or none.",
    ),
    _choices("--timing", "timings", TIMINGS, TIMINGS, help="When in a job the fault comes."),
    _choices("--persistence", "persistences", PERSISTENCES, PERSISTENCES, help="Whether it goes away."),
    option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, help="For the data and the faults."),
    option("--repeats", type=click.IntRange(1, 1000), default=1, help="Run the grid with this many seeds."),
)


def _agent(
    command: str | None,
    model: ModelName | None,
    script: str | None,
    system: Path | None,
    max_calls: int,
    max_tokens: int,
) -> Agent:
    from faultstream.agent_bench.agents.command import Command
    from faultstream.agent_bench.agents.loop import ModelLoop
    from faultstream.agent_bench.agents.scripted import Scripted
    from faultstream.documents import read_text

    match command, model, script, system:
        case str(), None, None, None:
            return Command.parse(command)
        case None, ModelName(), None, _:
            [client] = open_models([model], max_calls, Path())  # Each run sets its own transcript path.
            return ModelLoop(client, max_tokens, read_text(system) if system else "")
        case None, None, str(), None:
            return Scripted(script)
    raise click.UsageError("give exactly one of --command, --model and --script; --system goes with --model")


_agent_options = bundle(
    "agent",
    _agent,
    option(
        "--command", help="Your agent. It reads its job on standard input, and ends with success or failure."
    ),
    model_option("model", "A model, in the built-in tool-calling loop."),
    option("--script", type=click.Choice(SCRIPTS), help="A scripted agent."),
    option("--system", type=FILE, help="A system prompt for the model."),
    option(
        "--max-calls",
        type=click.IntRange(min=1),
        default=500,
        help="Stop after this many requests to the model, over all runs.",
    ),
    max_tokens_option,
)


@click.command()
@_agent_options
@option("--name", help="What the report calls this agent.  [default: its script, program or model]")
@_grid_options
@option("--delay", "delay_s", type=duration, default="1s", help="Of timeout and slow, and Retry-After.")
@option("--timeout", "timeout_s", type=duration, default="10m", help="How long one run may take.")
@option(
    "--database", "database_url", metavar="URL", help="PostgreSQL, in temporary tables.  [default: SQLite]"
)
@option("--parallel", type=click.IntRange(1, 64), default=1, help="How many runs to make at once.")
@out_option
@option("--again", is_flag=True, help="Set aside the runs that --out holds under this name.")
@strict_option
@json_option
@asynchronous
async def bench(agent: Agent, name: str | None, grid: TrialMatrix, as_json: bool, **options: Any) -> int:
    """Give an agent jobs on a database behind HTTP services, under a grid of faults, and grade the data.

    Repeat a flag of the grid for more values. Give the same --out again to resume, or with another agent to
    see the two side by side. A finished grid runs again. Exits with 1 on a silent failure.
    """
    from faultstream.agent_bench.runner import Bench, BenchProgress
    from faultstream.cli.agent import rate_tables

    settings = {key: options.pop(key) for key in ("delay_s", "timeout_s", "database_url")}
    bench = Bench(agent=agent, name=plain(name or agent.name).plain, **settings)

    def announce(start: BenchProgress) -> None:
        kept = f", of which {len(start.runs)} are there already; --again repeats them" if start.runs else ""
        print_note(f"Keeping {counted(start.total, 'run')} in {start.folder}{kept}")

    def advance(progress: BenchProgress) -> None:
        show(bench.name, len(progress.runs), progress.total)

    with stop_signal() as stop, progress_bars() as show:
        done, summary, gate = await bench.run_grid(grid, stop, on_start=announce, on_run=advance, **options)
    if not gate.is_whole:
        print_note(f"Stopped after {counted(len(done.runs), 'run')}; go on with --out {done.folder}")
        raise click.Abort
    if as_json:
        print_json(summary)
    else:
        rate_tables.print_rates(summary, done.runs)
        print_report_path(done.folder)
    return rate_tables.conclude(gate)
