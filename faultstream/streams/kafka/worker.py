"""The standing worker, which scores live runs itself and starts a second process for replays."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.membership import stay_in_group
from faultstream.streams.kafka.reader import TopicReader, open_reader
from faultstream.streams.kafka.replays import ReplayProcess
from faultstream.streams.kafka.sender import Sender, open_sender
from faultstream.streams.kafka.standing import StandingLane, Timing
from faultstream.tasks import first_of

STALLED_AFTER_S = 60.0

log = logging.getLogger(__name__)


class Worker(StandingLane):
    """Scores the partitions that its consumer group gives it."""

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        store: Sender,
        reader: TopicReader,
        exporter: Exporter,
        timing: Timing,
    ) -> None:
        super().__init__(broker, None, sender, store, reader, exporter, timing)
        self._replays = ReplayProcess(broker, timing)
        self.joined = asyncio.Event()

    def unhealthy_reason(self) -> str | None:
        """Say why the worker is unhealthy, if it is. Progress is tested, since a live process can hang."""
        if not self.joined.is_set():
            return "has not joined its consumer group"
        idle_s = time.monotonic() - self._progressed_at
        return f"has made no progress for {idle_s:.0f} s" if idle_s > STALLED_AFTER_S else None

    async def run(self) -> None:
        await first_of(super().run(), stay_in_group(self.broker, self.assign), self._replays.run())

    def assign(self, numbers: set[int]) -> None:
        super().assign(numbers)
        log.info("assigned the partitions %s", sorted(numbers))
        self.joined.set()

    async def _read_once(self) -> None:
        await super()._read_once()
        self._replays.assign({number for number, each in self._partitions.items() if each.state.has_replays})


@contextlib.asynccontextmanager
async def open_worker(
    broker: Broker,
    exporter: Exporter,
    *,
    checkpoint_interval_s: float = 10.0,
    abandon_after_s: float = 3600.0,
) -> AsyncIterator[Worker]:
    async with (
        open_sender(broker) as sender,
        open_sender(broker, compressing=False) as store,
        open_reader(broker) as reader,
    ):
        yield Worker(broker, sender, store, reader, exporter, Timing(checkpoint_interval_s, abandon_after_s))
