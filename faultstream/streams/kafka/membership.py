"""The Faust application that makes a worker a member of its consumer group, and tells it its partitions."""

import asyncio
import contextlib
import ssl
import tempfile
from collections.abc import Callable
from typing import Any

import faust
from faust.auth import Credentials, OAuthCredentials

from faultstream.streams.kafka.broker import INPUT_TOPICS, Broker
from faultstream.streams.kafka.pacing import pace_metadata

SESSION_TIMEOUT_S = 10
_NEVER_S = 10**9


async def stay_in_group(broker: Broker, on_assigned: Callable[[set[int]], None]) -> None:
    """Be a member until cancelled.

    Faust sends heartbeats from its own thread, and gives a worker the same partitions of every input topic.
    It fetches no records: it would hand them over one at a time and from the group's offsets, while a worker
    needs them from the offsets in its checkpoint.
    """
    with tempfile.TemporaryDirectory() as folder:
        app = faust.App(
            broker.standing_group,
            broker=[f"kafka://{server}" for server in broker.servers],
            broker_credentials=_credentials(broker),
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1.0,
            consumer_auto_offset_reset="latest",
            # Faust gives up a topic that is missing, and takes it up again only when it next looks.
            consumer_metadata_max_age_ms=2000,
            datadir=folder,
            loop=asyncio.get_running_loop(),
            stream_processing_timeout=_NEVER_S,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )

        async def subscribe(stream: Any) -> None:
            async for _ in stream:
                pass

        async def assigned(_app: faust.App, partitions: set[Any], /, **_: object) -> None:
            _stop_fetching(app)
            on_assigned({where.partition for where in partitions})

        inputs = app.topic(*map(broker.topic, INPUT_TOPICS), key_serializer="raw", value_serializer="raw")
        app.agent(inputs, name="pipeline")(subscribe)
        app.on_partitions_assigned.connect(assigned)  # type: ignore[arg-type]
        try:
            await app.start()
            thread: Any = app.consumer._thread  # type: ignore[attr-defined]
            pace_metadata(thread._consumer._client)
            await app.wait_for_stopped()
            raise RuntimeError("Faust stopped by itself") from app.crash_reason
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await app.stop()


def _stop_fetching(app: faust.App) -> None:
    """Pause aiokafka's consumer. With its own pause, Faust stops polling and so drops out of the group."""
    thread: Any = app.consumer._thread  # type: ignore[attr-defined]
    consumer = thread._consumer
    thread.thread_loop.call_soon_threadsafe(lambda: consumer.pause(*consumer.assignment()))


def _credentials(broker: Broker) -> Credentials | ssl.SSLContext | None:
    if broker.iam_tokens:
        return OAuthCredentials(oauth_cb=broker.iam_tokens, ssl_context=broker.ssl_context)
    if broker.username:
        return faust.SASLCredentials(
            username=broker.username,
            password=broker.password,
            mechanism=broker.sasl_mechanism,
            ssl_context=broker.ssl_context,
        )
    return broker.ssl_context
