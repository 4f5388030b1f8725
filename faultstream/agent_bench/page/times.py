"""Sets the time that each run took against the time that its task takes without a fault."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from faultstream.agent_bench.judging.rates import faults_of
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page import outcomes


@dataclass(frozen=True)
class Timed:
    run: JudgedRun
    duration_s: float
    baseline_s: float | None
    """The median duration of the same agent's baselines of the same task."""


@dataclass(frozen=True)
class Time:
    """The durations of some runs. There is at least one."""

    runs: list[Timed]

    @property
    def median_s(self) -> float:
        return median(each.duration_s for each in self.runs)

    @property
    def added_s(self) -> float | None:
        added = [each.duration_s - each.baseline_s for each in self.runs if each.baseline_s is not None]
        return median(added) if added else None

    @property
    def longest(self) -> Timed:
        return max(self.runs, key=lambda each: each.duration_s)

    @property
    def timeouts(self) -> int:
        return sum(each.run.ending == "timeout" for each in self.runs)


@dataclass(frozen=True)
class AgentTimes:
    timed: dict[str, Timed]
    """Every run that has a duration, by its id."""
    baseline: Time | None
    faults: dict[str, Time]
    """The runs in which each fault took effect. The fault that adds the most time is first."""

    @property
    def total_s(self) -> float:
        return sum(each.duration_s for each in self.timed.values())


def by_agent(runs: Sequence[JudgedRun]) -> dict[str, AgentTimes]:
    """Leave out runs that have no duration, and agents that have no other runs."""
    agents = {agent: _timed(its_runs) for agent, its_runs in outcomes.by_agent(runs).items()}
    return {agent: _times(timed) for agent, timed in agents.items() if timed}


def _timed(runs: Sequence[JudgedRun]) -> list[Timed]:
    durations = [(run, run.duration_s) for run in runs if run.duration_s is not None]
    baselines = defaultdict(list)
    for run, duration_s in durations:
        if run.baseline:
            baselines[run.task].append(duration_s)
    usual_s = {task: median(seconds) for task, seconds in baselines.items()}
    return [Timed(run, duration_s, usual_s.get(run.task)) for run, duration_s in durations]


def _times(timed: Sequence[Timed]) -> AgentTimes:
    faults: dict[str, Time] = defaultdict(lambda: Time([]))
    for each in timed:
        for fault in faults_of(each.run) if each.run.episodes else ():
            faults[fault].runs.append(each)
    baselines = [each for each in timed if each.run.baseline]
    return AgentTimes(
        timed={each.run.run_id: each for each in timed},
        baseline=Time(baselines) if baselines else None,
        faults=dict(sorted(faults.items(), key=lambda row: (-(row[1].added_s or 0), -row[1].median_s))),
    )
