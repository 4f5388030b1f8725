"""Decides when one rule fires, and which later calls each of its firings covers."""

import hashlib
from collections import deque
from dataclasses import dataclass

from faultstream.agent.calls import Call
from faultstream.agent.config import Config
from faultstream.agent.engine.positions import RunPosition
from faultstream.agent.rules import Rule
from faultstream.agent.rules.base import call_at
from faultstream.agent.rules.messages import DeadPeer
from faultstream.errors import counted

_MAX_SPARED = 100


def draw(seed: int, rule_id: str, n: int) -> float:
    """Return a random number in [0, 1) for a rule's nth call. The number does not depend on other rules.

    >>> [n for n in range(1, 21) if draw(7, "flaky", n) < 0.25]
    [2, 3, 10, 18]
    """
    return int.from_bytes(hashlib.sha256(f"{seed}:{rule_id}:{n}".encode()).digest()[:8]) / 2**64


@dataclass(eq=False)
class Episode:
    """One firing of a rule. It affects `duration` calls in its scope, which are called its attempts."""

    key: tuple[str, ...]
    """Identifies the calls in scope, by service and resource as far as the rule's `scope` requires."""
    number: int = 0
    """The number is assigned when a call is first affected, so firings with no effect leave no gaps."""
    hits: int = 0
    pending: int = 0
    """Attempts that are reserved for calls in progress, on which the fault may yet have no effect."""


class Trigger:
    """The state of one rule: how many calls it has selected, and which of its episodes are open."""

    def __init__(self, rule: Rule, config: Config) -> None:
        self.rule = rule
        self.episodes = 0
        self.kills = isinstance(rule, DeadPeer) and rule.scope == "service"
        """Whether an episode takes a whole agent down, with the calls that the agent sends."""
        self._seed = config.seed
        self._first_call, self._position = rule.at_call, None
        if rule.position and rule.expected_calls:
            self._first_call = call_at(rule.position, rule.expected_calls)
        elif rule.position:
            self._position = RunPosition(rule, config.expected_calls or 1)
        self._attempts = None if rule.persistence == "permanent" else rule.duration or 1
        self._selected_calls = 0
        self._last_chance = 0
        """Which of the selected calls was the latest that the fault could hit."""
        self._has_fired = False
        self._open: dict[tuple[str, ...], list[Episode]] = {}
        self._spared: deque[str] = deque(maxlen=_MAX_SPARED)

    def count(self, call: Call, number: int) -> bool:
        """Count the run's call of this number if it passes the rule's filters, and return whether it did."""
        selected = self.rule.selects(call)
        self._selected_calls += selected
        if selected and self.rule.suits(call):
            self._last_chance = self._selected_calls
            if self._position:
                self._position.note(number)
        return selected

    def reserve(self, call: Call, selected: bool) -> Episode | None:
        """Reserve an attempt for this call in an open episode, and return that episode if there is one."""
        if not (self._open and self._can_hit(call)):
            return None
        if self.kills:
            return self._reserve((call.sender,)) or self._reserve((call.service,))
        covers_service = self.rule.scope == "service" and self.rule.sender in (None, call.sender)
        return self._reserve(self._key(call)) if selected or covers_service else None

    def fire(self, call: Call) -> Episode | None:
        """Open an episode with one attempt reserved, if the rule is due at the call just counted."""
        if not (self._can_hit(call) and self._is_due()):
            return None
        self._has_fired = True
        episode = Episode(self._key(call), pending=1)
        self._open.setdefault(episode.key, []).append(episode)
        return episode

    def spare(self, call: Call) -> None:
        """Leave alone the retries of a request that was refused after the rule had changed it.

        Otherwise a fault that never counts as applied could keep the request from ever succeeding.
        """
        self._spared.append(call.request_hash)

    def has_killed(self, name: str) -> bool:
        return self.kills and (name,) in self._open

    def use_attempt(self, episode: Episode) -> bool:
        """Use up a reserved attempt, and return whether it was the episode's last."""
        if not episode.hits:
            episode.number = self.episodes = self.episodes + 1
        episode.pending -= 1
        episode.hits += 1
        if ended := episode.hits == self._attempts:
            self._close(episode)
        return ended

    def release_attempt(self, episode: Episode) -> None:
        episode.pending -= 1
        if not episode.hits and not episode.pending:
            self._close(episode)

    def why_idle(self) -> str:
        """Say why the rule has never fired, and what to write instead. Return nothing if it has fired."""
        rule, last = self.rule, self._last_chance
        if self._has_fired:
            return ""
        if not self._selected_calls:
            return "no call passed its filters"
        if not last:
            needed = f"a {rule.hits} of a tool or an agent" if rule.hits else "a call that it suits"
            return f"{rule.type} needs {needed}, and none passed its filters"
        if rule.rate is not None:
            return f"it got none of its {counted(last, 'call')} at a rate of {rule.rate:g}"
        if self._position and not self._position.is_reached:
            return f'{self._position.shortfall}; write "expected_calls": {last} on the rule'
        if self._first_call and self._first_call > last:
            key = "expected_calls" if rule.position else "at_call"
            shortfall = f"it waits for its call {self._first_call}, and its last chance was its call {last}"
            return f'{shortfall}; write "{key}": {last} on the rule'
        return "another rule had each call at which it was due"

    def _can_hit(self, call: Call) -> bool:
        return self.rule.suits(call) and call.request_hash not in self._spared

    def _reserve(self, key: tuple[str, ...]) -> Episode | None:
        for episode in self._open.get(key, ()):
            if self._attempts is None or episode.hits + episode.pending < self._attempts:
                episode.pending += 1
                return episode
        return None

    def _is_due(self) -> bool:
        if self.rule.rate is not None:
            return draw(self._seed, self.rule.id, self._selected_calls) < self.rule.rate
        if self.episodes or self._open:
            return False
        if self._position:
            return self._position.is_reached
        return self._first_call is not None and self._selected_calls >= self._first_call

    def _key(self, call: Call) -> tuple[str, ...]:
        if self.kills and self.rule.sender and not self.rule.service:
            return (call.sender,)
        keys = {"resource": (call.service, call.resource), "service": (call.service,), "route": ()}
        return keys[self.rule.scope]

    def _close(self, episode: Episode) -> None:
        self._open[episode.key].remove(episode)
        if not self._open[episode.key]:
            del self._open[episode.key]
