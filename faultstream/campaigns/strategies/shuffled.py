"""Chance: the one to beat."""

import random
from collections.abc import Sequence

from faultstream.campaigns.records import Choice, Outcome
from faultstream.campaigns.space import Candidate
from faultstream.campaigns.strategies.base import Brief


class Shuffled:
    """Shuffles the candidates once, as the study did, so that a seed gives the study's sequence."""

    name = "random"

    def __init__(self, brief: Brief) -> None:
        ids = [candidate.id for candidate in brief.space.candidates]
        random.Random(brief.seed).shuffle(ids)
        self._places = {candidate: place for place, candidate in enumerate(ids)}

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        first = min(untried, key=lambda candidate: self._places[candidate.id])
        return Choice(candidate=first.id, rationale="it is next in the shuffle")
