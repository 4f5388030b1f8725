"""An agent's faults.jsonl as a run: calls and decisions become frames, and episodes become faults."""

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from faultstream.agent.log import Log, read_log
from faultstream.agent.records import Arrival
from faultstream.errors import InputError
from faultstream.events import FaultEvent, Frame, Progress, RunStarted, Settings, Source, SourceEvent
from faultstream.offline.readers.limits import MAX_AGENT_STEPS, check_shape
from faultstream.offline.readers.steps import ROUND_STEPS_S
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.agent.frames import AgentFrames, AgentRecord, time_of
from faultstream.producers.base import TickGrid
from faultstream.quoting import counted, quoted
from faultstream.streams.runner import new_run_id
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS

_FAULTS = Source("faults", "faults")
_RECORDS_A_STEP = 50
_FEWEST_STEPS = 40
_LATEST_S = 1e11
_JOINED_STEPS = 3
"""Episodes this close are one fault, or a rule with a rate would make a fault of every call that it hit."""


def looks_like_agent_log(opening: str) -> bool:
    first = opening.lstrip().partition("\n")[0]
    return bool(re.search(r'"event"\s*:\s*"start"', first)) and '"run_id"' in first


@dataclass
class _Stretch:
    """What one rule did to one service, without a pause."""

    rule: str
    kind: str
    service: str
    start: float
    end: float
    episodes: set[int]
    hits: int = 0


class AgentLog:
    def __init__(self, path: Path, name: str, step_s: float | None = None) -> None:
        log = read_log(path)
        records: list[AgentRecord] = [*log.calls, *log.decisions]
        self._records = sorted(records, key=time_of)
        if not self._records:
            raise InputError(f"{path}: holds no call and no decision; did the agent use the proxy's URL?")
        if not all(0 <= time_of(record) < _LATEST_S for record in records):
            raise InputError(f'{path}: holds a time that is not in Unix seconds; check each "ts"')
        self._arrivals = sorted((Arrival(c.call, c.service, c.ts) for c in log.calls), key=time_of)
        start, end = time_of(self._records[0]), time_of(self._records[-1])
        step_s = step_s or _step_for(end - start, min(filter(None, map(len, (log.calls, log.decisions)))))
        _check_size(path, log, (end - start) / step_s)

        stretches = _stretches(log, step_s)
        quiet_until = stretches[0].start if stretches else end
        sources = (tool_calls.SOURCE, *([confidence.SOURCE] if log.decisions else []))
        self.started = RunStarted(
            run=new_run_id(name),
            name=name,
            start=start,
            step_s=step_s,
            sources=(*sources, _FAULTS),
            settings=Settings(baseline_until=max(start, (start + quiet_until) / 2), window_s=step_s),
        )
        self._faults = list(_fault_events(log, stretches, self.started.run, end))
        self.notes = (
            f"{counted(len(log.calls), 'call')} and {counted(len(log.decisions), 'decision')} "
            f"were counted in steps of {step_s:g} s",
        ) + (
            ("the first fault comes too early for a healthy baseline; start it later, with at_call",)
            if stretches and quiet_until - start < MIN_BASELINE_WINDOWS * step_s
            else ()
        )

    def events(self) -> Iterator[SourceEvent]:
        run, end = self.started.run, time_of(self._records[-1])
        yield from self._faults
        yield Progress(run=run, source=_FAULTS.name, time=end, done=True)
        sources = [source for source in self.started.sources if source != _FAULTS]
        yield from heapq.merge(*map(self._frames, sources), key=lambda frame: frame.time)
        yield from (Progress(run=run, source=source.name, time=end, done=True) for source in sources)

    def _frames(self, source: Source) -> Iterator[Frame]:
        frames = AgentFrames(self.started.run, source, TickGrid(self.started.start, self.started.step_s))
        for record in heapq.merge(self._arrivals, self._records, key=time_of):
            yield from frames.before(time_of(record))
            frames.add(record)
        yield from frames.cut_off()


def _step_for(duration_s: float, records: int) -> float:
    """Long enough for a step's figures to mean something, if that leaves enough steps to learn from."""
    steps = max(_FEWEST_STEPS, records / _RECORDS_A_STEP)
    return float(max((s for s in ROUND_STEPS_S if s <= duration_s / steps), default=ROUND_STEPS_S[0]))


def _check_size(path: Path, log: Log, steps: float) -> None:
    if not steps <= MAX_AGENT_STEPS:
        raise InputError(
            f'{path}: is over the limit of {MAX_AGENT_STEPS:,} steps; check each "ts", or lengthen --window'
        )
    services = {call.service for call in log.calls}
    stages = {stage.name for decision in log.decisions for stage in decision.stages}
    check_shape(str(path), math.ceil(steps), len(services) * (2 + len(tool_calls.QUANTILES)) + len(stages))


def _stretches(log: Log, step_s: float) -> list[_Stretch]:
    stretches = []
    latest: dict[tuple[str, str], _Stretch] = {}
    configured = {rule.id for rule in log.start.config.faults}  # Any other was one fault of an experiment.
    for call in log.calls:
        if not ((mark := call.fault) and mark.applied):
            continue
        stretch = latest.get((mark.id, call.service))
        if stretch is None or (
            mark.id in configured
            and mark.episode not in stretch.episodes
            and call.ts > stretch.end + _JOINED_STEPS * step_s
        ):
            stretch = _Stretch(mark.id, mark.type, call.service, call.ts, call.ts, set())
            latest[mark.id, call.service] = stretch
            stretches.append(stretch)
        stretch.end = max(stretch.end, time_of(call))
        stretch.episodes.add(mark.episode)
        stretch.hits += 1
    return stretches


def _fault_events(log: Log, stretches: Sequence[_Stretch], run: str, end: float) -> Iterator[FaultEvent]:
    rules = {rule.id: rule for rule in log.start.config.faults}
    unused = log.never_applied
    width = len(str(len(stretches) + len(unused)))
    for number, stretch in enumerate(stretches, 1):
        active = FaultEvent(
            run=run,
            source=_FAULTS.name,
            fault=f"{number:0{width}d}",
            state="active",
            time=stretch.start,
            target=stretch.service,
            kind=stretch.kind,
            detail=f"the rule {quoted(stretch.rule)} hit {counted(stretch.hits, 'call')}",
        )
        yield active
        if stretch.rule not in rules or rules[stretch.rule].persistence != "permanent":
            yield structs.replace(active, state="cleared", time=stretch.end)
    for number, id in enumerate(unused, len(stretches) + 1):
        rule = rules.get(id)  # An experiment adds its rules later, and names each <type>-<number>.
        yield FaultEvent(
            run=run,
            source=_FAULTS.name,
            fault=f"{number:0{width}d}",
            state="failed",
            time=end,
            target=(rule.service if rule else None) or "any service",
            kind=rule.type if rule else id.rsplit("-", 1)[0],
            detail=f"the rule {quoted(id)} hit no call",
        )
