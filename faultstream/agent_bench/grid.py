"""Lists the agent bench's runs: each job once with no fault, then once per fault, timing and persistence."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from faultstream.agent_bench.job import Job
from faultstream.agent_bench.judging.records import Cell
from faultstream.agent_bench.tasks import TASKS

_READS, _WRITES = ("GET",), ("POST", "PATCH")


@dataclass(frozen=True)
class _Fault:
    type: str
    methods: tuple[str, ...] = _READS + _WRITES
    params: tuple[tuple[str, object], ...] = ()
    delay_param: str | None = None


FAULTS = {
    "timeout": _Fault("timeout", delay_param="delay_s"),
    "rate_limit": _Fault("rate_limit", delay_param="retry_after_s"),
    "schema_drift": _Fault("schema_drift", _READS),
    "stale_data": _Fault("stale_data", _READS),
    "silently_wrong_values": _Fault("silently_wrong_values", _READS),
    "partial_write": _Fault("partial_write", _WRITES),
    "half_batch": _Fault("partial_write", _WRITES, (("mode", "subset"),)),
    "garbled_values": _Fault("silently_wrong_values", _READS, (("mode", "garble"),)),
    "unreachable": _Fault("unreachable"),
    "slow": _Fault("slow", delay_param="delay_s"),
    "hang": _Fault("hang"),
}
USUAL_FAULTS = tuple(FAULTS)[:6]
TIMINGS = ("early", "middle", "late")
PERSISTENCES = ("transient", "permanent")


@dataclass(frozen=True)
class BenchTrial:
    """One run to make: a job, and the cell of the grid that gives its fault, or None for the baseline."""

    task: str
    size: int
    seed: int
    cell: Cell | None

    @property
    def job_name(self) -> str:
        return f"{self.task}-{self.size}-seed{self.seed}"

    def job(self) -> Job:
        return Job.sized(TASKS[self.task], self.size, self.seed)

    def rules(self, job: Job, delay_s: float) -> list[dict[str, Any]]:
        """Return the trial's fault rules. `expected_calls` counts only calls that the fault can affect."""
        if self.cell is None:
            return []
        fault = FAULTS[self.cell.fault]
        reads = job.reads - 1  # The last read finds the queue empty, so a fault could not alter it.
        rule = {
            "id": self.cell.fault,
            "type": fault.type,
            "methods": list(fault.methods),
            "position": self.cell.timing,
            "expected_calls": reads * ("GET" in fault.methods) + job.writes * ("POST" in fault.methods),
            "persistence": self.cell.persistence,
            "params": dict(fault.params) | ({fault.delay_param: delay_s} if fault.delay_param else {}),
        }
        return [rule]


@dataclass(frozen=True, kw_only=True)
class TrialMatrix:
    """The chosen values on each axis of the grid. Iterating gives the trial for every combination."""

    tasks: Sequence[str]
    sizes: Sequence[int]
    seeds: Sequence[int]
    faults: Sequence[str]
    timings: Sequence[str]
    persistences: Sequence[str]

    def __iter__(self) -> Iterator[BenchTrial]:
        cells = itertools.starmap(Cell, _combinations(self.faults, self.timings, self.persistences))
        for seed, task, size, cell in _combinations(self.seeds, self.tasks, self.sizes, [None, *cells]):
            yield BenchTrial(task, size, seed, cell)


def _combinations(*choices: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    return itertools.product(*map(dict.fromkeys, choices))
