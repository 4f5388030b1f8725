"""Lays runs out by fault, tool and timing, and sets apart the faults that never took effect."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from faultstream.agent_bench.grid import TIMINGS
from faultstream.agent_bench.judging.rates import FaultRates, RatesSummary, faults_of
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.judging.wording import why_idle
from faultstream.agent_bench.page import labels
from faultstream.agent_bench.page.outcomes import by_agent, grouped, worst_groups_first


class Target(NamedTuple):
    """A row of a fault's table. Either part may be empty."""

    tool: str
    persistence: str


@dataclass(frozen=True)
class Fault:
    """A fault that took effect at least once. `runs` are by agent, and then by target, worst first."""

    timings: list[str]
    """The timings of all faults, so that their columns line up."""
    rates: dict[str, FaultRates]
    runs: dict[str, dict[Target, list[JudgedRun]]]

    @property
    def rank(self) -> tuple[float, float]:
        """The highest silent failure rate of any agent comes first, and then the lowest recovery rate."""
        counted = (rates for rates in self.rates.values() if rates.recovery.runs)
        ranks = ((-(rates.silent_failure.value or 0), rates.recovery.value or 0) for rates in counted)
        return min(ranks, default=(1, 0))

    def hit(self, agent: str) -> list[JudgedRun]:
        """Return the agent's runs in which the fault took effect, whether or not the rates count them."""
        return list(
            {run.run_id: run for row in self.runs[agent].values() for run in row if run.episodes}.values()
        )

    @staticmethod
    def at(runs: Sequence[JudgedRun], timing: str) -> list[JudgedRun]:
        return [run for run in runs if _timing(run) == timing]


class Idle(NamedTuple):
    """A rule that did nothing in some runs of an agent."""

    agent: str
    fault: str
    tool: str
    reason: str


def by_fault(runs: Sequence[JudgedRun], summary: RatesSummary) -> dict[str, Fault]:
    tried = defaultdict(list)
    for run in runs:
        for name in faults_of(run):
            tried[name].append(run)
    used = grouped((run for its_runs in tried.values() for run in its_runs), _timing)
    timings = list(dict.fromkeys([*(timing for timing in TIMINGS if timing in used), *used]))
    faults = {
        name: _fault(name, its_runs, timings, summary)
        for name, its_runs in worst_groups_first(tried).items()
        if any(run.episodes for run in its_runs)
    }
    return dict(sorted(faults.items(), key=lambda row: row[1].rank))


def without_effect(runs: Sequence[JudgedRun]) -> dict[Idle, list[JudgedRun]]:
    idle = defaultdict(list)
    for run in runs:
        for rule in idle_rules(run):
            idle[rule].append(run)
    return dict(sorted(idle.items()))


def idle_rules(run: JudgedRun) -> Iterator[Idle]:
    if run.cell and not run.episodes:
        yield Idle(run.agent, run.cell.fault, run.cell.tool, why_idle(run))
    else:
        yield from (Idle(run.agent, rule, "", why_idle(run, rule)) for rule in run.never_applied)


def _fault(name: str, runs: Sequence[JudgedRun], timings: list[str], summary: RatesSummary) -> Fault:
    return Fault(
        timings=timings,
        rates={
            agent: rates.by_fault[name] for agent, rates in summary.agents.items() if name in rates.by_fault
        },
        runs={agent: _by_target(name, its_runs) for agent, its_runs in by_agent(runs).items()},
    )


def _by_target(fault: str, runs: Sequence[JudgedRun]) -> dict[Target, list[JudgedRun]]:
    rows = defaultdict(list)
    for run in runs:
        for tool in labels.tools(run, fault):
            rows[Target(tool, run.cell.persistence if run.cell else "")].append(run)
    hit = {target: runs for target, runs in sorted(rows.items()) if any(run.episodes for run in runs)}
    return worst_groups_first(hit)


def _timing(run: JudgedRun) -> str:
    return run.cell.timing if run.cell else ""
