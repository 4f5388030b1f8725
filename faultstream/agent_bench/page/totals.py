"""Counts, for each agent, the runs with each kind of mistake and with each reaction to a fault."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faultstream.agent_bench.judging.rates import RatesSummary
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page.outcomes import by_agent


@dataclass(frozen=True)
class Totals:
    runs: dict[str, Counter[str]]
    """How many runs have each name, by agent. The commonest name is first."""
    out_of: dict[str, int]

    @classmethod
    def of(cls, counts: Mapping[str, Mapping[str, int]], out_of: dict[str, int]) -> "Totals":
        runs: dict[str, Counter[str]] = defaultdict(Counter)
        for agent, its_counts in counts.items():
            for name, count in its_counts.items():
                runs[name][agent] = count
        return cls(dict(sorted(runs.items(), key=lambda row: -row[1].total())), out_of)


def mistakes(summary: RatesSummary) -> Totals:
    agents = summary.agents.items()
    return Totals.of(
        {agent: rates.mistakes for agent, rates in agents}, {agent: rates.runs for agent, rates in agents}
    )


def reactions(runs: Sequence[JudgedRun]) -> Totals:
    exercised = by_agent(run for run in runs if run.episodes).items()
    counts = {
        agent: Counter(name for run in its_runs for name in _reactions(run)) for agent, its_runs in exercised
    }
    return Totals.of(counts, {agent: len(its_runs) for agent, its_runs in exercised})


def _reactions(run: JudgedRun) -> list[str]:
    return list(dict.fromkeys(reaction for episode in run.episodes for reaction in episode.reactions))
