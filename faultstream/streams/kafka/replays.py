"""Scores a standing worker's replays in a second process, so that live runs never wait for them.

A thread would not do: a replay's fit and its wide windows would hold the interpreter's lock. The process
reads the same topics from positions of its own, and has checkpoints of its own. The worker writes to its
standard input, first the settings and then each new set of partitions. It exits when that input closes.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

import msgspec

from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.cursor import Positions
from faultstream.streams.kafka.headers import REPLAYS
from faultstream.streams.kafka.reader import open_reader
from faultstream.streams.kafka.sender import open_sender
from faultstream.streams.kafka.standing import StandingLane, Timing
from faultstream.tasks import first_of

_RESTART_AFTER_S = 2.0
_NICENESS = 5  # Any more, and a replay hardly moves on a busy machine.

log = logging.getLogger(__name__)


class ReplayProcess:
    """Starts the process once there are replays, and starts it again if it dies."""

    def __init__(self, broker: Broker, timing: Timing) -> None:
        self._settings = msgspec.json.encode((broker, timing), enc_hook=str)
        self._assigned: set[int] = set()
        self._changed = asyncio.Event()

    def assign(self, numbers: set[int]) -> None:
        if numbers != self._assigned:
            self._assigned = numbers
            self._changed.set()

    async def run(self) -> None:
        await self._changed.wait()
        while True:
            try:
                ending = f"exited with {await self._run_once()}"
            except OSError as error:
                ending = f"cannot be started: {error}"
            log.warning("the process for replays %s; another goes on from its checkpoints", ending)
            await asyncio.sleep(_RESTART_AFTER_S)

    async def _run_once(self) -> int:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
        )
        assert process.stdin
        assert process.stdout
        try:
            await first_of(self._instruct(process.stdin), _relay(process.stdout))
        finally:
            if process.returncode is None:
                # `process.kill` may reap a process that has just died, and asyncio then reports 255.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            process.stdin.close()
            code = await process.wait()
        return code

    async def _instruct(self, pipe: asyncio.StreamWriter) -> None:
        pipe.write(self._settings + b"\n")
        while True:
            self._changed.clear()
            pipe.write(msgspec.json.encode(self._assigned) + b"\n")
            await self._changed.wait()


async def _relay(output: asyncio.StreamReader) -> None:
    """Log what the process prints, since the worker's log is where secrets are hidden."""
    while not output.at_eof():
        with contextlib.suppress(ValueError):  # The line is too long.
            if line := (await output.readline()).decode(errors="replace").rstrip():
                log.warning("replays: %s", line)


class _ReplayLane(StandingLane):
    """Reads only `.runs` of a partition that has no replay, so that live frames are not fetched twice."""

    _busy: frozenset[int] = frozenset()

    def _positions(self) -> Positions:
        self._busy |= self._with_runs()
        runs = self.broker.topic("runs")
        positions = super()._positions().items()
        return {where: at for where, at in positions if where.topic == runs or where.partition in self._busy}

    def _keep_up(self) -> None:
        super()._keep_up()
        self._busy = self._with_runs()  # Not at once, since the next replay often follows the last.

    def _with_runs(self) -> frozenset[int]:
        return frozenset(number for number, each in self._partitions.items() if each.state.runs.pipelines)


async def _score_replays() -> None:
    orders = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(orders), sys.stdin
    )
    broker, timing = msgspec.json.decode(
        await orders.readline(), type=tuple[Broker, Timing], dec_hook=_to_path
    )
    async with (
        open_sender(broker, REPLAYS) as sender,
        open_sender(broker, REPLAYS, compressing=False) as store,
        open_reader(broker) as reader,
    ):
        lane = _ReplayLane(broker, REPLAYS, sender, store, reader, Exporter(linger_s=0), timing)

        async def follow_orders() -> None:
            async for line in orders:
                lane.assign(msgspec.json.decode(line, type=set[int]))
            os._exit(0)  # The worker is gone, and a normal exit would wait for fits.

        await first_of(lane.run(), follow_orders())


def _to_path(_: type[Path], text: Any) -> Path:
    return Path(text)


if __name__ == "__main__":
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C reaches both processes, and the worker ends this one.
    os.nice(_NICENESS)
    logging.basicConfig(level=logging.CRITICAL, format="%(message)s")
    logging.getLogger("faultstream").setLevel(logging.WARNING)
    asyncio.run(_score_replays())
