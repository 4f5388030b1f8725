"""`faultstream watch`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import (
    DURATION,
    FOLDER,
    grafana_option,
    kafka_options,
    listen_option,
    option,
    scoring_options,
)
from faultstream.cli.sources import load_options, telemetry_options
from faultstream.cli.upload import upload_option
from faultstream.errors import InputError
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.clients.http import Endpoint
    from faultstream.producers.base import Producer
    from faultstream.runs.playback import Overrides
    from faultstream.runs.upload import Destination


@click.command()
@telemetry_options
@load_options
@option("--step", type=DURATION, default="5s", help="How often to sample.")
@option("--since", type=DURATION, help="Start this far back in Prometheus, to have a baseline at once.")
@option("--duration", type=DURATION, help="Stop after this long.  [default: at Ctrl-C]")
@option("--grace", type=DURATION, default="60s", help="How long windows wait for a silent source.")
@option("--name", default="watch", help="What to call the run.")
@option("--out", type=FOLDER, help="Where the recording and results go.  [default: under faultstream-out/]")
@option("--resume", is_flag=True, help="Go on with the run in --out, if a signal or a crash stopped it.")
@option("--checkpoint-every", type=DURATION, default="60s", help="The most work that --resume repeats.")
@upload_option
@listen_option
@grafana_option
@scoring_options
@kafka_options()
def watch(
    telemetry: list[Producer],
    load: list[Producer],
    step: float,
    since: float | None,
    duration: float | None,
    grace: float,
    name: str,
    out: Path | None,
    resume: bool,
    checkpoint_every: float,
    destination: Destination | None,
    listen: tuple[str, int] | None,
    grafana: Endpoint | None,
    overrides: Overrides,
    broker: Broker | None,
) -> int:
    """Watch a system and alert, beside faults that others inject.

    The baseline is the first 60 windows, or all of --since if that is longer. After a deploy, send
    SIGUSR1 to accept the new normal; --rebaseline-after does so by itself.
    """
    import asyncio
    import signal

    from faultstream.cli.session import terminal_session
    from faultstream.cli.tables import print_verdict
    from faultstream.cli.terminal import print_report_path
    from faultstream.experiments.watch import Watch, WatchResult

    if not any(producer.source.topic != "faults" for producer in (*telemetry, *load)):
        raise InputError(
            "there is nothing to watch; give --prometheus URL, --scrape NAME=URL, --load URL or --sources"
        )
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    plan = Watch(
        name=name,
        producers=[*telemetry, *load],
        step_s=step,
        grace_s=grace,
        since_s=since or 0,
        duration_s=duration,
        checkpoint_interval_s=checkpoint_every,
        overrides=overrides,
    )

    async def run() -> WatchResult:
        rebaseline = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, rebaseline.set)
        session = terminal_session(broker, listen, grafana)
        return await plan.run(session, out, resume=resume, destination=destination, rebaseline=rebaseline)

    folder, result, complete = asyncio.run(run())
    print_verdict(result.verdict, result.pagings)
    print_report_path(folder)
    return 0 if complete else 3
