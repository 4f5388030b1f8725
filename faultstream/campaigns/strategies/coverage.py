"""Every pair of category and target once, before any twice."""

from collections import Counter
from collections.abc import Sequence

from faultstream.campaigns.records import Choice, Outcome
from faultstream.campaigns.space import Candidate
from faultstream.campaigns.strategies.base import Brief


class Coverage:
    """The study's rule: categories take turns in alphabetical order. It has no use for a seed."""

    name = "coverage"

    def __init__(self, brief: Brief) -> None:
        self._categories = sorted({candidate.category for candidate in brief.space.candidates})

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        tries = Counter((past.candidate.category, past.candidate.target) for past in history)

        def rank(candidate: Candidate) -> tuple[int, int]:
            tried = tries[candidate.category, candidate.target]
            wait = (self._categories.index(candidate.category) - len(history)) % len(self._categories)
            return tried, 0 if tried else wait

        first = min(untried, key=rank)
        had = "no" if not tries[first.category, first.target] else "the fewest"
        return Choice(candidate=first.id, rationale=f"{first.target} has had {had} {first.category} faults")
