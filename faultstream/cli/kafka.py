"""`faultstream worker`, which scores runs from Kafka, and `faultstream tail`, which prints a topic."""

import contextlib
import logging

import click

from faultstream.cli.options import asynchronous, duration, kafka_options, listen_option, option
from faultstream.cli.terminal import plain_json, print_note, stop_signal
from faultstream.streams.kafka.broker import TOPICS, Broker
from faultstream.tasks import first_of


@click.command()
@listen_option(default="127.0.0.1:9464", help="Where to serve /metrics and /healthz.")
@option(
    "--checkpoint-every",
    type=duration,
    default="10s",
    help="The least time between checkpoints. A large state is saved less often.",
)
@option("--abandon-after", type=duration, default="1h", help="When to end a run whose command is silent.")
@kafka_options(required=True)
@asynchronous
async def worker(
    listen: tuple[str, int], checkpoint_every: float, abandon_after: float, broker: Broker
) -> None:
    """Score the runs that other commands publish with --standing-workers.

    Start more workers to share the runs out. One that dies loses nothing.
    """
    from faultstream.cli.last_scrape import wait_for_last_scrape
    from faultstream.streams.exporter.server import Exporter, serve
    from faultstream.streams.kafka import rights
    from faultstream.streams.kafka.topics import ensure_topics
    from faultstream.streams.kafka.worker import open_worker

    logging.getLogger("faultstream").setLevel(logging.INFO)
    await ensure_topics(broker, rights.of_worker(broker))
    exporter = Exporter()
    async with contextlib.AsyncExitStack() as serving:
        async with open_worker(
            broker, exporter, checkpoint_interval_s=checkpoint_every, abandon_after_s=abandon_after
        ) as worker:
            url = await serving.enter_async_context(serve(exporter, *listen, worker.unhealthy_reason))
            print_note(f"Working on {broker.topic('*')} at {broker.address}; metrics at {url}")
            with stop_signal() as stop:
                await first_of(worker.run(), stop.wait())
        # The worker has left its group, so the others take up its runs while it waits.
        await wait_for_last_scrape(exporter, expect_one=False)


@click.command()
@click.argument("topic", type=click.Choice(TOPICS))
@option("--follow", "-f", is_flag=True, help="Go on printing records as they come.")
@kafka_options(required=True)
@asynchronous
async def tail(topic: str, follow: bool, broker: Broker) -> None:
    """Print a topic's records, one JSON object a line."""
    from faultstream.streams.kafka.topics import read_topic

    async for record in read_topic(broker, topic, follow):
        click.echo(plain_json(record))
