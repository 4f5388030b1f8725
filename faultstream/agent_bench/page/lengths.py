"""Gives agents' outcomes by the length of the task."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from faultstream.agent_bench.judging.rates import FaultRates, exclusions
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page.outcomes import by_agent, grouped
from faultstream.errors import counted

_MAX_ROWS = 8


@dataclass(frozen=True)
class Length:
    """The runs that count towards the rates, by agent, for tasks of one length or range of lengths."""

    runs: dict[str, list[JudgedRun]]

    def rates(self, agent: str) -> FaultRates:
        return FaultRates.of(self.runs[agent])


def by_length(runs: Sequence[JudgedRun]) -> dict[str, Length]:
    """Return a row for each length, shortest first. Many lengths share a row for each power of two."""
    sizes = _sizes(runs)
    left_out = {run_id for its_runs in by_agent(runs).values() for run_id in exclusions(its_runs)}
    counting = [run for run in runs if not run.baseline and run.run_id not in left_out]
    many = len({sizes[run.run_id] for run in counting}) > _MAX_ROWS
    rows = grouped(counting, lambda run: sizes[run.run_id].bit_length() if many else sizes[run.run_id])
    return {
        _label([sizes[run.run_id] for run in row]): Length(by_agent(row)) for _, row in sorted(rows.items())
    }


def _sizes(runs: Sequence[JudgedRun]) -> dict[str, int]:
    """Return each run's size by its id. If a task's runs store none, count the calls of its baseline."""
    sizes: dict[str, int] = {}
    for task in grouped(runs, lambda run: (run.agent, run.task)).values():
        stored = [run.size for run in task if run.size is not None]
        known = stored or [len(run.calls) for run in task if run.baseline]
        if known:  # Without a baseline, no run of the task counts.
            usual = statistics.median_low(known)
            sizes |= {run.run_id: usual if run.size is None else run.size for run in task}
    return sizes


def _label(sizes: Sequence[int]) -> str:
    least, most = min(sizes), max(sizes)
    return (f"{least:,} to " if least < most else "") + counted(most, "call")
