"""The default detector's parameters. A name that ends in `_z` is a distance in spreads of a series."""

from faultstream.detectors.base import Count, Positive, Share, Tuning
from faultstream.detectors.meaning import HARMFUL_SLOWDOWN


class DefaultTuning(Tuning, frozen=True):
    """The default detector's parameters, which suit steps of 1 s to 5 min and 30 or more baseline windows."""

    # What is normal (levels.py, bursts.py, cycles.py)
    memory_windows: Count = 60
    """Roughly how many windows the recent level remembers. The spread remembers five times as many."""
    slow_memory_s: Positive = 3 * 3600.0
    """The memory of the slow level, against which creeping harm is measured."""
    min_spread: Share = 0.03
    latency_spread: Share = 0.08
    tail_spread: Share = 0.15
    error_spread: Share = 0.3
    """The least spread of any series, a latency, a high quantile and errors, as a share of the level."""
    small_sample_penalty: Positive = 6.0
    """A variance that rests on n values is multiplied by 1 + this / sqrt(n)."""
    habit_margin: Positive = 1.6
    """A move must be this many times as wide as the series' own bursts."""
    cycle_series: Count = 100_000
    """Daily and weekly cycles are learned for this many series, the first to appear. Each takes 2.7 kB."""

    # What is harm (harm.py)
    latency_factor: Positive = HARMFUL_SLOWDOWN
    min_delay_s: Positive = 0.02
    """A latency does harm from this multiple of its level, if it also adds this much."""
    tail_factor: Positive = 2.5
    tail_delay_s: Positive = 0.05
    """The same for a high quantile."""
    min_error_share: Share = 0.005
    """Errors do harm from this share of the requests."""
    collapse_share: Share = 0.15
    """Traffic has collapsed at this share of what is expected."""

    # When a new level becomes normal (episodes.py)
    settle_windows: Count = 30
    harm_settle_s: Positive = 3 * 3600.0
    """A level becomes normal after this many windows, or after this long if it does harm."""

    # Drift in shares (drift.py)
    drift_min_spread: Share = 0.01
    """The least spread of a metric that is watched for drift, which is a share from 0 to 1."""
    drift_clear_move: Share = 0.1
    """The unit in which the moves of different shares are compared for blame."""
    drift_slack_z: Positive = 1.0
    """The CUSUM adds up only the part of a deviation beyond this."""
    drift_clip_z: Positive = 4.0
    """One window adds no more than a value this far out would."""
    drift_max_sum: Positive = 1.2
    """A sum stops at this multiple of its limit, so that it drains soon after a recovery."""
