"""Defines `Strategy`, which chooses a campaign's next fault, and `simulate`, which tests one offline.

`Shuffled` and `Coverage` ignore outcomes. They come from the study in docs/how-to/reproduce-the-study.md.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from faultstream.campaigns.folder import Candidate, Choice, Outcome, Weakness
from faultstream.campaigns.space import Space
from faultstream.clients.models.model import Model


@dataclass(frozen=True)
class StrategyContext:
    """What a strategy is constructed from. Only the llm strategy uses the model."""

    space: Space
    seed: int
    budget: int
    model: Model | None = None
    max_tokens: int = 2048


class Strategy(Protocol):
    """Chooses candidates. A resumed campaign builds a new strategy, so its only state is the history."""

    @property
    def name(self) -> str:
        """The label under which this strategy's campaigns are compared."""

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        """Pick one of `untried`, which is in the file's order and never empty.

        An `InputError` ends the campaign, which can be resumed.
        """


async def simulate(
    space: Space, strategy: Strategy, budget: int, weaknesses_of: Callable[[Candidate], tuple[Weakness, ...]]
) -> list[Outcome]:
    """Return the outcomes of a campaign in which `weaknesses_of` stands in for injecting a candidate."""
    candidates = {candidate.id: candidate for candidate in space.candidates}
    history: list[Outcome] = []
    for number in range(1, budget + 1):
        choice = await strategy.choose(space.untried(history), history)
        candidate = candidates[choice.candidate]
        history.append(Outcome(number=number, candidate=candidate, weaknesses=weaknesses_of(candidate)))
    return history


class Shuffled:
    """Shuffles the candidates once, as the study did, so that a seed gives the study's sequence."""

    name = "random"

    def __init__(self, context: StrategyContext) -> None:
        ids = [candidate.id for candidate in context.space.candidates]
        random.Random(context.seed).shuffle(ids)
        self._positions = {candidate: index for index, candidate in enumerate(ids)}

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        first = min(untried, key=lambda candidate: self._positions[candidate.id])
        return Choice(candidate=first.id, rationale="it is next in the shuffle")


class Coverage:
    """Tries every pair of category and target once before any twice, taking categories in rotation."""

    name = "coverage"

    def __init__(self, context: StrategyContext) -> None:
        self._categories = sorted({candidate.category for candidate in context.space.candidates})

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        tries = Counter((past.candidate.category, past.candidate.target) for past in history)

        def rank(candidate: Candidate) -> tuple[int, int]:
            tried = tries[candidate.category, candidate.target]
            distance = (self._categories.index(candidate.category) - len(history)) % len(self._categories)
            return tried, 0 if tried else distance

        first = min(untried, key=rank)
        had = "no" if not tries[first.category, first.target] else "the fewest"
        return Choice(candidate=first.id, rationale=f"{first.target} has had {had} {first.category} faults")
