"""Learns which faults and services set off which signals, and goes where most is left to find."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.campaigns.records import Candidate, Choice, Outcome, Weakness
from faultstream.campaigns.signals import RECOVERY
from faultstream.campaigns.strategies.base import Brief
from faultstream.detectors.base import Floats


@dataclass(frozen=True, kw_only=True)
class Beliefs:
    """What the strategy assumes before any verdict."""

    chance: float = 0.4
    """That some fault sets off some signal."""
    template: float = 0.06
    """The variance in that chance which comes with the template. The next three are the same for theirs."""
    kind: float = 0.03
    category: float = 0.01
    target: float = 0.02
    noise: float = 0.06
    across_signals: float = 0.3
    """The share of what one signal says that holds for the others."""
    optimism: float = 0.5
    """How many standard deviations a guess is raised by, so that the unknown gets tried."""


_SIGNAL_VARIANCE = 0.03


class Adaptive:
    """A Gaussian-process bandit with an upper confidence bound, over pairs of candidate and signal.

    An arm can be pulled once, and pays only for weaknesses that are new. So nothing can be learned about
    an arm itself, as the usual bandits do: only from the arms that resemble it.
    """

    name = "adaptive"

    def __init__(self, brief: Brief, beliefs: Beliefs | None = None) -> None:
        self._signals = (*brief.space.signals, RECOVERY)
        self._seed = brief.seed
        self._beliefs = beliefs or Beliefs()

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        found = dict.fromkeys(weakness for outcome in history for weakness in outcome.weaknesses)
        signals = list(dict.fromkeys((*self._signals, *(weakness.signal for weakness in found))))
        # The first of equals wins, so the shuffle breaks ties.
        untried = random.Random(f"{self._seed}/{len(history)}").sample(untried, len(untried))
        chances, doubts = self._predict(untried, signals, history)
        unfound = np.array([[Weakness(s, each.target) not in found for s in signals] for each in untried])
        hopes = (chances + self._beliefs.optimism * doubts).clip(1e-3, 1)
        best = int((hopes * unfound).sum(axis=1).round(9).argmax())
        odds = [
            f"{signal} {chance:.0%}"
            for signal, chance, is_new in zip(signals, chances[best].clip(0, 1), unfound[best], strict=True)
            if is_new
        ]
        rationale = f"its chances of a new weakness: {', '.join(odds)}" if odds else "every signal is found"
        return Choice(candidate=untried[best].id, rationale=rationale)

    def _predict(
        self, untried: Sequence[Candidate], signals: Sequence[str], history: Sequence[Outcome]
    ) -> tuple[Floats, Floats]:
        """Each signal's chance, and the standard deviation of that guess, with a row for each candidate."""
        beliefs, tried = self._beliefs, [outcome.candidate for outcome in history]
        fired = [Weakness(s, past.candidate.target) in past.weaknesses for past in history for s in signals]
        known = self._covariance(tried, tried, len(signals)) + beliefs.noise * np.eye(len(fired))
        between = self._covariance(tried, untried, len(signals))
        weights = np.linalg.solve(known, between)
        chances = beliefs.chance + (np.array(fired, float) - beliefs.chance) @ weights
        variances = self._covariance(untried[:1], untried[:1], 1).item() - (between * weights).sum(axis=0)
        shape = len(untried), len(signals)
        return chances.reshape(shape), np.sqrt(variances.clip(min=0)).reshape(shape)

    def _covariance(self, rows: Sequence[Candidate], columns: Sequence[Candidate], signals: int) -> Floats:
        beliefs = self._beliefs
        variances = np.array([beliefs.template, beliefs.kind, beliefs.category, beliefs.target])
        alike = (_traits(rows)[:, None] == _traits(columns)[None]) @ variances + _SIGNAL_VARIANCE
        shared = beliefs.across_signals + (1 - beliefs.across_signals) * np.eye(signals)
        return np.kron(alike, shared).astype(np.float64)


def _traits(candidates: Sequence[Candidate]) -> np.ndarray[tuple[int, int], np.dtype[np.str_]]:
    traits = [(each.template, each.fault["kind"], each.category, each.target) for each in candidates]
    return np.array(traits, dtype=np.str_).reshape(len(candidates), 4)
