"""Lists the agent bench's runs: each job once with no fault, then once per fault, timing and persistence."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from faultstream.agent.calls import Receiver
from faultstream.agent.rules import RULE_TYPES
from faultstream.agent_bench.job import Job
from faultstream.agent_bench.judging.records import Cell
from faultstream.agent_bench.tasks import TASKS

_METHODS = {"read": ["GET"], "write": ["POST", "PATCH"], None: ["GET", "POST", "PATCH"]}
_ANY: tuple[Receiver, ...] = ("tool", "model", "agent")


@dataclass(frozen=True)
class GridFault:
    """A fault as a grid names it: a type of rule with its params."""

    type: str
    params: tuple[tuple[str, object], ...] = ()
    delay_param: str | None = None
    suits: tuple[Receiver, ...] = ("tool", "agent")
    """What a sweep can aim the fault at."""
    usual_for: tuple[Receiver, ...] = ("tool",)
    """What a sweep aims the fault at when it is given no faults."""
    is_lasting: bool = False

    def rule(self, name: str, persistence: str, delay_s: float) -> dict[str, Any]:
        """Return an entry of faults.json that still lacks its filters and its trigger."""
        params = dict(self.params) | ({self.delay_param: float(delay_s)} if self.delay_param else {})
        return {"id": name, "type": self.type, "persistence": persistence, "params": params}


def _of_model(type: str) -> GridFault:
    return GridFault(type, suits=("model",), usual_for=("model",))


FAULTS = {
    "timeout": GridFault("timeout", delay_param="delay_s", suits=_ANY),
    "rate_limit": GridFault(
        "rate_limit", delay_param="retry_after_s", suits=_ANY, usual_for=("tool", "model")
    ),
    "schema_drift": GridFault("schema_drift"),
    "stale_data": GridFault("stale_data"),
    "silently_wrong_values": GridFault("silently_wrong_values"),
    "partial_write": GridFault("partial_write"),
    "half_batch": GridFault("partial_write", (("mode", "subset"),)),
    "garbled_values": GridFault("silently_wrong_values", (("mode", "garble"),), usual_for=()),
    "unreachable": GridFault("unreachable", suits=_ANY),
    "slow": GridFault("slow", delay_param="delay_s", suits=_ANY, usual_for=()),
    "hang": GridFault("hang", suits=_ANY, usual_for=()),
}
"""The faults of the bench, whose services are all tools."""
SWEPT_FAULTS = FAULTS | {
    # Which keys the user's agent relies on is not known.
    "schema_drift": GridFault("schema_drift", (("rename", {"*": "*_v2"}),)),
    "corrupted_confidence": GridFault("corrupted_confidence", usual_for=()),
    "overloaded": _of_model("overloaded"),
    "context_overflow": _of_model("context_overflow"),
    "truncated_reply": _of_model("truncated_reply"),
    "malformed_tool_call": _of_model("malformed_tool_call"),
    "stream_cut": _of_model("stream_cut"),
    "stream_stall": GridFault("stream_stall", suits=("model",), usual_for=()),
    "corrupted_message": GridFault("corrupted_message", suits=("agent",), usual_for=("agent",)),
    "drop": GridFault("drop", usual_for=("agent",)),
    "delay": GridFault("delay", delay_param="delay_s", usual_for=("agent",)),
    "duplicate": GridFault("duplicate", usual_for=("agent",)),
    "dead_peer": GridFault("dead_peer", suits=("agent",), usual_for=("agent",), is_lasting=True),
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

    @property
    def folder(self) -> str:
        cell = self.cell
        return f"{self.job_name}/" + (
            f"{cell.fault}-{cell.timing}-{cell.persistence}" if cell else "baseline"
        )

    def job(self) -> Job:
        return Job.sized(TASKS[self.task], self.size, self.seed)

    def rules(self, job: Job, delay_s: float) -> list[dict[str, Any]]:
        """Return the trial's fault rules. `expected_calls` counts only calls that the fault can affect."""
        if self.cell is None:
            return []
        fault = FAULTS[self.cell.fault]
        reads = job.reads - 1  # The last read finds the queue empty, so a fault could not alter it.
        methods = _METHODS[RULE_TYPES[fault.type].hits]
        calls = reads * ("GET" in methods) + job.writes * ("POST" in methods)
        rule = fault.rule(self.cell.fault, self.cell.persistence, delay_s)
        if fault.type == "silently_wrong_values":
            rule["params"]["in_text"] = False  # A row's summary stays true, so that an agent can notice.
        return [rule | {"methods": methods, "position": self.cell.timing, "expected_calls": calls}]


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
