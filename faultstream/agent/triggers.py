"""When one rule fires, and how long its episodes last."""

import hashlib
from dataclasses import dataclass

from faultstream.agent.calls import Call
from faultstream.agent.rules import Rule


def draw(seed: int, rule_id: str, n: int) -> float:
    """Return a rule's number in [0, 1) for its nth call, which no other rule can disturb.

    >>> [n for n in range(1, 21) if draw(7, "flaky", n) < 0.25]
    [2, 3, 10, 18]
    """
    return int.from_bytes(hashlib.sha256(f"{seed}:{rule_id}:{n}".encode()).digest()[:8]) / 2**64


@dataclass(eq=False)
class Episode:
    key: tuple[str, ...]
    """What the calls in its scope have in common."""
    number: int = 0
    """Given at its first hit, so that firings with no effect leave no gaps."""
    hits: int = 0
    pending: int = 0
    """Attempts lent to calls that have yet to show whether the fault has an effect."""


class Trigger:
    def __init__(self, rule: Rule, seed: int) -> None:
        self.rule = rule
        self.episodes = 0
        self._seed = seed
        self._attempts = None if rule.persistence == "permanent" else rule.duration or 1
        self._n = 0
        self._open: dict[tuple[str, ...], list[Episode]] = {}

    def count(self, call: Call) -> bool:
        """Number a call if it passes the filters, and say whether it did."""
        selected = self.rule.selects(call)
        self._n += selected
        return selected

    def covering(self, call: Call, selected: bool) -> Episode | None:
        """Return the open episode that has an attempt left for this call."""
        if self._open and self.rule.suits(call) and (selected or self.rule.scope == "service"):
            for episode in self._open.get(self._key(call), ()):
                if self._attempts is None or episode.hits + episode.pending < self._attempts:
                    return episode
        return None

    def fire(self, call: Call) -> Episode | None:
        """Open an episode, if the call just counted sets the rule off."""
        if not (self.rule.suits(call) and self._is_due()):
            return None
        episode = Episode(self._key(call))
        self._open.setdefault(episode.key, []).append(episode)
        return episode

    def spend(self, episode: Episode) -> bool:
        """Use up an attempt that was lent, and say whether it was the last."""
        if not episode.hits:
            episode.number = self.episodes = self.episodes + 1
        episode.pending -= 1
        episode.hits += 1
        if ended := episode.hits == self._attempts:
            self._close(episode)
        return ended

    def refund(self, episode: Episode) -> None:
        episode.pending -= 1
        if not episode.hits and not episode.pending:
            self._close(episode)

    def _is_due(self) -> bool:
        if (first_call := self.rule.first_call) is not None:
            return self._n >= first_call and not self.episodes and not self._open
        return draw(self._seed, self.rule.id, self._n) < (self.rule.rate or 0)

    def _key(self, call: Call) -> tuple[str, ...]:
        keys = {"resource": (call.service, call.resource), "service": (call.service,), "route": ()}
        return keys[self.rule.scope]

    def _close(self, episode: Episode) -> None:
        self._open[episode.key].remove(episode)
        if not self._open[episode.key]:
            del self._open[episode.key]
