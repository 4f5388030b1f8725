"""`faultstream sandbox`, which runs a small local application on which to try faults and watches."""

from __future__ import annotations

import shlex
import time
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import asynchronous, option
from faultstream.cli.terminal import stop_signal
from faultstream.errors import InputError
from faultstream.tasks import first_of

if TYPE_CHECKING:
    from faultstream.sandbox import Sandbox


@click.command()
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=click.IntRange(1, 65530), default=18080, help="The first of six consecutive ports.")
@option("--rate", type=click.IntRange(0, 5000), default=30, help="Requests a second of load; 0 for none.")
@asynchronous
async def sandbox(host: str, port: int, rate: int) -> None:
    """Run a small social network to watch and to break, until Ctrl-C.

    It is six processes, each with /metrics and restarted when it dies.
    """
    from faultstream.sandbox import SandboxError, open_sandbox

    try:
        with stop_signal() as stop:
            async with open_sandbox(host=host, first_port=port) as running:
                click.echo(_describe(running))
                click.echo(f"Running with {rate} requests a second of load. Ctrl-C stops it.", err=True)
                await first_of(stop.wait(), *([_load(running.urls, rate)] if rate else []))
    except SandboxError as error:
        raise InputError(f"{error}; try another --host or --port") from error


async def _load(urls: list[str], rate: int) -> None:
    from faultstream.producers.base import TickGrid
    from faultstream.producers.load.generator import LoadGenerator

    async for _ in LoadGenerator(urls, rate).events("sandbox", TickGrid(start=time.time(), step_s=1)):
        pass


def _describe(running: Sandbox) -> str:
    services = running.services.values()
    scrapes = [f"--scrape={service.name}={service.url}" for service in services]
    return "\n".join(
        [
            "Services, with their metrics and pid files:",
            *(f"  {service.name:<9} {service.metrics_url}  {service.pid_file}" for service in services),
            "Pages:",
            *(f"  {url}" for url in dict.fromkeys(running.urls)),
            "Watch it from another terminal:",
            "  " + shlex.join(["faultstream", "watch", "--step=1s", *scrapes]),
        ]
    )
