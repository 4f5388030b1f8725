"""The default detector's parameters. A name that ends in `_z` is a distance in spreads of a series."""

from typing import Annotated

from msgspec import Meta

from faultstream.detectors.base import Count, Positive, Share, Tuning


class DefaultTuning(Tuning, frozen=True):
    """The default detector's parameters, which suit steps of 1 s to 5 min and 30 or more baseline windows."""

    # Each series' level and spread (levels.py)
    memory_windows: Count = 60
    """Roughly how many windows the level remembers. The spread remembers five times as many."""
    min_values: Count = 5
    """How many values a series needs before it is judged."""
    linear_below: Share = 0.1
    """The share of a series' mean size below which its logarithmic scale turns linear."""
    min_spread: Share = 0.03
    """The least spread of a series that has varied, as a share of its level."""
    min_spread_exact: Share = 0.005
    """The least spread of a series that has stayed at one whole number."""
    min_spread_coarse: Share = 0.15
    """The least spread of a series that has stayed at a fractional value, as a histogram's quantile may."""
    small_sample_penalty: Positive = 6.0
    """A variance that rests on n values is multiplied by 1 + this / sqrt(n)."""
    clip_z: Positive = 3.0
    """An outlier moves the level and the spread no more than a value this far out would."""
    freeze_in_alarm_z: Positive = 2.0
    """During an alarm, a series further out than this is not learned from."""
    freeze_new_z: Positive = 6.0
    """A new move further out than this is not learned from even before an alarm, since it may be a fault."""
    bridged_windows: Annotated[int, Meta(ge=0, lt=255)] = 3
    """For how many windows a missing series keeps its last deviation."""

    # The load that series share (levels.py)
    min_load_correlation: Share = 0.8
    """How closely a series must correlate with the load in the baseline to count as following it."""
    min_followers: Count = 5
    min_follower_share: Share = 0.2
    """A common movement is the load only if this many, and this share, of the varying series follow it."""
    max_load_swing: Positive = 2.0
    """The inferred load is capped at this multiple of its widest swing in the baseline."""
    load_error: Share = 0.15
    """The share of what the load explains that is added to a series' spread."""

    # The score and its threshold (detector.py)
    max_evidence_z: Positive = 15.0
    """Evidence stops growing here, or twice as far out for a series that has stayed at one whole number."""
    max_hint: Positive = 3.0
    half_hint_at: Positive = 30.0
    """Single-window moves add at most `max_hint` to the score, and half of it at this total weight."""
    old_score_share: Share = 0.25
    """The weight of a move in the score once the move is no longer new."""
    old_score_floor: Positive = 1.1
    """That discount stops at this multiple of the threshold, so that a long fault keeps its alert open."""
    old_evidence_share: Share = 0.03
    """The weight of a move in the evidence once the move is no longer new."""
    min_tail_scale: Positive = 0.6
    """The least scale of the score's exponential tail, which a short baseline underestimates."""
    tail_prior_scores: Count = 20
    """In estimating the tail's scale, the prior `min_tail_scale` counts as this many held-out scores."""
    max_burst_factor: Positive = 3.0
    """Baseline bursts may raise the threshold by at most this factor, so that they cannot hide faults."""

    # Blame (call_graph.py)
    callee_discount: Share = 0.7
    """The share of a service's evidence that is discounted if a callee or caller shows as much."""
    waiting_discount: Share = 0.9
    """The discount on latency that a callee's delay explains. The rest ranks a caller above a bystander."""
    fall_weight: Share = 0.3
    """The weight of a fall against a rise. Traffic falls in many services around a fault."""
    call_depth: Count = 4
    """How many calls away a cause is looked for."""

    # Drift in shares (drift.py)
    drift_min_spread: Share = 0.01
    """The least spread of a metric that is watched for drift, which is a share from 0 to 1."""
    drift_typical_spread: Share = 0.02
    """The unit in which the moves of different shares are compared for blame."""
    drift_slack_z: Positive = 1.0
    """The CUSUM adds up only the part of a deviation beyond this."""
    drift_clip_z: Positive = 4.0
    """One window adds no more than a value this far out would."""
    drift_max_sum: Positive = 1.2
    """A sum stops at this multiple of its limit, so that it drains soon after a recovery."""
