"""Lists a sweep's runs: each task with no fault, and then with each fault on each tool at each timing."""

import hashlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faultstream.agent.calls import matches
from faultstream.agent.rules import RULE_TYPES
from faultstream.agent.rules.base import Position, call_at
from faultstream.agent_bench.grid import SWEPT_FAULTS, TIMINGS, GridFault
from faultstream.agent_bench.judging.gate import was_tried
from faultstream.agent_bench.judging.records import Cell, JudgedRun
from faultstream.agent_sweep.settings import Settings
from faultstream.agent_sweep.targets import Target, labels_of, usual_calls
from faultstream.agent_sweep.tasks import Task
from faultstream.errors import InputError, counted, quoted
from faultstream.streams.runner import slug

_BASELINE_LIMIT_S = 600
_LEAST_LIMIT_S = 60
_SLOWDOWN_ALLOWED = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class SweepTrial:
    """One run to make. A baseline has no cell."""

    task: Task
    repeat: int
    config: dict[str, Any]
    """The run's faults.json."""
    limit_s: float
    cell: Cell | None = None
    at_call: int = 1
    size: int | None = None
    baselines: Sequence[JudgedRun] = field(default=(), repr=False)
    """The task's runs that passed without a fault."""

    @property
    def folder(self) -> str:
        name = "baseline"
        if cell := self.cell:
            name = f"{cell.fault}-{_file_name(cell.tool)}-{cell.timing}-{cell.persistence}"
        return f"{_file_name(self.task.label)}/{name}-{self.repeat}"

    @property
    def pairing(self) -> tuple[str, ...]:
        """What trials share if they differ only in timing or repeat."""
        return (self.task.label, self.cell.fault, self.cell.tool, self.cell.persistence) if self.cell else ()

    def shows_fault_cannot_act(self, run: JudgedRun) -> bool:
        """Whether the fault was tried from the tool's first call on, and had no effect in a whole run."""
        return self.at_call == 1 and was_tried(run) and run.check == "pass" and not run.episodes


def baseline_trials(tasks: Sequence[Task], settings: Settings) -> list[SweepTrial]:
    limit_s = settings.timeout or _BASELINE_LIMIT_S
    repeats = range(1, settings.repeats + 1)
    return [SweepTrial(task=task, repeat=n, config={}, limit_s=limit_s) for n in repeats for task in tasks]


def faulted_trials(
    passed: Sequence[tuple[Task, Sequence[JudgedRun]]], settings: Settings
) -> list[SweepTrial]:
    """List the runs with faults, given each task's passing baselines. Those on a first call come first."""
    labels = labels_of([*dict.fromkeys(target for _, runs in passed for target in usual_calls(runs))])
    chosen = _chosen(labels, settings.tools)
    trials = [trial for task, runs in passed for trial in _trials_of(task, runs, chosen, settings)]
    planned = {trial.cell.fault for trial in trials if trial.cell}
    if chosen and (unplanned := [name for name in settings.faults if name not in (*planned, "all")]):
        raise InputError(
            f"--fault: {unplanned[0]} suits none of {', '.join(chosen.values())}; "
            "if one of them only reads, mark it as a read"
        )
    if (total := len(trials) * settings.repeats) > settings.max_runs:
        raise InputError(
            f"the sweep would take up to {counted(total, 'run')}, over the limit of {settings.max_runs:,}; "
            "raise --max-runs, or choose with --fault, --tool, --timing and --repeats"
        )
    repeated = [
        replace(trial, repeat=index + 1, config=trial.config | {"seed": settings.seed + index})
        for index in range(settings.repeats)
        for trial in trials
    ]
    return sorted(repeated, key=lambda trial: trial.at_call > 1)


def _chosen(labels: Mapping[Target, str], globs: Sequence[str]) -> dict[Target, str]:
    def is_named(target: Target, glob: str) -> bool:
        return any(matches(name, [glob]) for name in (labels[target], target.name, target.service))

    for glob in globs:
        if labels and not any(is_named(target, glob) for target in labels):
            known = ", ".join(labels.values())
            raise InputError(f"--tool: {quoted(glob)} was not called in the baseline; choose from {known}")
    return {target: labels[target] for target in labels if any(is_named(target, g) for g in globs or ["*"])}


def _trials_of(
    task: Task, baselines: Sequence[JudgedRun], labels: Mapping[Target, str], settings: Settings
) -> Iterator[SweepTrial]:
    calls = usual_calls(baselines)
    slowest_s = max(run.duration_s or 0 for run in baselines)
    common = SweepTrial(
        task=task,
        repeat=1,
        config={},
        limit_s=settings.timeout or _LEAST_LIMIT_S + _SLOWDOWN_ALLOWED * (slowest_s + settings.delay),
        size=statistics.median_low(len(run.calls) for run in baselines),
        baselines=baselines,
    )
    for target in filter(labels.__contains__, calls):
        for name, fault in _faults_for(target, settings.faults).items():
            marks = _read_marks([*calls], target if RULE_TYPES[fault.type].hits == "read" else None)
            for at_call, timing in _timings(calls[target], settings.timings).items():
                for persistence in (
                    ["permanent"] if fault.is_lasting else dict.fromkeys(settings.persistences)
                ):
                    rule = fault.rule(name, persistence, settings.delay) | target.filters()
                    config = marks | {"faults": [rule | {"at_call": at_call}]}
                    cell = Cell(name, timing, persistence, labels[target])
                    yield replace(common, config=config, cell=cell, at_call=at_call)


def _faults_for(target: Target, names: Sequence[str]) -> dict[str, GridFault]:
    def suits(name: str, fault: GridFault) -> bool:
        is_wanted = name in names or "all" in names if names else target.to in fault.usual_for
        return is_wanted and target.to in fault.suits and RULE_TYPES[fault.type].hits in (None, *target.kinds)

    return {name: fault for name, fault in SWEPT_FAULTS.items() if suits(name, fault)}


def _timings(calls: int, timings: Sequence[Position]) -> dict[int, Position]:
    """Return the number of the call at each timing. Of timings that fall on one call, the first is kept.

    >>> _timings(2, ["early", "middle", "late"])
    {1: 'early', 2: 'late'}
    """
    found: dict[int, Position] = {}
    for timing in sorted(timings, key=TIMINGS.index):
        found.setdefault(call_at(timing, calls), timing)
    return found


def _read_marks(targets: Sequence[Target], also: Target | None) -> dict[str, Any]:
    """Return the keys of faults.json that mark as reads the targets whose names say so, and `also`."""
    marks: dict[str, list[str]] = {}
    for target in targets:
        if not target.is_marked_read and (target == also or target.kinds == ("read",)):
            key, glob = target.read_setting()
            marks.setdefault(key, []).append(glob)
    return marks


def _file_name(text: str) -> str:
    """Name a folder after a text. Different texts get different names, even where letter case is ignored."""
    if (short := slug(text).lower()) == text:
        return text
    return f"{short}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"
