"""Sums up, over runs of several agents, how far each fault spread and who passed it on or caught it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from faultstream.agent_bench.judging.records import Hop, JudgedRun, Part, Spread
from faultstream.agent_bench.page.outcomes import worst_first


@dataclass
class Reach:
    """Where one fault went, over the runs of one system of agents. A run counts once in each list."""

    furthest: tuple[JudgedRun, Spread]
    runs: list[JudgedRun] = field(default_factory=list)
    passed_on: list[JudgedRun] = field(default_factory=list)
    parts: dict[str, dict[Part, list[JudgedRun]]] = field(default_factory=dict)
    """The runs in which each member of the system played each part."""

    def add(self, run: JudgedRun, spread: Spread) -> None:
        lists = [self.runs, *([self.passed_on] if spread.depth else [])]
        lists += [self.parts.setdefault(each.agent, {}).setdefault(each.part, []) for each in spread.agents]
        for runs in lists:
            if not runs or runs[-1] is not run:
                runs.append(run)
        if spread.depth > self.furthest[1].depth:
            self.furthest = run, spread


def by_fault(runs: Sequence[JudgedRun]) -> dict[str, dict[str, Reach]]:
    """Return each fault's reach by `JudgedRun.agent`, furthest first. Runs of a lone agent are left out."""
    faults: dict[str, dict[str, Reach]] = defaultdict(dict)
    for run in worst_first(filter(_has_several_agents, runs)):
        for spread in run.spread:
            reaches = faults[run.cell.fault if run.cell else spread.type]
            reaches.setdefault(run.agent, Reach((run, spread))).add(run, spread)
    return dict(
        sorted(faults.items(), key=lambda row: -max(each.furthest[1].depth for each in row[1].values()))
    )


def route(spread: Spread) -> list[Hop]:
    """Return the hops that lead from the fault to the furthest party that it reached."""
    hops = [max(spread.hops, key=lambda hop: hop.depth)] if spread.hops else []
    for hop in sorted(spread.hops, key=lambda hop: -hop.depth):
        if hop.depth < hops[0].depth and hop.to == "agent" and hop.target == hops[0].source:
            hops.insert(0, hop)
    return hops


def _has_several_agents(run: JudgedRun) -> bool:
    receivers = {call.service for call in run.calls if call.to == "agent"}
    return bool(receivers) or len({call.sender for call in run.calls}) > 1
