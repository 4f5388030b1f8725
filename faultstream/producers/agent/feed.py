"""The producer of a live agent's frames."""

import time
from collections import deque
from collections.abc import AsyncGenerator

from faultstream.agent.engine import FaultEngine
from faultstream.events import Frame, Source, SourceEvent
from faultstream.producers.agent.frames import AgentFrames, AgentRecord, time_of
from faultstream.producers.base import Producer, TickGrid, sleep_until


class AgentFeed(Producer):
    """Reports the calls or decisions that pass through a fault engine, which must run on this event loop.

    It has no `check`, because the agent may start after the run does.
    """

    engine: FaultEngine
    source: Source

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        frames = AgentFrames(run, self.source, grid)
        ended: deque[Frame] = deque()

        def count(record: AgentRecord) -> None:
            ended.extend(frames.before(time_of(record)))
            frames.add(record)

        with self.engine.observed(on_begin=count, on_finish=count, on_decision=count):
            while True:
                await sleep_until(frames.tick)
                ended.extend(frames.before(time.time()))
                while ended:
                    yield ended.popleft()
