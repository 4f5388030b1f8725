"""One run of a million series at a 5 s step, through a real broker and a real worker that share two cores.

A pod is replaced at every step. The baseline is played as fast as the worker takes it. From then on steps
come in real time, also while the detector is fitted. Once the worker has caught up, each trial is a further
stretch of the same run.
"""

import asyncio
import statistics
import time
from collections.abc import Iterator
from itertools import count, pairwise

from benchmarks.speed.rows import Row
from benchmarks.streams import processes
from benchmarks.streams.processes import Worker
from benchmarks.streams.topics import Topics, open_topics
from benchmarks.streams.workload import BASELINE_STEPS, STEP_S, Run, time_of

SERIES = 1_000_000
_TRIAL_STEPS = 15
_MAX_STEPS_TO_CATCH_UP = 80
_FIRST_SCORED = BASELINE_STEPS + 1


class _Feed:
    """Sends a run's steps in real time, and notes when each was due and what the worker had used by then."""

    def __init__(self, run: Run, topics: Topics, worker: Worker) -> None:
        self._run, self._topics, self._worker = run, topics, worker
        self._steps = count(_FIRST_SCORED)
        self.due: dict[int, float] = {}
        self.cpu_s: dict[int, float] = {}

    async def send(self) -> int:
        """Send the next step when it is due, and return its number."""
        step = next(self._steps)
        frames = await asyncio.to_thread(self._run.frames, step)
        self.due[step] = self.due[step - 1] + STEP_S if self.due else time.monotonic()
        await asyncio.sleep(self.due[step] - time.monotonic())
        self.cpu_s[step] = self._worker.cpu_s()
        await self._topics.write((self._run, frame) for frame in frames)
        return step

    async def catch_up(self) -> int:
        """Send steps until one finds all earlier ones scored, or for a bounded time. Return that step."""
        step = await self.send()
        for _ in range(_MAX_STEPS_TO_CATCH_UP):
            step = await self.send()
            if self._topics.scores.get(self._key(step - 1), float("inf")) <= self.due[step]:
                break
        return step

    def delay_s(self, step: int) -> float:
        """The time from when a step was due until its score, and any alert that it opened, were read back."""
        scored = self._topics.scores[self._key(step)]
        return max(scored, self._topics.alerts.get(self._key(step), scored)) - self.due[step]

    def _key(self, step: int) -> tuple[str, float]:
        return self._run.name, time_of(step)


def measure(trials: int) -> Iterator[Row]:
    with processes.kafka() as address:
        yield from asyncio.run(_measure(address, Run("million", SERIES, churning=True), trials))


async def _measure(address: str, run: Run, trials: int) -> list[Row]:
    async with open_topics(address) as topics:
        with processes.worker(topics.broker, core=None) as worker:
            await topics.start([run])
            await topics.play([run], range(1, _FIRST_SCORED))
            feed = _Feed(run, topics, worker)
            first = await feed.catch_up()
            for _ in range(trials * _TRIAL_STEPS):
                last = await feed.send()
            await topics.scored(run, last)
            peak_mb, assignments = worker.peak_mb(), worker.assignments()

    if assignments > 1:
        raise RuntimeError("the worker lost its partitions during the run, so its figures do not count")
    if trials > 1 and not topics.alerts:
        raise RuntimeError("the run found none of its faults, so its speed does not count")
    bounds = list(pairwise(range(first, last + 1, _TRIAL_STEPS)))
    shares = [100 * (feed.cpu_s[end] - feed.cpu_s[start]) / (_TRIAL_STEPS * STEP_S) for start, end in bounds]
    delays_s = [list(map(feed.delay_s, range(start, end))) for start, end in bounds]
    what = f"{run.series:,} series at a {STEP_S:g} s step"
    return [
        Row(f"{what}, share of a step that the worker's CPU time takes", shares, "%", at_most=100),
        Row(f"{what}, the worker's peak memory, the fit included", [peak_mb], " MB", at_most=4000),
        Row(f"{what}, time to publish a score, median step", list(map(statistics.median, delays_s)), " s"),
        Row(f"{what}, time to publish a score, worst step", [max(map(max, delays_s))], " s", at_most=STEP_S),
        Row(f"{what}, time to the first score, which waits for the fit", [feed.delay_s(_FIRST_SCORED)], " s"),
        Row(
            f"{what}, time to catch up after the baseline", [feed.due[first] - feed.due[_FIRST_SCORED]], " s"
        ),
    ]
