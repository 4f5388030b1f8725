"""`faultstream agent sweep`, which runs the user's agent on the user's tasks under every fault."""

import contextlib
import signal
import sys
from typing import Any

import click

from faultstream.agent_bench.grid import PERSISTENCES, SWEPT_FAULTS, TIMINGS
from faultstream.cli.agent.report import json_option
from faultstream.cli.options import duration, option, out_option
from faultstream.cli.terminal import (
    plain,
    print_json,
    print_line,
    print_note,
    print_report_path,
    progress_bars,
)
from faultstream.errors import counted


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) <= 1:
            return share
    raise click.BadParameter(f'"{text}" is not a share; write it like 80% or 0.8')


@click.command()
@click.argument("file")
@option("--name", help="What the report calls this agent.  [default: its function, file or program]")
@option(
    "--fault",
    "faults",
    type=click.Choice([*SWEPT_FAULTS, "all"]),
    multiple=True,
    metavar="NAME",
    help="A fault to try, or all.  [default: the usual ones for each tool]",
)
@option(
    "--tool", "tools", metavar="GLOB", multiple=True, help="A tool to break.  [default: all that are called]"
)
@option(
    "--timing",
    "timings",
    type=click.Choice(TIMINGS),
    multiple=True,
    default=TIMINGS,
    help="At which of a tool's calls the fault comes.",
)
@option(
    "--persistence",
    "persistences",
    type=click.Choice(PERSISTENCES),
    multiple=True,
    default=["transient"],
    help="Whether it goes away.",
)
@option("--repeats", type=click.IntRange(1, 1000), default=3, help="How often to make each run.")
@option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, help="For the wrong values.")
@option("--delay", type=duration, default="1s", help="Of the faults that wait, and of Retry-After.")
@option("--timeout", type=duration, help="How long one run may take.  [default: 1m more than 10 baselines]")
@option("--max-runs", type=click.IntRange(min=1), default=1000, help="Refuse a sweep with more runs.")
@option(
    "--min-recovery", type=_share, metavar="SHARE", help="Exit with 1 if fewer runs recover, such as 80%."
)
@option("--strict", is_flag=True, help="Exit with 1 on an open failure too.")
@out_option
@option("--resume", is_flag=True, help="Keep the runs that --out holds under this name, and make the rest.")
@json_option
def sweep(file: str, name: str | None, as_json: bool, **options: Any) -> int:
    """Run your agent on your tasks, first as it is, and then with each fault on each tool that it calls.

    FILE is Python that defines `agent` and `tasks`, FILE.py:FUNCTION for another function, or YAML that names
    a program. Repeat --fault, --tool, --timing and --persistence for more values. Exits with 1 on a silent
    failure, and 3 if the agent crashes, or fails a task without faults.
    """
    from faultstream import agent_sweep
    from faultstream.agent_bench.judging.rates import summarise
    from faultstream.agent_sweep.files import load_subject
    from faultstream.agent_sweep.targets import called_only_after_faults
    from faultstream.cli.agent import rate_tables

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As Ctrl-C, it stops the agent's programs too.
    # Standard output is for results, whatever the agent prints.
    with contextlib.redirect_stdout(sys.stderr), progress_bars() as show:
        subject = load_subject(file)
        options.update(name=plain(name or subject.name).plain, claim=subject.claim, on_progress=show)
        result = agent_sweep.sweep(subject.agent, subject.tasks, **options)
    if as_json:
        print_json(summarise(result.runs))
    else:
        rate_tables.print_by_tool(result.runs)
        if unbroken := ", ".join(called_only_after_faults(result.runs)):
            print_line(f"Never broken, as only runs with a fault called them: {unbroken}", "yellow")
        rate_tables.print_rates(summarise(result.runs), result.runs)
        print_report_path(result.folder)
    if result:
        exercised = sum(bool(run.episodes) for run in result.runs)
        print_note(f"Pass: no silent failure in {counted(exercised, 'run')} with a fault", "green")
    return rate_tables.conclude(result.gate)
