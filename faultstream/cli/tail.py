"""`faultstream tail`."""

import click

from faultstream.cli.options import asynchronous, kafka_options, option
from faultstream.cli.terminal import plain_json
from faultstream.streams.kafka.broker import TOPICS, Broker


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
