"""`faultstream watch`, which scores a live system's telemetry and raises alerts without injecting faults."""

from __future__ import annotations

import asyncio
import math
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultstream.cli.options import (
    asynchronous,
    duration,
    option,
    out_option,
    scoring_options,
    session_options,
    upload_option,
)
from faultstream.cli.sources import load_options, telemetry_options
from faultstream.cli.terminal import print_line, print_report_path
from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.cli.session import TerminalSession
    from faultstream.producers.base import Producer
    from faultstream.runs.upload import Destination


def _retention(text: str) -> float:
    return math.inf if text.strip().lower() == "forever" else duration(text)


@click.command()
@telemetry_options
@load_options
@option("--step", "step_s", type=duration, default="5s", help="How often to sample.")
@option("--since", type=duration, help="Start this far back in Prometheus, to have a baseline at once.")
@option("--duration", "duration_s", type=duration, help="Stop after this long.  [default: at Ctrl-C]")
@option("--grace", "grace_s", type=duration, default="60s", help="How long windows wait for a silent source.")
@option("--name", default="watch", help="What to call the run.")
@out_option
@option("--resume", is_flag=True, help="Go on with the run in --out, if a signal or a crash stopped it.")
@option("--checkpoint-every", type=duration, default="60s", help="The most work that --resume repeats.")
@option(
    "--retain",
    "retain_s",
    type=_retention,
    metavar="DURATION|forever",
    help="How long telemetry and scores stay, away from incidents.  [default: 7d, or a resumed run's own]",
)
@upload_option
@scoring_options
@session_options()
@asynchronous
async def watch(
    telemetry: list[Producer],
    load: list[Producer],
    since: float | None,
    out: Path | None,
    resume: bool,
    checkpoint_every: float,
    destination: Destination | None,
    session: TerminalSession,
    **settings: Any,
) -> int:
    """Watch a system and alert, beside faults that others inject.

    The baseline is the first 60 windows, or all of --since if that is longer. New levels are learned
    as they hold, and `faultstream mark` tells the watch of a deploy or a fault. SIGUSR1 discards all
    that was learned and starts a new baseline.

    Telemetry and scores age out after a week. Alerts, faults, marks and verdicts stay, and so does the
    telemetry around each alert and fault, under incidents/.
    """
    from faultstream.cli.tables import print_watch
    from faultstream.experiments.watch import Watch
    from faultstream.runs.wording import DATED, moment

    producers = [*telemetry, *load]
    if all(producer.source.topic == "faults" for producer in producers):
        raise InputError(
            "there is nothing to watch; give --prometheus URL, --scrape NAME=URL, --load URL or --sources"
        )
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    plan = Watch(producers=producers, since_s=since or 0, checkpoint_interval_s=checkpoint_every, **settings)
    rebaseline = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, rebaseline.set)
    watched = await plan.run(session, out, resume=resume, destination=destination, rebaseline=rebaseline)
    print_watch(watched.result)
    if since := watched.result.aged_out_before:
        print_line(f"Alerts and faults before {moment(since, DATED)} are in alerts.jsonl and verdict.json.")
    print_report_path(watched.folder)
    return 0 if watched.complete else 3
