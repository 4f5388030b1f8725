"""Renders the agent bench's HTML report, which compares agents by their rates, verdicts and calls."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from faultstream.agent_bench.grid import FAULTS, PERSISTENCES, TIMINGS
from faultstream.agent_bench.judging import wording
from faultstream.agent_bench.judging.rates import EXCLUSIONS, Gate, RatesSummary
from faultstream.agent_bench.judging.records import Cell, JudgedCall, JudgedRun
from faultstream.reports.page import fill

_CALLS_PER_PAGE = 30_000
_MIN_CALLS_PER_RUN = 20
_CELLS = [None, *itertools.starmap(Cell, itertools.product(FAULTS, TIMINGS, PERSISTENCES))]


class _TaskGrid(dict[Cell | None, dict[str, dict[str, JudgedRun]]]):
    """The runs of one task at one size, by cell, seed and agent."""

    def at(self, agent: str, cell: Cell | None) -> list[JudgedRun]:
        return [runs[agent] for runs in self.get(cell, {}).values() if agent in runs]

    def used(self, dimension: str) -> list[str]:
        return list(dict.fromkeys(getattr(cell, dimension) for cell in _CELLS if cell and cell in self))


def render(runs: Sequence[JudgedRun], summary: RatesSummary) -> str:
    boards: dict[tuple[str, int], _TaskGrid] = defaultdict(_TaskGrid)
    for run in sorted(runs, key=lambda run: _CELLS.index(run.cell)):
        task, size, seed = run.task.split("-")
        boards[task, int(size)].setdefault(run.cell, {}).setdefault(seed, {})[run.agent] = run
    limit = max(_MIN_CALLS_PER_RUN, _CALLS_PER_PAGE // max(1, len(runs)))
    return fill(
        "bench.html",
        __package__,
        say=wording,
        Cell=Cell,
        exclusions=EXCLUSIONS,
        agents=summary.agents,
        doubts=Gate(runs, baselines_suffice=True).doubts(),
        boards=sorted(boards.items()),
        timings=TIMINGS,
        persistences=PERSISTENCES,
        excerpt=lambda run: excerpt(run.calls, limit),
    )


def excerpt(calls: Sequence[JudgedCall], limit: int) -> list[JudgedCall | int]:
    """Keep `limit` calls, starting just before the first fault. An integer counts the calls omitted there."""
    first = next((index for index, call in enumerate(calls) if call.fault), 0)
    start = max(0, min(first - 3, len(calls) - limit))
    parts: list[JudgedCall | int] = [start, *calls[start : start + limit], max(0, len(calls) - start - limit)]
    return [part for part in parts if part]
