"""`faultstream run`, `demo` and `schema`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import EXIT_CODES, FOLDER, grafana_option, kafka_options, listen_option, option
from faultstream.cli.upload import upload_option
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.clients.http import Endpoint
    from faultstream.experiments.plan import Plan
    from faultstream.runs.upload import Destination

_out_option = option("--out", type=FOLDER, help="Where the results go.  [default: under faultstream-out/]")


@click.command()
@click.argument("experiment", metavar="EXPERIMENT.yaml", type=click.Path(path_type=Path))
@_out_option
@option("--dry-run", is_flag=True, help="Check everything and print the manifests, but inject nothing.")
@upload_option
@listen_option
@grafana_option
@kafka_options()
def run(
    experiment: Path,
    out: Path | None,
    dry_run: bool,
    destination: Destination | None,
    listen: tuple[str, int] | None,
    grafana: Endpoint | None,
    broker: Broker | None,
) -> int:
    """Run an experiment and give its verdict.

    Give the same --out again to resume a series of repetitions, or to extend it. A finished one runs again.
    """
    import asyncio

    from faultstream.experiments.loading import load_plan

    plan = load_plan(experiment)
    if dry_run:
        return asyncio.run(_dry_run(plan, broker))
    return _run(plan, out, listen, broker, grafana, destination)


@click.command()
@_out_option
@listen_option
@kafka_options()
def demo(out: Path | None, listen: tuple[str, int] | None, broker: Broker | None) -> int:
    """Break a small local application, and see the fault noticed and blamed. Takes a minute."""
    from faultstream import experiments
    from faultstream.experiments.loading import load_plan

    return _run(load_plan(Path(experiments.__file__).with_name("demo.yaml")), out, listen, broker)


@click.command()
def schema() -> None:
    """Print the JSON Schema of experiment files."""
    import json

    from faultstream.experiments.loading import experiment_schema

    click.echo(json.dumps(experiment_schema(), indent=2))


async def _dry_run(plan: Plan, broker: Broker | None) -> int:
    from faultstream.cli.terminal import err, plain
    from faultstream.durations import format_duration
    from faultstream.experiments.repetitions import dry_run
    from faultstream.experiments.schedule import lanes_of

    click.echo("".join(f"---\n{manifest.rstrip()}\n" for manifest in await dry_run(plan)), nl=False)
    if broker:
        from faultstream.streams.kafka.topics import ensure_topics

        await ensure_topics(broker)
    lanes = lanes_of(plan, Path())
    runs, duration = sum(map(len, lanes)), format_duration(len(lanes[0]) * plan.duration_s)
    err.print(plain(f"{plan.path}: is ready: {runs} run{'s' * (runs > 1)}, about {duration}"), soft_wrap=True)
    return 0


def _run(
    plan: Plan,
    out: Path | None,
    listen: tuple[str, int] | None,
    broker: Broker | None,
    grafana: Endpoint | None = None,
    destination: Destination | None = None,
) -> int:
    from faultstream import api
    from faultstream.cli import tables
    from faultstream.cli.session import terminal_session
    from faultstream.cli.terminal import err, plain, print_report_path

    session = terminal_session(broker, listen, grafana, side_by_side=len(plan.namespaces) > 1)
    runs = api.run(plan, out, upload=destination, session=session)
    if runs.results and len(runs.folders) > 1:
        tables.print_outcomes(runs.results)
        if not runs.complete:
            err.print(plain(f"To resume: faultstream run {plan.path} --out {runs.folder}"), soft_wrap=True)
    elif runs.results:
        tables.print_verdict(runs.results[0].verdict, runs.results[0].pagings)
    if runs.results:
        print_report_path(runs.folder)
    return EXIT_CODES[runs.outcome]
