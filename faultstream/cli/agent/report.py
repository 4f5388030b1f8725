"""`faultstream agent report`, which judges an agent's run from its log, or gives rates over many runs."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from faultstream.agent_bench.judging.records import AgentClaim, Ending
from faultstream.cli.options import option
from faultstream.cli.terminal import plain, print_json, print_line
from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.agent_bench.judging.gate import Gate

_FLAG_DEFAULTS = {"agent": "agent", "task": "task", "claimed": "none", "ending": "finished"}

strict_option = option(
    "--strict", is_flag=True, help="Exit with 1 on an open failure too, and with 3 if any rule never fired."
)
json_option = option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@option(
    "--claimed",
    type=click.Choice(get_args(AgentClaim), case_sensitive=False),
    help="What the agent said of its work.  [default: none]",
)
@option("--check-http", metavar="URL", help="Your check of the end state, at the service's own address.")
@option("--ending", type=click.Choice(get_args(Ending)), help="How the run ended.  [default: finished]")
@option("--name", "agent", help="The agent's, by which rates are grouped.  [default: agent]")
@option("--task", help="Ties the run to the baselines of the same task.  [default: task]")
@option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write the report's page here.")
@strict_option
@json_option
def report(
    paths: tuple[Path, ...],
    html: Path | None,
    strict: bool,
    as_json: bool,
    check_http: str | None,
    **facts: Any,
) -> int:
    """Judge a run from its faults.jsonl, or give rates over many judged runs.

    A judged run is what --json prints for a log. Give such .json files, folders of them, or a folder of
    `agent bench`. Exits with 1 on a silent failure, and 3 if no fault took effect, the agent did not
    finish, or its claim or the end state is not known.
    """
    from faultstream.agent_bench.judging.files import is_run, is_whole, read_runs, unjudged_logs
    from faultstream.agent_bench.judging.gate import Gate
    from faultstream.agent_bench.judging.judge import judge_log
    from faultstream.agent_bench.judging.rates import summarise
    from faultstream.cli.agent import rate_tables

    if all(map(is_run, paths)):
        runs = read_runs(paths)
        if check_http or any(facts.values()):
            raise InputError(
                f"{paths[0]}: is judged already, so only --strict, --json and --html apply to it"
            )
    elif len(paths) == 1:
        given: dict[str, Any] = {
            key: plain(facts[key] or usual).plain for key, usual in _FLAG_DEFAULTS.items()
        }
        runs = [asyncio.run(judge_log(paths[0], check_url=check_http, **given))]
    else:
        raise InputError(
            "each log has its own claim and end state; judge each after its run with --json > NAME.json, "
            "then give those files"
        )
    is_single_run = len(paths) == len(runs) == 1 and not paths[0].is_dir()
    gate = Gate(
        runs,
        strict=strict,
        baselines_suffice=is_single_run,
        unjudged=unjudged_logs(paths, runs),
        is_whole=is_whole(paths),
    )
    if html:
        _write_page(html, gate)
    if is_single_run:
        (print_json if as_json else rate_tables.print_run)(runs[0])
    elif as_json:
        print_json(summarise(runs))
    else:
        rate_tables.print_rates(summarise(runs), runs)
    if html and not as_json:
        print_line(f"Report: {html}")
    return rate_tables.conclude(gate)


def _write_page(path: Path, gate: Gate) -> None:
    from faultstream.agent_bench.judging.rates import summarise
    from faultstream.agent_bench.page import render
    from faultstream.claim import claim_file
    from faultstream.runs.own_files import is_page
    from faultstream.writing import writing

    page = render(gate.runs, summarise(gate.runs), gate)
    with claim_file(path, is_page, "--html"), writing(path):
        path.write_text(page, encoding="utf-8", errors="replace")
