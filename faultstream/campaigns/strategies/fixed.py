"""The two baseline strategies from the study. Both ignore outcomes, so their order is known in advance."""

import random
from collections import Counter
from collections.abc import Sequence

from faultstream.campaigns.records import Candidate, Choice, Outcome
from faultstream.campaigns.strategies.base import StrategyContext


class Shuffled:
    """Shuffles the candidates once, as the study did, so that a seed gives the study's sequence."""

    name = "random"

    def __init__(self, context: StrategyContext) -> None:
        ids = [candidate.id for candidate in context.space.candidates]
        random.Random(context.seed).shuffle(ids)
        self._places = {candidate: place for place, candidate in enumerate(ids)}

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        first = min(untried, key=lambda candidate: self._places[candidate.id])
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
            wait = (self._categories.index(candidate.category) - len(history)) % len(self._categories)
            return tried, 0 if tried else wait

        first = min(untried, key=rank)
        had = "no" if not tries[first.category, first.target] else "the fewest"
        return Choice(candidate=first.id, rationale=f"{first.target} has had {had} {first.category} faults")
