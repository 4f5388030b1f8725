"""The worker that a command starts for itself. It has every partition, joins no group and saves nothing."""

import contextlib
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.kafka.cursor import Positions
from faultstream.streams.kafka.lane import Lane
from faultstream.streams.kafka.reader import open_reader
from faultstream.streams.kafka.sender import Sender, open_sender
from faultstream.streams.pipeline import Pipeline
from faultstream.tasks import first_of


class PrivateWorker(Lane):
    """Reads only one command's records."""

    def begin_at(self, starts: Positions) -> None:
        for number in {where.partition for where in starts}:
            offsets = {where.topic: at for where, at in starts.items() if where.partition == number}
            self._add(number, PartitionCheckpoint(offsets=offsets, topic_ids=self._reader.ids))

    async def run(self) -> None:
        await first_of(self.read_forever(), self._sender.task)

    def pipelines(self) -> Mapping[str, Pipeline]:
        return ChainMap(*(partition.state.runs.pipelines for partition in self._partitions.values()))

    def release(self, run: str) -> Pipeline | None:
        return next(filter(None, (each.engine.release(run) for each in self._partitions.values())), None)

    def has_caught_up(self, inputs: Sender, outputs_read_to: Positions) -> bool:
        """Whether this worker has processed all that a command sent, and its outputs have been read."""
        is_read = inputs.is_read_by(self._positions()) and self._sender.is_read_by(outputs_read_to)
        return bool(self._partitions) and is_read

    async def resume_run(self, pipeline: Pipeline) -> None:
        """Resume a run from a command's bookmark."""
        number = await self._sender.partition_of("runs", pipeline.started.run)
        self._partitions[number].engine.resume_run(pipeline)


@contextlib.asynccontextmanager
async def open_private_worker(
    broker: Broker, exporter: Exporter, group: str, starts: Positions
) -> AsyncIterator[PrivateWorker]:
    async with open_sender(broker) as sender, open_reader(broker) as reader:
        worker = PrivateWorker(broker, group, sender, reader, exporter)
        worker.begin_at(starts)
        yield worker
