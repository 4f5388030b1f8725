"""`faultstream worker`."""

import logging

import click

from faultstream.cli.options import ADDRESS, DURATION, asynchronous, kafka_options, option
from faultstream.cli.signals import stop_signal
from faultstream.cli.terminal import print_note
from faultstream.streams.kafka.broker import Broker
from faultstream.tasks import first_of


@click.command()
@option("--listen", type=ADDRESS, default="127.0.0.1:9464", help="Where to serve /metrics and /healthz.")
@option("--checkpoint-every", type=DURATION, default="10s", help="The most work that a crash repeats.")
@option("--abandon-after", type=DURATION, default="1h", help="When to end a run whose command is silent.")
@kafka_options(required=True)
@asynchronous
async def worker(
    listen: tuple[str, int], checkpoint_every: float, abandon_after: float, broker: Broker
) -> None:
    """Score the runs that other commands publish with --standing-workers.

    Start more workers to share the runs out. One that dies loses nothing.
    """
    from faultstream.streams.exporter.server import Exporter, serve
    from faultstream.streams.kafka.topics import ensure_topics
    from faultstream.streams.kafka.worker import open_worker

    logging.getLogger("faultstream").setLevel(logging.INFO)
    await ensure_topics(broker)
    exporter = Exporter()
    async with (
        open_worker(broker, exporter, None, checkpoint_every, abandon_after) as worker,
        serve(exporter, *listen, worker.unhealthy_reason) as url,
    ):
        print_note(f"Working on {broker.topic('*')} at {broker.address}; metrics at {url}")
        with stop_signal() as stop:
            await first_of(worker.run(), stop.wait())
