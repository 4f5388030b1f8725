"""The producer of a live agent's frames. It is here as it joins an injector's engine to the meters."""

import time
from collections import deque
from collections.abc import AsyncGenerator

from faultstream.agent.engine import FaultEngine
from faultstream.events import Frame, Source, SourceEvent
from faultstream.producers.agent.frames import AgentFrames, AgentRecord, time_of
from faultstream.producers.base import TickGrid, sleep_until


class AgentFeed:
    """The engine must be called from this event loop, as the proxy calls it."""

    def __init__(self, engine: FaultEngine, source: Source) -> None:
        self._engine = engine
        self.source = source

    async def check(self) -> None:
        """The agent may start after the run does, so only the baseline can show that it is missing."""

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        frames = AgentFrames(run, self.source, grid)
        ended: deque[Frame] = deque()

        def count(record: AgentRecord) -> None:
            ended.extend(frames.before(time_of(record)))
            frames.add(record)

        with self._engine.observed(on_finish=count, on_begin=count), self._engine.reporting_to(count):
            while True:
                await sleep_until(frames.tick)
                ended.extend(frames.before(time.time()))
                while ended:
                    yield ended.popleft()
