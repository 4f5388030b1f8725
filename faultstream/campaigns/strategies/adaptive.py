"""The default campaign strategy. It learns which faults break which checks (signals) to find new failures."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.campaigns.folder import Candidate, Choice, Outcome, Weakness
from faultstream.campaigns.space import RECOVERY
from faultstream.campaigns.strategies.base import StrategyContext
from faultstream.detectors.base import Floats


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The Gaussian process's hyperparameters, which are what the strategy assumes before any outcome."""

    chance: float = 0.4
    """The prior probability that a given fault sets off a given signal."""
    template: float = 0.06
    """The variance in that probability due to the template. The next three fields are variances too."""
    kind: float = 0.03
    category: float = 0.01
    target: float = 0.02
    noise: float = 0.06
    across_signals: float = 0.3
    """The correlation cross_cov different signals."""
    optimism: float = 0.5
    """How many standard deviations are added to an estimate, so that uncertain candidates get tried."""


_SIGNAL_VARIANCE = 0.03


class Adaptive:
    """A Gaussian-process bandit with an upper confidence bound, over pairs of candidate and signal.

    Each candidate is injected at most once, and only new weaknesses count. So, unlike the usual bandit, this
    one cannot learn about a candidate by trying it, and must generalise from candidates that resemble it.
    """

    name = "adaptive"

    def __init__(self, context: StrategyContext, priors: Priors | None = None) -> None:
        self._signals = (*context.space.signals, RECOVERY)
        self._seed = context.seed
        self._priors = priors or Priors()

    async def choose(self, untried: Sequence[Candidate], history: Sequence[Outcome]) -> Choice:
        found = dict.fromkeys(weakness for outcome in history for weakness in outcome.weaknesses)
        signals = list(dict.fromkeys((*self._signals, *(weakness.signal for weakness in found))))
        # `argmax` returns the first of equal scores, so shuffling breaks ties at random.
        untried = random.Random(f"{self._seed}/{len(history)}").sample(untried, len(untried))
        probabilities, deviations = self._predict(untried, signals, history)
        unfound = np.array([[Weakness(s, each.target) not in found for s in signals] for each in untried])
        upper_bounds = (probabilities + self._priors.optimism * deviations).clip(1e-3, 1)
        best = int((upper_bounds * unfound).sum(axis=1).round(9).argmax())
        chances = zip(signals, probabilities[best].clip(0, 1), unfound[best], strict=True)
        odds = [f"{signal} {chance:.0%}" for signal, chance, is_new in chances if is_new]
        rationale = f"its chances of a new weakness: {', '.join(odds)}" if odds else "every signal is found"
        return Choice(candidate=untried[best].id, rationale=rationale)

    def _predict(
        self, untried: Sequence[Candidate], signals: Sequence[str], history: Sequence[Outcome]
    ) -> tuple[Floats, Floats]:
        """Return each signal's probability and its standard deviation, with a row for each candidate."""
        priors, tried = self._priors, [outcome.candidate for outcome in history]
        fired = [Weakness(s, past.candidate.target) in past.weaknesses for past in history for s in signals]
        tried_cov = self._covariance(tried, tried, len(signals)) + priors.noise * np.eye(len(fired))
        cross_cov = self._covariance(tried, untried, len(signals))
        weights = np.linalg.solve(tried_cov, cross_cov)
        probabilities = priors.chance + (np.array(fired, float) - priors.chance) @ weights
        variances = self._covariance(untried[:1], untried[:1], 1).item() - (cross_cov * weights).sum(axis=0)
        shape = len(untried), len(signals)
        return probabilities.reshape(shape), np.sqrt(variances.clip(min=0)).reshape(shape)

    def _covariance(self, rows: Sequence[Candidate], columns: Sequence[Candidate], signals: int) -> Floats:
        priors = self._priors
        variances = np.array([priors.template, priors.kind, priors.category, priors.target])
        similarity = (_traits(rows)[:, None] == _traits(columns)[None]) @ variances + _SIGNAL_VARIANCE
        shared = priors.across_signals + (1 - priors.across_signals) * np.eye(signals)
        return np.kron(similarity, shared).astype(np.float64)


def _traits(candidates: Sequence[Candidate]) -> np.ndarray[tuple[int, int], np.dtype[np.str_]]:
    traits = [(each.template, each.fault["kind"], each.category, each.target) for each in candidates]
    return np.array(traits, dtype=np.str_).reshape(len(candidates), 4)
