"""Decides how much of a window the levels and spreads learn, so that a fault never passes for noise."""

import math

import numpy as np

from faultstream.detectors.base import Indices, Mask
from faultstream.detectors.default.levels import CLIP_Z, Levels, within
from faultstream.detectors.default.moves import Moves
from faultstream.detectors.default.quick import ZERO, has_any, indices

_IMPROVEMENT_RATE, _DEPLOY_RATE = 0.1, 0.5


def learn_window(levels: Levels, moves: Moves, away: Indices, is_straying: Mask, step_s: float) -> None:
    """Only what the load leaves of a calm series' distance from its level is noise.

    The series that are `away` are in an episode, and those that are straying have long been on one side.
    """
    reading, limit = moves.reading, CLIP_Z * moves.spread
    distance, offset = np.abs(reading.unexplained), reading.scaled - levels.level[0]
    is_far = distance > limit
    _learn_levels(levels, moves, away, is_far, step_s)
    noise = np.maximum(offset - reading.may_rise, ZERO) + np.minimum(offset + reading.may_fall, ZERO)
    is_cycle = (np.abs(noise) > limit) & (distance < moves.spread)
    is_noise = reading.present & ~(is_cycle | is_straying | (reading.improved & is_far))
    is_noise[away] = is_noise[moves.counted] = False
    levels.learn_spread(reading.values, noise, moves.traits.least_variance, is_noise, reading.young)


def _learn_levels(levels: Levels, moves: Moves, away: Indices, is_far: Mask, step_s: float) -> None:
    """What is explained is learned in full, noise up to a limit, and what may be a fault not at all."""
    reading, traits, roles = moves.reading, moves.traits, moves.traits.roles
    fast = 1 / levels.tuning.memory_windows
    slow = min(fast, step_s / levels.tuning.slow_memory_s)
    targets, rates = reading.scaled.copy(), np.empty_like(levels.level)
    rates[0], rates[1] = fast, slow
    # Collapsed traffic is not learned, so neither is the idleness that it brings.
    if does_harm := has_any(moves.ailing):
        rates *= ~(reading.swing_by_series(traits.load) < math.log(2 * levels.tuning.collapse_share))

    may_be_fault = moves.distance > moves.bar
    may_be_fault[away] = True
    if (at := indices(may_be_fault | is_far)).size:
        unexplained, is_suspect, is_better = reading.unexplained[at], may_be_fault[at], reading.improved[at]
        kept_out = unexplained - within(unexplained, CLIP_Z * moves.spread[at]) * ~is_suspect
        targets[at] -= kept_out * ~(is_better | roles.traffic[at])
        rates[:, at[is_suspect & traits.is_watched[at]]] = 0.0
        improved = at[is_better & is_far[at]]
        rates[0, improved] = max(fast, _IMPROVEMENT_RATE)
        if does_harm:  # Requests that fail are often fast, and that is no improvement.
            rates[:, improved[roles.latency[improved]]] = 0.0
    if moves.deployed.size:
        targets[moves.deployed], rates[:, moves.deployed] = reading.scaled[moves.deployed], _DEPLOY_RATE
    levels.learn_level(targets, rates, reading.missing, reading.young)
    levels.shift *= 1 - slow
