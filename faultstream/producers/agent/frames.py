"""Groups an agent's tool calls and decisions into one frame per step, either live or from its log."""

import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator

from msgspec import structs

from faultstream.agent.engine import FaultEngine
from faultstream.agent.records import Arrival, CallRecord, DecisionRecord
from faultstream.events import Frame, Source, SourceEvent
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.base import Producer, TickGrid, sleep_until

AgentRecord = Arrival | CallRecord | DecisionRecord


def time_of(record: AgentRecord) -> float:
    """Return the time at which a record is counted. For a call that is its end, when its result is known."""
    return record.ts + record.latency_s if isinstance(record, CallRecord) else record.ts


class AgentFrames:
    """Builds the frames of one source, calls or decisions. A step that is seen only in part has no rate."""

    def __init__(self, run: str, source: Source, grid: TickGrid) -> None:
        self._run, self._source = run, source
        self._step_s = grid.step_s
        self._ticks = grid.ticks()
        self._meter = tool_calls.CallMeter() if source == tool_calls.SOURCE else confidence.ConfidenceMeter()
        self._seen_whole = False
        self.tick = next(self._ticks)
        """The end of the step that is being counted."""

    def add(self, record: AgentRecord) -> None:
        """Count a record if it belongs to this source. Exhaust `before` for the record's time first."""
        match self._meter, record:
            case tool_calls.CallMeter() as calls, Arrival() as arrival:
                calls.begin(arrival.call, arrival.service, arrival.ts)
            case tool_calls.CallMeter() as calls, CallRecord() as call:
                calls.end(call.call, call.service, status=call.status, latency_s=call.latency_s)
            case confidence.ConfidenceMeter() as decisions, DecisionRecord() as decision:
                decisions.add([(stage.name, stage.confidence) for stage in decision.stages], decision.correct)

    def before(self, moment: float) -> Iterator[Frame]:
        """Yield the frames of the steps that end before this time."""
        while self.tick < moment:
            yield from self._end_step()

    def cut_off(self) -> Iterator[Frame]:
        self._seen_whole = False
        return self._end_step()

    def _end_step(self) -> Iterator[Frame]:
        end, step_s = self.tick, self._step_s if self._seen_whole else None
        self.tick, self._seen_whole = next(self._ticks), True
        if isinstance(self._meter, tool_calls.CallMeter):
            step = self._meter.take(end, step_s)
        else:
            step = tool_calls.CallSample(self._meter.take(step_s))
        frames = Frame.split(self._run, self._source.name, end, list(step.values), list(step.values.values()))
        return (
            structs.replace(
                frame,
                at_least=tuple(name for name in step.at_least if name in frame.series),
                pending=tuple(step.pending),
                waiting_since=step.waiting_since,
                ranges_s=step.ranges_s,
            )
            for frame in frames
        )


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

        with self.engine.observed(on_begin=count, on_answer=count, on_decision=count):
            while True:
                await sleep_until(frames.tick)
                ended.extend(frames.before(time.time()))
                while ended:
                    yield ended.popleft()
