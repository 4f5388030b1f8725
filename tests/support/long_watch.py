"""A made-up watch with two marked faults and a deploy, long enough to outlive a short retention."""

import asyncio
import contextlib

from faultstream.events import Deploy, FaultEvent, Score
from faultstream.experiments.checkpoint import resume_point
from faultstream.experiments.live import CONTROL, LiveRun
from faultstream.offline.readers.search import registered_readers
from faultstream.offline.replay import replay
from faultstream.runs.playback import Overrides
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.runs import START, only

STARTED = runs.started(sources=(CONTROL, runs.SOURCES[0]), baseline_until=START + 59)
RETAIN_S, MARGIN_S, STEPS = 140, 10, 380
OLD_FAULT, NEW_FAULT, DEPLOY = (115, 123), (335, 343), 72
BEFORE_PRUNING = 275
"""The old fault ages out soon after this step."""


def stream():
    values = runs.table(STEPS, OLD_FAULT)
    values[NEW_FAULT[0] + 1 : NEW_FAULT[1] + 1, 4:] *= 10
    marks = {DEPLOY: Deploy(run="run", source=CONTROL.name, time=START + DEPLOY - 0.5, service="api")}
    for target, steps in ("carts", OLD_FAULT), ("db", NEW_FAULT):
        for state, step in zip(("active", "cleared"), steps, strict=True):
            fields = {"fault": target, "state": state, "target": target, "kind": "cpu"}
            marks[step + 1] = FaultEvent(run="run", source=CONTROL.name, time=START + step + 0.5, **fields)
    return [[*filter(None, [marks.get(step)]), runs.frame(step, row)] for step, row in enumerate(values)]


STREAM = stream()


class Watched:
    def __init__(self, out, runner, started=STARTED):
        self.out, self.seen = out, []
        self.live = LiveRun(started, out, runner, 60, [self.seen.append])

    async def reach(self, last):
        """Publish what the run lacks up to a step, with a checkpoint at every fifth."""
        for step, events in enumerate(STREAM[: last + 1]):
            if START + step > self.live.reached:
                for event in events:
                    if event not in self.seen:
                        self.live.publish(event)
                while only(Score, self.seen[-9:])[-1].time < START + step:
                    await asyncio.sleep(0.001)
                if step % 5 == 0:
                    await self.live.save_checkpoint()


@contextlib.asynccontextmanager
async def watching(out, retain_s=RETAIN_S, *, ends=True):
    """Begin a watch, or resume the one in the folder."""
    async with open_runner(None) as runner:
        point = await resume_point(out, runner) if (out / "recording").exists() else None
        watch = Watched(out, runner, point.started if point else STARTED)
        await watch.live.resume(point) if point else watch.live.begin()
        watch.live.retention.retain_s, watch.live.open_ended = retain_s, not ends
        yield watch
        await watch.live.finish()


def rows(folder):
    """Each row of scores.csv by its step."""
    lines = (folder / "scores.csv").read_text().splitlines()[1:]
    by_step = {round(float(line.split(",")[0]) - START): line for line in lines}
    assert len(by_step) == len(lines)
    return by_step


async def replayed(path, out, **overrides):
    notes = []
    done = await replay(
        [path],
        out,
        readers=registered_readers(),
        overrides=Overrides(**overrides),
        on_note=lambda _, note: notes.append(note),
    )
    assert not done.unscored
    return done.results, notes
