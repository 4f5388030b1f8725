"""Reads faults.jsonl, the log of an LLM agent's tool calls, decisions and injected faults, for a replay."""

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from faultstream.agent.log import Log, read_log
from faultstream.agent.records import Arrival
from faultstream.errors import InputError, counted, quoted
from faultstream.events import FaultEvent, Frame, Progress, RunStarted, Settings, Source, SourceEvent
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import FAULTS, ROUND_STEPS_S, Fault, check_shape
from faultstream.offline.readers.files import opening_or_empty, read_opening
from faultstream.offline.readers.options import ReadOptions
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.agent.frames import AgentFrames, AgentRecord, time_of
from faultstream.producers.base import TickGrid
from faultstream.runs.playback import Playable
from faultstream.runs.recording import is_recording
from faultstream.streams.runner import new_run_id
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS

MAX_AGENT_STEPS = 1_000_000
"""The limit on a log's steps. One wrong time in a log could otherwise ask for any number."""

_RECORDS_PER_STEP = 50
_MIN_STEPS = 40
_MAX_TIME_S = 1e11
_MERGE_WITHIN_STEPS = 3
"""A rule's episodes (bursts of hits) this close are merged, or a rule with a rate would make many faults."""


class AgentLogReader(Reader):
    """Recognizes a log by its `start` line. It also accepts any .jsonl file that the user names."""

    kind = "agent"
    description = "log of an agent's calls"
    needs = "an agent's faults.jsonl"
    suffixes = (".jsonl",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Playable:
        return read_agent_log(recording.path, recording.name, options.step_s or options.window_s)

    def recognizes(self, file: Path) -> bool:
        is_log = super().recognizes(file) and _looks_like_agent_log(opening_or_empty(file))
        return is_log and not is_recording(file.parent / "recording")  # The recording has the same data.

    def find_named(self, file: Path) -> RecordingRef | None:
        # The file is read first, so that a binary file is refused with an error that names its format.
        is_log = _looks_like_agent_log(read_opening(file)) or super().recognizes(file)
        return RecordingRef(self, file) if is_log else None


def _looks_like_agent_log(opening: str) -> bool:
    first = opening.lstrip().partition("\n")[0]
    return bool(re.search(r'"event"\s*:\s*"start"', first)) and '"run_id"' in first


@dataclass
class _RuleInterval:
    """A span of time in which one rule kept hitting the calls to one service."""

    rule: str
    kind: str
    service: str
    start: float
    end: float
    episodes: set[int]
    hits: int = 0


def read_agent_log(path: Path, name: str, step_s: float | None = None) -> Playable:
    """Read a log as a run. Unless a step is given, one is chosen from the log's length."""
    log = read_log(path)
    records: list[AgentRecord] = [*log.calls, *log.decisions]
    records.sort(key=time_of)
    if not records:
        raise InputError(f"{path}: holds no call and no decision; did the agent use the proxy's URL?")
    if not all(0 <= time_of(record) < _MAX_TIME_S for record in records):
        raise InputError(f'{path}: holds a time that is not in Unix seconds; check each "ts"')
    arrivals = sorted((Arrival(call.call, call.service, call.ts) for call in log.calls), key=time_of)
    start, end = time_of(records[0]), time_of(records[-1])
    step_s = step_s or _step_for(end - start, min(filter(None, map(len, (log.calls, log.decisions)))))
    _check_size(path, log, (end - start) / step_s)

    intervals = _intervals(log, step_s)
    healthy_until = intervals[0].start if intervals else end
    notes = [
        f"{counted(len(log.calls), 'call')} and {counted(len(log.decisions), 'decision')} "
        f"were counted in steps of {step_s:g} s"
    ]
    if intervals and healthy_until - start < MIN_BASELINE_WINDOWS * step_s:
        notes.append("the first fault comes too early for a healthy baseline; start it later, with at_call")
    run = new_run_id(name)
    sources = (tool_calls.SOURCE, *([confidence.SOURCE] if log.decisions else []))

    def frames_of(source: Source) -> Iterator[Frame]:
        frames = AgentFrames(run, source, TickGrid(start, step_s))
        for record in heapq.merge(arrivals, records, key=time_of):
            yield from frames.before(time_of(record))
            frames.add(record)
        yield from frames.cut_off()

    def events() -> Iterator[SourceEvent]:
        yield from _fault_events(log, intervals, run, end)
        yield Progress(run=run, source=FAULTS.name, time=end, done=True)
        yield from heapq.merge(*map(frames_of, sources), key=lambda frame: frame.time)
        yield from (Progress(run=run, source=source.name, time=end, done=True) for source in sources)

    settings = Settings(baseline_until=max(start, (start + healthy_until) / 2), window_s=step_s)
    started = RunStarted(
        run=run, name=name, start=start, step_s=step_s, sources=(*sources, FAULTS), settings=settings
    )
    return Playable(started, events, tuple(notes))


def _step_for(duration_s: float, records: int) -> float:
    """Choose a round step with enough records in each, if that leaves enough steps to learn from."""
    steps = max(_MIN_STEPS, records / _RECORDS_PER_STEP)
    return float(max((s for s in ROUND_STEPS_S if s <= duration_s / steps), default=ROUND_STEPS_S[0]))


def _check_size(path: Path, log: Log, steps: float) -> None:
    if not steps <= MAX_AGENT_STEPS:
        raise InputError(
            f'{path}: is over the limit of {MAX_AGENT_STEPS:,} steps; check each "ts", or lengthen --window'
        )
    services = {call.service for call in log.calls}
    stages = {stage.name for decision in log.decisions for stage in decision.stages}
    check_shape(str(path), math.ceil(steps), len(services) * (2 + len(tool_calls.QUANTILES)) + len(stages))


def _intervals(log: Log, step_s: float) -> list[_RuleInterval]:
    intervals = []
    latest: dict[tuple[str, str], _RuleInterval] = {}
    configured = {rule.id for rule in log.start.config.faults}  # Any other rule came from an experiment.
    for call in log.calls:
        if not ((mark := call.fault) and mark.applied):
            continue
        service = mark.dead or call.service  # The receiver of a dead agent's call has no fault.
        interval = latest.get((mark.id, service))
        if interval is None or (
            mark.id in configured
            and mark.episode not in interval.episodes
            and call.ts > interval.end + _MERGE_WITHIN_STEPS * step_s
        ):
            interval = _RuleInterval(mark.id, mark.type, service, call.ts, call.ts, set())
            latest[mark.id, service] = interval
            intervals.append(interval)
        interval.end = max(interval.end, time_of(call))
        interval.episodes.add(mark.episode)
        interval.hits += 1
    return intervals


def _fault_events(log: Log, intervals: Sequence[_RuleInterval], run: str, end: float) -> Iterator[FaultEvent]:
    rules = {rule.id: rule for rule in log.start.config.faults}
    unused = log.never_applied
    width = len(str(len(intervals) + len(unused)))
    for number, interval in enumerate(intervals, 1):
        fault = Fault(interval.start, interval.end, interval.service, interval.kind)
        detail = f"the rule {quoted(interval.rule)} hit {counted(interval.hits, 'call')}"
        yield fault.event(run, f"{number:0{width}d}", "active", detail)
        if interval.rule not in rules or rules[interval.rule].persistence != "permanent":
            yield fault.event(run, f"{number:0{width}d}", "cleared", detail)
    for number, id in enumerate(unused, len(intervals) + 1):
        rule = rules.get(id)  # An experiment adds its rules later, and names each <type>-<number>.
        service, kind = (rule.service, rule.type) if rule else (None, id.rsplit("-", 1)[0])
        fault = Fault(end, end, service or "any service", kind)
        yield fault.event(run, f"{number:0{width}d}", "failed", f"the rule {quoted(id)} hit no call")
