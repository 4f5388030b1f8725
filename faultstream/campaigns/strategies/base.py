"""The interface of a strategy, and a way to try one without injecting anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from faultstream.campaigns.records import Candidate, Choice, Outcome, Weakness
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
