"""A campaign that injects nothing, because the outcomes are known or do not matter."""

from collections.abc import Callable

from faultstream.campaigns.records import Outcome, Weakness
from faultstream.campaigns.space import Candidate, Space
from faultstream.campaigns.strategies.base import Strategy

Oracle = Callable[[Candidate], tuple[Weakness, ...]]


async def rehearse(space: Space, strategy: Strategy, budget: int, oracle: Oracle) -> list[Outcome]:
    candidates = {candidate.id: candidate for candidate in space.candidates}
    history: list[Outcome] = []
    for number in range(1, budget + 1):
        choice = await strategy.choose(space.untried(history), history)
        candidate = candidates[choice.candidate]
        history.append(Outcome(number=number, candidate=candidate, weaknesses=oracle(candidate)))
    return history
