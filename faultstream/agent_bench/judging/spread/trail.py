"""Collects where one episode's harm went, and what each agent there did with it."""

from collections.abc import Sequence
from typing import NamedTuple

from faultstream.agent.records import CallRecord
from faultstream.agent_bench.judging.records import Hop, Part, ReachedAgent
from faultstream.agent_bench.judging.spread.run import IndexedRun

_MAX_EVIDENCE = 20


class Finding(NamedTuple):
    part: Part
    reason: str
    calls: Sequence[CallRecord] = ()


class Arrival(NamedTuple):
    """How a harm first came to an agent or a tool."""

    party: str
    source: str
    call: CallRecord
    depth: int


class Trail:
    """The hops of one episode's harm, and the agents that it has reached."""

    def __init__(self, run: IndexedRun, hits: Sequence[CallRecord]) -> None:
        self._run, self._hits = run, hits
        self.hops: dict[tuple[str, str], Hop] = {}
        """The first hop from each source to each target."""
        self.agents: dict[str, ReachedAgent] = {}

    def _hop(self, call: CallRecord, source: str, target: str, depth: int) -> Arrival:
        is_agent = target in self._run.agents
        hop = Hop(
            call=call.call, source=source, target=target, to="agent" if is_agent else "tool", depth=depth
        )
        self.hops.setdefault((source, target), hop)
        return Arrival(target, source, call, depth)

    def _conclude(self, arrival: Arrival, finding: Finding) -> None:
        calls = tuple(dict.fromkeys(call.call for call in finding.calls))[:_MAX_EVIDENCE]
        self.agents[arrival.party] = ReachedAgent(
            agent=arrival.party, depth=arrival.depth, part=finding.part, calls=calls, reason=finding.reason
        )
