"""A live run's time to alert, alone and beside a large replay in the same partition of the same worker.

The time runs from handing a frame to the producer until the alert that it opens has been read back. The live
run's steps come faster than real time, so that alerts fall in each stage of the replay, its fit included.
The replay is `faultstream replay --standing-workers`. It shares two cores with the broker and the worker.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks.speed.recordings import write_recording
from benchmarks.speed.rows import Row
from benchmarks.streams import processes
from benchmarks.streams.topics import Topics, open_topics
from benchmarks.streams.workload import BASELINE_STEPS, Run, time_of

_LIVE_SERIES = 10_000
_REPLAY_SHAPE = (1000, 5, 300)  # Services of ten metrics, routes of each, and rows.
_PAUSE_S = 0.005
_ALONE_S = 10
_MAX_REPLAY_S = 300
_MIN_ALERTS = 5


class _LiveRun:
    def __init__(self, topics: Topics) -> None:
        self.run, self._topics = Run("live", _LIVE_SERIES), topics
        self._steps = count(1)
        self._sent: dict[float, float] = {}

    async def play_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            frames = self.run.frames(step := next(self._steps))
            await asyncio.sleep(_PAUSE_S)
            self._sent[time_of(step)] = time.monotonic()
            await self._topics.write((self.run, frame) for frame in frames)
            await self._topics.scored(self.run, step)
            await asyncio.sleep(_PAUSE_S)  # Making the next frames at once would delay reading an alert.

    def delays_s(self, start: float, end: float) -> list[float]:
        """The time to each alert whose frame was sent in a span."""
        alerts = [(self._sent[at], read) for (run, at), read in self._topics.alerts.items() if run == "live"]
        delays_s = [read - sent for sent, read in alerts if start <= sent <= end]
        if len(delays_s) < _MIN_ALERTS:
            raise RuntimeError(f"the live run opened only {len(delays_s)} alerts in {end - start:.0f} s")
        return delays_s


def measure(trials: int) -> Iterator[Row]:
    with processes.kafka() as address, tempfile.TemporaryDirectory() as scratch:
        recording = write_recording(Path(scratch, "shop"), *_REPLAY_SHAPE)
        pairs = [asyncio.run(_trial(address, recording)) for _ in range(trials)]
    what = "A live run's time to alert beside a replay of 50,000 series"
    alone_s = [statistics.median(alone) for alone, _ in pairs]
    beside_s = [statistics.median(beside) for _, beside in pairs]
    ratios = [beside / alone for alone, beside in zip(alone_s, beside_s, strict=True)]
    yield Row(f"{what}, over its time alone, median alert", ratios, " times", at_most=2)
    yield Row(f"{what}, median alert", [1000 * each for each in beside_s], " ms")
    yield Row(f"{what}, slowest alert", [1000 * max(beside) for _, beside in pairs], " ms")
    yield Row("Its time to alert alone, median alert", [1000 * each for each in alone_s], " ms")
    yield Row("Its time to alert alone, slowest alert", [1000 * max(alone) for alone, _ in pairs], " ms")


async def _trial(address: str, recording: Path) -> tuple[list[float], list[float]]:
    """Return the times to alert alone, and from the replay's first score to its last."""
    async with open_topics(address) as topics:
        with processes.worker(topics.broker, core=None), tempfile.TemporaryDirectory() as out:
            live = _LiveRun(topics)
            await topics.start([live.run])
            await live.play_while(lambda: len(topics.scores) < 2 * BASELINE_STEPS)
            began = time.monotonic()
            await live.play_while(lambda: time.monotonic() < began + _ALONE_S)
            alone = live.delays_s(began, time.monotonic())

            command = [sys.executable, "-m", "faultstream", "replay", str(recording), "--out", out]
            command += ["--kafka", address, "--topic-prefix", topics.broker.prefix, "--standing-workers"]
            with processes.running(command) as replay:
                deadline = time.monotonic() + _MAX_REPLAY_S
                await live.play_while(lambda: replay.process.poll() is None and time.monotonic() < deadline)
                if replay.process.poll() != 0:
                    raise RuntimeError("the replay did not finish")
    replayed = [read for (run, _), read in topics.scores.items() if run != live.run.name]
    return alone, live.delays_s(min(replayed), max(replayed))
