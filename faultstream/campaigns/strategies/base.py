"""What a way of choosing faults is given, and what it must answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from faultstream.campaigns.records import Choice, Outcome
from faultstream.campaigns.space import Candidate, Space


@dataclass(frozen=True, kw_only=True)
class Brief:
    space: Space
    seed: int
    budget: int


class Strategy(Protocol):
    """A resumed campaign makes its strategy anew, so all that it knows must come from the history."""

    @property
    def name(self) -> str:
        """What its campaigns are called when they are compared."""

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        """Pick one of `untried`, which is in the file's order and never empty.

        An `InputError` ends the campaign, which can be resumed.
        """
