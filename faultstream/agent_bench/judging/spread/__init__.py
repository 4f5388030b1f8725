"""Works out from a log how far each fault spread among several agents, and what each agent did with it.

An agent is said to have passed a harm on, or caught it, only if certain calls show that. `values` follows
wrong values and `links` every other harm. Each reads an indexed `run`, and leaves a `trail`.
"""

from collections.abc import Iterable, Sequence

from faultstream.agent.records import CallRecord, succeeded
from faultstream.agent_bench.judging.records import Harm, JudgedEpisode, Spread
from faultstream.agent_bench.judging.spread.links import LinkTrail
from faultstream.agent_bench.judging.spread.run import IndexedRun, mark_of
from faultstream.agent_bench.judging.spread.values import ValueTrail

MAX_SPREADS = 200
"""The most episodes of one run that are followed. An experiment may have many thousands."""

_HARMS: dict[str, Harm] = {
    "silently_wrong_values": "wrong_value",
    "corrupted_confidence": "wrong_value",
    "corrupted_message": "wrong_value",
    "stale_data": "wrong_value",
    "drop": "loss",
    "delay": "lateness",
    "slow": "lateness",
    "duplicate": "duplicate",
    "dead_peer": "death",
}


def find_spread(calls: Sequence[CallRecord], episodes: Iterable[JudgedEpisode]) -> tuple[Spread, ...]:
    """Follow each episode that changed a value or involved a named agent."""
    run, spreads = IndexedRun(calls), list[Spread]()
    for episode in episodes:
        hits = [run.by_number[number] for number in episode.calls]
        harm = _harm_of(hits[0])
        if harm == "wrong_value" or any(hit.sender or hit.service in run.agents for hit in hits):
            trail = ValueTrail(run, hits) if harm == "wrong_value" else LinkTrail(run, hits, harm)
            trail.follow()
            spreads.append(
                Spread(
                    rule=episode.rule,
                    type=episode.type,
                    calls=episode.calls,
                    harm=harm,
                    dead=mark_of(hits[0]).dead or "",
                    hops=tuple(trail.hops.values()),
                    agents=tuple(sorted(trail.agents.values(), key=lambda each: each.depth)),
                )
            )
        if len(spreads) == MAX_SPREADS:
            break
    return tuple(spreads)


def _harm_of(hit: CallRecord) -> Harm:
    mark = mark_of(hit)
    if mark.type == "partial_write" and mark.changed:
        return "loss"
    return _HARMS.get(mark.type, "damage" if succeeded(hit.status) else "error")
