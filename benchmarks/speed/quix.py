"""`faultstream worker` against the same decoder, pipeline and frames under Quix Streams.

In each trial, each side is a fresh process on one core. It learns a baseline, and then clears backlogs that
were written while it was paused, so that the writer sets no pace. Only the worker writes checkpoints.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed.rows import Row
from benchmarks.streams import processes, quix_venv
from benchmarks.streams.processes import Child
from benchmarks.streams.topics import open_topics
from benchmarks.streams.workload import BASELINE_STEPS, Run
from faultstream.streams.kafka.broker import Broker

_SHAPES = {10_000: 500, 200: 1500}
"""By the number of series, the steps in a backlog."""
_BACKLOGS = 4
_WARM_UP_STEPS = BASELINE_STEPS + 40

_Start = Callable[[Broker], AbstractContextManager[Child]]


@dataclass(frozen=True)
class _Cost:
    wall_s: float
    cpu_s: float


def measure(trials: int) -> Iterator[Row]:
    quix = partial(_quix, quix_venv.python())
    with processes.kafka() as address:
        for series, steps in _SHAPES.items():
            run = Run("speed", series)
            frames = [run.frames(step + 1) for step in range(_WARM_UP_STEPS + _BACKLOGS * steps)]
            pairs = [
                [asyncio.run(_cost(address, start, run, frames, steps)) for start in (processes.worker, quix)]
                for _ in range(trials)
            ]
            what = f"The worker's speed over that of the same pipeline under Quix Streams, {series:,} series"
            by_wall = [theirs.wall_s / ours.wall_s for ours, theirs in pairs]
            by_cpu = [theirs.cpu_s / ours.cpu_s for ours, theirs in pairs]
            rates = [_BACKLOGS * steps * series / ours.wall_s for ours, _ in pairs]
            yield Row(f"{what}, by wall time", by_wall, " times", at_least=0.9)
            yield Row(f"{what}, by CPU time", by_cpu, " times", at_least=0.9)
            yield Row(f"The worker's samples a second on one core, {series:,} series", rates)


def _quix(python: Path, broker: Broker) -> AbstractContextManager[Child]:
    command = ["-m", "benchmarks.streams.quix_app", broker.address, broker.prefix]
    return processes.running([python, *command], core=0)


async def _cost(address: str, start: _Start, run: Run, frames: list[list[bytes]], steps: int) -> _Cost:
    async def write(after: int, last: int) -> None:
        await topics.write((run, frame) for step in frames[after:last] for frame in step)

    async with open_topics(address) as topics:
        with start(topics.broker) as child:
            await topics.start([run])
            await write(0, _WARM_UP_STEPS)
            await topics.scored(run, _WARM_UP_STEPS)
            wall_s, cpu_before_s = 0.0, child.cpu_s()
            for after in range(_WARM_UP_STEPS, len(frames), steps):
                child.process.suspend()
                await write(after, after + steps)
                child.process.resume()
                resumed = time.monotonic()
                wall_s += await topics.scored(run, after + steps) - resumed
            return _Cost(wall_s, child.cpu_s() - cpu_before_s)
