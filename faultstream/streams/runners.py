"""Opens the runner that scores a command's events: in this process, or through Kafka if given a broker."""

import contextlib
from collections.abc import AsyncIterator

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import EmbeddedRunner, Runner


@contextlib.asynccontextmanager
async def open_runner(broker: Broker | None, exporter: Exporter | None = None) -> AsyncIterator[Runner]:
    """Without a broker, the pipeline runs in this process and Kafka's libraries are never imported."""
    exporter = exporter or Exporter(linger_s=0)
    if broker is None:
        yield EmbeddedRunner(exporter)
        return
    from faultstream.streams.kafka.runner import open_kafka_runner

    async with open_kafka_runner(broker, exporter) as runner:
        yield runner
